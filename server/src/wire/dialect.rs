//! One thread's values as its clients know them: an agent's messages take LangChain's shape, and its plan is hidden.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use throughline_core::Error;
use throughline_nodes::{Message, Reply, names};

use super::{derived_id, message};
use crate::ApiError;
use crate::served::Served;

pub(crate) struct Dialect {
    /// The graph, if it is an agent's. Any other state passes as it is.
    agent: Option<Arc<dyn Served>>,
    thread: String,
}

impl Dialect {
    pub(crate) fn new(graph: Option<&Arc<dyn Served>>, thread: &str) -> Self {
        Self { agent: graph.filter(|graph| graph.is_chat()).cloned(), thread: thread.into() }
    }

    pub(crate) fn is_chat(&self) -> bool {
        self.agent.is_some()
    }

    /// A whole state.
    pub(crate) fn values(&self, values: Value) -> Value {
        self.update(values, self.namer(&Value::Null))
    }

    /// A whole state, as text.
    pub(crate) fn text(&self, values: Box<RawValue>) -> Box<RawValue> {
        if self.is_chat() { to_raw_value(&self.tree(&values)).unwrap_or_default() } else { values }
    }

    /// A whole state, from text.
    pub(crate) fn tree(&self, values: &RawValue) -> Value {
        self.values(serde_json::from_str(values.get()).unwrap_or_default())
    }

    /// The state that [`input`](Self::input) and [`namer`](Self::namer) need. Only an agent's is read.
    pub(crate) fn context(&self, read: impl FnOnce() -> Result<Box<RawValue>, Error>) -> Result<Value, Error> {
        Ok(if self.is_chat() { serde_json::from_str(read()?.get()).unwrap_or_default() } else { Value::Null })
    }

    /// An update, whose messages `namer` names.
    pub(crate) fn update(&self, mut update: Value, mut namer: Namer) -> Value {
        let (Some(agent), Some(fields)) = (&self.agent, update.as_object_mut()) else { return update };
        fields.retain(|field, _| !agent.is_internal(field));
        if let Some(messages) = messages_in(&update) {
            // A planner's calls are how it looks up tools and drafts its plan, and no part of the conversation.
            let has_planner = agent.shape().nodes.iter().any(|node| node.name == names::PLAN_ACTIONS);
            let is_spoken = |it: &Message| it.as_tool_result().is_none() && it.as_reply().is_none_or(Reply::is_answer);
            let named = messages.iter().map(|it| (it, namer.name(it))).filter(|(it, _)| !has_planner || is_spoken(it));
            update["messages"] = named.map(|(it, id)| message::write(it, &id)).collect();
        }
        update
    }

    /// Names the messages that are appended to `state`.
    pub(crate) fn namer(&self, state: &Value) -> Namer {
        let mut namer = Namer::new(self.thread.clone());
        messages_in(state).iter().flatten().for_each(|message| _ = namer.name(message));
        namer
    }

    /// Names the messages of a task whose place in the conversation is not known yet.
    pub(crate) fn namer_for_task(&self, task: &str) -> Namer {
        Namer::new(derived_id(&[&self.thread, task]))
    }

    /// A client's input as an update to `state`. A message that the thread has already, by its id, is left out.
    pub(crate) fn input(&self, mut input: Map<String, Value>, state: &Value) -> Result<Value, ApiError> {
        let Some(agent) = &self.agent else { return Ok(input.into()) };
        if let Some(field) = input.keys().find(|field| agent.is_internal(field)) {
            return Err(ApiError::invalid(format!("`{field}` is the agent's own, and cannot be set")));
        }
        let Some(given) = input.get_mut("messages") else { return Ok(input.into()) };
        let (mut namer, mut new) = (self.namer(&Value::Null), Vec::new());
        let stored = messages_in(state).unwrap_or_default();
        let mut known: HashMap<_, _> = stored.iter().map(|it| (namer.name(it), message::essence(it))).collect();
        for (index, given) in given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice).iter().enumerate() {
            let invalid = |why: String| ApiError::invalid(format!("message {index}: {why}"));
            let message = message::read(given).map_err(invalid)?;
            let essence = message::essence(&message);
            match message.id().and_then(|id| known.insert(id.into(), essence.clone())) {
                Some(earlier) if earlier == essence => continue,
                Some(_) => return Err(invalid("a message cannot be replaced: run from a checkpoint before it".into())),
                None => new.push(message),
            }
        }
        *given = json!(new);
        Ok(input.into())
    }
}

fn messages_in(values: &Value) -> Option<Vec<Message>> {
    Vec::deserialize(values.get("messages")?).ok()
}

/// Gives each message that has no id one that lasts as the conversation grows.
///
/// An id depends on what came before, since `useStream` branches from where it first sees one, on whichever branch.
pub(crate) struct Namer {
    /// A digest of the messages so far, and one of those up to the user's last.
    trail: String,
    asked: String,
    replies: usize,
}

impl Namer {
    fn new(scope: String) -> Self {
        Self { trail: scope.clone(), asked: scope, replies: 0 }
    }

    /// A reply's id depends on neither its text nor what its node puts before it, so its first token can have it.
    pub(crate) fn next_reply(&self) -> String {
        derived_id(&[&self.asked, &self.replies.to_string()])
    }

    fn name(&mut self, message: &Message) -> String {
        let (kind, text) = message::essence(message);
        self.trail = derived_id(&[&self.trail, kind, message.id().unwrap_or_default(), &text]);
        let made = || if kind == "ai" { self.next_reply() } else { self.trail.clone() };
        let id = message.id().map_or_else(made, Into::into);
        match kind {
            "ai" => self.replies += 1,
            "human" => self.asked.clone_from(&self.trail),
            _ => {}
        }
        id
    }
}
