//! The memory of many agents that all wait for their model at once.

use std::time::Instant;

use throughline::nodes::{Agent, Chat, Model, Reply, Request, Response, Tool, Toolbox};
use throughline::prelude::*;
use tokio::sync::Barrier;
use tokio::task::JoinSet;

/// Answers nobody until every run has asked.
struct Slow(Barrier);

#[async_trait::async_trait]
impl Model for Slow {
    async fn complete(&self, _: &Request) -> Result<Response> {
        self.0.wait().await;
        Ok(Reply::text("Hello").into())
    }
}

pub(crate) async fn measure(runs: usize, storage: Option<Storage>) -> Result<()> {
    let agent = Agent::new(Slow(Barrier::new(runs)), Toolbox::new([Tool::ask_user()])?);
    let stored = storage.is_some();
    let graph = storage.into_iter().fold(agent.react::<Chat>("waiting").compile()?, Graph::with_checkpointer);
    let began = Instant::now();
    let mut chats: JoinSet<Result<Chat>> = JoinSet::new();
    for run in 0..runs {
        let (graph, input) = (graph.clone(), Chat::say("word ".repeat(40)));
        match stored {
            true => chats.spawn(async move {
                Ok(graph.thread(run.to_string()).invoke(input).await?.done().ok_or("it did not finish")?)
            }),
            false => chats.spawn(async move { Ok(graph.invoke(input).await?) }),
        };
    }
    while let Some(chat) = chats.join_next().await {
        assert_eq!(chat??.reply().as_deref(), Some("Hello"));
    }
    println!("{runs} waiting: ran in {:.1?}, peak memory {}", began.elapsed(), crate::peak_memory());
    Ok(())
}
