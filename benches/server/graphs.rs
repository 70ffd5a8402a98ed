//! The graphs that are served.

use serde::{Deserialize, Serialize};
use throughline::Usage;
use throughline::nodes::Message;
use throughline::prelude::*;
use throughline::server::Server;

/// `graph.py` has the same state and graph.
#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Post {
    topic: String,
    #[state(append)]
    log: Vec<String>,
}

fn post() -> Result<Graph<Post>> {
    let graph = StateGraph::<Post>::new("post").add_sequence([START, "draft", "review", "publish"]);
    let graph = ["draft", "review", "publish"].into_iter().fold(graph, |graph, name| {
        graph.add_node(name, async move |post: Arc<Post>| Ok(Post::update().push_log(format!("{name} {}", post.topic))))
    });
    Ok(graph.compile()?)
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    /// How many more steps to take.
    pub(crate) left: u32,
    /// How many items each step adds.
    pub(crate) adds: usize,
    pub(crate) gated: bool,
    #[state(append)]
    items: Vec<Item>,
}

/// About 100 bytes as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Item {
    number: usize,
    text: String,
}

async fn work(job: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    ctx.permit_model_call("model", true).await?.record("model", Usage::model_call(100, 10)).await?;
    let text = || std::iter::repeat_with(fastrand::alphabetic).take(75).collect();
    let items = (0..job.adds).map(|nth| Item { number: job.items.len() + nth, text: text() });
    let update = Job::update().left(job.left.saturating_sub(1));
    Ok(if job.adds == 0 { update } else { update.extend_items(items) })
}

pub(crate) fn jobs() -> Result<Graph<Job>> {
    Ok(StateGraph::<Job>::new("jobs")
        .step_limit(u64::MAX)
        .add_node("work", work)
        .add_edge(START, "work")
        .add_conditional_edges("work", ["work", END], |job| if job.left > 0 { "work" } else { END })
        .gate("work", Gate::before().when(|job: &Job| job.gated))
        .compile()?)
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Talk {
    /// How long the reply is.
    tokens: usize,
    #[state(append)]
    messages: Vec<Message>,
}

async fn reply(talk: Arc<Talk>, ctx: Ctx) -> Result<TalkUpdate> {
    for _ in 0..talk.tokens {
        ctx.emit_token("word ").await;
    }
    Ok(Talk::update().push_messages(Message::assistant("word ".repeat(talk.tokens))))
}

pub(crate) fn server(storage: Storage) -> Result<Server> {
    let chat = StateGraph::<Talk>::new("chat").add_node("reply", reply).add_edge(START, "reply").compile()?;
    Ok(Server::new(storage).graph(&post()?).graph(&jobs()?).graph(&chat))
}
