//! The graphs that the tests serve.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;
use throughline::prelude::*;
use throughline_nodes::{
    Agent, Chat, Effect, JsonSchema, Message, Model, Reply, Request, Response, Store, Tool, Toolbox,
};
use throughline_server::Server;

#[derive(State, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) label: String,
    /// How many more steps to take.
    left: u32,
    /// How many custom events each step sends after its first, and how many bytes each has.
    chatter: (u32, usize),
    #[state(append)]
    log: Vec<String>,
}

/// A label that starts with `hold` keeps the last step going until the store has an item under that key.
async fn work(job: Arc<Job>, ctx: Ctx, store: Arc<Store>) -> Result<JobUpdate> {
    ctx.emit(json!({ "working": job.left })).await;
    for nth in 0..job.chatter.0 {
        ctx.emit((nth, "x".repeat(job.chatter.1))).await;
    }
    while job.label.starts_with("hold") && job.left <= 1 && store.get(["release"], &job.label).await?.is_none() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    match job.label.as_str() {
        "fail" => return Err("out of paper".into()),
        "nap" => ctx.sleep("nap", Duration::from_millis(1_100)).await?,
        _ => {}
    }
    Ok(Job::update().left(job.left.saturating_sub(1)).push_log(format!("{}:{}", job.label, job.left)))
}

async fn ask(job: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    let number: u32 = match job.label.as_str() {
        "signal" => ctx.receive(&Signal::new("number")).await?,
        "topic" => ctx.receive(&Topic::new("numbers")).await?,
        "doubt" => ctx.step("pay", async |_| Err("the line went dead".into())).at_most_once().await?,
        "two" => {
            tokio::try_join!(ctx.ask("a", "First?"), ctx.ask("b", "Second?")).map(|(a, b): (u32, u32)| 10 * a + b)?
        }
        _ => ctx.ask("number", "How many?").await?,
    };
    Ok(Job::update().push_log(number.to_string()))
}

fn again(node: &'static str) -> impl Fn(&Job) -> &'static str {
    move |job| if job.left > 0 { node } else { END }
}

pub(crate) fn shipping(name: &str, gate: Gate<Job>) -> Result<Graph<Job>> {
    let ship = async |job: Arc<Job>| {
        if job.label == "stuck" {
            std::future::pending::<()>().await;
        }
        Ok(Job::update().left(job.left.saturating_sub(1)).push_log(format!("shipped {}", job.label)))
    };
    Ok(StateGraph::<Job>::new(name)
        .add_node("ship", ship)
        .add_edge(START, "ship")
        .add_conditional_edges("ship", ["ship", END], again("ship"))
        .gate("ship", gate.prompt(|job| format!("Ship {}?", job.label)))
        .compile()?)
}

/// Says back what it is told, a word at a time, and calls its tool when told to delete.
struct Parrot;

#[async_trait]
impl Model for Parrot {
    async fn complete(&self, request: &Request) -> Result<Response> {
        let text = match request.messages.last().and_then(Message::as_user) {
            Some("delete") => return Ok(Reply::call("erase", json!({ "file": "notes" })).into()),
            Some("hang") => std::future::pending().await,
            Some(text) => format!("You said {text}"),
            None => "That is settled".into(),
        };
        for word in text.split_inclusive(' ') {
            request.tokens.send(word).await;
        }
        Ok(Reply::text(text).into())
    }
}

/// Erases a file.
#[derive(Deserialize, JsonSchema)]
struct Erase {
    file: String,
}

pub(crate) fn server(storage: Storage) -> Result<Server> {
    let jobs = StateGraph::<Job>::new("jobs")
        .with_deps(Store::new(storage.clone()))
        .add_node("work", work)
        .add_edge(START, "work")
        .add_conditional_edges("work", ["work", END], again("work"))
        .compile()?;
    let questions = StateGraph::<Job>::new("questions").add_node("ask", ask).add_edge(START, "ask").compile()?;
    let nested = StateGraph::<Job>::new("nested")
        .add_subgraph("inner", jobs.clone(), |job: &Job| job.clone(), |done: Job| Job::update().extend_log(done.log))
        .add_edge(START, "inner")
        .compile()?;
    let erase = Tool::new("erase", Effect::Destructive, async |args: Erase| -> Result<String> {
        Ok(format!("erased {}", args.file))
    });
    let chat = Agent::new(Parrot, Toolbox::new([erase])?).react::<Chat>("chat").compile()?;
    let (orders, strict) = (shipping("orders", Gate::before())?, shipping("strict", Gate::before().named_only())?);
    Ok(Server::new(storage).graph(&jobs).graph(&questions).graph(&nested).graph(&chat).graph(&orders).graph(&strict))
}
