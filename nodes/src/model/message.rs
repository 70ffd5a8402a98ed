//! The messages of a conversation, in a stored form that belongs to no provider.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Shared;

/// An id is part of a step's key, which has a limit.
const MAX_ID_BYTES: usize = 256;

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// What the person said.
    #[non_exhaustive]
    User {
        /// The text.
        content: String,
        /// See [`Message::id`].
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<String>,
    },
    /// What the model said.
    Assistant(Shared<Reply>),
    /// The answer to one of the model's tool calls.
    Tool(Shared<ToolResult>),
    /// What the application tells the model, such as that the person has undone a turn. It is sent in the user's role.
    #[non_exhaustive]
    Note {
        /// The text.
        content: String,
        /// See [`Message::id`].
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<String>,
    },
    /// Stands in for the conversation before it, which an agent no longer sends. The thread still has it all.
    Summary {
        /// The text.
        content: String,
        /// How many of the messages just before it are still sent, after it.
        keeps: usize,
    },
}

impl Message {
    /// A message from the person.
    pub fn user(content: impl Into<String>) -> Self {
        Self::User { content: content.into(), id: None }
    }

    /// A plain text message from the assistant.
    pub fn assistant(text: impl Into<String>) -> Self {
        Reply::text(text).into()
    }

    /// A message from the application.
    pub fn note(content: impl Into<String>) -> Self {
        Self::Note { content: content.into(), id: None }
    }

    /// Gives it an [`id`](Self::id). A summary takes none.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        let id = Some(id.into());
        match self {
            Self::User { content, .. } => Self::User { content, id },
            Self::Note { content, .. } => Self::Note { content, id },
            Self::Assistant(reply) => Reply { id, ..Reply::clone(&reply) }.into(),
            Self::Tool(result) => Self::Tool(ToolResult { id, ..ToolResult::clone(&result) }.into()),
            summary @ Self::Summary { .. } => summary,
        }
    }

    /// The name by which the application, or a client of the server, knows it. No model is sent this.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::User { id, .. } | Self::Note { id, .. } => id.as_deref(),
            Self::Assistant(reply) => reply.id.as_deref(),
            Self::Tool(result) => result.id.as_deref(),
            Self::Summary { .. } => None,
        }
    }

    /// The text, if this message is the person's.
    pub fn as_user(&self) -> Option<&str> {
        if let Self::User { content, .. } = self { Some(content) } else { None }
    }

    /// The reply, if this message is the model's.
    pub fn as_reply(&self) -> Option<&Reply> {
        if let Self::Assistant(reply) = self { Some(reply) } else { None }
    }

    /// The result, if this message answers a tool call.
    pub fn as_tool_result(&self) -> Option<&ToolResult> {
        if let Self::Tool(result) = self { Some(result) } else { None }
    }
}

impl From<Reply> for Message {
    fn from(reply: Reply) -> Self {
        Self::Assistant(reply.into())
    }
}

/// A model's message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The parts in the order written, which a provider needs to check its signatures.
    pub parts: Vec<Part>,
    /// Who wrote it. Reasoning, signatures and opaque parts are sent back to that model only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The member of a team who said it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speaker: Option<String>,
    /// See [`Message::id`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

impl Reply {
    /// A reply of these parts.
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Self {
        Self { parts: parts.into_iter().collect(), ..Self::default() }
    }

    /// A reply of plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new([Part::Text(text.into())])
    }

    /// A reply of JSON, as a scripted model gives to [`call_typed`](crate::call_typed).
    pub fn json(value: Value) -> Self {
        Self::text(value.to_string())
    }

    /// A reply that calls one tool.
    pub fn call(tool: impl Into<String>, args: Value) -> Self {
        Self::calls([ToolCall::new(tool, args)])
    }

    /// A reply that calls tools.
    pub fn calls(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self::new(calls.into_iter().map(Part::ToolCall))
    }

    /// Names the model that wrote it.
    #[must_use]
    pub fn by(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// The text meant for the person.
    pub fn content(&self) -> String {
        self.parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(&**text) } else { None }).collect()
    }

    /// The tool calls, in order.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| if let Part::ToolCall(call) = part { Some(call) } else { None })
    }

    /// Whether it calls no tool.
    pub fn is_answer(&self) -> bool {
        self.tool_calls().next().is_none()
    }

    /// Gives a new id, unique to a message at `position`, to each call whose own is unusable or already in use.
    pub(crate) fn settle_call_ids<'a>(&mut self, position: usize, earlier: impl Iterator<Item = &'a ToolCall>) {
        let own: BTreeSet<_> = self.tool_calls().map(|call| call.id.as_str()).collect();
        // Only these can clash, and a long turn has many others.
        let prefix = format!("call_{position}_");
        let clashes = |id: &&String| id.starts_with(&prefix) || own.contains(id.as_str());
        let mut used: BTreeSet<_> = earlier.map(|call| &call.id).filter(clashes).cloned().collect();
        for (index, part) in self.parts.iter_mut().enumerate() {
            if let Part::ToolCall(call) = part
                && (!(1..=MAX_ID_BYTES).contains(&call.id.len()) || !used.insert(call.id.clone()))
            {
                call.id = format!("{prefix}{index}");
                while !used.insert(call.id.clone()) {
                    call.id.push('_');
                }
            }
        }
    }
}

/// A piece of a [`Reply`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Text for the person.
    Text(String),
    /// A request to run a tool.
    ToolCall(ToolCall),
    /// The model's reasoning.
    Reasoning(String),
    /// The provider's signature over the part that follows.
    Signature(String),
    /// Data that only its author reads, such as redacted reasoning.
    Opaque(Value),
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its [`ToolResult`]. An agent replaces one that is empty or repeated.
    pub id: String,
    /// The tool.
    pub name: String,
    /// A JSON object or, if what the model wrote was not JSON, that text as a string.
    pub args: Value,
}

impl ToolCall {
    /// A call with no id yet.
    pub fn new(name: impl Into<String>, args: Value) -> Self {
        Self { id: String::new(), name: name.into(), args }
    }

    /// Sets the id, as a provider gave it.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// The message that answers this call.
    pub fn answer(&self, content: Value) -> Message {
        self.result(content, false)
    }

    /// The message that says why this call failed or was not made.
    pub fn fail(&self, content: Value) -> Message {
        self.result(content, true)
    }

    fn result(&self, content: Value, failed: bool) -> Message {
        let (call_id, name) = (self.id.clone(), self.name.clone());
        Message::Tool(ToolResult { call_id, name, content, failed, id: None }.into())
    }
}

/// The answer to a [`ToolCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub call_id: String,
    /// The tool that was called.
    pub name: String,
    /// What the model is told.
    pub content: Value,
    /// Whether the call failed or was not made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// See [`Message::id`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}
