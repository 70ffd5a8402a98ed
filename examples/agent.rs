//! A tool-calling (ReAct) agent that asks the person a question, and waits for a yes before it deletes.
//!
//! `cargo run --features providers --example agent`

mod common;

use serde::Deserialize;
use serde_json::json;
use throughline::nodes::{Agent, Chat, Effect, JsonSchema, Reply, Request, Tool, Toolbox, printable, schemars};
use throughline::prelude::*;

/// Lists the backups.
#[derive(Deserialize, JsonSchema)]
struct List {}

/// Deletes a backup for good.
#[derive(Deserialize, JsonSchema)]
struct Delete {
    name: String,
}

async fn list(_: List) -> Result<[&'static str; 2]> {
    Ok(["january.tar", "february.tar"])
}

async fn delete(Delete { name }: Delete) -> Result<&'static str> {
    println!("A real tool would delete {} here.", printable(&name));
    Ok("deleted")
}

#[tokio::main]
async fn main() -> Result<()> {
    let tools = Toolbox::new([
        Tool::new("list_backups", Effect::Read, list),
        Tool::new("delete_backup", Effect::Destructive, delete),
        Tool::ask_user(),
    ])?;
    let agent = Agent::new(common::model(script)?, tools).react::<Chat>("backups").compile()?;
    let thread = agent.with_checkpointer(Memory::new()).thread("tidy-up");
    let mut outcome = thread.invoke(Chat::say("Delete one of my backups. Ask me which.")).await?;

    while let Outcome::Paused(pause) = &outcome {
        let (asked, answer, decision) = match (pause.questions(), pause.gates()) {
            ([question, ..], _) => (&question.payload, "The oldest.", Decision::answer(&question.id, "The oldest.")),
            (_, [gate, ..]) => (&gate.prompt["question"], "Yes.", Decision::approve(&gate.id)),
            _ => return Err("a tool's outcome is in doubt".into()),
        };
        println!("{}", printable(asked.as_str().unwrap_or_default()));
        println!("  This example answers for the person: {answer}");
        outcome = thread.resume(decision).await?;
    }
    println!("{}", printable(&outcome.state().reply().unwrap_or_default()));
    Ok(())
}

fn script(request: &Request) -> Reply {
    match request.messages.iter().filter(|message| message.as_tool_result().is_some()).count() {
        0 => Reply::call("list_backups", json!({})),
        1 => Reply::call("ask_user", json!({ "question": "January's or February's?" })),
        2 => Reply::call("delete_backup", json!({ "name": "january.tar" })),
        _ => Reply::text("January's backup is gone."),
    }
}
