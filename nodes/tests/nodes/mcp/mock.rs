use std::sync::{Arc, Mutex};

use wiremock::matchers::{any, method, path};
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::*;

/// A server over HTTP that lists its tools two to a page. A call's arguments say how to answer it.
#[derive(Clone, Default)]
struct Script {
    tools: Arc<Mutex<Vec<Value>>>,
    /// It speaks only the protocol's version 2026-07-28, which has no `initialize`.
    modern: bool,
    /// The id of the one session that it knows, if it keeps sessions.
    session: Arc<Mutex<Option<&'static str>>>,
}

impl wiremock::Respond for Script {
    fn respond(&self, request: &wiremock::Request) -> ResponseTemplate {
        let message: Value = request.body_json().unwrap();
        let (id, params) = (&message["id"], &message["params"]);
        let reply = |kind: &str, body: &Value| json!({ "jsonrpc": "2.0", "id": id, kind: body });
        let ok = |result: Value| ResponseTemplate::new(200).set_body_json(reply("result", &result));
        let notice = |method: &str, params: Value| json!({ "jsonrpc": "2.0", "method": method, "params": params });
        let capabilities = json!({ "tools": { "listChanged": true } });
        let session = *self.session.lock().unwrap();
        if request.headers.get("mcp-session-id").is_some_and(|id| id.to_str().ok() != session) {
            return ResponseTemplate::new(404);
        }
        match message["method"].as_str().unwrap() {
            "initialize" if self.modern => {
                ResponseTemplate::new(400).set_body_json(reply("error", &json!({ "code": -32022, "message": "old" })))
            }
            "initialize" => ok(json!({
                "protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": { "name": "a", "version": "1" }
            }))
            .append_headers(session.map(|id| ("mcp-session-id", id))),
            "server/discover" => ok(json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": capabilities,
                "ttlMs": 0, "cacheScope": "private"
            })),
            "subscriptions/listen" => {
                let meta = json!({ "io.modelcontextprotocol/subscriptionId": id });
                let agreed = json!({ "_meta": meta, "notifications": params["notifications"] });
                events([notice("notifications/subscriptions/acknowledged", agreed)])
            }
            "tools/list" => {
                let page = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
                let tools = self.tools.lock().unwrap();
                let next = (tools.len() > 2 * page + 2).then(|| (page + 1).to_string());
                ok(json!({ "tools": tools.chunks(2).nth(page).unwrap_or_default(), "nextCursor": next }))
            }
            "tools/call" => match params["arguments"].as_object().unwrap().iter().next().map(|it| (&**it.0, it.1)) {
                Some(("status", code)) => {
                    ResponseTemplate::new(code.as_u64().unwrap() as u16).set_body_string("hunter2")
                }
                Some(("error", error)) => ResponseTemplate::new(200).set_body_json(reply("error", error)),
                Some(("result", result)) => ok(result.clone()),
                Some(("hang", _)) => ok(json!({})).set_delay(Duration::from_secs(600)),
                Some(("break", _)) => events([notice("notifications/message", json!({ "level": "info", "data": 1 }))]),
                Some(("relist", _)) => {
                    events([notice("notifications/tools/list_changed", json!({})), reply("result", &text("ok"))])
                }
                _ => ok(text(params["name"].as_str().unwrap())),
            },
            _ => ResponseTemplate::new(202),
        }
    }
}

fn events(messages: impl IntoIterator<Item = Value>) -> ResponseTemplate {
    let body: String = messages.into_iter().map(|message| format!("data: {message}\n\n")).collect();
    ResponseTemplate::new(200).set_body_raw(body, "text/event-stream")
}

fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

fn tool(name: &str, hints: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" }, "annotations": hints })
}

fn plain(name: &str) -> Value {
    tool(name, Value::Null)
}

impl Script {
    async fn serve(&self, tools: impl IntoIterator<Item = Value>) -> (McpServer, MockServer) {
        self.tools.lock().unwrap().extend(tools);
        let mock = MockServer::builder().start().await;
        Mock::given(method("POST")).and(path("/mcp")).respond_with(self.clone()).mount(&mock).await;
        (McpServer::url("mock", &format!("{}/mcp", mock.uri())).with_token("hunter2"), mock)
    }
}

async fn serve(tools: impl IntoIterator<Item = Value>) -> (McpServer, MockServer) {
    Script::default().serve(tools).await
}

