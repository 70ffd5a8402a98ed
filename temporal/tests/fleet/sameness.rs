//! A fleet gives the results that one process gives.

use assistant::{Assistant, Clock, Rules, Store};
use futures::future::join_all;
use serde_json::{Value, json};
use throughline::prelude::*;
use throughline::server::Server;
use tokio::net::TcpListener;

use crate::parity::case::Case;
use crate::parity::{build, replay};
use crate::stage::Stage;

const FLOWS: [&str; 7] = [
    "What's on my calendar tomorrow?",
    "Delete my meeting with John",
    "yes",
    "Find my oldest task and mark it complete",
    "Schedule a meeting with Sarah",
    "Tomorrow at 3pm for 1 hour",
    "Show me my calendar for tomorrow and my unread emails",
];

pub(crate) async fn the_assistants_five_flows_go_as_in_one_process(stage: Stage) -> Result<()> {
    let alone = Stage::new().await?;
    let (store, assistant) = open(&alone).await?;
    store.load_demo().await?;
    let expected = converse(Server::new(store.storage().clone()).graph(assistant.graph())).await?;

    // The server runs nothing, so every turn has to go through Temporal to the worker.
    let ((store, assistant), (_, twin)) = (open(&stage).await?, open(&stage).await?);
    store.load_demo().await?;
    let _worker = Worker::new().graph(twin.graph()).fleet(stage.temporal()).start().await?;
    let server = Server::new(store.storage().clone()).graph(assistant.graph());
    let said = converse(server.fleet(stage.temporal().without_threads())).await?;

    assert_eq!(said, expected);
    for (turn, words) in [(0, "John"), (1, "Delete"), (2, "Deleted"), (3, "Renew passport"), (6, "with Sarah")] {
        assert!(said[turn].contains(words), "{said:?}");
    }
    assert_eq!(tables(&stage).await?, tables(&alone).await?);
    stage.workflow("assistant", "talk").await?.get_result(Default::default()).await?;
    Ok(())
}

async fn open(stage: &Stage) -> Result<(Store, Assistant)> {
    let clock = Clock::new("2027-03-10T09:30:00Z".parse().ok(), jiff::tz::TimeZone::UTC);
    let store = Store::open(&stage.url, clock.clone()).await?;
    Ok((store.clone(), Assistant::new(&store, Rules::new(clock), store.tools(), "talk")?))
}

/// What the assistant says or asks in each turn.
async fn converse(server: Server) -> Result<Vec<String>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/threads/talk/runs/wait", listener.local_addr()?);
    let serving = tokio::spawn(server.serve_on(listener, std::future::pending()));
    let (client, mut said) = (reqwest::Client::builder().no_proxy().build()?, Vec::new());
    for line in FLOWS {
        let (field, value) = match line {
            "yes" => ("command", json!({ "resume": line })),
            _ => ("input", json!({ "messages": line })),
        };
        let body = json!({ "assistant_id": "assistant", "if_not_exists": "create", field: value });
        let values: Value = client.post(&url).json(&body).send().await?.error_for_status()?.json().await?;
        let reply = || values["messages"].as_array()?.last()?["content"].as_str();
        said.push(values["__interrupt__"][0]["value"]["question"].as_str().or_else(reply).ok_or("no reply")?.into());
    }
    serving.abort();
    Ok(said)
}

async fn tables(stage: &Stage) -> Result<Vec<String>> {
    let rows = "SELECT title FROM assistant_events UNION ALL SELECT title || done FROM assistant_tasks ORDER BY 1";
    Ok(sqlx::query_scalar(rows).fetch_all(&stage.effects().await?.0).await?)
}

/// Every tenth case. In half of those, every node is placed.
pub(crate) async fn parity_cases_go_as_in_one_process(stage: Stage) -> Result<()> {
    let text = include_str!("../../../tests/parity/cases.jsonl");
    let cases: Vec<Case> = text.lines().step_by(10).map(serde_json::from_str).collect::<Result<_, _>>()?;
    assert!(cases.len() >= 30);
    let storage = stage.storage().await?;
    let run = async |case: &Case, is_placed: bool| {
        let calls = build::Calls::default();
        let graph = build::graph(&format!("case {}", case.id), &case.graph, &calls)?;
        let placed = case.graph.nodes.iter().filter(|_| is_placed);
        let graph = placed.fold(graph, |graph, node| graph.place(&node.name, "far")).compile()?;
        let graph = graph.with_checkpointer(storage.clone());
        let worker = Worker::new().graph(&graph).fleet(stage.temporal().queue("far", 16)).start().await?;
        let ran = replay::run(case, &case.id.to_string(), &calls, async || Ok(graph.clone()), Some(&worker)).await;
        worker.shutdown().await;
        ran.map_err(|problem| format!("case {}, placed: {is_placed}: {problem}", case.id).into())
    };
    for batch in cases.chunks(8) {
        let runs = batch.iter().enumerate().map(|(index, case)| run(case, index % 2 == 0));
        join_all(runs).await.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}
