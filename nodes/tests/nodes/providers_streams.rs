//! Streamed replies, whole and broken.

use std::time::Duration;

use serde_json::{Value, json};
use throughline::EventKind;
use throughline_nodes::*;

use crate::providers_samples::*;
use crate::providers_server::*;

async fn from_openai(events: impl IntoIterator<Item = Value>) -> (Response, Vec<String>) {
    let stop = json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] });
    let server = Server::start([openai().stream(&Vec::from_iter(events.into_iter().chain([stop])))]).await;
    let (response, shown) = streamed(server.model("openai"), question()).await;
    (response.unwrap(), shown)
}

#[tokio::test]
async fn a_stream_gives_its_text_in_pieces_and_then_the_plain_calls_response() {
    for sample in samples() {
        let stream = sample.stream(&sample.events);
        let server = Server::start([Canned::json(200, &sample.whole), stream.clone().byte_by_byte(), stream]).await;
        let model = server.model(sample.dialect);
        let plain = model.complete(&question()).await.unwrap();

        let args: Vec<_> = plain.reply.tool_calls().map(|call| &call.args).collect();
        assert_eq!((&*plain.reply.content(), args), (TEXT, vec![&json!({ "city": "Oslo" }), &json!({})]));
        assert_eq!((plain.finish, plain.usage.input_tokens, plain.usage.output_tokens), (Finish::Complete, 11, 7));
        for _ in 0..2 {
            assert_eq!(streamed(model.clone(), question()).await, (Ok(plain.clone()), PIECES.map(Into::into).into()));
        }
    }
}

