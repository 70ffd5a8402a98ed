//! The HTTP client against local mocks of each wire format.

use serde_json::{Value, json};
use throughline_nodes::*;
use wiremock::matchers::method;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::providers_server::streamed;

const KEY: &str = "sk-test-0123456789";

async fn serve(response: ResponseTemplate) -> MockServer {
    let server = MockServer::builder().start().await;
    Mock::given(method("POST")).respond_with(response).mount(&server).await;
    server
}

fn ok(body: Value) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(body)
}

fn client(server: &MockServer, name: &str) -> ProviderModel {
    ProviderModel::at(&format!("{}/base", server.uri()), name).unwrap().with_key(KEY).with_retries(0)
}

fn question() -> Request {
    let tool = ToolSpec::new("weather", "Looks outside.", json!({ "type": "object" }));
    Request::new("Be brief.", [Message::user("Rain?")]).with_tools([tool])
}

/// Asks, stores the reply as a thread would, answers its two calls, and returns the request that sends it all back.
async fn round_trip(name: &str, body: Value) -> (wiremock::Request, Value) {
    let server = serve(ok(body)).await;
    let (model, mut request) = (client(&server, name), question());
    let response: Response = serde_json::from_value(json!(model.complete(&request).await.unwrap())).unwrap();

    let calls: Vec<_> = response.reply.tool_calls().map(|call| (call.name.as_str(), &call.args["city"])).collect();
    assert_eq!(calls, [("weather", &json!("Oslo")), ("weather", &json!("Rome"))]);
    assert_eq!((response.finish, response.usage.input_tokens, response.usage.output_tokens), (Finish::Complete, 11, 7));

    request.messages.push(Message::from(response.reply.clone()));
    request.messages.extend(response.reply.tool_calls().zip([1, 2]).map(|(call, rain)| call.answer(json!(rain))));
    model.complete(&request).await.unwrap();
    let sent = server.received_requests().await.unwrap().pop().unwrap();
    let body = sent.body_json().unwrap();
    (sent, body)
}

fn openai_reply(finish: &str, arguments: [&str; 2]) -> Value {
    let function = |arguments| json!({ "name": "weather", "arguments": arguments });
    let call = |id, arguments| json!({ "id": id, "type": "function", "function": function(arguments) });
    let calls = [call("c1", arguments[0]), call("c2", arguments[1])];
    let message = json!({ "content": null, "reasoning_content": "hm", "tool_calls": calls });
    json!({
        "choices": [{ "finish_reason": finish, "message": message }],
        "usage": { "prompt_tokens": 11, "completion_tokens": 7 },
    })
}

