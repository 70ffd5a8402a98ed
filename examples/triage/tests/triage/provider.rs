//! A local server that speaks OpenAI's chat completions from a script.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::app::App;

pub(crate) struct Provider(MockServer);

impl Provider {
    /// Starts the server, and points `app` at it.
    pub(crate) async fn serve(app: &mut App, script: impl Into<Vec<ResponseTemplate>>) -> Self {
        let server = MockServer::builder().start().await;
        let script = Mutex::new(script.into().into_iter());
        let next = move |_: &Request| script.lock().unwrap().next().unwrap_or_else(refusal);
        Mock::given(path("/v1/chat/completions")).respond_with(next).mount(&server).await;
        app.env.extend([("TRIAGE_MODEL", "gpt-test".into()), ("TRIAGE_BASE_URL", format!("{}/v1", server.uri()))]);
        Self(server)
    }

    /// The body of each request so far.
    pub(crate) async fn requests(&self) -> Vec<String> {
        let requests = self.0.received_requests().await.unwrap();
        requests.into_iter().map(|request| String::from_utf8(request.body).unwrap()).collect()
    }

    pub(crate) async fn wait_for_request(&self, number: usize) {
        let wait = async {
            while self.requests().await.len() < number {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(120), wait).await.expect("the request never came");
    }
}

fn completion(message: Value, finish: &str) -> ResponseTemplate {
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10 });
    let choice = json!({ "message": message, "finish_reason": finish });
    ResponseTemplate::new(200).set_body_json(json!({ "choices": [choice], "usage": usage }))
}

pub(crate) fn text(content: impl ToString) -> ResponseTemplate {
    completion(json!({ "role": "assistant", "content": content.to_string() }), "stop")
}

pub(crate) fn call(name: &str, args: Value) -> ResponseTemplate {
    let call = json!({ "id": "call", "type": "function", "function": { "name": name, "arguments": args.to_string() } });
    completion(json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
}

pub(crate) fn read() -> ResponseTemplate {
    call("read_case", json!({}))
}

pub(crate) fn priority(reason: &str) -> ResponseTemplate {
    text(json!({ "priority": "high", "reason": reason }))
}

pub(crate) fn plan(summary: &str) -> ResponseTemplate {
    text(json!({ "summary": summary, "steps": [summary], "risks": [summary] }))
}

/// A failure that the client does not retry by itself.
pub(crate) fn refusal() -> ResponseTemplate {
    ResponseTemplate::new(403).set_body_json(json!({ "error": { "message": "out of order" } }))
}

/// A response that does not come while a test lasts.
pub(crate) fn silence() -> ResponseTemplate {
    text("too late").set_delay(Duration::from_secs(3600))
}
