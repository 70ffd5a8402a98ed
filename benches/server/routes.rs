//! The routes, on small and large threads, among few and many, and with short and long streams.

use std::path::Path;

use serde_json::{Value, json};
use throughline::Result;

use crate::client::Client;
use crate::process::{Process, scratch};
use crate::seed::{self, CROWDS, THREADS, small_input};
use crate::table::{Table, timed};

/// Each is a method, a path and perhaps a body, with `$T` for the thread, `$R` its last run and `$C` its last checkpoint.
const OF_A_THREAD: &[&str] = &[
    "GET /threads/$T",
    "GET /threads/$T/state",
    "GET /threads/$T/state/$C",
    "GET /threads/$T/pause",
    "POST /threads/$T/history {}",
    r#"POST /threads/$T/history {"select":["checkpoint"]}"#,
    r#"POST /threads/$T/history {"metadata":{"source":"fork"}}"#,
    "GET /threads/$T/runs",
    "GET /threads/$T/runs/$R",
    "GET /threads/$T/runs/$R/join",
    "GET /threads/$T/runs/$R/stream?stream_mode=updates",
    "GET /inspector/api/thread?id=$T",
    "GET /inspector/api/state?id=$T",
    "GET /inspector/api/timeline?id=$T",
    "GET /inspector/api/step?id=$T",
    "GET /inspector/api/path?id=$T",
    r#"POST /inspector/api/fork {"id":"$T","at":"$C","into":"$NEW"}"#,
    "POST /threads/$T/copy",
    r#"PATCH /threads/$T {"metadata":{"tag":"$NEW"}}"#,
    r#"POST /threads/$T/state {"values":{}}"#,
    "POST /threads/$T/runs/wait {$RUN}",
    r#"POST /threads/$T/runs/stream {"stream_mode":"updates",$RUN}"#,
    r#"POST /threads/$T/runs/stream {"stream_mode":"values",$RUN}"#,
    r#"POST /threads/$T/runs/stream {"stream_mode":"messages-tuple",$RUN}"#,
    "POST /threads/$T/signals/nudge {}",
];

const OF_A_CROWD: &[&str] = &[
    "GET /ok",
    "GET /info",
    "GET /metrics",
    "GET /openapi.json",
    "POST /threads/search {}",
    r#"POST /threads/search {"limit":1000}"#,
    r#"POST /threads/search {"offset":900}"#,
    r#"POST /threads/search {"status":"interrupted"}"#,
    r#"POST /threads/search {"status":"busy"}"#,
    r#"POST /threads/search {"metadata":{"team":7}}"#,
    r#"POST /threads/search {"values":{"gated":true}}"#,
    r#"POST /threads/search {"sort_by":"created_at"}"#,
    r#"POST /threads/search {"sort_by":"thread_id","sort_order":"asc"}"#,
    "POST /threads/count {}",
    r#"POST /threads/count {"status":"interrupted"}"#,
    r#"POST /runs/cancel {"status":"running"}"#,
    "GET /inspector/api/overview",
    "GET /inspector/api/threads",
    "GET /inspector/api/inbox",
    "GET /inspector/api/drawing?graph=jobs",
    "POST /threads {}",
    "POST /runs/wait {$RUN}",
    "POST /runs {$RUN}",
    "POST /runs/batch [{$RUN},{$RUN}]",
    "POST /topics/news {}",
    r#"POST /assistants {"graph_id":"jobs"}"#,
    "POST /assistants/search {}",
    "GET /assistants/jobs/graph",
    "GET /assistants/jobs/schemas",
    r#"POST /runs/crons {"schedule":"0 0 1 1 *",$RUN}"#,
    "POST /runs/crons/search {}",
    r#"PUT /store/items {"namespace":["a"],"key":"b","value":{}}"#,
    "GET /store/items?namespace=a&key=b",
    "POST /store/items/search {}",
    "POST /store/namespaces {}",
];

/// Each is a graph, the field that sets a run's length, and a stream mode.
const STREAMS: [(&str, &str, &str); 4] = [
    ("chat", "tokens", "messages-tuple"),
    ("jobs", "left", "updates"),
    ("jobs", "left", "values"),
    ("jobs", "left", "debug"),
];

