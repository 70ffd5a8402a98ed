//! What a node does through its `Ctx`, few times and many.

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use throughline::prelude::*;

use crate::runner::{Runner, Store};
use crate::suite::Suite;
use crate::threads::Countdown;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Job {
    size: usize,
    done: usize,
}

async fn steps(job: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    let mut done = 0;
    for key in 0..job.size {
        done += ctx.step(key.to_string(), async |_| Ok(1)).await?;
    }
    Ok(Job::update().done(done))
}

async fn joined_steps(job: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    let steps = (0..job.size).map(|key| ctx.step(key.to_string(), async |_| Ok(1)).into_future());
    Ok(Job::update().done(try_join_all(steps).await?.into_iter().sum()))
}

async fn calls(job: Arc<Job>, ctx: Ctx, child: Arc<Graph<Countdown>>) -> Result<JobUpdate> {
    let mut done = 0;
    for key in 0..job.size {
        done += ctx.call(&key.to_string(), &child, Countdown::from(1)).await?.steps;
    }
    Ok(Job::update().done(done))
}

async fn tokens(job: Arc<Job>, ctx: Ctx) -> Result<()> {
    for _ in 0..job.size {
        ctx.emit_token("word ").await;
    }
    Ok(())
}

pub(crate) fn add(suite: &mut Suite) {
    let graph = |node: &str| -> Result<_> {
        let graph = StateGraph::<Job>::new("job").with_deps(Countdown::graph(END).compile()?).add_edge(START, "work");
        let graph = match node {
            "steps" => graph.add_node("work", steps),
            "joined_steps" => graph.add_node("work", joined_steps),
            "calls" => graph.add_node("work", calls),
            _ => graph.add_node("work", tokens),
        };
        Ok(graph.with_deps(()))
    };
    for (store, size) in Store::IN_MEMORY.into_iter().flat_map(|store| [(store, 100), (store, 10_000)]) {
        for node in ["steps", "joined_steps", "calls"] {
            let prepare = async || Runner::new(graph(node)?, store).await;
            suite.case(format!("ctx/{node}/{store}/{size}"), prepare, async |runner| {
                let (took, job) = runner.invoke(Job::update().size(size)).await?;
                assert_eq!(job.done, size);
                Ok(took)
            });
        }
    }
    for (store, size) in [Store::None, Store::Sqlite].into_iter().flat_map(|store| [(store, 1_000), (store, 100_000)]) {
        let prepare = async || Runner::new(graph("tokens")?, store).await;
        suite.case(format!("stream/tokens/{store}/{size}"), prepare, async |runner| {
            let mut seen = 0;
            let see = |kind| seen += usize::from(matches!(kind, EventKind::Token(_)));
            let (took, _) = runner.watch(Job::update().size(size), |events| events, see).await?;
            assert_eq!(seen, size);
            Ok(took)
        });
    }
}
