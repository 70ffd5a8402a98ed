#![cfg(unix)]

use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::*;

/// A server with the tools `work` and `die`. The end of its input does not stop it.
const SERVER: &str = r#"
    while read -r line; do
        id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
        case $line in
            *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"sh","version":"1"}}' ;;
            *tools/list*) result='{"tools":[{"name":"work","inputSchema":{}},{"name":"die","inputSchema":{}}]}' ;;
            *'"work"'*) yes chatter | head -c 200000 >&2; result='{"content":[{"type":"text","text":"'$$'"}]}' ;;
            *'"die"'*) echo "out of tea for $KEY" >&2; exit 1 ;;
            *) continue ;;
        esac
        echo '{"jsonrpc":"2.0","id":'"$id"',"result":'"$result"'}'
    done
    sleep 600
"#;

fn shell(script: &str) -> McpServer {
    McpServer::command("sh", ["sh", "-c", script]).with_env("KEY", "hunter2-hunter2")
}

async fn process_id(tools: &Toolbox) -> String {
    call(tools, "sh_work", json!({})).await.unwrap().as_str().unwrap().into()
}

/// In a container, nobody may collect an orphan that has died.
fn is_running(id: &str) -> bool {
    let is_zombie = std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    let mut probe = Command::new("sh");
    !is_zombie && probe.args(["-c", &format!("kill -0 {id}")]).stderr(Stdio::null()).status().unwrap().success()
}

#[tokio::test]
async fn a_death_leaves_its_call_in_doubt_and_the_next_call_starts_the_program_again() {
    let (tools, connection) = connect(shell(SERVER)).await;
    let first = process_id(&tools).await;
    assert_reads(&fate(&tools, "sh_die", json!({})).await, "in doubt: ", "chatter out of tea for [redacted]");
    let second = process_id(&tools).await;
    assert_ne!(second, first);
    connection.close().await;
    assert!(!is_running(&second));
}

#[tokio::test]
async fn a_program_that_cannot_start_again_ran_nothing() {
    let folder = TempDir::new().unwrap();
    let (tools, _connection) =
        connect(shell(&format!("mkdir once || exit 1; {SERVER}")).in_folder(folder.path())).await;
    call(&tools, "sh_die", json!({})).await.unwrap_err();
    assert_reads(&fate(&tools, "sh_work", json!({})).await, "failed: cannot use the MCP server `sh`", "File exists");
}

#[tokio::test]
async fn dropping_the_connection_ends_the_program_though_a_tool_is_kept() {
    let (tools, connection) = connect(shell(SERVER)).await;
    let (id, kept) = (process_id(&tools).await, Toolbox::new(tools.get("sh_work")).unwrap());
    drop(connection);
    assert!(tools.get("sh_work").is_none());
    eventually(|| !is_running(&id)).await;
    assert_reads(&fate(&kept, "sh_work", json!({})).await, "failed: ", "the connection was closed");
}

#[test]
fn a_runtime_that_ends_takes_with_it_what_a_launcher_started() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let id = runtime().block_on(async {
        let (tools, _connection) = connect(shell(r#"sh -c "$SERVER"; true"#).with_env("SERVER", SERVER)).await;
        process_id(&tools).await
    });
    runtime().block_on(eventually(|| !is_running(&id)));
}

#[tokio::test]
async fn a_program_that_does_not_start_says_why() {
    assert_reads(&refusal(shell("echo \"bad key $KEY\" >&2")).await, "", "its last words were: bad key [redacted]");
    let mute = shell("exec sleep 600").with_start_timeout(Duration::from_millis(50));
    assert_reads(&refusal(mute).await, "", "it gave no answer in 50ms");
    assert!(refusal(McpServer::command("a", ["./no-such-program"])).await.contains("cannot start ./no-such-program"));
    assert_reads(&refusal(shell("").inherit_env("NO_SUCH_KEY")).await, "", "the variable NO_SUCH_KEY is not set");
    assert!(refusal(shell("").with_token("hunter2")).await.contains("a command takes variables"));
    assert!(refusal(McpServer::command("my files", ["sh"])).await.contains("its name must"));
}