#[tokio::test]
async fn the_length_limit_is_reported_in_every_dialect() {
    for sample in samples() {
        let [stop, length] = sample.reasons.map(|reason| format!(":\"{reason}\""));
        let cut = |it: &Value| it.to_string().replace(&stop, &length).replace(r#"Oslo\"}"#, "Os").parse().unwrap();
        let events: Vec<Value> = sample.events.iter().map(cut).collect();
        let server = Server::start([Canned::json(200, &cut(&sample.whole)), sample.stream(&events)]).await;
        let model = server.model(sample.dialect);
        assert_eq!(model.complete(&question()).await.unwrap().finish, Finish::Length, "{}", sample.dialect);
        assert_eq!(streamed(model, question()).await.0.unwrap().finish, Finish::Length, "{}", sample.dialect);
    }
}

#[tokio::test]
async fn a_stream_that_ends_anywhere_before_its_stop_is_an_error() {
    for sample in samples() {
        let cuts = (0..sample.stops_at).flat_map(|count| [(count, Then::End), (count, Then::HangUp)]);
        let answers = cuts.clone().map(|(count, then)| sample.stream(&sample.events[..count]).then(then));
        let model = Server::start(answers).await.model(sample.dialect).with_retries(0);
        for cut in cuts {
            let (answer, shown) = streamed(model.clone(), question()).await;
            let error = answer.unwrap_err();
            assert!(error.contains("broke off its reply") && shown.is_empty(), "{} {cut:?}: {error}", sample.dialect);
        }
    }
}

#[tokio::test]
async fn a_stream_that_is_done_without_a_reason_is_whole_unless_a_call_is_not() {
    let call = |written| json!({ "tool_calls": [{ "function": { "name": "weather", "arguments": written } }] });
    for (piece, is_whole) in [
        (json!({ "content": "Dry." }), true),
        (call(r#"{"city":"Oslo"}"#), true),
        (call(r#"{"city":"Os"#), false),
        (call(""), false),
        (json!({}), false),
    ] {
        let stream = Canned::new(200, "text/event-stream", format!("data: {}\n\ndata: [DONE]", delta(piece)));
        let answer = streamed(Server::start([stream]).await.model("openai").with_retries(0), question()).await.0;
        assert_eq!(answer.is_ok(), is_whole, "{answer:?}");
    }
}

#[tokio::test]
async fn an_error_event_is_an_error_that_holds_no_key() {
    for sample in samples() {
        let error = json!({ "error": { "code": 400, "message": format!("no good, {KEY}") } });
        let (before, after) = sample.events.split_at(sample.stops_at - 1);
        let server = Server::start([sample.stream(&[before, &[error], after].concat())]).await;
        let error = streamed(server.model(sample.dialect), question()).await.0.unwrap_err();
        assert!(error.contains("no good, [redacted]") && !error.contains(KEY), "{error}");
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn an_error_that_gemini_writes_outside_any_event_is_read() {
    let text = json!({ "candidates": [{ "content": { "parts": [{ "text": "Dr" }] } }] });
    let error = json!({ "error": { "code": 400, "message": "no good", "details": [{}] } });
    let stream = Canned::new(200, "text/event-stream", format!("data: {text}\r\n\r\n{error:#}"));
    let server = Server::start([stream]).await;
    let (answer, shown) = streamed(server.model("gemini"), question()).await;
    assert!(answer.unwrap_err().contains("broke off its reply: no good") && shown.is_empty());
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn a_stream_that_stalls_is_an_error() {
    for sample in samples() {
        let server = Server::start([sample.stream(&sample.events[..3]).then(Then::Stall)]).await;
        let model = server.model(sample.dialect).with_retries(0).with_timeout(Duration::from_millis(50));
        let error = streamed(model, question()).await.0.unwrap_err();
        assert!(error.contains("sent nothing for 50ms"), "{error}");
    }
}

#[tokio::test]
async fn a_broken_stream_is_taken_back_and_asked_for_again() {
    for sample in samples() {
        let broken = sample.stream(&sample.events[..sample.stops_at - 1]).then(Then::HangUp);
        let server = Server::start([broken, sample.stream(&sample.events)]).await;
        let (answer, shown) = streamed(server.model(sample.dialect), question()).await;
        assert_eq!((answer.unwrap().reply.content(), shown.concat()), (TEXT.into(), TEXT.into()));
        assert_eq!(server.requests().len(), 2);
    }
}

#[tokio::test]
async fn text_comes_before_the_end_and_dropping_the_run_hangs_up() {
    for sample in samples() {
        let server = Server::start([sample.stream(&sample.events[..sample.stops_at - 1]).then(Then::Stall)]).await;
        let mut events = asking(server.model(sample.dialect), question()).stream(Asked::default());
        while !matches!(events.next().await.unwrap().unwrap().kind, EventKind::Token(_)) {}
        drop(events);
        server.finished.notified().await;
    }
}

#[tokio::test]
async fn a_server_that_answers_a_stream_with_plain_json_is_asked_once() {
    for sample in samples() {
        let server = Server::start([Canned::new(200, "application/json", format!("{:#}", sample.whole))]).await;
        let (answer, shown) = streamed(server.model(sample.dialect), question()).await;
        assert_eq!((answer.unwrap().usage.tokens(), shown.concat()), (18, TEXT.into()));
        assert_eq!(Vec::from_iter(server.requests().iter().map(|it| it["stream"] != false)), [true]);
    }
}

#[tokio::test]
async fn a_server_that_refuses_to_stream_is_asked_plainly() {
    let refusal = Canned::json(400, &json!({ "error": { "message": "unknown field `stream_options`" } }));
    let server = Server::start([refusal, Canned::json(200, &openai().whole)]).await;
    assert_eq!(streamed(server.model("openai"), question()).await.1, [TEXT]);
    let options: Vec<_> = server.requests().iter().map(|it| it.get("stream_options").cloned()).collect();
    assert_eq!(options, [Some(json!({ "include_usage": true })), None]);
}

#[tokio::test]
async fn reasoning_between_tags_is_never_shown() {
    for (written, expected) in [
        ("\n<think>a </b> ☔☔☔☔</think>\n\nDry, <think> I think.\n", "Dry, <think> I think."),
        ("<think>cut off", ""),
        ("<th", "<th"),
        ("<this> one", "<this> one"),
    ] {
        let (whole, _) = from_openai([delta(json!({ "content": written }))]).await;
        let (response, shown) = from_openai(written.chars().map(|piece| delta(json!({ "content": piece })))).await;
        assert_eq!([whole.reply.content(), response.reply.content(), shown.concat()], [expected; 3]);
    }
}

#[tokio::test]
async fn a_refusal_is_streamed_as_text() {
    let (response, shown) = from_openai(["I can", "not."].map(|piece| delta(json!({ "refusal": piece })))).await;
    assert_eq!((response.reply.content(), shown.len()), ("I cannot.".into(), 2));
}

#[tokio::test]
async fn calls_are_told_apart_without_their_indices() {
    for index in [json!(0), Value::Null] {
        let piece = |id, name, written| {
            let call = json!({ "index": index, "id": id, "function": { "name": name, "arguments": written } });
            delta(json!({ "tool_calls": [call] }))
        };
        let pieces = [piece("a", "f", "["), piece("a", "f", "1"), piece("", "", "]"), piece("b", "g", "[2]")];
        let reply = from_openai(pieces).await.0.reply;
        let calls: Vec<_> = reply.tool_calls().map(|call| format!("{} {} {}", call.id, call.name, call.args)).collect();
        assert_eq!(calls, ["a f [1]", "b g [2]"]);
    }
}

#[tokio::test]
async fn usage_that_is_not_reported_is_estimated() {
    let usage = from_openai([delta(json!({ "content": "word ".repeat(600) }))]).await.0.usage;
    assert!(usage.input_tokens > 0 && (1000..1020).contains(&usage.output_tokens), "{usage}");
}

#[tokio::test]
async fn a_stop_that_means_the_server_gave_up_is_an_error() {
    for (dialect, body) in [
        ("openai", json!({ "choices": [{ "message": { "content": "Dr" }, "finish_reason": "error" }] })),
        ("gemini", json!({ "candidates": [{ "finishReason": "MALFORMED_FUNCTION_CALL" }] })),
        ("gemini", json!({ "candidates": [{ "finishReason": "MISSING_THOUGHT_SIGNATURE" }] })),
        ("anthropic", json!({ "content": [], "stop_reason": "schema_enforcement_failed" })),
        ("ollama", json!({ "message": { "content": "Dr" }, "done": false })),
    ] {
        let model = Server::start([Canned::json(200, &body)]).await.model(dialect).with_retries(0);
        let error = model.complete(&question()).await.unwrap_err();
        assert!(error.to_string().contains("broke off"), "{error}");
    }
}

#[tokio::test]
async fn a_prompt_that_gemini_blocks_is_filtered() {
    let blocked = json!({ "promptFeedback": { "blockReason": "OTHER" } });
    let stream = Canned::new(200, "text/event-stream", format!("data: {blocked}\n\n"));
    let model = Server::start([Canned::json(200, &blocked), stream]).await.model("gemini");
    assert_eq!(model.complete(&question()).await.unwrap().finish, Finish::Filtered);
    assert_eq!(streamed(model, question()).await.0.unwrap().finish, Finish::Filtered);
}

#[tokio::test]
async fn a_reply_that_gemini_cuts_off_or_withholds_is_not_complete() {
    for (reason, finish) in [("CONTINUATION", Finish::Length), ("MODEL_ARMOR", Finish::Filtered)] {
        let body = json!({ "candidates": [{ "content": { "parts": [{ "text": "Dr" }] }, "finishReason": reason }] });
        let model = Server::start([Canned::json(200, &body)]).await.model("gemini");
        assert_eq!(model.complete(&question()).await.unwrap().finish, finish, "{reason}");
    }
}
