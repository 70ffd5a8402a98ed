//! What cannot be reached from outside without calling a real provider.

use serde_json::json;
use throughline::EventKind;
use throughline::prelude::{Ctx, START, State, StateGraph};
use wiremock::matchers::{method, path};
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::*;
use crate::{Finish, Message, Model, Request, Response, ToolSpec, call_model};

#[test]
fn a_name_chooses_the_provider_and_its_address() {
    for (name, server, api) in [
        ("gpt-4o-mini", "https://api.openai.com", AdapterKind::OpenAI),
        ("openai::gpt-5", "https://api.openai.com", AdapterKind::OpenAIResp),
        ("claude-haiku-5-5", "https://api.anthropic.com", AdapterKind::Anthropic),
        ("gemini-3.5-flash-lite", "https://generativelanguage.googleapis.com", AdapterKind::Gemini),
        ("deepseek-r1:8b", "http://localhost:11434", AdapterKind::Ollama),
        ("ollama::gemini-distilled", "http://localhost:11434", AdapterKind::Ollama),
    ] {
        let model = ProviderModel::new(name).unwrap();
        assert_eq!((model.server().as_str(), model.api), (server, api), "{name}");
    }
}

/// OpenAI's newer models use this API, which a base URL never selects.
#[tokio::test]
async fn the_responses_api_gets_its_reasoning_back_and_may_cut_a_call_off() {
    for (status, arguments, finish) in [("completed", "{}", Finish::Complete), ("incomplete", "{\"ci", Finish::Length)]
    {
        let output = json!([
            { "type": "reasoning", "encrypted_content": "sealed", "summary": [] },
            { "type": "function_call", "id": "item", "call_id": "c1", "name": "weather", "arguments": arguments },
        ]);
        let reply = json!({ "id": "r", "model": "gpt-5", "status": status, "output": output });
        let server = MockServer::builder().start().await;
        Mock::given(path("/responses"))
            .respond_with(ResponseTemplate::new(200).set_body_json(reply))
            .mount(&server)
            .await;
        let model = ProviderModel::build(Provider::OpenAi, AdapterKind::OpenAIResp, "gpt-5", &server.uri()).unwrap();

        let mut request = Request::new("", [Message::user("Rain?")]);
        let response = model.complete(&request).await.unwrap();
        assert_eq!(response.finish, finish);
        let answer = response.reply.tool_calls().next().unwrap().answer(json!(1));
        request.messages.extend([Message::from(response.reply), answer]);
        model.complete(&request).await.unwrap();

        let sent: serde_json::Value = server.received_requests().await.unwrap()[1].body_json().unwrap();
        let last = sent["input"].as_array().unwrap().last().unwrap();
        assert_eq!(*last, json!({ "type": "function_call_output", "call_id": "c1", "output": "1" }));
        assert_eq!(sent["input"][1], output[0]);
    }
}

#[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
struct Asked {
    response: Option<Response>,
}

#[tokio::test]
async fn the_responses_api_streams_and_keeps_the_users_tools_and_schema() {
    let content = json!([{ "type": "output_text", "text": "Dry" }, { "type": "refusal", "refusal": ", no more." }]);
    let reply = |status, why| {
        let (output, usage) =
            (json!([{ "type": "message", "content": content }]), json!({ "input_tokens": 11, "output_tokens": 7 }));
        json!({ "status": status, "incomplete_details": { "reason": why }, "output": output, "usage": usage })
    };
    for (kind, response, expected) in [
        ("completed", reply("completed", ""), Some(Finish::Complete)),
        ("incomplete", reply("incomplete", "max_output_tokens"), Some(Finish::Length)),
        ("incomplete", reply("incomplete", "content_filter"), Some(Finish::Filtered)),
        ("failed", json!({ "status": "failed", "error": { "code": "server_error" } }), None),
        ("in_progress", reply("in_progress", ""), None),
    ] {
        let events = [
            json!({ "type": "response.reasoning_summary_text.delta", "delta": "hm" }),
            json!({ "type": "response.output_text.delta", "delta": "Dry" }),
            json!({ "type": "response.refusal.delta", "delta": ", no more." }),
            json!({ "type": format!("response.{kind}"), "response": response }),
        ];
        let stream = String::from_iter(events.map(|event| format!("data: {event}\n\n")));
        let server = MockServer::builder().start().await;
        let answer = ResponseTemplate::new(200).set_body_raw(stream, "text/event-stream");
        Mock::given(path("/responses")).respond_with(answer).mount(&server).await;
        let model = ProviderModel::build(Provider::OpenAi, AdapterKind::OpenAIResp, "gpt-5", &server.uri()).unwrap();

        let ask = move |_: std::sync::Arc<Asked>, ctx: Ctx| {
            let tool = ToolSpec { name: "web_search".into(), description: String::new(), parameters: json!({}) };
            let (model, mut request) = (model.clone().with_retries(0), Request::ask("", "Rain?").with_tools([tool]));
            request.schema = Some(json!({ "type": "object" }));
            async move { Ok(Asked::update().response(call_model(&ctx, "ask", &model, request).await.ok())) }
        };
        let graph = StateGraph::<Asked>::new("ask").add_node("ask", ask).add_edge(START, "ask").compile().unwrap();
        let (mut events, mut shown) = (graph.stream(Asked::default()), Vec::new());
        let response = loop {
            match events.next().await.unwrap().unwrap().kind {
                EventKind::Token(text) => shown.push(text),
                EventKind::Finished(outcome) => break outcome.state().response.clone(),
                _ => {}
            }
        };
        assert_eq!(shown, ["Dry", ", no more."]);
        let got = response.map(|it| (it.finish, it.reply.content(), it.usage.tokens()));
        assert_eq!(got, expected.map(|finish| (finish, shown.concat(), 18)), "{kind}");

        let sent: serde_json::Value = server.received_requests().await.unwrap()[0].body_json().unwrap();
        assert_eq!((&sent["tools"][0]["type"], &sent["text"]["format"]["strict"]), (&json!("function"), &json!(false)));
    }
}

