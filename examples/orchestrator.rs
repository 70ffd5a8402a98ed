//! An orchestrator and workers: a model decides what the jobs are, up to five, and a worker does each.
//!
//! `cargo run --features providers --example orchestrator`

mod common;

use serde::{Deserialize, Serialize};
use serde_json::json;
use throughline::nodes::patterns::ModelCall;
use throughline::nodes::{JsonSchema, Reply, Request, printable, schemars};
use throughline::prelude::*;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Job {
    heading: String,
    /// What to write under the heading. The writer sees nothing else.
    brief: String,
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Guide {
    topic: String,
    jobs: Vec<Job>,
    #[state(append, per_run)]
    parts: Vec<String>,
    summary: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let model = common::model(script)?;
    let divide = ModelCall::list(model.clone(), "Divide a short guide to {{ topic }} into parts.", 5)?
        .node(|jobs| Guide::update().jobs(jobs));
    let write = ModelCall::text(model.clone(), "Write one or two sentences: {{ brief }}")?
        .worker(|job: Job, text| Guide::update().push_parts(format!("{}: {text}", job.heading)));
    let sum_up = ModelCall::text(model, "Sum up in one line:\n{{ parts | join('\n') }}")?
        .node(|summary| Guide::update().summary(summary));

    let graph = StateGraph::<Guide>::new("orchestrator")
        .add_node("divide", divide)
        .add_worker("write", write)
        .add_node("sum_up", sum_up)
        .add_edge(START, "divide")
        .fan_out("divide", "write", |guide| guide.jobs.clone())
        .policy("write", Policy::new().concurrency(3))
        .add_edge("write", "sum_up")
        .compile()?;

    let guide = graph.invoke(Guide::update().topic("rotating an API key")).await?;
    println!("{}\n\n{}", printable(&guide.summary), printable(&guide.parts.join("\n")));
    Ok(())
}

fn script(request: &Request) -> Reply {
    match request.last_user_text() {
        text if text.starts_with("Divide") => Reply::json(json!({ "value": [
            { "heading": "Issue", "brief": "how to issue a second API key" },
            { "heading": "Revoke", "brief": "when to revoke the old API key" },
        ]})),
        text if text.starts_with("Sum") => Reply::text("Overlap the keys, and nothing goes down."),
        text if text.contains("issue") => Reply::text("Make the new key, and deploy it while the old one works."),
        _ => Reply::text("Revoke the old key once the logs show no use of it."),
    }
}
