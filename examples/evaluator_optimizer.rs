//! An evaluator-optimizer as one node of a graph. The draft that passes waits at a gate for a second process.
//!
//! `cargo run --features providers --example evaluator_optimizer` shows both halves on a temporary database.
//! With `-- posts.db` it only drafts, and prints an id; `-- posts.db ID` then approves and publishes.

mod common;

use std::{env, process};

use serde::{Deserialize, Serialize};
use serde_json::json;
use throughline::PauseId;
use throughline::nodes::patterns::{ModelCall, Refine, Refinement};
use throughline::nodes::{Reply, Request, printable};
use throughline::prelude::*;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Post {
    change: String,
    draft: String,
}

fn is_short(text: &str) -> Result<(), String> {
    if text.chars().count() <= 280 { Ok(()) } else { Err("use at most 280 characters".into()) }
}

fn route(refined: Refinement<String, String>) -> Command<Post> {
    match refined.result() {
        Ok(draft) => Command::goto("publish").with(Post::update().draft(draft)),
        Err(gave_up) => Command::goto("give_up").with(Post::update().draft(gave_up.best.unwrap_or_default())),
    }
}

async fn publish(post: Arc<Post>, ctx: Ctx) -> Result<()> {
    let send = async |_| {
        println!("Published: {}", printable(&post.draft));
        Ok(())
    };
    ctx.step("send", send).at_most_once().await
}

async fn give_up(post: Arc<Post>) -> Result<()> {
    println!("No draft passed. The best was: {}", printable(&post.draft));
    Ok(())
}

async fn job(database: &str) -> Result<Thread<Post>> {
    let model = common::model(script)?;
    let refine = Refine::new(ModelCall::text(model.clone(), "Announce this in a sentence or two: {{ input }}")?)
        .check(|_, draft| is_short(draft))
        .judge(model, "It says what changed, and what the reader should do.")
        .max_attempts(4);

    let graph = StateGraph::<Post>::new("post")
        .add_subgraph("write", refine.graph("refine").compile()?, |post| Refinement::of(post.change.clone()), route)
        .add_node("publish", publish)
        .add_node("give_up", give_up)
        .add_edge(START, "write")
        .may_goto("write", ["publish", "give_up"])
        .gate("publish", Gate::before().prompt(|post: &Post| post.draft.clone()))
        .compile()?;
    Ok(graph.with_checkpointer(checkpoint::open(database).await?).thread("job-42"))
}

async fn draft(database: &str) -> Result<Option<PauseId>> {
    let outcome = job(database).await?.invoke(Post::update().change("version 2 starts twice as fast")).await?;
    let Some(pause) = outcome.paused() else { return Ok(None) };
    println!("Waiting to publish: {}\nPause: {}", printable(&pause.state().draft), pause.id());
    Ok(Some(pause.id().clone()))
}

async fn both_halves() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let database = folder.path().join("posts.db").display().to_string();
    let Some(id) = draft(&database).await? else { return Ok(()) };
    println!("This example answers for the person: it approves, from a second process.");
    let second = process::Command::new(env::current_exe()?).args([&database, &*id]).status()?;
    if second.success() { Ok(()) } else { Err("the second process failed".into()) }
}

#[tokio::main]
async fn main() -> Result<()> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => both_halves().await?,
        [database] => _ = draft(database).await?,
        [database, id] => _ = job(database).await?.resume(Decision::approve(id).by("ops")).await?,
        _ => return Err("usage: evaluator_optimizer [DATABASE [PAUSE_ID]]".into()),
    }
    Ok(())
}

/// The first draft fails the check, and the second the judge.
fn script(request: &Request) -> Reply {
    match (&request.schema, request.messages.len()) {
        (None, 1) => Reply::text("We are thrilled beyond words. ".repeat(10)),
        (None, 3) => Reply::text("Version 2 starts twice as fast."),
        (None, _) => Reply::text("Version 2 starts twice as fast. Upgrade today."),
        _ if request.last_user_text().contains("Upgrade") => {
            Reply::json(json!({ "feedback": "", "score": 9, "passed": true }))
        }
        _ => Reply::json(json!({ "feedback": "Say what to do.", "score": 5, "passed": false })),
    }
}
