//! A conversation with a team, in the terminal. Try `/help`, `@sceptic is that so?`, `/tone dry` and `/undo`.

mod common;

use std::process::ExitCode;

use throughline::nodes::{Agent, Chat, Repl, Reply, Team, Terminal, Toolbox};
use throughline::prelude::*;

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let model = common::model(|request| match request.last_user_text() {
        _ if request.system.starts_with("Summarise") => Reply::text("Some ideas were weighed."),
        idea if request.system.contains("You are sceptic") => Reply::text(format!("Who would pay for {idea:?}?")),
        idea => Reply::text(format!("I like {idea:?}. Start small.")),
    })?;
    let agent = Agent::new(model, Toolbox::default()).instructions("Answer in a sentence or two.");
    let team = Team::round_robin(2).member("optimist", "says what is good about an idea", agent.clone()).member(
        "sceptic",
        "says what could go wrong",
        agent,
    );
    let thread = team.graph::<Chat>("panel").compile()?.with_checkpointer(Memory::new()).thread("me");

    eprintln!("Put an idea to the panel, or type /help.");
    Repl::for_team(&team, thread)
        .command("tone", "set the tone of the replies", async |tone, _| Ok(format!("The tone is now {tone}.")))
        .run(&mut Terminal::new()?)
        .await
}
