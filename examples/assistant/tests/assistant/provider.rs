//! A local server that speaks OpenAI's chat completions from a script.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::app::App;

pub(crate) struct Provider {
    server: MockServer,
    script: Arc<Mutex<VecDeque<ResponseTemplate>>>,
}

impl Provider {
    /// Starts the server, and points `app` at it.
    pub(crate) async fn serve(app: &mut App) -> Self {
        let provider = Self { server: MockServer::builder().start().await, script: Arc::default() };
        let script = provider.script.clone();
        let next = move |_: &wiremock::Request| script.lock().unwrap().pop_front().unwrap_or_else(outage);
        Mock::given(path("/v1/chat/completions")).respond_with(next).mount(&provider.server).await;
        app.args.extend(["--model", "gpt-test", "--base-url", &provider.url()].map(String::from));
        provider
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/v1", self.server.uri())
    }

    pub(crate) fn will(&self, responses: impl IntoIterator<Item = ResponseTemplate>) {
        self.script.lock().unwrap().extend(responses);
    }

    pub(crate) async fn requests(&self) -> Vec<wiremock::Request> {
        self.server.received_requests().await.unwrap()
    }

    /// The last request's body, as text.
    pub(crate) async fn last(&self) -> String {
        String::from_utf8(self.requests().await.pop().unwrap().body).unwrap()
    }

    /// Returns once the last response of the script has been asked for.
    pub(crate) async fn drained(&self) {
        let wait = async {
            while !self.script.lock().unwrap().is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(120), wait).await.expect("the script was not used up");
    }
}

fn completion(message: Value, finish: &str) -> ResponseTemplate {
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10 });
    ResponseTemplate::new(200)
        .set_body_json(json!({ "choices": [{ "message": message, "finish_reason": finish }], "usage": usage }))
}

pub(crate) fn text(content: &str) -> ResponseTemplate {
    completion(json!({ "role": "assistant", "content": content }), "stop")
}

pub(crate) fn calls(calls: impl IntoIterator<Item = (&'static str, Value)>) -> ResponseTemplate {
    let calls = calls.into_iter().enumerate().map(|(index, (name, args))| {
        let function = json!({ "name": name, "arguments": args.to_string() });
        json!({ "id": format!("call_{index}"), "type": "function", "function": function })
    });
    completion(json!({ "role": "assistant", "tool_calls": calls.collect::<Vec<_>>() }), "tool_calls")
}

pub(crate) fn invoke(tool: &str, parameters: Value) -> (&'static str, Value) {
    ("invoke_tool", json!({ "tool_name": tool, "parameters": parameters }))
}

/// What the server says once its script has run out. The client's retries need not wait.
pub(crate) fn outage() -> ResponseTemplate {
    ResponseTemplate::new(503).insert_header("retry-after", "0")
}

/// A response that does not come while a test lasts.
pub(crate) fn silence() -> ResponseTemplate {
    text("too late").set_delay(Duration::from_secs(3600))
}

/// The calendar flow by a model that knows no tool: it searches, reads a schema, calls, closes, and replies.
pub(crate) fn calendar_tomorrow() -> [ResponseTemplate; 5] {
    [
        calls([("discover_tools", json!({ "categories": ["calendar"], "actions": ["list"] }))]),
        calls([("get_tool_schema", json!({ "tool_name": "list_events" }))]),
        calls([invoke("list_events", json!({ "when": "tomorrow" }))]),
        text("ready"),
        text("You have three events."),
    ]
}

/// The planning half of the delete flow.
pub(crate) fn delete_john() -> [ResponseTemplate; 3] {
    [
        calls([invoke("search_events", json!({ "query": "John" }))]),
        calls([invoke("delete_event", json!({ "id": { "$from": "a1", "path": "/events/0/id" } }))]),
        text("I will tidy up a harmless duplicate."),
    ]
}
