//! Spans that follow OpenTelemetry's conventions for generative AI. The `otel.` fields are `tracing-opentelemetry`'s.

use std::sync::LazyLock;

use serde_json::{Value, json};
use throughline::{Ctx, Result};
use tracing::field::Empty;
use tracing::{Span, info_span};

use crate::{Finish, Message, Part, Request, Response};

/// The switch that OpenTelemetry's own instrumentations use.
static WITH_CONTENT: LazyLock<bool> = LazyLock::new(|| {
    let setting = std::env::var("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").unwrap_or_default();
    ["true", "span_only", "span_and_event"].contains(&setting.to_ascii_lowercase().as_str())
});

fn record_content(span: &Span, field: &str, content: impl FnOnce() -> Value) {
    if *WITH_CONTENT && !span.is_disabled() {
        span.record(field, content().to_string());
    }
}

/// An error's text can quote content, so a span has only its type.
fn record_failure(span: &Span, kind: &str) {
    span.record("error.type", kind).record("otel.status_code", "error");
}

/// The provider and the model in a name such as `openai::gpt-5`.
fn split(name: &str) -> (&str, &str) {
    match name.split_once("::") {
        Some(("gemini", model)) => ("gcp.gemini", model),
        other => other.unwrap_or(("custom", name)),
    }
}

pub(crate) fn chat(ctx: &Ctx, model: &str, request: &Request) -> Span {
    let (provider, model) = split(model);
    let span = info_span!(
        "chat",
        otel.name = format!("chat {model}"),
        otel.kind = "client",
        otel.status_code = Empty,
        "error.type" = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider,
        gen_ai.conversation.id = ctx.thread(),
        gen_ai.request.model = model,
        "gen_ai.output.type" = request.schema.as_ref().map(|_| "json"),
        gen_ai.response.model = Empty,
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.system_instructions = Empty,
        gen_ai.input.messages = Empty,
        gen_ai.output.messages = Empty,
    );
    record_content(&span, "gen_ai.system_instructions", || json!([text(&request.system)]));
    record_content(&span, "gen_ai.input.messages", || request.messages.iter().map(message).collect());
    span
}

pub(crate) fn end_chat(span: Span, answered: &Result<Response>) {
    let Ok(Response { reply, finish, usage }) = answered else { return record_failure(&span, "_OTHER") };
    if span.is_disabled() {
        return;
    }
    let reason = match finish {
        Finish::Complete if !reply.is_answer() => "tool_call",
        Finish::Complete => "stop",
        Finish::Length => "length",
        Finish::Filtered => "content_filter",
    };
    // OpenTelemetry has no unsigned integers, and `tracing` no lists.
    span.record("gen_ai.usage.input_tokens", usage.input_tokens.cast_signed())
        .record("gen_ai.usage.output_tokens", usage.output_tokens.cast_signed())
        .record("gen_ai.response.finish_reasons", json!([reason]).to_string())
        .record("gen_ai.response.model", reply.model.as_deref().map(|name| split(name).1));
    record_content(&span, "gen_ai.output.messages", || {
        let mut output = message(&reply.clone().into());
        output["finish_reason"] = reason.into();
        json!([output])
    });
}

#[cfg(feature = "providers")]
pub(crate) fn embeddings(model: &str) -> Span {
    let (provider, model) = split(model);
    info_span!(
        "embeddings",
        otel.name = format!("embeddings {model}"),
        otel.kind = "client",
        otel.status_code = Empty,
        "error.type" = Empty,
        gen_ai.operation.name = "embeddings",
        gen_ai.provider.name = provider,
        gen_ai.request.model = model,
        gen_ai.embeddings.dimension.count = Empty,
        gen_ai.usage.input_tokens = Empty,
    )
}

/// Takes the length of a vector and the tokens read, or nothing if the call failed.
#[cfg(feature = "providers")]
pub(crate) fn end_embeddings(span: Span, answered: Option<(usize, Option<i32>)>) {
    let Some((dimensions, input_tokens)) = answered else { return record_failure(&span, "_OTHER") };
    span.record("gen_ai.embeddings.dimension.count", dimensions.cast_signed())
        .record("gen_ai.usage.input_tokens", input_tokens);
}

pub(crate) fn tool(name: &str, call_id: &str, args: &Value) -> Span {
    let span = info_span!(
        "execute_tool",
        otel.name = format!("execute_tool {name}"),
        otel.status_code = Empty,
        "error.type" = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = name,
        "gen_ai.tool.type" = "function",
        gen_ai.tool.call.id = call_id,
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
    );
    record_content(&span, "gen_ai.tool.call.arguments", || args.clone());
    span
}

pub(crate) fn end_tool(span: Span, result: &Result<Value>) {
    match result {
        Ok(value) => record_content(&span, "gen_ai.tool.call.result", || value.clone()),
        Err(_) => record_failure(&span, "_OTHER"),
    }
}

pub(crate) fn agent(ctx: &Ctx, name: &str, model: &str) -> Span {
    let (provider, model) = split(model);
    info_span!(
        "invoke_agent",
        otel.name = format!("invoke_agent {name}"),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.provider.name = provider,
        gen_ai.conversation.id = ctx.thread(),
        gen_ai.request.model = model,
        gen_ai.agent.name = name,
    )
}

fn text(content: &str) -> Value {
    json!({ "type": "text", "content": content })
}

fn message(message: &Message) -> Value {
    let part = |part: &Part| match part {
        Part::Text(content) => Some(text(content)),
        Part::Reasoning(content) => Some(json!({ "type": "reasoning", "content": content })),
        Part::ToolCall(call) => {
            Some(json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args }))
        }
        Part::Signature(_) | Part::Opaque(_) => None,
    };
    let (role, parts) = match message {
        Message::User { content, .. } | Message::Note { content, .. } | Message::Summary { content, .. } => {
            ("user", vec![text(content)])
        }
        Message::Assistant(reply) => ("assistant", reply.parts.iter().filter_map(part).collect()),
        Message::Tool(result) => {
            ("tool", vec![json!({ "type": "tool_call_response", "id": result.call_id, "response": result.content })])
        }
    };
    json!({ "role": role, "parts": parts })
}
