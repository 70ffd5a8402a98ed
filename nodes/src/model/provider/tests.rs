//! What cannot be reached from outside without calling a real provider.

use serde_json::json;
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::*;
use crate::{Finish, Message};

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
        request.messages.extend([Message::Assistant(response.reply), answer]);
        model.complete(&request).await.unwrap();

        let sent: serde_json::Value = server.received_requests().await.unwrap()[1].body_json().unwrap();
        let last = sent["input"].as_array().unwrap().last().unwrap();
        assert_eq!(*last, json!({ "type": "function_call_output", "call_id": "c1", "output": "1" }));
        assert_eq!(sent["input"][1] == output[0], finish == Finish::Complete);
    }
}
