//! Voting: three prompts judge one query. Without a majority, as when a voter fails and the rest differ, nothing wins.
//!
//! `cargo run --features providers --example voting`

mod common;

use serde::{Deserialize, Serialize};
use serde_json::json;
use throughline::nodes::patterns::{ModelCall, Tally, Vote};
use throughline::nodes::{JsonSchema, Reply, Request, schemars};
use throughline::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Risk {
    Safe,
    Dangerous,
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Audit {
    sql: String,
    finding: String,
}

fn finding(tally: Tally<Risk>) -> AuditUpdate {
    let outcome = match tally.winner() {
        Ok(risk) => format!("{risk:?}"),
        Err(undecided) => format!("For a person to judge, since {undecided}"),
    };
    Audit::update().finding(format!("{outcome}. Votes: {:?}; failed: {}", tally.counts, tally.failures.len()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let voter = ModelCall::typed(common::model(script)?, "Is this safe to run in production?\n{{ sql }}")?;
    let worries = ["Look for lost data.", "Look for long locks.", "Look for heavy load."];
    let vote = Vote::new(worries.map(|worry| voter.clone().instructions(worry)));
    let graph =
        StateGraph::<Audit>::new("voting").add_node("vote", vote.node(finding)).add_edge(START, "vote").compile()?;

    for sql in ["DELETE FROM orders", "CREATE INDEX ON orders (day)"] {
        println!("{sql}\n  {}", graph.invoke(Audit::update().sql(sql)).await?.finding);
    }
    Ok(())
}

/// On the index, one voter gives no valid answer and the others differ.
fn script(request: &Request) -> Reply {
    let risk = match (request.last_user_text().contains("DELETE"), &request.system) {
        (true, worry) if worry.contains("data") => "Dangerous",
        (_, worry) if worry.contains("locks") => "Dangerous",
        (false, worry) if worry.contains("load") => "It depends",
        _ => "Safe",
    };
    Reply::json(json!({ "value": risk }))
}
