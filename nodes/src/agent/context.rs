//! What an agent's model is sent.

use throughline::{Node, Result};

use super::{Agent, PlanState, Progress, Turn, Work};
use crate::conversation::{Window, bytes_for, fit, seen_by, size_of_all, stall, summary_of};
use crate::model::paired;
use crate::{Message, Reply, Request, Response, Stop, call_model};

/// How an agent keeps its requests within a number of tokens, which it estimates as one for three bytes of JSON.
///
/// Either way the request, the model's first words in answer to it and the latest results are sent, and the thread
/// keeps every message. Results that are too large even alone are cut, and say so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Context {
    /// Leaves out the oldest messages.
    Trim(usize),
    /// Has the model summarise the older half whenever the limit is reached.
    Summarise(usize),
}

impl Turn<'_> {
    /// The conversation in view, with `added`, which the node is yet to append.
    pub(super) fn window<'a>(&'a self, added: &'a [Message]) -> Window<'a> {
        let turns = if let Context::Trim(_) = self.agent.context { self.agent.history_turns } else { usize::MAX };
        Window::of(self.messages.iter().chain(added), turns)
    }

    /// One round of an agent's loop. `request` has all but the conversation, and `added` gets any warning or summary.
    pub(super) async fn ask_model(
        &self,
        key: &str,
        mut request: Request,
        added: &mut Vec<Message>,
    ) -> Result<Result<Response, Stop>> {
        let Turn { agent, ctx, .. } = *self;
        let stall = stall(self.messages.iter().chain(&*added));
        if stall.rounds >= agent.patience {
            return Ok(Err(Stop::Stuck));
        }
        added.extend(stall.warning());
        let room = agent.room(&request);
        if let Context::Summarise(_) = agent.context {
            let summary = self.summary(key, &self.window(added), room).await?;
            added.extend(summary);
        }
        let window = self.window(added);
        let seen = window.messages.iter().filter_map(|message| seen_by(agent.name.as_deref(), message));
        // Paired first, so that the results of other members' calls take no room.
        request.messages = fit(alternating(paired(seen.collect())), room)?;

        let mut response = call_model(ctx, key, &*agent.model, request).await?;
        let earlier = window.messages.iter().filter_map(|message| message.as_reply()).flat_map(Reply::tool_calls);
        response.reply.settle_call_ids(self.messages.len() + added.len(), earlier);
        response.reply.speaker = agent.name.clone();
        Ok(Ok(response))
    }

    async fn summary(&self, key: &str, window: &Window<'_>, room: usize) -> Result<Option<Message>> {
        if size_of_all(&window.messages) <= room {
            return Ok(None);
        }
        let keeps = window.latest(room / 2);
        let older = &window.messages[..window.messages.len() - keeps];
        if older[window.head..].iter().all(|message| message.as_user().is_some()) && older.len() <= window.head + 1 {
            return Ok(None);
        }
        let content = summary_of(self.ctx, key, &*self.agent.model, older, room).await?;
        Ok(Some(Message::Summary { content, keeps }))
    }
}

/// Some providers take a last reply for the start of the next, and others refuse it, or two replies in a row.
fn alternating(messages: Vec<Message>) -> Vec<Message> {
    let (mut all, mut messages) = (Vec::with_capacity(messages.len()), messages.into_iter().peekable());
    while let Some(message) = messages.next() {
        let goes_on = message.as_reply().is_some() && messages.peek().is_none_or(|next| next.as_reply().is_some());
        all.push(message);
        all.extend(goes_on.then(|| Message::note("It is your turn.")));
    }
    all
}

impl Agent {
    /// The bytes that `request` has left for messages.
    pub(super) fn room(&self, request: &Request) -> usize {
        let (Context::Trim(tokens) | Context::Summarise(tokens)) = self.context;
        bytes_for(tokens).saturating_sub(request.size())
    }

    /// A node that appends a [`Message::Summary`] of the whole conversation, which agents then send in its place.
    pub fn compact<S: PlanState>(&self) -> impl Node<S> + use<S> {
        self.node(Compact)
    }
}

struct Compact;

impl Work for Compact {
    async fn run(&self, turn: Turn<'_>) -> Result<Progress> {
        turn.require_message()?;
        let (all, room) = (Window::of(turn.messages.iter(), usize::MAX).messages, turn.agent.room(&Request::default()));
        let content = summary_of(turn.ctx, "compact", &*turn.agent.model, &all, room).await?;
        Ok(Progress { messages: vec![Message::Summary { content, keeps: 0 }], plan: None })
    }
}
