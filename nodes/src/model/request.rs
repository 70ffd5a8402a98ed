//! What a model is asked.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use throughline::Ctx;

use super::{Message, Shared};

/// What a model is asked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The system prompt.
    pub system: String,
    /// The conversation, oldest first.
    pub messages: Vec<Message>,
    /// The tools that the model may call.
    pub tools: Vec<Shared<ToolSpec>>,
    /// The JSON Schema of the object that the reply must be. [`call_typed`](crate::call_typed) sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// Where a model that streams sends its text.
    #[serde(skip)]
    pub tokens: Tokens,
    #[cfg(feature = "evals")]
    #[serde(skip)]
    pub(crate) caller: crate::eval::Caller,
}

impl Request {
    /// A request that offers no tools.
    pub fn new(system: impl Into<String>, messages: impl IntoIterator<Item = Message>) -> Self {
        Self { system: system.into(), messages: messages.into_iter().collect(), ..Self::default() }
    }

    /// A request of a system prompt and one message from the user.
    pub fn ask(system: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(system, [Message::user(text)])
    }

    /// Offers tools.
    #[must_use]
    pub fn with_tools(mut self, tools: impl IntoIterator<Item = impl Into<Shared<ToolSpec>>>) -> Self {
        self.tools.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Keeps the reply off the run's stream, as for work that is not meant for the person.
    ///
    /// Middleware uses it to see a reply before anyone else: the text that it returns is then streamed in one piece.
    #[must_use]
    pub fn quiet(self) -> Self {
        Self { tokens: Tokens(Outlet::Closed), ..self }
    }

    /// The text of the last message from the user, or nothing.
    pub fn last_user_text(&self) -> &str {
        self.messages.iter().rev().find_map(Message::as_user).unwrap_or_default()
    }
}

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name to call.
    pub name: String,
    /// What the tool is for.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl ToolSpec {
    /// A tool whose arguments fit the JSON Schema `parameters`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// The way from a model to the run's stream. It is no part of a request's meaning, so all are equal.
#[derive(Clone, Debug, Default)]
pub struct Tokens(Outlet);

#[derive(Clone, Debug, Default)]
enum Outlet {
    #[default]
    Unset,
    Closed,
    Open {
        step: Ctx,
        used: Arc<AtomicBool>,
    },
}

impl Tokens {
    /// Whether anyone would read them. If not, a model need not stream.
    pub fn are_wanted(&self) -> bool {
        matches!(self.0, Outlet::Open { .. })
    }

    /// Sends the next piece of the reply's text, and waits while the reader is behind.
    pub async fn send(&self, text: &str) {
        if let (Outlet::Open { step, used }, false) = (&self.0, text.is_empty()) {
            used.store(true, Ordering::Relaxed);
            step.emit_token(text).await;
        }
    }

    /// Takes back what was sent, before a call is made again.
    pub async fn retract(&self) {
        if let Outlet::Open { step, used } = &self.0
            && used.swap(false, Ordering::Relaxed)
        {
            step.retract_tokens().await;
        }
    }

    pub(super) fn open(&mut self, step: &Ctx) {
        if step.is_streaming() && !matches!(self.0, Outlet::Closed) {
            self.0 = Outlet::Open { step: step.clone(), used: Arc::default() };
        }
    }

    /// Whether a reader waits, and has had nothing.
    pub(super) fn are_owed(&self) -> bool {
        matches!(&self.0, Outlet::Open { used, .. } if !used.load(Ordering::Relaxed))
    }
}

impl PartialEq for Tokens {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