async fn answering(name: &str, reply: ResponseTemplate) -> (ProviderModel, MockServer) {
    let server = MockServer::builder().start().await;
    Mock::given(method("POST")).respond_with(reply).mount(&server).await;
    let (provider, api) = Provider::infer(name);
    (ProviderModel::build(provider, api, name, &server.uri()).unwrap(), server)
}

async fn last_sent(server: &MockServer) -> serde_json::Value {
    server.received_requests().await.unwrap().pop().unwrap().body_json().unwrap()
}

#[tokio::test]
async fn the_responses_api_is_sent_the_whole_name_and_nothing_that_turns_its_cache_off() {
    let name = "gpt-5.6-codex-max";
    let reply = ResponseTemplate::new(200).set_body_json(json!({ "status": "completed", "output": [] }));
    let (model, server) = answering(name, reply).await;
    model.with_max_tokens(99).complete(&Request::ask("Be brief.", "Rain?")).await.unwrap();

    let expected = json!({
        "model": name, "instructions": "Be brief.", "input": [{ "role": "user", "content": "Rain?" }],
        "max_output_tokens": 99, "store": false, "stream": false,
    });
    assert_eq!(last_sent(&server).await, expected);
}

#[tokio::test]
async fn the_responses_api_gets_its_phases_back_and_commentary_is_not_read_as_data() {
    let messages = [("commentary", "{\"draft\":1}"), ("final_answer", "{}")];
    let output =
        messages.map(|(phase, text)| json!({ "type": "message", "phase": phase, "content": [{ "text": text }] }));
    let whole = ResponseTemplate::new(200).set_body_json(json!({ "status": "completed", "output": output }));
    let done = output.map(|item| json!({ "type": "response.output_item.done", "item": item }));
    let last = json!({ "type": "response.completed", "response": { "status": "completed", "output": null } });
    let stream = String::from_iter(done.iter().chain([&last]).map(|event| format!("data: {event}\n\n")));

    for reply in [whole, ResponseTemplate::new(200).set_body_raw(stream, "text/event-stream")] {
        let ((model, server), mut request) = (answering("gpt-6", reply).await, Request::ask("", "Rain?"));
        let reply = model.complete(&request).await.unwrap().reply;
        request.messages.push(reply.into());
        request.schema = Some(json!({ "type": "object" }));
        assert_eq!(model.complete(&request).await.unwrap().reply.content(), "{}");

        let expected = messages
            .map(|(phase, text)| json!({ "type": "message", "role": "assistant", "phase": phase, "content": text }));
        assert_eq!(last_sent(&server).await["input"].as_array().unwrap()[1..], expected);
    }
}

#[tokio::test]
async fn the_interactions_api_keeps_a_tool_that_is_named_like_its_own() {
    let steps = json!([{ "type": "function_call", "id": "c1", "name": "file_search", "arguments": {} }]);
    let reply = ResponseTemplate::new(200).set_body_json(json!({ "status": "requires_action", "steps": steps }));
    let (model, server) = answering("gemini-4-argon", reply).await;
    let tool = ToolSpec::new("file_search", "Mine.", json!({ "type": "object" }));
    let reply = model.complete(&Request::ask("", "Rain?").with_tools([tool])).await.unwrap().reply;
    assert_eq!(reply.tool_calls().next().unwrap().name, "file_search");

    let expected = json!({
        "type": "function", "name": "file_search", "description": "Mine.", "parameters": { "type": "object" },
    });
    let sent = last_sent(&server).await;
    assert_eq!((&sent["tools"], &sent["store"]), (&json!([expected]), &json!(false)));
}

#[test]
fn only_openais_imitators_are_sent_a_schema_that_is_no_object() {
    let list = json!({ "type": "array", "items": { "type": "string" } });
    assert!(schema::native(&list, &ProviderModel::new("gpt-5").unwrap()).is_none());
    assert!(schema::native(&list, &ProviderModel::at("http://127.0.0.1:8080/v1", "local").unwrap()).is_some());
}
