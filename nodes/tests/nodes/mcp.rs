//! MCP servers as tools: the protocol's reference servers, a mock over HTTP, and programs that misbehave.

mod mock;
mod programs;
mod reference;

use std::time::Duration;

use serde_json::{Value, json};
use throughline_nodes::*;

use crate::shelf::*;

async fn connect(server: McpServer) -> (Toolbox, McpConnection) {
    let tools = Toolbox::default();
    let connection = server.connect(&tools).await.unwrap();
    (tools, connection)
}

async fn refusal(server: McpServer) -> String {
    server.connect(&Toolbox::default()).await.unwrap_err().to_string()
}

async fn call(tools: &Toolbox, name: &str, args: Value) -> Result<Value, String> {
    let tool = tools.get(name).unwrap_or_else(|| panic!("no {name} in {tools:?}"));
    tool.call_unrecorded("key", &args).await.map_err(|error| error.to_string())
}

/// What came of an approved call in an agent: `done`, `failed: …` or `in doubt: …`.
async fn fate(tools: &Toolbox, name: &str, args: Value) -> String {
    let model = script([vec![invoke_tool(name, args)]]);
    let thread = thread(&Agent::new(model.clone(), tools.clone()));
    let approval = throughline::Decision::approve(pause(&thread).await.id());
    if let Some(paused) = thread.resume(approval).await.unwrap().paused() {
        return format!("in doubt: {}", paused.doubts()[0].problem.as_ref().unwrap());
    }
    json!(report(&model).actions[0].result)["failed"].as_str().map_or("done".into(), |why| format!("failed: {why}"))
}

async fn eventually(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.expect("it never came to hold");
}

#[track_caller]
fn assert_reads(text: &str, start: &str, end: &str) {
    assert!(text.starts_with(start) && text.ends_with(end), "{text}");
}
