//! A handoff: one agent gives the conversation to another, who keeps it for the turns that follow.
//!
//! `cargo run --features providers --example handoff`

mod common;

use serde_json::json;
use throughline::nodes::{Agent, Chat, Message, Reply, Request, Team, Toolbox, printable};
use throughline::prelude::*;

#[tokio::main]
async fn main() -> Result<()> {
    let agent = Agent::new(common::model(script)?, Toolbox::default());
    let team = Team::handoff().member("reception", "greets customers, and finds who can help", agent.clone()).member(
        "billing",
        "answers on charges and refunds",
        agent.instructions("Refunds take five days."),
    );
    let thread = team.graph::<Chat>("desk").compile()?.with_checkpointer(Memory::new()).thread("customer-7");

    for text in ["I was charged twice.", "How long does a refund take?"] {
        let outcome = thread.invoke(Chat::say(text)).await?;
        let reply = outcome.state().messages.last().and_then(Message::as_reply).ok_or("nobody answered")?;
        let speaker = reply.speaker.as_deref().unwrap_or("team");
        println!("customer: {text}\n{speaker}: {}", printable(&reply.content()));
    }
    Ok(())
}

fn script(request: &Request) -> Reply {
    match request.last_user_text() {
        _ if request.system.starts_with("You are reception") => {
            Reply::call("transfer_to_billing", json!({ "note": "A double charge." }))
        }
        text if text.contains("twice") => Reply::text("I am sorry. A second charge can be refunded."),
        _ => Reply::text("Five days."),
    }
}