#[tokio::test]
async fn openai_chat_completions() {
    let reply = openai_reply("tool_calls", [r#"{"city":"Oslo"}"#, r#"{"city":"Rome"}"#]);
    let (sent, body) = round_trip("claude-behind-a-gateway", reply.clone()).await;

    assert_eq!(sent.url.path(), "/base/chat/completions");
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        (&body["model"], &body["tools"][0]["function"]["name"]),
        (&json!("claude-behind-a-gateway"), &json!("weather"))
    );
    assert_eq!(body["messages"][0], json!({ "role": "system", "content": "Be brief." }));
    assert_eq!(body["messages"][2]["tool_calls"], reply["choices"][0]["message"]["tool_calls"]);
    assert_eq!(body["messages"][2]["reasoning_content"], "hm");
    assert_eq!(body["messages"][4], json!({ "role": "tool", "tool_call_id": "c2", "content": "2" }));
}

#[tokio::test]
async fn gemini_gets_its_signature_back_through_chat_completions() {
    let mut reply = openai_reply("tool_calls", [r#"{"city":"Oslo"}"#, r#"{"city":"Rome"}"#]);
    let extra = json!({ "google": { "thought_signature": "sig" } });
    reply["choices"][0]["message"]["tool_calls"][0]["extra_content"] = extra;
    let (_, body) = round_trip("gemini-behind-a-gateway", reply.clone()).await;
    assert_eq!(body["messages"][2]["tool_calls"], reply["choices"][0]["message"]["tool_calls"]);
}

#[tokio::test]
async fn anthropic_messages_get_their_signed_thinking_back() {
    let content = json!([
        { "type": "thinking", "thinking": "hm", "signature": "sig" },
        { "type": "redacted_thinking", "data": "opaque" },
        { "type": "text", "text": "Looking." },
        { "type": "tool_use", "id": "c1", "name": "weather", "input": { "city": "Oslo" } },
        { "type": "tool_use", "id": "c2", "name": "weather", "input": { "city": "Rome" } },
    ]);
    let reply =
        json!({ "content": content, "stop_reason": "tool_use", "usage": { "input_tokens": 11, "output_tokens": 7 } });
    let (sent, body) = round_trip("anthropic::claude-test", reply).await;

    assert_eq!((sent.url.path(), sent.headers["x-api-key"].to_str().unwrap()), ("/base/messages", KEY));
    assert_eq!(
        (&body["system"], &body["tools"][0]["input_schema"]),
        (&json!("Be brief."), &json!({ "type": "object" }))
    );
    assert_eq!(body["messages"][1], json!({ "role": "assistant", "content": content }));
    let result = |id, content| json!({ "type": "tool_result", "tool_use_id": id, "content": content });
    assert_eq!(body["messages"][2], json!({ "role": "user", "content": [result("c1", "1"), result("c2", "2")] }));
}

#[tokio::test]
async fn gemini_contents_get_their_thought_signatures_back() {
    let content = json!({ "role": "model", "parts": [
        { "functionCall": { "name": "weather", "args": { "city": "Oslo" } }, "thoughtSignature": "sig" },
        { "functionCall": { "name": "weather", "args": { "city": "Rome" } } },
    ] });
    let usage = json!({ "promptTokenCount": 11, "candidatesTokenCount": 4, "thoughtsTokenCount": 3 });
    let reply = json!({ "candidates": [{ "content": content, "finishReason": "STOP" }], "usageMetadata": usage });
    let (sent, body) = round_trip("gemini::gemini-test", reply).await;

    assert_eq!((sent.url.path(), sent.url.query()), ("/base/models/gemini-test:generateContent", None));
    assert_eq!(sent.headers["x-goog-api-key"], KEY);
    assert_eq!(body["tools"][0]["functionDeclarations"][0]["name"], "weather");
    assert_eq!(body["contents"][1], content);
    assert_eq!(body["systemInstruction"], json!({ "parts": [{ "text": "Be brief." }] }));
    let result = json!({ "name": "weather", "response": { "output": "2" } });
    assert_eq!(body["contents"][2]["parts"][1]["functionResponse"], result);
}

#[tokio::test]
async fn gemini_streams_from_its_own_path_and_is_told_that_another_models_calls_are_unsigned() {
    let (call, mut request) = (ToolCall::new("weather", json!({})), question());
    request.messages.push(Reply::calls([call.clone(), call]).into());
    for (name, signature) in
        [("gemini-flash-latest", Some("skip_thought_signature_validator")), ("gemini-2.5-pro", None)]
    {
        let server = serve(ok(json!({ "candidates": [{ "finishReason": "STOP" }] }))).await;
        streamed(client(&server, &format!("gemini::{name}")), request.clone()).await.0.unwrap();

        let sent = server.received_requests().await.unwrap().pop().unwrap();
        assert!(sent.url.as_str().ends_with(&format!("/base/models/{name}:streamGenerateContent?alt=sse")));
        let contents = &sent.body_json::<Value>().unwrap()["contents"];
        let (calls, results) = (&contents[1]["parts"], &contents[2]["parts"]);
        assert_eq!([0, 1].map(|at| calls[at]["thoughtSignature"].as_str()), [signature, None]);
        assert_eq!([&calls[0]["functionCall"]["id"], &results[0]["functionResponse"]["id"]], ["c00001000"; 2]);
    }
}

#[tokio::test]
async fn ollama_chat_gets_its_thinking_back_and_a_message_for_each_result() {
    let calls =
        json!(["Oslo", "Rome"].map(|city| json!({ "function": { "name": "weather", "arguments": { "city": city } } })));
    let message = json!({ "role": "assistant", "content": "", "thinking": "hm", "tool_calls": calls });
    let reply = json!({ "message": message, "done_reason": "stop", "prompt_eval_count": 11, "eval_count": 7 });
    let (sent, body) = round_trip("ollama::llama-test", reply).await;

    assert_eq!((sent.url.path(), &body["stream"]), ("/base/api/chat", &json!(false)));
    assert_eq!(body["messages"][2], message);
    assert_eq!([&body["messages"][3]["content"], &body["messages"][4]["content"]], ["1", "2"]);
}

#[tokio::test]
async fn another_models_reasoning_and_call_ids_are_not_passed_on() {
    let call = ToolCall::new("weather", json!("not JSON")).with_id("call#weather#0");
    let parts = [Part::Signature("sig".into()), Part::Reasoning("hm".into()), Part::ToolCall(call.clone())];
    let mut request = question();
    request.messages.extend([Message::from(Reply::new(parts).by("gemini::other")), call.answer(json!(1))]);
    let server = serve(ok(json!({ "content": [], "stop_reason": "end_turn" }))).await;
    client(&server, "anthropic::claude-test").complete(&request).await.unwrap();

    let body: Value = server.received_requests().await.unwrap()[0].body_json().unwrap();
    assert_eq!(
        body["messages"][1]["content"],
        json!([{ "type": "tool_use", "id": "c00001002", "name": "weather", "input": {} }])
    );
    assert_eq!(body["messages"][2]["content"][0]["tool_use_id"], "c00001002");
}

#[tokio::test]
async fn arguments_that_are_not_json_come_through_with_the_finish_reason() {
    for (reason, finish) in [("length", Finish::Length), ("tool_calls", Finish::Complete)] {
        let server = serve(ok(openai_reply(reason, ["{}", r#"{"city":"Ro"#]))).await;
        let response = client(&server, "test").complete(&question()).await.unwrap();
        let args: Vec<_> = response.reply.tool_calls().map(|call| &call.args).collect();
        assert_eq!(
            (response.finish, args, response.usage.output_tokens),
            (finish, vec![&json!({}), &json!("{\"city\":\"Ro")], 7)
        );
    }
}

#[tokio::test]
async fn failures_are_explained_without_the_key() {
    let echo = json!({ "error": { "message": format!("bad key {KEY}\u{1b}[2J") } });
    for (response, expected) in [
        (
            ResponseTemplate::new(401).set_body_string("Incorrect key: sk-test-***6789"),
            "answered 401: it refused the key",
        ),
        (ResponseTemplate::new(400).set_body_json(&echo), "answered 400: bad key [redacted] [2J"),
        (ResponseTemplate::new(400).set_body_json(json!([echo])), "answered 400: bad key [redacted] [2J"),
        (ResponseTemplate::new(503), "answered 503: no message"),
        (ResponseTemplate::new(200).set_body_string(format!("<html>{KEY}")), "not a reply"),
        (ok(echo.clone()), "not a reply: bad key [redacted]"),
    ] {
        let server = serve(response).await;
        let model = client(&server, "test");
        let error = model.complete(&question()).await.unwrap_err();
        assert!(error.to_string().contains(expected) && error.is::<ProviderError>(), "{error}");
        assert!(!format!("{error} {error:?} {model:?}").contains("sk-test"), "{error}");
    }
}

#[tokio::test]
async fn a_secret_that_holds_another_is_hidden_whole() {
    let token = format!("{KEY}-hunter2");
    let server = serve(ResponseTemplate::new(400).set_body_string(format!("bad token {token}"))).await;
    let model = ProviderModel::at(&format!("{}?token={token}", server.uri()), "test").unwrap().with_key(KEY);
    let error = model.complete(&question()).await.unwrap_err().to_string();
    assert!(error.ends_with("bad token [redacted]"), "{error}");
}

#[tokio::test]
async fn a_redirect_is_not_followed_with_the_key() {
    let elsewhere = serve(ok(json!({}))).await;
    let server = serve(ResponseTemplate::new(307).insert_header("location", elsewhere.uri())).await;
    let error = client(&server, "anthropic::test").complete(&question()).await.unwrap_err();
    assert!(error.to_string().contains("redirect"), "{error}");
    assert_eq!(elsewhere.received_requests().await.unwrap().len(), 0);
}

#[tokio::test]
async fn a_server_that_is_down_is_named_without_the_rest_of_its_url() {
    // Bound but not listening, so the port refuses connections and nothing else can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let server = format!("http://{}", socket.local_addr().unwrap());
    let model = ProviderModel::at(&format!("{server}/v1?key=hunter2"), "test").unwrap().with_retries(1);
    let error = model.complete(&question()).await.unwrap_err().to_string();
    assert!(
        error.starts_with(&format!("cannot reach the model server at {server}:")) && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn a_bad_name_or_url_is_refused_without_quoting_the_url() {
    for (url, name, expected) in [
        ("example.com:8080/hunter2", "test", "must be like"),
        ("https://me:hunter2@example.com", "test", "user or password"),
        ("https://example.com", "acme::test", "unknown provider `acme`"),
        ("https://example.com", " ", "empty"),
    ] {
        let error = ProviderModel::at(url, name).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn loose_chat_completions_are_read() {
    let reply_to = async |message: Value| {
        let server = serve(ok(json!({ "choices": [{ "finish_reason": "stop", "message": message }] }))).await;
        client(&server, "local").complete(&question()).await.unwrap().reply
    };
    assert_eq!(reply_to(json!({ "content": "<think>hm</think>\nDry." })).await.content(), "Dry.");
    assert_eq!(reply_to(json!({ "content": null, "refusal": "I cannot." })).await.content(), "I cannot.");

    let functions = [json!({ "name": "weather", "arguments": { "city": "Oslo" } }), json!({ "name": "weather" })];
    let reply = reply_to(json!({ "tool_calls": functions.map(|function| json!({ "function": function })) })).await;
    assert_eq!(Vec::from_iter(reply.tool_calls().map(|call| &call.args)), [&json!({ "city": "Oslo" }), &json!({})]);
}
