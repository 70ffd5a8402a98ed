//! What each dialect is sent: schemas, tool results and settings.
#![expect(dead_code, reason = "the types are here for their schemas")]

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use throughline_nodes::*;

use crate::providers_samples::*;
use crate::providers_server::*;

#[derive(JsonSchema)]
struct Review {
    #[schemars(range(min = 1, max = 5))]
    stars: u8,
    /// A property may have a keyword's name.
    #[schemars(length(max = 9))]
    format: Option<String>,
    #[schemars(email)]
    author: String,
    mood: Option<Mood>,
    next: Next,
}

#[derive(JsonSchema)]
enum Mood {
    Glad,
    Sad,
}

#[derive(JsonSchema)]
enum Next {
    /// Nothing more.
    Stop,
    Ask {
        about: Vec<String>,
    },
}

#[derive(JsonSchema)]
struct Scores {
    by_name: BTreeMap<String, bool>,
}

#[derive(JsonSchema)]
struct Tree {
    name: String,
    children: Vec<Tree>,
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}

fn typed<T: JsonSchema>() -> Request {
    let mut request = question();
    request.schema = Some(schema::<T>());
    request
}

/// What OpenAI, Anthropic, Gemini and Ollama are sent.
async fn sent(request: &Request, set_up: fn(ProviderModel) -> ProviderModel) -> [Value; 4] {
    let mut bodies = Vec::new();
    for sample in samples() {
        let server = Server::start([Canned::json(200, &sample.whole)]).await;
        set_up(server.model(sample.dialect)).complete(request).await.unwrap();
        bodies.extend(server.requests());
    }
    bodies.try_into().unwrap()
}

fn closed(properties: Value) -> Value {
    let names = Value::from_iter(properties.as_object().unwrap().keys().cloned());
    json!({ "type": "object", "properties": properties, "required": names, "additionalProperties": false })
}

#[tokio::test]
async fn a_schema_is_cut_down_to_what_each_provider_accepts() {
    let [openai, anthropic, gemini, ollama] = sent(&typed::<Review>(), |model| model).await;
    let about = closed(json!({ "about": { "type": "array", "items": { "type": "string" } } }));
    let mut expected = closed(json!({
        "stars": { "type": "integer" },
        "format": { "type": ["string", "null"], "description": "A property may have a keyword's name." },
        "author": { "type": "string", "format": "email" },
        "mood": { "anyOf": [{ "type": "string", "enum": ["Glad", "Sad"] }, { "type": "null" }] },
        "next": { "anyOf": [
            { "type": "string", "enum": ["Stop"], "description": "Nothing more." },
            closed(json!({ "Ask": about })),
        ] },
    }));
    assert_eq!(anthropic["output_config"]["format"], json!({ "type": "json_schema", "schema": expected }));

    expected["properties"]["stars"] = json!({ "type": "integer", "minimum": 1, "maximum": 5 });
    assert_eq!(
        openai["response_format"]["json_schema"],
        json!({ "name": "reply", "strict": true, "schema": expected })
    );

    let gemini = &gemini["generationConfig"]["responseJsonSchema"];
    assert_eq!(gemini["required"], json!(["stars", "author", "next"]));
    for name in ["stars", "format", "mood"] {
        assert_eq!(gemini["properties"][name], expected["properties"][name]);
    }
    assert_eq!(ollama["format"], schema::<Review>());
}

#[tokio::test]
async fn a_schema_that_a_provider_cannot_enforce_is_not_forced_on_it() {
    let [openai, anthropic, gemini, _] = sent(&typed::<Scores>(), |model| model).await;
    assert_eq!(
        (&openai["response_format"]["json_schema"]["strict"], anthropic.get("output_config")),
        (&json!(false), None)
    );
    assert_eq!(gemini["generationConfig"]["responseJsonSchema"]["properties"], schema::<Scores>()["properties"]);

    let [openai, anthropic, ..] = sent(&typed::<Tree>(), |model| model).await;
    assert_eq!(
        (&openai["response_format"]["json_schema"]["strict"], anthropic.get("output_config")),
        (&json!(true), None)
    );
}

