//! Three agents in one conversation, who speak in turn, at random, or as a model chooses.
//!
//! `cargo run --features providers --example team`

mod common;

use serde_json::json;
use throughline::nodes::{Agent, Chat, Message, Reply, Request, Team, Toolbox, printable};
use throughline::prelude::*;

#[tokio::main]
async fn main() -> Result<()> {
    let model = common::model(script)?;
    let agent = Agent::new(model.clone(), Toolbox::default()).instructions("Say one sentence.");
    let orders = [
        ("Round robin", Team::round_robin(3)),
        ("At random", Team::random(3)),
        ("Chosen by a model", Team::chosen_by(model, 3)),
    ];

    for (order, team) in orders {
        let team = team
            .member("optimist", "finds what could go well", agent.clone())
            .member("sceptic", "finds what could go wrong", agent.clone())
            .member("planner", "proposes the next step", agent.clone());
        let chat = team.graph::<Chat>("panel").compile()?.invoke(Chat::say("Should we release on Friday?")).await?;

        println!("{order}");
        for reply in chat.messages.iter().filter_map(Message::as_reply) {
            println!("  {}: {}", reply.speaker.as_deref().unwrap_or("team"), printable(&reply.content()));
        }
    }
    Ok(())
}

fn script(request: &Request) -> Reply {
    match &request.system {
        role if role.starts_with("You are optimist") => Reply::text("The tests pass, and customers are waiting."),
        role if role.starts_with("You are sceptic") => Reply::text("Nobody is on call at the weekend."),
        role if role.starts_with("You are planner") => Reply::text("Release on Monday morning."),
        _ => {
            let next = ["sceptic", "planner"].into_iter().nth(request.messages.len() - 1);
            Reply::json(json!({ "value": next.unwrap_or("nobody") }))
        }
    }
}
