//! An agent as another's tool. It works in a conversation of its own, and only its answer comes back.
//!
//! `cargo run --features providers --example subagent`

mod common;

use serde::Deserialize;
use serde_json::json;
use throughline::nodes::{Agent, Chat, Effect, JsonSchema, Reply, Request, Tool, Toolbox, printable, schemars};
use throughline::prelude::*;

/// Returns the text of the shop's policies.
#[derive(Deserialize, JsonSchema)]
struct Policies {}

async fn policies(_: Policies) -> Result<&'static str> {
    Ok("Delivery takes 3 days. Unopened goods can be returned for 30 days, and opened ones for 14.")
}

#[tokio::main]
async fn main() -> Result<()> {
    let model = common::model(script)?;
    let researcher = Agent::new(model.clone(), Toolbox::new([Tool::new("policies", Effect::Read, policies)])?)
        .instructions("You look up the shop's policies.")
        .budget(Budget::new().model_calls(4))
        .as_tool("researcher", "Answers a question about the shop's policies.");
    let support = Agent::new(model, Toolbox::new([researcher])?).instructions("You answer customers, briefly.");
    let thread = support.react::<Chat>("support").compile()?.with_checkpointer(Memory::new()).thread("customer-7");

    let outcome = thread.invoke(Chat::say("I opened the box a week ago. Can I still return it?")).await?;
    println!("{}", printable(&outcome.state().reply().unwrap_or_default()));
    let used = thread.usage().await?.run;
    println!("The two agents made {} model calls and {} tool calls.", used.model_calls, used.tool_calls);
    Ok(())
}

fn script(request: &Request) -> Reply {
    match (request.system.contains("customers"), request.messages.len()) {
        (true, 1) => Reply::call("researcher", json!({ "task": "For how long can opened goods be returned?" })),
        (false, 1) => Reply::call("policies", json!({})),
        (false, _) => Reply::text("For 14 days."),
        (true, _) => Reply::text("Yes: opened goods can be returned for 14 days."),
    }
}
