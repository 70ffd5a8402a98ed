use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

/// The reference server listens on every interface, and has no setting for that.
const ON_LOOPBACK: &str = "data:text/javascript,import { Server } from 'node:net';\
    const { listen } = Server.prototype;\
    Server.prototype.listen = function () {\
        return listen.call(this, 0, '127.0.0.1', () => console.log('port', this.address().port));\
    };";

fn program(name: &str) -> String {
    let folder = std::env::var("THROUGHLINE_TEST_MCP").expect("THROUGHLINE_TEST_MCP is not set");
    format!("{folder}/server-{name}/dist/index.js")
}

fn everything() -> McpServer {
    McpServer::command("all", ["node", &program("everything")])
}

async fn every_kind_of_result_is_read(tools: &Toolbox) {
    assert_eq!(call(tools, "all_echo", json!({ "message": "é\n" })).await.unwrap(), "Echo: é\n");
    let weather = call(tools, "all_get-structured-content", json!({ "location": "Chicago" })).await.unwrap();
    assert!(weather["temperature"].is_number(), "{weather}");
    let image = call(tools, "all_get-tiny-image", json!({})).await.unwrap().to_string();
    assert!(image.contains("[image/png: 4033 bytes, not shown]") && image.len() < 200, "{image}");
    let links = call(tools, "all_get-resource-links", json!({ "count": 1 })).await.unwrap().to_string();
    assert!(links.contains("[link to ") && links.contains("demo://"), "{links}");
    assert!(call(tools, "all_get-sum", json!({ "a": "one" })).await.unwrap_err().contains("expected number"));
}

#[tokio::test]
#[ignore = "needs the MCP reference servers: run scripts/test"]
async fn a_program_answers_and_inherits_only_what_it_is_given() {
    let (tools, connection) = connect(everything().with_env("GIVEN", "yes").inherit_env("THROUGHLINE_TEST_MCP")).await;
    every_kind_of_result_is_read(&tools).await;

    let env = call(&tools, "all_get-env", json!({})).await.unwrap();
    let env: Value = serde_json::from_str(env.as_str().unwrap()).unwrap();
    assert!(env["GIVEN"] == "yes" && env["PATH"].is_string() && env["THROUGHLINE_TEST_MCP"].is_string());
    assert!(std::env::var("CARGO_PKG_NAME").is_ok() && env["CARGO_PKG_NAME"].is_null());
    connection.close().await;
    assert!(tools.get("all_echo").is_none());
}

#[tokio::test]
#[ignore = "needs the MCP reference servers: run scripts/test"]
async fn a_streamable_http_server_answers() {
    let mut node = tokio::process::Command::new("node");
    node.args(["--import", ON_LOOPBACK, &program("everything"), "streamableHttp"]);
    node.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let mut child = node.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let url = loop {
        if let Some(port) = lines.next_line().await.unwrap().unwrap().strip_prefix("port ") {
            break format!("http://127.0.0.1:{port}/mcp");
        }
    };

    let (tools, _connection) = connect(McpServer::url("all", &url)).await;
    every_kind_of_result_is_read(&tools).await;
    child.kill().await.unwrap();
    let fate = fate(&tools, "all_echo", json!({ "message": "" })).await;
    assert_reads(&fate, "failed: the MCP server `all` did not run the call", "");
}

#[tokio::test]
#[ignore = "needs the MCP reference servers: run scripts/test"]
async fn a_slow_call_times_out_and_the_session_goes_on() {
    let (tools, _connection) = connect(everything().with_timeout(Duration::from_secs(5))).await;
    let slow = call(&tools, "all_trigger-long-running-operation", json!({ "duration": 600, "steps": 600 })).await;
    assert_reads(&slow.unwrap_err(), "", "it gave no answer in 5s");
    assert_eq!(call(&tools, "all_echo", json!({ "message": "hi" })).await.unwrap(), "Echo: hi");
}

#[tokio::test]
#[ignore = "needs the MCP reference servers: run scripts/test"]
async fn an_agent_works_on_files() {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    let server = McpServer::command("files", ["node", &program("filesystem"), "."]).in_folder(folder.path());
    let (tools, _connection) = connect(server.trust(Trust::AllHints)).await;
    let effects = ["files_list_directory", "files_create_directory", "files_move_file"];
    assert_eq!(effects.map(|it| tools.get(it).unwrap().effect()), [Effect::Read, Effect::Write, Effect::Destructive]);

    assert_eq!(fate(&tools, "files_write_file", json!({ "path": path("a"), "content": "tea" })).await, "done");
    assert_eq!(std::fs::read_to_string(path("a")).unwrap(), "tea");
    let missing = json!({ "source": path("nothing"), "destination": path("b") });
    assert_reads(&fate(&tools, "files_move_file", missing).await, "failed: ENOENT", "");

    std::fs::write(path("big.png"), vec![7; 3_000_000]).unwrap();
    let image = call(&tools, "files_read_media_file", json!({ "path": path("big.png") })).await.unwrap();
    assert_eq!(image["content"][0]["data"], "[image/png: 3000000 bytes, not shown]");
    std::fs::write(path("long"), "a".repeat(200_000)).unwrap();
    let long = call(&tools, "files_read_text_file", json!({ "path": path("long") })).await.unwrap();
    assert!(long["cut_short"].is_string() && long["content"].is_null());

    std::fs::write(path("huge"), "a".repeat(9_000_000)).unwrap();
    let huge = call(&tools, "files_read_text_file", json!({ "path": path("huge") })).await;
    assert_reads(&huge.unwrap_err(), "", "its answer has more than 16777216 bytes");
    assert_eq!(call(&tools, "files_read_text_file", json!({ "path": path("a") })).await.unwrap()["content"], "tea");
}