async fn send(client: &mut Client, template: &str, graph: &str, names: &[(&str, &str)]) -> Result<()> {
    let run = format!(r#""assistant_id":"{graph}","input":{}"#, small_input(graph));
    let request = template.replace("$RUN", &run).replace("$NEW", &fastrand::u64(..).to_string());
    let request = names.iter().fold(request, |request, (name, value)| request.replace(name, value));
    let body = request.match_indices(' ').nth(1).map_or(request.len(), |(at, _)| at);
    client.text(&request[..body], request[body..].trim()).await.map(drop)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

async fn threads(folder: &Path, mut table: Table<'_>) -> Result<()> {
    let scratch = scratch()?;
    let server = Process::start(seed::copy(folder, "threads", scratch.path())?)?;
    let client = &mut Client::connect(server.address).await?;
    for (thread, graph, _) in THREADS {
        table.start_column(thread);
        let send = async |client: &mut Client, template| send(client, template, graph, &[("$T", thread)]).await;
        table.once("the first request since a start", send(client, "GET /threads/$T/pause")).await?;
        let runs = client.json(&format!("GET /threads/{thread}/runs"), "").await?;
        let state = client.json(&format!("GET /threads/{thread}/state?select=checkpoint"), "").await?;
        let names =
            [("$T", thread), ("$R", text(&runs[0]["run_id"])), ("$C", text(&state["checkpoint"]["checkpoint_id"]))];
        for route in OF_A_THREAD {
            table.time(route, async || self::send(client, route, graph, &names).await).await?;
        }
        let prune = r#"POST /threads/prune {"strategy":"keep_latest","thread_ids":["$T"]}"#;
        table.once(prune, send(client, prune)).await?;
        table.once("DELETE /threads/$T", send(client, "DELETE /threads/$T")).await?;
    }
    table.print("one thread");
    Ok(())
}

async fn crowds(folder: &Path, mut table: Table<'_>) -> Result<()> {
    for size in CROWDS {
        table.start_column(size);
        let scratch = scratch()?;
        let server = Process::start(seed::copy(folder, size, scratch.path())?)?;
        let client = &mut Client::connect(server.address).await?;
        for route in OF_A_CROWD {
            table.time(route, async || send(client, route, "jobs", &[]).await).await?;
        }
        let approve = async || {
            let run = r#"{"assistant_id":"jobs","input":{"gated":true},"if_not_exists":"create"}"#;
            let thread = format!("/threads/{}", fastrand::u64(..));
            let paused = client.json(&format!("POST {thread}/runs/wait"), run).await?;
            let decisions = json!({ "decisions": [{ "type": "approve", "id": paused["__interrupt__"][0]["id"] }] });
            timed(client.text(&format!("POST {thread}/decisions"), &decisions.to_string())).await
        };
        table.measure("POST /threads/$T/decisions", approve).await?;
    }
    table.print("by the number of threads");
    Ok(())
}

async fn streams(mut table: Table<'_>) -> Result<()> {
    let server = Process::start("memory")?;
    let client = &mut Client::connect(server.address).await?;
    for length in ["1000", "10000", "100000"] {
        table.start_column(length);
        for (graph, field, mode) in STREAMS {
            let input = json!({ field: length.parse::<u32>()?, });
            let mut run = json!({ "assistant_id": graph, "input": input, "stream_mode": mode });
            if (graph, mode) == ("jobs", "updates") {
                run["input"]["adds"] = 3.into();
            }
            let stream = async || client.text("POST /runs/stream", &run.to_string()).await.map(drop);
            table.time(&format!("a stream of {graph} as {mode}"), stream).await?;
        }
    }
    table.print("by tokens or steps, in memory");
    Ok(())
}

pub(crate) async fn time(folder: &Path, filter: &str) -> Result<()> {
    threads(folder, Table::new(filter)).await?;
    crowds(folder, Table::new(filter)).await?;
    streams(Table::new(filter)).await
}
