//! The wire formats.
//!
//! Each is read by one [`Reader`], to which a plain answer is a stream of one event, so the two cannot come to differ.

mod anthropic;
mod completions;
mod gemini;
mod ollama;
mod responses;
mod visible;

use genai::adapter::AdapterKind;
use genai::chat::StopReason;
use serde_json::{Value, json};

use super::ProviderModel;
use super::chat::Question;
use crate::{Finish, Part, Reply, Response, Shared, ToolSpec};

/// Stands for the reason of a reply that says it has more to come.
const UNFINISHED: &str = "unfinished";
/// The reasons for stopping that mean the server gave up.
const ABANDONED: [&str; 15] = [
    UNFINISHED,
    "error",
    "failed",
    "abort",
    "cancelled",
    "queued",
    "in_progress",
    "schema_enforcement_failed",
    "insufficient_system_resource",
    "OTHER",
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "UNEXPECTED_TOOL_CALL",
    "TOO_MANY_TOOL_CALLS",
    "MISSING_THOUGHT_SIGNATURE",
];
/// Gemini's reasons for a reply that reached a limit, besides those that genai knows.
const CUT_OFF: [&str; 3] = ["CONTINUATION", "requires_continuation", "budget_exceeded"];
/// And for one that it withheld.
const WITHHELD: [&str; 3] = ["ESCALATION", "MODEL_ARMOR", "PUP_LIMITED_DISABLED"];

/// A request that is made without genai.
pub(super) struct Post {
    pub(super) path: String,
    pub(super) query: Option<(&'static str, &'static str)>,
    pub(super) body: Value,
}

impl Post {
    pub(super) fn of(model: &ProviderModel, question: &Question) -> Option<Self> {
        let (path, mut body) = match model.api {
            AdapterKind::OpenAI => ("chat/completions", completions::body(model, question)),
            AdapterKind::OpenAIResp => ("responses", responses::body(model, question)),
            AdapterKind::Gemini => return Some(gemini::post(model, question)),
            AdapterKind::Anthropic => ("messages", anthropic::body(model, question)),
            AdapterKind::Ollama => ("api/chat", ollama::body(model, question)),
            _ => return None,
        };
        (body["model"], body["stream"]) = (json!(model.model), json!(question.streamed));
        Some(Self { path: path.into(), query: None, body: without_blanks(body) })
    }
}

trait Reader: Send {
    /// Takes in an event, and gives the text for the person that it adds.
    fn add(&mut self, event: &Value, ending: &mut Ending) -> String;

    /// Gives the text that was held back in case it began a tag.
    fn flush(&mut self) -> String {
        String::new()
    }

    fn into_parts(self: Box<Self>) -> Vec<Part>;
}

/// What every dialect says of a reply besides its parts.
#[derive(Default)]
struct Ending {
    reason: Option<String>,
    input_tokens: u64,
    output_tokens: u64,
    /// Whether the last event has come.
    closed: bool,
}

impl Ending {
    fn stop(&mut self, reason: &Value) {
        if let Some(reason) = reason.as_str().filter(|reason| !reason.is_empty()) {
            self.reason = Some(reason.into());
        }
    }

    /// Each list adds up to a running total, of which an event may give either or neither.
    fn count(&mut self, usage: &Value, input: &[&str], output: &[&str]) {
        let sum = |fields: &[&str]| fields.iter().filter_map(|it| usage[it].as_u64()).fold(0, u64::saturating_add);
        self.input_tokens = self.input_tokens.max(sum(input));
        self.output_tokens = self.output_tokens.max(sum(output));
    }
}

/// A reply so far.
pub(super) struct Draft {
    reader: Box<dyn Reader>,
    ending: Ending,
}

/// Why an answer gives no reply.
pub(super) enum Flaw {
    Empty,
    /// The server sent this error.
    Reported(String),
    /// The server stopped, for the reason in this sentence.
    Abandoned(String),
}

impl Draft {
    pub(super) fn new(api: AdapterKind, question: &Question) -> Self {
        let reader: Box<dyn Reader> = match api {
            AdapterKind::OpenAIResp => Box::new(responses::Output::new(question)),
            AdapterKind::Anthropic => Box::<anthropic::Blocks>::default(),
            AdapterKind::Gemini => Box::<gemini::Candidate>::default(),
            AdapterKind::Ollama => Box::<ollama::Chat>::default(),
            _ => Box::<completions::Choice>::default(),
        };
        Self { reader, ending: Ending::default() }
    }

    /// Takes in an event or a whole answer, and gives the text for the person that it adds.
    pub(super) fn add(&mut self, event: &Value) -> Result<String, Flaw> {
        let is_error = |it: &&Value| !it["error"].is_null() || it["type"] == "error" || it["object"] == "error";
        match [event, &event["response"]].into_iter().find(is_error) {
            Some(error) => Err(Flaw::Reported(error.to_string())),
            None => Ok(self.reader.add(event, &mut self.ending)),
        }
    }

    pub(super) fn flush(&mut self) -> String {
        self.reader.flush()
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.ending.reason.is_some()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.ending.closed
    }

    pub(super) fn finish(mut self) -> Result<Response, Flaw> {
        self.flush();
        let Ending { reason, input_tokens, output_tokens, .. } = self.ending;
        let mut parts = self.reader.into_parts();
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        if parts.is_empty() && reason.is_none() {
            return Err(Flaw::Empty);
        }
        let finish = finish(&reason.unwrap_or_default()).map_err(Flaw::Abandoned)?;
        Ok(Response::from(Reply::new(parts)).with_finish(finish).with_tokens(input_tokens, output_tokens))
    }
}

pub(super) fn finish(reason: &str) -> Result<Finish, String> {
    match StopReason::from(reason.to_owned()) {
        StopReason::MaxTokens(_) => Ok(Finish::Length),
        StopReason::ContentFilter(_) => Ok(Finish::Filtered),
        _ if CUT_OFF.contains(&reason) => Ok(Finish::Length),
        _ if WITHHELD.contains(&reason) => Ok(Finish::Filtered),
        _ if reason == UNFINISHED => Err("it ended early".into()),
        _ if ABANDONED.contains(&reason) => Err(format!("it stopped with `{reason}`")),
        _ => Ok(Finish::Complete),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Arguments as [`ToolCall::args`](crate::ToolCall::args) has them. A tool that takes none may be given no text.
fn arguments(written: &str) -> Value {
    if written.trim().is_empty() { json!({}) } else { serde_json::from_str(written).unwrap_or_else(|_| written.into()) }
}

/// A tool as OpenAI describes one, and Ollama after it.
fn function(tool: &Shared<ToolSpec>) -> Value {
    json!({ "type": "function", "function": tool })
}

/// A tool as the Responses API describes one, and Gemini's Interactions API after it.
pub(super) fn flat_function(tool: &Shared<ToolSpec>) -> Value {
    json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters })
}

/// Leaves out an object's null and empty fields, which many servers refuse.
pub(super) fn without_blanks(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
    }
    object
}
