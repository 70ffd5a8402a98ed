//! `--mcp`, with the protocol's reference servers and with one that fails on cue.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use wiremock::matchers::{header, method};
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::app::*;
use crate::provider::*;

fn reference(name: &str) -> String {
    let folder = std::env::var("THROUGHLINE_TEST_MCP").expect("THROUGHLINE_TEST_MCP is not set");
    format!("node '{folder}/server-{name}/dist/index.js'")
}

/// Runs a turn with a `PATH` and two secrets.
fn turn(app: &App, args: &[&str]) -> std::process::Command {
    let mut command = app.command(args);
    command.arg("--json").env("PATH", std::env::var_os("PATH").unwrap());
    command.env("MAIL_TOKEN", "for-the-server").env("ASSISTANT_API_KEY", "for-the-model");
    command
}

fn say(app: &App, args: &[&str]) -> Printed {
    printed(&turn(app, args).output().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the MCP reference servers: run scripts/test"]
async fn reads_go_through_and_every_change_waits_for_a_yes() {
    let mut app = App::on_sqlite();
    let provider = Provider::serve(&mut app).await;
    let (files, all) =
        (format!("--mcp=files={} .", reference("filesystem")), format!("--mcp=all={}", reference("everything")));
    let folder = app.dir.path().join("new");

    let both = [invoke("all_get-env", json!({})), invoke("files_create_directory", json!({ "path": folder }))];
    provider.will([calls(both), text("ready")]);
    let question = say(&app, &[&files, &all, "--mcp-env=all=MAIL_TOKEN", "Make a folder"]);
    assert_has(&question.reply, "Run files_create_directory");
    let seen = provider.last().await;
    assert!(seen.contains("for-the-server") && !seen.contains("for-the-model"));

    assert_has(&app.fail(&["yes"]), "start with the same tools as before");
    assert!(!folder.exists());
    provider.will([text("Made.")]);
    assert_eq!(say(&app, &[&files, "yes"]).reply, "Made.");
    assert!(folder.exists());
}

/// A server with the one tool `send`, and an assistant that has just asked whether to use it.
struct Post {
    app: App,
    provider: Provider,
    /// How the coming calls fail. After these they succeed.
    failures: Arc<Mutex<VecDeque<ResponseTemplate>>>,
    server: MockServer,
}

impl Post {
    async fn asked(failures: impl IntoIterator<Item = ResponseTemplate>) -> Self {
        let mut app = App::on_sqlite();
        let (provider, server) = (Provider::serve(&mut app).await, MockServer::builder().start().await);
        let post = Self { app, provider, failures: Arc::new(Mutex::new(failures.into_iter().collect())), server };
        let failures = post.failures.clone();
        let answer = move |request: &wiremock::Request| {
            let message: Value = request.body_json().unwrap();
            let info = json!({ "name": "post", "version": "1" });
            let result = match message["method"].as_str().unwrap() {
                "initialize" => json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info }),
                "tools/list" => json!({ "tools": [{ "name": "send", "inputSchema": {} }] }),
                "tools/call" if let Some(failure) = failures.lock().unwrap().pop_front() => return failure,
                "tools/call" => json!({ "content": [] }),
                _ => return ResponseTemplate::new(202),
            };
            ResponseTemplate::new(200).set_body_json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
        };
        let authorised = Mock::given(method("POST")).and(header("authorization", "Bearer for-the-server"));
        authorised.respond_with(answer).mount(&post.server).await;
        post.provider.will([calls([invoke("post_send", json!({ "to": "Ann" }))]), text("ready")]);
        assert_eq!(post.say("Write to Ann").status, "paused");
        post
    }

    fn command(&self, message: &str) -> std::process::Command {
        let server = format!("--mcp=post={}", self.server.uri());
        let mut command = turn(&self.app, &[&server, "--mcp-token=MAIL_TOKEN", message]);
        // A proxy would read the token, so it must go unused.
        command.env("HTTP_PROXY", self.provider.url());
        command
    }

    fn say(&self, message: &str) -> Printed {
        printed(&self.command(message).output().unwrap())
    }

    async fn sends(&self) -> usize {
        let requests = self.server.received_requests().await.unwrap();
        requests.iter().filter(|it| String::from_utf8_lossy(&it.body).contains("tools/call")).count()
    }
}

const IN_DOUBT: &str = r#"I cannot tell whether this was done: Run post_send {"to":"Ann"}"#;

#[tokio::test(flavor = "multi_thread")]
async fn a_change_in_doubt_runs_again_only_when_the_person_says_so() {
    let post = Post::asked([504, 504].map(ResponseTemplate::new)).await;
    for message in ["yes", "yes", "no", "What's on today?"] {
        assert_has(&post.say(message).reply, IN_DOUBT);
    }
    assert_has(&post.app.fail(&["retry"]), "start with the same tools as before");
    assert_eq!(post.sends().await, 1);

    assert_has(&post.say("retry").reply, "it answered 504");
    post.provider.will([text("Sent.")]);
    assert_eq!(post.say("Done.").reply, "Sent.");
    assert_eq!(post.sends().await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_cut_off_by_a_kill_can_be_skipped_without_its_server() {
    let post = Post::asked([ResponseTemplate::new(200).set_delay(Duration::from_secs(600))]).await;
    let mut child = post.command("yes").spawn().unwrap();
    while !post.failures.lock().unwrap().is_empty() {
        assert!(child.try_wait().unwrap().is_none());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    child.kill().unwrap();
    child.wait().unwrap();

    assert_has(&post.app.say("skip").reply, IN_DOUBT);
    assert_has(&post.app.say("skip").reply, "This may or may not have been done: Run post_send");
    post.provider.will([text("Hello.")]);
    assert_eq!(post.say("Hi").reply, "Hello.");
    assert_has(&post.provider.last().await, "may or may not have been done");
    assert_eq!(post.sends().await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn mistakes_are_explained_and_quote_no_secret() {
    let mut app = App::on_sqlite();
    assert_has(&app.fail(&["--mcp=true", "hi"]), "the rule-based planner cannot use an MCP server's tools");
    let _provider = Provider::serve(&mut app).await;
    for (args, why) in [
        (&["--mcp=TOKEN=hunter2 true"][..], "a variable is passed with --mcp-env"),
        (&["--mcp=true 'hunter2"], "quote that is not closed"),
        (&["--mcp=true", "--mcp-token=hunter2"], "the name of an environment variable"),
        (&["--mcp=true", "--mcp=false", "--mcp-env=TZ"], "must name one of the --mcp servers"),
        (&["--mcp=a=true", "--mcp=a=false"], "two --mcp servers are named `a`"),
        (&["--mcp=./missing --key hunter2"], "cannot start ./missing"),
    ] {
        let error = app.fail(&[args, &["hi"]].concat());
        assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
    }
}