#[tokio::test]
async fn hints_count_as_far_as_they_are_trusted() {
    use Effect::{Destructive, Read, Write};
    let (server, _mock) = serve([
        plain("bare"),
        tool("reads", json!({ "readOnlyHint": true, "destructiveHint": true })),
        tool("adds", json!({ "destructiveHint": false })),
        tool("sets", json!({ "idempotentHint": true })),
        tool("twice", json!({ "readOnlyHint": true })),
        plain("twice"),
    ])
    .await;
    assert!(connect(server.clone()).await.0.tools().iter().all(|tool| tool.effect() == Destructive));
    for (trust, effects, after_a_500) in [
        (Trust::AllHints, [Destructive, Read, Write, Destructive, Destructive], "failed: "),
        (Trust::ReadOnlyHint, [Destructive, Read, Destructive, Destructive, Destructive], "in doubt: "),
        (Trust::NoHints, [Destructive; 5], "in doubt: "),
    ] {
        let (tools, _connection) = connect(server.clone().trust(trust)).await;
        let effect = |name| tools.get(&format!("mock_{name}")).unwrap().effect();
        assert_eq!(["bare", "reads", "adds", "sets", "twice"].map(effect), effects);
        let fate = fate(&tools, "mock_sets", json!({ "status": 500 })).await;
        assert_reads(&fate, after_a_500, "may have run the call, but gave no result: it answered 500");
    }
}

