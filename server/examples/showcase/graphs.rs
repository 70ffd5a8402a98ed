//! Graphs that between them have every kind of node, edge and pause.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use throughline::prelude::*;
use throughline_nodes::{ModelExt, Price, Reply, Request, Response, ScriptedModel, call_model};

#[derive(State, Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Refund {
    pub(crate) cents: u64,
    pub(crate) order: u64,
    pub(crate) reason: String,
    pub(crate) account: Option<u32>,
    #[state(append)]
    trail: Vec<String>,
}

async fn assess(refund: Arc<Refund>) -> Result<RefundUpdate> {
    match refund.cents {
        0 => Err("there is nothing to refund".into()),
        _ => Ok(Refund::update().push_trail("assessed")),
    }
}

async fn pay_out(refund: Arc<Refund>, ctx: Ctx) -> Result<RefundUpdate> {
    let account = match refund.account {
        Some(account) => account,
        None => ctx.ask("account", "Which account number should get the refund?").await?,
    };
    let transfer = async |_| match account {
        0 => Err("the bank did not answer".into()),
        _ => Ok(format!("sent {} to {account}", refund.cents)),
    };
    Ok(Refund::update().push_trail(ctx.step("transfer", transfer).at_most_once().await?))
}

pub(crate) fn refunds() -> Result<Graph<Refund>> {
    let prompt = |it: &Refund| json!({ "question": format!("Refund ${:.2}?", it.cents as f64 / 100.0), "order": it.order, "reason": it.reason });
    let gate = Gate::before().when(|refund: &Refund| refund.cents > 5_000).prompt(prompt);
    let graph = StateGraph::<Refund>::new("refunds")
        .add_node("assess", assess)
        .add_node("pay_out", pay_out)
        .add_node("decline", async || Ok(Refund::update().push_trail("declined")))
        .add_edge(START, "assess")
        .add_edge("assess", "pay_out")
        .gate("pay_out", gate.deadline(Duration::from_hours(48)).on_reject("decline").on_timeout("decline"));
    Ok(graph.compile()?)
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Research {
    pub(crate) topic: String,
    queries: Vec<String>,
    #[state(append)]
    findings: Vec<String>,
    report: String,
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Draft {
    text: String,
    #[state(add)]
    rounds: u32,
}

/// A model call that takes a while, and says what it is told to.
async fn think(ctx: &Ctx, words: String) -> Result<String> {
    let length = words.len() as u64;
    let reply = Response::from(Reply::text(words)).with_tokens(length * 31, length * 4);
    let model = ScriptedModel::new([reply]).priced(Price::per_million(3.0, 15.0));
    tokio::time::sleep(Duration::from_millis(length)).await;
    call_model(ctx, "think", &model, Request::ask("", "Go on.")).await?.text()
}

pub(crate) fn research() -> Result<Graph<Research>> {
    let polish = async |draft: Arc<Draft>, ctx: Ctx| {
        Ok(Draft::update().text(think(&ctx, draft.text.clone()).await?).add_rounds(1))
    };
    let writing = StateGraph::<Draft>::new("writing")
        .add_node("polish", polish)
        .add_edge(START, "polish")
        .add_conditional_edges("polish", ["polish", END], |draft| if draft.rounds < 3 { "polish" } else { END })
        .compile()?;
    let plan = async |it: Arc<Research>, ctx: Ctx| {
        let angle =
            think(&ctx, format!("{} {}", it.topic, if it.findings.is_empty() { "costs" } else { "risks" })).await?;
        Ok(Research::update().queries(vec![angle.clone(), format!("{angle}, case studies")]))
    };
    let search = async |query: String, ctx: Ctx| {
        Ok(Research::update().push_findings(think(&ctx, format!("Sources on {query}")).await?))
    };
    let outline = |it: &Research| Draft {
        text: format!("A brief on {}, from {} findings.", it.topic, it.findings.len()),
        rounds: 0,
    };
    let graph = StateGraph::<Research>::new("research")
        .add_node("plan", plan)
        .add_worker("search", search)
        .add_node("review", async || Ok(()))
        .add_subgraph("write", writing, outline, |draft| Research::update().report(draft.text))
        .add_node("publish", async || Ok(()))
        .add_node("shelve", async || Ok(()))
        .add_edge(START, "plan")
        .fan_out("plan", "search", |it| it.queries.clone())
        .add_edge("search", "review")
        .add_conditional_edges("review", ["plan", "write"], |it| if it.findings.len() < 4 { "plan" } else { "write" })
        .add_edge("write", "publish")
        .on_error("write", ["shelve"], |_, _| Ok(Command::goto("shelve")))
        .gate(
            "publish",
            Gate::before().prompt(|it: &Research| format!("Publish the brief on {}?", it.topic)).on_reject("shelve"),
        );
    Ok(graph.compile()?)
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) until: u64,
    #[state(add)]
    count: u64,
    pub(crate) text: String,
    pub(crate) rows: Vec<BTreeMap<String, String>>,
}

pub(crate) fn counter() -> Result<Graph<Tally>> {
    let graph = StateGraph::<Tally>::new("counter")
        .add_node("count", async || Ok(Tally::update().add_count(1)))
        .add_edge(START, "count")
        .add_conditional_edges("count", ["count", END], |tally| if tally.count < tally.until { "count" } else { END })
        .step_limit(1_000_000);
    Ok(graph.compile()?)
}

/// Each node waits for a line of input, so that one can watch the run go on.
pub(crate) fn relay() -> Result<Graph<Tally>> {
    let wait = async || {
        tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await??;
        Ok(Tally::update().add_count(1))
    };
    let graph = StateGraph::<Tally>::new("relay").add_node("first", wait).add_node("second", wait);
    Ok(graph.add_edge(START, "first").add_edge("first", "second").compile()?)
}
