//! A draft is revised until it passes, and then waits at a gate for another process to approve it.
//!
//! `cargo run --example approval` pauses and prints an id; `cargo run --example approval -- ID` publishes.

use serde::{Deserialize, Serialize};
use throughline::prelude::*;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Post {
    topic: String,
    draft: String,
    #[state(append)]
    feedback: Vec<String>,
    #[state(add, per_run)]
    attempts: u32,
}

async fn write(post: Arc<Post>) -> Result<PostUpdate> {
    let ending = if post.attempts == 0 { "" } else { " Upgrade today." };
    Ok(Post::update().draft(format!("All about {}.{ending}", post.topic)).add_attempts(1))
}

async fn review(post: Arc<Post>) -> Result<Command<Post>> {
    Ok(match post.draft.contains("Upgrade") {
        true => Command::goto("publish"),
        false => Command::goto("write").with(Post::update().push_feedback("say what to do next")),
    })
}

async fn publish(post: Arc<Post>, ctx: Ctx) -> Result<()> {
    let send = async |_| {
        println!("Published: {}", post.draft);
        Ok(())
    };
    ctx.step("send", send).at_most_once().await
}

#[tokio::main]
async fn main() -> Result<()> {
    let graph = StateGraph::<Post>::new("post")
        .add_node("write", write)
        .add_node("review", review)
        .add_node("publish", publish)
        .add_sequence([START, "write", "review"])
        .may_goto("review", ["write", "publish"])
        .gate("publish", Gate::before().prompt(|post: &Post| post.draft.clone()))
        .compile()?
        .with_checkpointer(checkpoint::open("approval.db").await?);
    let thread = graph.thread("job-42");

    let outcome = match std::env::args().nth(1) {
        None => thread.invoke(Post::update().topic("version 2")).supersede().await?,
        Some(id) => thread.resume(Decision::approve(id).by("ops")).await?,
    };
    if let Outcome::Paused(pause) = outcome {
        println!("To publish {}, run this again with {}", pause.gates()[0].prompt, pause.id());
    }
    Ok(())
}
