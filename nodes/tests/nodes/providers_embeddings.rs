//! Embeddings against local mocks of each wire format.

use serde_json::{Value, json};
use throughline_nodes::*;
use wiremock::matchers::method;
use wiremock::{Mock, MockServer, Respond, ResponseTemplate};

async fn serve(name: &str, answer: impl Respond + 'static) -> (MockServer, ProviderModel) {
    let server = MockServer::builder().start().await;
    Mock::given(method("POST")).respond_with(answer).mount(&server).await;
    let model = ProviderModel::at(&server.uri(), name).unwrap().with_key("sk-test");
    (server, model)
}

fn openai(data: impl Iterator<Item = (usize, Value)>) -> Value {
    let data: Value = data.map(|(index, vector)| json!({ "index": index, "embedding": vector })).collect();
    json!({ "data": data, "model": "test", "usage": { "prompt_tokens": 3, "total_tokens": 3 } })
}

/// Embeds a text as its length. OpenAI's vectors come last first.
fn by_length(request: &wiremock::Request) -> ResponseTemplate {
    let body: Value = request.body_json().unwrap();
    let inputs = body["input"].as_array().or(body["requests"].as_array()).unwrap().iter();
    let texts = inputs.map(|input| input.pointer("/content/parts/0/text").unwrap_or(input).as_str().unwrap());
    let vectors = texts.map(|text| json!([text.len()]));
    ResponseTemplate::new(200).set_body_json(match request.url.path() {
        "/embeddings" => openai(vectors.enumerate().rev()),
        "/api/embed" => json!({ "embeddings": Value::from_iter(vectors) }),
        "/models/test:batchEmbedContents" => {
            json!({ "embeddings": Value::from_iter(vectors.map(|values| json!({ "values": values }))) })
        }
        other => panic!("unexpected path {other}"),
    })
}

#[tokio::test]
async fn many_texts_go_in_batches_and_come_back_in_order() {
    let texts: Vec<_> = (1..=201).map(|length| "x".repeat(length)).collect();
    let expected: Vec<_> = texts.iter().map(|text| vec![text.len() as f32]).collect();
    for (name, batches) in [("test", 7), ("gemini::test", 3), ("ollama::test", 7)] {
        let (server, model) = serve(name, by_length).await;
        assert_eq!(model.embed(&texts).await.unwrap(), expected, "{name}");
        assert!(model.embed(&[]).await.unwrap().is_empty());

        let sent = server.received_requests().await.unwrap();
        assert_eq!(sent.len(), batches, "{name}");
        assert!(sent[0].headers.values().any(|value| value.as_bytes().ends_with(b"sk-test")), "{name}");
    }
}

#[tokio::test]
async fn long_texts_make_smaller_batches_and_none_is_sent_empty() {
    let (server, model) = serve("test", by_length).await;
    let vectors = model.embed(&[400_000, 200_000, 0, 200_000].map(|length| "x".repeat(length))).await.unwrap();
    assert_eq!(vectors.concat(), [400_000.0, 200_000.0, 1.0, 200_000.0]);
    assert_eq!(server.received_requests().await.unwrap().len(), 3);
}

#[tokio::test]
async fn vectors_that_do_not_fit_the_texts_are_an_error() {
    for (data, expected) in [
        (vec![], "0 vectors do not pair with the 2 texts"),
        (vec![(0, json!([1])), (0, json!([2]))], "do not pair"),
        (vec![(0, json!([1])), (1, json!([2, 3]))], "different lengths"),
        (vec![(0, json!([])), (1, json!([]))], "empty"),
    ] {
        let (_server, model) = serve("test", ResponseTemplate::new(200).set_body_json(openai(data.into_iter()))).await;
        let error = model.embed(&["a".into(), "b".into()]).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_rate_limited_batch_is_sent_again() {
    let (server, model) = serve("test", by_length).await;
    let busy = ResponseTemplate::new(429).insert_header("retry-after", "0");
    Mock::given(method("POST")).respond_with(busy).up_to_n_times(2).with_priority(1).mount(&server).await;
    assert_eq!(model.embed(&["abc".into()]).await.unwrap(), [[3.0]]);
    assert_eq!(server.received_requests().await.unwrap().len(), 3);
}

#[tokio::test]
async fn anthropic_is_said_to_have_none() {
    let (server, model) = serve("anthropic::test", by_length).await;
    let error = model.embed(&["a".into()]).await.unwrap_err();
    assert!(error.to_string().contains("Anthropic has no embedding models"), "{error}");
    assert!(server.received_requests().await.unwrap().is_empty());
}