#[tokio::test]
async fn gemini_is_not_required_to_write_a_type_within_itself() {
    let [_, _, gemini, _] = sent(&typed::<Tree>(), |model| model).await;
    let schema = &gemini["generationConfig"]["responseJsonSchema"];
    assert_eq!(schema["properties"]["children"]["items"], json!({ "$ref": "#" }));
    assert_eq!(schema["required"], json!(["name"]));
}

#[tokio::test]
async fn a_server_that_refuses_the_schema_is_asked_once_without_it() {
    let refusal = Canned::json(400, &json!({ "error": { "message": "This response_format type is unavailable" } }));
    let server = Server::start([refusal.clone(), Canned::json(200, &openai().whole), refusal]).await;
    server.model("openai").complete(&typed::<Review>()).await.unwrap();
    server.model("openai").complete(&typed::<Review>()).await.unwrap_err();
    let had_schema: Vec<_> = server.requests().iter().map(|it| it.get("response_format").is_some()).collect();
    assert_eq!(had_schema, [true, false, true, false]);
}

#[tokio::test]
async fn text_results_are_not_quoted_and_failures_are_marked() {
    let (call, mut request) = (ToolCall::new("read", json!({})), question());
    let reply = Message::from(Reply::calls([call.clone(), call.clone()]));
    request.messages.extend([reply, call.answer(json!("a \"b\"\nc")), call.fail(json!("gone"))]);
    let [openai, anthropic, gemini, ollama] = sent(&request, |model| model).await;

    let result = |part| gemini["contents"][2]["parts"][part]["functionResponse"]["response"].clone();
    assert_eq!([&openai["messages"][3]["content"], &ollama["messages"][3]["content"]], ["a \"b\"\nc"; 2]);
    assert_eq!([result(0), result(1)], [json!({ "output": "a \"b\"\nc" }), json!({ "error": "gone" })]);
    let results = json!([
        { "type": "tool_result", "tool_use_id": "c00001000", "content": "a \"b\"\nc" },
        { "type": "tool_result", "tool_use_id": "c00001001", "content": "gone", "is_error": true },
    ]);
    assert_eq!(anthropic["messages"][2]["content"], results);
}

#[tokio::test]
async fn settings_go_under_each_dialects_names_and_only_when_set() {
    let bodies = sent(&question(), |model| model.with_temperature(0.25).with_max_tokens(9)).await;
    let places =
        [("", "max_tokens"), ("", "max_tokens"), ("/generationConfig", "maxOutputTokens"), ("/options", "num_predict")];
    for (body, (place, limit)) in bodies.iter().zip(places) {
        let settings = body.pointer(place).unwrap();
        assert_eq!((&settings["temperature"], &settings[limit]), (&json!(0.25), &json!(9)));
    }
    for body in sent(&question(), |model| model).await.map(|body| body.to_string()) {
        assert!(!["temperature", "tools", "null"].iter().any(|word| body.contains(word)), "{body}");
    }
}

#[tokio::test]
async fn one_sides_messages_are_joined_and_plain_text_stays_a_string() {
    let mut request = question();
    request.messages.extend([Message::assistant(" "), Message::note("Again."), Message::assistant("No.")]);
    let [_, anthropic, ..] = sent(&request, |model| model).await;
    let expected = json!([{ "role": "user", "content": "Rain?\n\nAgain." }, { "role": "assistant", "content": "No." }]);
    assert_eq!(anthropic["messages"], expected);
}

#[tokio::test]
async fn gemini_keeps_a_tool_that_is_named_like_its_own() {
    let tool = ToolSpec::new("googleSearch", "Mine.", json!({ "type": "object" }));
    let [_, _, gemini, _] = sent(&question().with_tools([tool]), |model| model).await;
    let function =
        json!({ "name": "googleSearch", "description": "Mine.", "parametersJsonSchema": { "type": "object" } });
    assert_eq!(gemini["tools"], json!([{ "functionDeclarations": [function] }]));
}

#[tokio::test]
async fn anthropic_is_asked_for_a_stream_though_nobody_reads_it() {
    let [openai, anthropic, ..] = sent(&question(), |model| model).await;
    assert_eq!([&openai["stream"], &anthropic["stream"]], [false, true]);
}
