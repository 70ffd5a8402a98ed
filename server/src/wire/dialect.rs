//! One thread's values as its clients know them: an agent's messages take LangChain's shape, and its plan is hidden.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use throughline_core::Error;
use throughline_core::service::Ticket;
use throughline_nodes::{Message, Reply, names};

use super::{derived_id, message};
use crate::ApiError;
use crate::run::Note;
use crate::served::Served;

/// The ids that a client gave its messages, by the keys that a [`Namer`] gives. A stored message has no id, so tickets keep these.
pub(crate) type Aliases = BTreeMap<String, String>;

pub(crate) struct Dialect {
    /// The graph, if it is an agent's. Any other state passes as it is.
    agent: Option<Arc<dyn Served>>,
    thread: String,
    aliases: Aliases,
}

impl Dialect {
    pub(crate) fn new<'a>(
        graph: Option<&Arc<dyn Served>>,
        thread: &str,
        tickets: impl IntoIterator<Item = &'a Ticket>,
    ) -> Self {
        let agent = graph.filter(|graph| graph.is_chat()).cloned();
        let notes = tickets.into_iter().take_while(|_| agent.is_some()).filter_map(Ticket::note::<Note>);
        Self { aliases: notes.flat_map(|note| note.aliases).collect(), agent, thread: thread.into() }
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
    pub(crate) fn update(&self, mut update: Value, mut namer: Namer<'_>) -> Value {
        let (Some(agent), Some(fields)) = (&self.agent, update.as_object_mut()) else { return update };
        fields.retain(|field, _| !agent.is_internal(field));
        if let Some(messages) = messages_in(&update) {
            // A planner's calls are how it looks up tools and drafts its plan, and no part of the conversation.
            let has_planner = agent.shape().nodes.iter().any(|node| node.name == names::PLAN_ACTIONS);
            let is_spoken = |it: &Message| it.as_tool_result().is_none() && it.as_reply().is_none_or(Reply::is_answer);
            let named =
                messages.iter().map(|it| (it, namer.name(it).0)).filter(|(it, _)| !has_planner || is_spoken(it));
            update["messages"] = named.map(|(it, id)| message::write(it, &id)).collect();
        }
        update
    }

    /// Names the messages that are appended to `state`.
    pub(crate) fn namer(&self, state: &Value) -> Namer<'_> {
        let mut namer = Namer::new(self.thread.clone(), &self.aliases);
        messages_in(state).iter().flatten().for_each(|message| _ = namer.name(message));
        namer
    }

    /// Names the messages of a task whose place in the conversation is not known yet.
    pub(crate) fn namer_for_task(&self, task: &str) -> Namer<'_> {
        static NONE: Aliases = Aliases::new();
        Namer::new(derived_id(&[&self.thread, task]), &NONE)
    }

    /// A client's input as an update to `state`. A message that the thread has already, by its id, is left out.
    pub(crate) fn input(&self, mut input: Map<String, Value>, state: &Value) -> Result<(Value, Aliases), ApiError> {
        let mut aliases = Aliases::new();
        let Some(agent) = &self.agent else { return Ok((input.into(), aliases)) };
        if let Some(field) = input.keys().find(|field| agent.is_internal(field)) {
            return Err(ApiError::invalid(format!("`{field}` is the agent's own, and cannot be set")));
        }
        let Some(given) = input.get_mut("messages") else { return Ok((input.into(), aliases)) };
        let (mut namer, mut new) = (self.namer(&Value::Null), Vec::new());
        let stored = messages_in(state).unwrap_or_default();
        let mut known: HashMap<_, _> = stored.iter().map(|it| (namer.name(it).0, message::essence(it))).collect();
        for (index, given) in given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice).iter().enumerate() {
            let invalid = |why: String| ApiError::invalid(format!("message {index}: {why}"));
            let (message, id) = message::read(given).map_err(invalid)?;
            let essence = message::essence(&message);
            match id.and_then(|id| known.insert(id.into(), essence.clone())) {
                Some(earlier) if earlier == essence => continue,
                Some(_) => return Err(invalid("a message cannot be replaced: run from a checkpoint before it".into())),
                None => {}
            }
            let (_, key) = namer.name(&message);
            aliases.extend(id.map(|id| (key, id.to_owned())));
            new.push(message);
        }
        *given = json!(new);
        Ok((input.into(), aliases))
    }
}

fn messages_in(values: &Value) -> Option<Vec<Message>> {
    Vec::deserialize(values.get("messages")?).ok()
}

/// Gives each message of a conversation an id that lasts as the conversation grows.
///
/// An id depends on what came before, since `useStream` branches from where it first sees one, on whichever branch.
pub(crate) struct Namer<'a> {
    scope: String,
    aliases: &'a Aliases,
    /// How often each kind and text has come.
    seen: HashMap<(&'static str, String), usize>,
    /// A digest of the messages so far, and one of those up to the user's last.
    trail: String,
    asked: String,
    replies: usize,
}

impl<'a> Namer<'a> {
    fn new(scope: String, aliases: &'a Aliases) -> Self {
        Self { scope, aliases, seen: HashMap::new(), trail: String::new(), asked: String::new(), replies: 0 }
    }

    /// A reply's id depends on neither its text nor what its node puts before it, so its first token can have it.
    pub(crate) fn next_reply(&self) -> String {
        derived_id(&[&self.scope, &self.asked, &self.replies.to_string()])
    }

    /// The message's id, and the key for an alias of it, which holds in a copy of the thread too.
    fn name(&mut self, message: &Message) -> (String, String) {
        let (kind, text) = message::essence(message);
        let nth = self.seen.entry((kind, text.clone())).and_modify(|count| *count += 1).or_default();
        let fingerprint = derived_id(&[kind, &nth.to_string(), &text]);
        self.trail = derived_id(&[&self.trail, &fingerprint]);
        let own = || if kind == "ai" { self.next_reply() } else { derived_id(&[&self.scope, &self.trail]) };
        let id = self.aliases.get(&self.trail).or(self.aliases.get(&fingerprint)).cloned().unwrap_or_else(own);
        match kind {
            "ai" => self.replies += 1,
            "human" => self.asked.clone_from(&self.trail),
            _ => {}
        }
        // Queued input cannot know its trail, so that is the key only if another branch has taken the fingerprint.
        (id, if self.aliases.contains_key(&fingerprint) { self.trail.clone() } else { fingerprint })
    }
}
