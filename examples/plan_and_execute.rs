//! Plan-and-execute: a planner lists steps, an agent takes the first, and the plan is revised by what it found.
//!
//! `cargo run --features providers --example plan_and_execute`

mod common;

use serde::Deserialize;
use serde_json::json;
use throughline::nodes::patterns::{Mission, PlanAndExecute};
use throughline::nodes::{Agent, Effect, JsonSchema, Reply, Request, Tool, Toolbox, printable, schemars};
use throughline::prelude::*;

/// Says how a service is doing.
#[derive(Deserialize, JsonSchema)]
struct Health {
    service: String,
}

async fn health(Health { service }: Health) -> Result<&'static str> {
    match service.to_lowercase().as_str() {
        "shop" => Ok("The shop is slow: it waits for payments."),
        "payments" => Ok("Payments has a full disk."),
        "search" => Ok("Search is healthy."),
        _ => Err("the services are shop, payments and search".into()),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let model = common::model(script)?;
    let agent = Agent::new(model.clone(), Toolbox::new([Tool::new("health", Effect::Read, health)])?);
    let graph = PlanAndExecute::new(model, agent)
        .instructions("The agent can check the health of the services shop, payments and search.")
        .max_steps(5)
        .graph("diagnosis")
        .compile()?;

    let mission = graph.invoke(Mission::of("Find out why the shop is slow.")).await?;
    for report in &mission.done {
        let result = report.result.clone().unwrap_or_else(|stop| stop.to_string());
        println!("{}\n  {}", printable(&report.step), printable(&result));
    }
    println!("{}", printable(mission.answer()?));
    Ok(())
}

/// The planner drops its second step for another, once it has the result of the first.
fn script(request: &Request) -> Reply {
    let text = request.last_user_text();
    if request.schema.is_some() {
        return Reply::json(match (text.contains("waits for payments"), text.contains("full disk")) {
            (false, _) => json!({ "status": "continue", "steps": ["Check shop", "Check search"] }),
            (_, false) => json!({ "status": "continue", "steps": ["Check payments"] }),
            _ => json!({ "status": "done", "answer": "The shop waits for payments, whose disk is full." }),
        });
    }
    match request.messages.last().and_then(|message| message.as_tool_result()) {
        None => Reply::call("health", json!({ "service": text.rsplit(' ').next() })),
        Some(result) => Reply::text(result.content.as_str().unwrap_or_default()),
    }
}