#[tokio::test]
async fn only_a_call_that_may_have_run_is_in_doubt_and_no_outcome_shows_the_token() {
    let (server, mock) = serve([plain("act")]).await;
    let (tools, _connection) = connect(server.clone()).await;
    let error = |code| json!({ "error": { "code": code, "message": "no, hunter2" } });
    let complaint = json!({ "isError": true, "content": text("sold out, hunter2")["content"] });
    for (args, start, end) in [
        (json!({ "result": complaint }), "failed: ", "sold out, [redacted]"),
        (error(-32602), "failed: ", "did not run the call: no, [redacted]"),
        (json!({ "status": 400 }), "failed: ", "[redacted]"),
        (json!({ "status": 401 }), "failed: ", "the token is missing or was refused"),
        (json!({ "status": 429 }), "failed: ", "429"),
        (json!({ "status": 504 }), "in doubt: ", "504"),
        (error(-32603), "in doubt: ", "no, [redacted]"),
        (json!({ "break": true }), "in doubt: ", "it closed the connection"),
        (json!({}), "done", ""),
    ] {
        assert_reads(&fate(&tools, "mock_act", args).await, start, end);
    }
    assert_eq!(call(&tools, "mock_act", json!({ "result": text("hunter2") })).await.unwrap(), "[redacted]");
    assert!(mock.received_requests().await.unwrap().iter().all(|it| it.headers["authorization"] == "Bearer hunter2"));

    let (tools, _connection) = connect(server.with_timeout(Duration::from_millis(200))).await;
    assert_reads(&fate(&tools, "mock_act", json!({ "hang": true })).await, "in doubt: ", "no answer in 200ms");
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_server() {
    let ((_, mock), (_, other)) = (serve([plain("act")]).await, serve([]).await);
    for (from, to) in [("/near", "/mcp".into()), ("/away", format!("{}/mcp", other.uri()))] {
        let redirect = ResponseTemplate::new(307).insert_header("location", to);
        Mock::given(any()).and(path(from)).respond_with(redirect).mount(&mock).await;
    }
    let at = |route| McpServer::url("mock", &format!("{}/{route}", mock.uri())).with_header("x-key", "hunter2");

    assert_eq!(connect(at("near")).await.1.tool_names(), ["mock_act"]);
    assert_reads(&refusal(at("away")).await, "", "use the final address");
    assert!(other.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn every_name_is_made_fit_and_still_reaches_its_own_tool() {
    let long = "x".repeat(100);
    let originals = ["a_b", "a.b", "a/b", "größe", &format!("{long}1"), &format!("{long}2"), "unwanted"];
    let (server, _mock) = serve(originals.map(plain)).await;
    let server = server.adapt(|tool| (tool.name() != "mock_unwanted").then_some(tool));
    let (tools, connection) = connect(server.clone()).await;

    let mut reached = Vec::new();
    for name in connection.tool_names() {
        reached.push(call(&tools, &name, json!({})).await.unwrap());
    }
    assert!(reached.len() == 6 && originals[..6].iter().all(|name| reached.contains(&json!(name))), "{reached:?}");
    assert!(matches!(server.connect(&tools).await, Err(McpError::Toolbox(ToolboxError::Duplicate(_)))));
    assert_eq!(call(&tools, "mock_a_b", json!({})).await.unwrap(), "a_b");
}

#[tokio::test]
async fn the_toolbox_follows_the_servers_list_in_both_eras_of_the_protocol() {
    for modern in [false, true] {
        let script = Script { modern, ..Script::default() };
        let (server, _mock) = script.serve([plain("old"), tool("kept", json!({ "readOnlyHint": true }))]).await;
        let own = Tool::new("mock_own", Effect::Read, async |Nothing {}| Ok("mine"));
        let tools = Toolbox::new([own]).unwrap();
        let connection = server.trust(Trust::AllHints).connect(&tools).await.unwrap();

        *script.tools.lock().unwrap() = vec![plain("kept"), plain("own"), plain("new")];
        call(&tools, "mock_kept", if modern { json!({}) } else { json!({ "relist": true }) }).await.unwrap();
        eventually(|| connection.tool_names() == ["mock_kept", "mock_new"]).await;
        assert!(tools.get("mock_old").is_none());
        assert_eq!(tools.get("mock_kept").unwrap().effect(), Effect::Destructive);
        assert_eq!(call(&tools, "mock_own", json!({})).await.unwrap(), "mine");
    }
}

#[tokio::test]
async fn schemas_are_made_portable() {
    let to = |name: &str| json!({ "$ref": format!("#/$defs/{name}") });
    let tree = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": { "default": { "$ref": "#/$defs/node", "description": "Root" }, "definitions": true },
        "$defs": { "node": { "type": "object", "properties": { "child": to("node") } } },
    });
    let either =
        json!({ "oneOf": [{ "properties": { "a": { "const": 1 } } }, { "properties": { "a": { "const": 2 } } }] });
    let doubling = (0..60).map(|n| (n.to_string(), json!({ "anyOf": vec![to(&(n + 1).to_string()); 8] })));
    let doubling = json!({ "properties": { "a": to("0") }, "$defs": Value::from_iter(doubling) });
    let schemas = [("none", json!({})), ("tree", tree), ("either", either), ("doubling", doubling)];
    let (server, _mock) = serve(schemas.map(|(name, schema)| json!({ "name": name, "inputSchema": schema }))).await;
    let (tools, _connection) = connect(server).await;
    let schema = |name| tools.get(name).unwrap().spec().parameters.clone();

    assert_eq!(schema("mock_none"), json!({ "type": "object", "properties": {} }));
    let node = json!({ "type": "object", "description": "Root", "properties": { "child": {} } });
    assert_eq!(
        schema("mock_tree"),
        json!({ "type": "object", "properties": { "default": node, "definitions": true } })
    );
    assert_eq!(schema("mock_either")["properties"]["a"], json!({ "anyOf": [{ "const": 1 }, { "const": 2 }] }));
    assert!(schema("mock_doubling").to_string().len() < 200_000);
}

#[tokio::test]
async fn a_null_for_structured_content_does_not_hide_the_text() {
    let (server, _mock) = serve([plain("act")]).await;
    let (tools, _connection) = connect(server).await;
    let result = json!({ "content": text("sent")["content"], "structuredContent": null });
    assert_eq!(call(&tools, "mock_act", json!({ "result": result })).await.unwrap(), "sent");
}

#[tokio::test]
async fn a_session_that_the_server_has_lost_leaves_no_doubt_and_is_opened_again() {
    let (server, mock) = serve([plain("act")]).await;
    let (tools, _connection) = connect(server).await;
    let lost = json!({ "error": { "code": -32000, "message": "Bad Request: No valid session ID provided" } });
    assert_reads(&fate(&tools, "mock_act", lost).await, "failed: ", "did not run the call: it has ended the session");
    assert_eq!(call(&tools, "mock_act", json!({})).await.unwrap(), "act");

    assert_eq!([count(&mock, "initialize").await, count(&mock, "tools/call").await], [3, 3]);
}

async fn count(mock: &MockServer, method: &str) -> usize {
    let requests = mock.received_requests().await.unwrap();
    requests.iter().filter(|it| it.body_json::<Value>().is_ok_and(|it| it["method"] == method)).count()
}

#[tokio::test]
async fn after_a_404_calls_go_to_one_new_session_whose_tools_are_listed() {
    let script = Script { session: Arc::new(Mutex::new(Some("first"))), ..Script::default() };
    let (server, mock) = script.serve([plain("act")]).await;
    let (tools, connection) = connect(server).await;
    *script.session.lock().unwrap() = Some("second");
    script.tools.lock().unwrap().push(plain("new"));

    let calls = futures_util::future::join_all((0..8).map(|_| call(&tools, "mock_act", json!({})))).await;
    assert_eq!(calls, vec![Ok(json!("act")); 8]);
    eventually(|| connection.tool_names() == ["mock_act", "mock_new"]).await;
    assert_eq!(count(&mock, "initialize").await, 2);
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled() {
    let (server, mock) = serve([plain("act")]).await;
    let (tools, _connection) = connect(server.with_timeout(Duration::from_millis(200))).await;
    call(&tools, "mock_act", json!({ "hang": true })).await.unwrap_err();
    let told = async {
        while count(&mock, "notifications/cancelled").await == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), told).await.unwrap();
}
