//! The `throughline` command and its inspector, which know nothing of Temporal.

use std::process::Stdio;

use serde_json::{Value, json};
use throughline::prelude::*;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::stage::{Job, Stage, logs, reaches};

pub(crate) async fn the_command_and_the_inspector_work_unchanged(stage: Stage) -> Result<()> {
    let graph = StateGraph::<Job>::new("orders").add_node("ship", async || logs("shipped")).add_edge(START, "ship");
    let graph = graph.interrupt_before("ship").place("ship", "far").compile()?;
    let (graph, worker) = stage.serve(graph, stage.temporal().queue("far", 1)).await?;
    for id in ["command", "inspector"] {
        assert_eq!(graph.thread(id).invoke(Job::default()).on(&worker).await?.status(), Status::Paused);
    }

    let pending: Value = run(&stage, &["pending", "--json"]).await?.parse()?;
    let gate = pending.as_array().into_iter().flatten().find(|it| it["thread"] == "command").ok_or("not pending")?;
    run(&stage, &["approve", "command", gate["id"].as_str().ok_or("no id")?, "--by", "ops"]).await?;
    reaches(&graph.thread("command"), Status::Done).await?;
    let history = run(&stage, &["history", "command"]).await?;
    assert!(history.contains("ops") && history.contains("shipped"), "{history}");

    let mut ui = command(&stage, &["ui", "--port", "0", "--json"])?.stdout(Stdio::piped()).spawn()?;
    let said = BufReader::new(ui.stdout.take().ok_or("no pipe")?).lines().next_line().await?;
    let said: Value = said.ok_or("the inspector did not start")?.parse()?;
    let (url, client) = (said["url"].as_str().ok_or("no URL")?, reqwest::Client::builder().no_proxy().build()?);
    let inbox: Value = client.get(format!("{url}inspector/api/inbox")).send().await?.json().await?;
    assert_eq!(inbox["waiting"][0]["thread"], "inspector");
    let approval = json!({"decisions": [{"type": "approve", "id": inbox["waiting"][0]["pause"]["gates"][0]["id"]}]});
    client.post(format!("{url}threads/inspector/decisions")).json(&approval).send().await?.error_for_status()?;
    reaches(&graph.thread("inspector"), Status::Done).await?;
    let state = client.get(format!("{url}inspector/api/state?id=inspector")).send().await?.text().await?;
    assert!(state.contains("shipped"), "{state}");
    Ok(())
}

async fn run(stage: &Stage, arguments: &[&str]) -> Result<String> {
    let output = command(stage, arguments)?.output().await?;
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Cargo tells a test only where its own package's programs are.
fn command(stage: &Stage, arguments: &[&str]) -> Result<Command> {
    let test = std::env::current_exe()?;
    let mut beside = test.ancestors().map(|folder| folder.join("throughline"));
    let program = beside.find(|path| path.is_file()).ok_or("build the command first: scripts/test does")?;
    let mut command = Command::new(program);
    command.args(arguments).env("THROUGHLINE_DB", &stage.url).env_remove("THROUGHLINE_KEYS").kill_on_drop(true);
    Ok(command)
}
