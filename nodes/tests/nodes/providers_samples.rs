//! One reply in each dialect, both whole and as a stream: it reasons, says "Blå ☔ sky", and calls a tool twice.

use serde_json::{Value, json};

use crate::providers_server::Canned;

pub(crate) const PIECES: [&str; 2] = ["Blå ☔", " sky"];
pub(crate) const TEXT: &str = "Blå ☔ sky";

pub(crate) struct Sample {
    pub(crate) dialect: &'static str,
    pub(crate) whole: Value,
    pub(crate) events: Vec<Value>,
    /// How many events it takes to reach the reason for stopping.
    pub(crate) stops_at: usize,
    /// Its words for an ordinary stop, and for the length limit.
    pub(crate) reasons: [&'static str; 2],
}

impl Sample {
    pub(crate) fn stream(&self, events: &[Value]) -> Canned {
        if self.dialect == "ollama" {
            return Canned::new(
                200,
                "application/x-ndjson",
                String::from_iter(events.iter().map(|it| format!("{it}\n"))),
            );
        }
        let name = |event: &Value| event["type"].as_str().map_or(String::new(), |name| format!("event: {name}\r\n"));
        let events = events.iter().map(|event| format!(": keep-alive\r\n\r\n{}data: {event}\r\n\r\n", name(event)));
        Canned::new(200, "text/event-stream; charset=utf-8", String::from_iter(events))
    }
}

pub(crate) fn samples() -> [Sample; 4] {
    [openai(), anthropic(), gemini(), ollama()]
}

pub(crate) fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta, "finish_reason": null }], "usage": null })
}

pub(crate) fn openai() -> Sample {
    let call = |id, written| json!({ "id": id, "function": { "name": "weather", "arguments": written } });
    let piece = |index: u8, mut call: Value| {
        call["index"] = index.into();
        delta(json!({ "tool_calls": [call] }))
    };
    let detail =
        |text, signature| json!([{ "type": "reasoning.text", "index": 0, "text": text, "signature": signature }]);
    let usage = json!({ "prompt_tokens": 11, "completion_tokens": 7 });
    let message = json!({
        "content": TEXT,
        "reasoning_content": "hm hm",
        "reasoning_details": detail("hm hm", "sig"),
        "tool_calls": [call("c1", r#"{"city":"Oslo"}"#), call("c2", "{}")],
    });
    let events = vec![
        delta(json!({ "reasoning_content": "hm", "reasoning_details": detail("hm", "") })),
        delta(json!({ "reasoning_content": " hm", "reasoning_details": detail(" hm", "sig") })),
        delta(json!({ "content": PIECES[0] })),
        delta(json!({ "content": PIECES[1] })),
        piece(0, call("c1", r#"{"ci"#)),
        piece(1, call("c2", "")),
        piece(0, json!({ "function": { "arguments": r#"ty":"Oslo"}"# } })),
        json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] }),
        json!({ "choices": [], "usage": usage }),
    ];
    let whole = json!({ "choices": [{ "message": message, "finish_reason": "stop" }], "usage": usage });
    Sample { dialect: "openai", whole, events, stops_at: 8, reasons: ["stop", "length"] }
}

fn anthropic() -> Sample {
    let start = |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let delta = |index, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let call = |id, input| json!({ "type": "tool_use", "id": id, "name": "weather", "input": input });
    let usage = |output| json!({ "input_tokens": 5, "cache_read_input_tokens": 6, "output_tokens": output });
    let redacted = json!({ "type": "redacted_thinking", "data": "opaque" });
    let content = json!([
        { "type": "thinking", "thinking": "hm", "signature": "sig" },
        redacted,
        { "type": "text", "text": TEXT },
        call("c1", json!({ "city": "Oslo" })),
        call("c2", json!({})),
    ]);
    let events = vec![
        json!({ "type": "message_start", "message": { "type": "message", "content": [], "usage": usage(1) } }),
        start(0, json!({ "type": "thinking", "thinking": "", "signature": "replaced" })),
        delta(0, json!({ "type": "thinking_delta", "thinking": "hm" })),
        delta(0, json!({ "type": "signature_delta", "signature": "sig" })),
        json!({ "type": "content_block_stop", "index": 0 }),
        start(1, redacted),
        json!({ "type": "ping" }),
        start(2, json!({ "type": "text", "text": "" })),
        delta(2, json!({ "type": "text_delta", "text": PIECES[0] })),
        delta(2, json!({ "type": "text_delta", "text": PIECES[1] })),
        start(3, call("c1", json!({}))),
        delta(3, json!({ "type": "input_json_delta", "partial_json": r#"{"ci"# })),
        delta(3, json!({ "type": "input_json_delta", "partial_json": r#"ty":"Oslo"}"# })),
        start(4, call("c2", json!({}))),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 7 } }),
        json!({ "type": "message_stop" }),
    ];
    let whole = json!({ "type": "message", "content": content, "stop_reason": "end_turn", "usage": usage(7) });
    Sample { dialect: "anthropic", whole, events, stops_at: 15, reasons: ["end_turn", "max_tokens"] }
}

fn gemini() -> Sample {
    let chunk = |parts| json!({ "candidates": [{ "content": { "parts": parts } }] });
    let last = |parts| {
        let usage = json!({ "promptTokenCount": 11, "candidatesTokenCount": 4, "thoughtsTokenCount": 3 });
        json!({ "candidates": [{ "content": { "parts": parts }, "finishReason": "STOP" }], "usageMetadata": usage })
    };
    let thought = json!({ "text": "hm", "thought": true });
    let first = json!({ "functionCall": { "name": "weather", "args": { "city": "Oslo" } }, "thoughtSignature": "b" });
    let second = json!({ "functionCall": { "name": "weather" } });
    let events = vec![
        json!({ "usageMetadata": { "promptTokenCount": 11 } }),
        chunk(json!([thought, { "text": PIECES[0] }])),
        chunk(json!([{ "text": PIECES[1] }])),
        chunk(json!([{ "text": "", "thoughtSignature": "a" }])),
        chunk(json!([first])),
        last(json!([second, { "text": "" }])),
    ];
    let whole = last(json!([thought, { "text": TEXT, "thoughtSignature": "a" }, first, second]));
    Sample { dialect: "gemini", whole, events, stops_at: 6, reasons: ["STOP", "MAX_TOKENS"] }
}

fn ollama() -> Sample {
    let calls = [json!({ "city": "Oslo" }), json!({})];
    let calls = calls.map(|args| json!({ "function": { "name": "weather", "arguments": args } }));
    let chunk = |message| json!({ "message": message, "done": false });
    let last =
        |it| json!({ "message": it, "done": true, "done_reason": "stop", "prompt_eval_count": 11, "eval_count": 7 });
    let events = vec![
        chunk(json!({ "content": "", "thinking": "hm" })),
        chunk(json!({ "content": PIECES[0] })),
        chunk(json!({ "content": PIECES[1] })),
        chunk(json!({ "tool_calls": [calls[0]] })),
        chunk(json!({ "tool_calls": [calls[1]] })),
        last(json!({ "content": "" })),
    ];
    let whole = last(json!({ "content": TEXT, "thinking": "hm", "tool_calls": calls }));
    Sample { dialect: "ollama", whole, events, stops_at: 6, reasons: ["stop", "length"] }
}
