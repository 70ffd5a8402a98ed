//! What has happened, as the events of each stream mode.

use std::collections::{HashMap, VecDeque};
use std::fmt::Display;

use serde_json::{Value, json};
use throughline_core::service::{Logged, News, Payload, Sent, Tail};
use throughline_core::{Error, Name};

use super::{EventId, Mode, Modes};
use crate::wire::state::{self, Snapshot};
use crate::wire::{Dialect, Namer, derived_id, time};

const MESSAGES: [Mode; 2] = [Mode::Messages, Mode::MessagesTuple];
const OF_UPDATES: [Mode; 6] =
    [Mode::Updates, Mode::Messages, Mode::MessagesTuple, Mode::Tasks, Mode::Debug, Mode::Tools];
/// Each mode has this many parts of an id to itself.
const PARTS: u64 = 10_000_000_000;

pub(crate) struct Frame {
    pub(crate) id: Option<EventId>,
    pub(crate) event: String,
    pub(crate) data: String,
}

pub(super) struct Frames {
    pub(super) ready: VecDeque<Frame>,
    pub(super) modes: Modes,
    pub(super) dialect: Dialect,
    thread: String,
    seen: Option<EventId>,
    /// The client left in the middle of a step whose tokens this server lacks, so it may have the start of a reply.
    is_torn: bool,
    /// The reply that each task is streaming: its id, and its text so far if a mode wants that.
    replies: HashMap<String, (String, String)>,
}

/// Where a happening's events go: its id, and the namespace that ends their names.
struct Spot {
    id: EventId,
    namespace: String,
}

impl Frames {
    pub(super) fn new(thread: &str, modes: Modes, seen: Option<EventId>) -> Self {
        let (dialect, (ready, replies)) = (Dialect::new(None, thread), Default::default());
        Self {
            ready,
            modes,
            dialect,
            thread: thread.into(),
            seen,
            is_torn: seen.is_some_and(|seen| seen.is_live),
            replies,
        }
    }

    /// Events must be pushed in the order of their `rank`, and within it of `nth`.
    fn push(&mut self, spot: &Spot, (rank, nth): (u64, usize), event: &str, data: impl Display) {
        let id = EventId { part: rank * PARTS + nth as u64, ..spot.id };
        if Some(id) > self.seen {
            self.ready.push_back(Frame {
                id: Some(id),
                event: format!("{event}{}", spot.namespace),
                data: data.to_string(),
            });
        }
    }

    fn offer(&mut self, mode: Mode, spot: &Spot, part: (u64, usize), event: &str, data: &Value) {
        if self.modes.has_any(&[mode]) {
            self.push(spot, part, event, data);
        }
    }

    /// `None` for a subgraph that the client does not want.
    fn spot(&self, id: EventId, subgraph: &[Name], path: &str) -> Option<Spot> {
        let tasks = path.match_indices('/').map(|(end, _)| &path[..=end]).filter(|it| is_task(it));
        let level =
            |(node, task): (&Name, &str)| format!("|{}:{}", node.replace(['\r', '\n'], " "), self.task_id(task));
        let namespace = subgraph.iter().zip(tasks).map(level).collect();
        (subgraph.is_empty() || self.modes.subgraphs).then_some(Spot { id, namespace })
    }

    fn task_id(&self, task: &str) -> String {
        derived_id(&[&self.thread, task])
    }

    pub(super) fn begin(&mut self, id: EventId, run: &str) {
        let data = json!({ "run_id": run, "thread_id": self.thread, "attempt": 1 });
        self.push(&Spot { id, namespace: String::new() }, (0, usize::from(id.entry > 0)), "metadata", data);
    }

    pub(super) fn finish(&mut self, id: EventId, run: &str) {
        let data = json!({ "status": "run_done", "run_id": run });
        self.push(&Spot { id, namespace: String::new() }, (0, 0), "metadata", data);
    }

    pub(super) fn fail(&mut self, error: &Value) {
        self.ready.push_back(Frame { id: None, event: "error".into(), data: error.to_string() });
    }

    pub(super) fn logged(&mut self, id: EventId, logged: &Logged, tail: &Tail) -> Result<(), Error> {
        let Some(spot) = self.spot(id, &logged.subgraph, &logged.call) else { return Ok(()) };
        if self.seen.is_some_and(|seen| seen.entry > id.entry) {
            return Ok(());
        }
        match &logged.news {
            News::State => self.state(id, logged, tail)?,
            News::Started(tasks) if self.modes.has_any(&[Mode::Tasks, Mode::Debug]) => {
                let input = self.dialect.tree(&tail.values(&logged.call)?);
                for (nth, (task, node)) in tasks.iter().enumerate() {
                    let task = json!({ "id": self.task_id(task), "name": node, "input": input, "triggers": [] });
                    self.detail(Mode::Tasks, &spot, nth, ("task", logged, tail), task);
                }
            }
            News::Finished { task, node, update, replaced, .. } if self.modes.has_any(&OF_UPDATES) => {
                let is_appended =
                    update.contains_key("messages") && !replaced.iter().any(|it| it.as_str() == "messages");
                let namer = if is_appended {
                    self.namer(task, &logged.subgraph, tail)?
                } else {
                    self.dialect.namer(&Value::Null)
                };
                let update = self.dialect.update(update.clone().into(), namer);
                if is_appended && self.dialect.is_chat() {
                    self.messages(&spot, &update, (task, node), tail);
                }
                self.replies.remove(task);
                let update = Some(update).filter(|update| *update != json!({}));
                self.offer(Mode::Updates, &spot, (2, 0), "updates", &json!({ node.as_str(): update }));
                if self.modes.has_any(&[Mode::Tasks, Mode::Debug]) {
                    let task = json!({ "id": self.task_id(task), "name": node, "result": update, "error": null, "interrupts": [] });
                    self.detail(Mode::Tasks, &spot, 0, ("task_result", logged, tail), task);
                }
            }
            News::Rested if !self.modes.kinds.is_empty() => {
                let state = tail.state();
                let (interrupts, failure) = (state::interrupts(&state), state::failure(&state));
                if !interrupts.is_empty() {
                    self.offer(Mode::Updates, &spot, (2, 0), "updates", &json!({ "__interrupt__": interrupts }));
                    if self.modes.has_any(&[Mode::Values]) {
                        let values = state::with_interrupts(self.dialect.text(tail.values("")?), &interrupts);
                        self.push(&spot, (3, 0), "values", values);
                    }
                    self.checkpoint(&spot, logged, tail)?;
                }
                failure.iter().for_each(|failure| self.push(&spot, (5, 0), "error", failure));
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn state(&mut self, id: EventId, logged: &Logged, tail: &Tail) -> Result<(), Error> {
        let Some(spot) = self.spot(id, &logged.subgraph, &logged.call) else { return Ok(()) };
        self.is_torn &= Some(id) <= self.seen;
        if self.modes.has_any(&[Mode::Values]) {
            self.push(&spot, (3, 0), "values", self.dialect.text(tail.values(&logged.call)?));
        }
        if logged.subgraph.is_empty() { self.checkpoint(&spot, logged, tail) } else { Ok(()) }
    }

    fn checkpoint(&mut self, spot: &Spot, logged: &Logged, tail: &Tail) -> Result<(), Error> {
        let wanted = tail.checkpoint().filter(|_| self.modes.has_any(&[Mode::Checkpoints, Mode::Debug]));
        let Some((checkpoint, previous)) = wanted else { return Ok(()) };
        let parent = checkpoint.follows(previous);
        let snapshot = Snapshot { thread: &self.thread, state: &tail.state(), checkpoint: Some(checkpoint), parent };
        let mut shown = snapshot.show(&self.dialect, false);
        shown["values"] = self.dialect.tree(&tail.values("")?);
        let config = |at: &Value| json!((!at.is_null()).then(|| json!({ "configurable": at })));
        (shown["config"], shown["parent_config"]) = (config(&shown["checkpoint"]), config(&shown["parent_checkpoint"]));
        self.detail(Mode::Checkpoints, spot, 0, ("checkpoint", logged, tail), shown);
        Ok(())
    }

    /// An event of `tasks` or `checkpoints`, which `debug` repeats.
    fn detail(
        &mut self,
        mode: Mode,
        spot: &Spot,
        nth: usize,
        (kind, logged, tail): (&str, &Logged, &Tail),
        payload: Value,
    ) {
        self.offer(mode, spot, (4, 2 * nth), if mode == Mode::Tasks { "tasks" } else { "checkpoints" }, &payload);
        if self.modes.has_any(&[Mode::Debug]) {
            let data =
                json!({ "type": kind, "step": tail.step().0, "timestamp": time(logged.time), "payload": payload });
            self.push(spot, (4, 2 * nth + 1), "debug", data);
        }
    }

    /// Only a lone task of the root graph knows where in the conversation its messages will be.
    fn namer(&self, task: &str, subgraph: &[Name], tail: &Tail) -> Result<Namer, Error> {
        let is_alone = self.dialect.is_chat() && subgraph.is_empty() && tail.step().1 == 1;
        Ok(if is_alone {
            self.dialect.namer(&self.dialect.context(|| tail.values(""))?)
        } else {
            self.dialect.namer_for_task(task)
        })
    }

    fn origin(&self, spot: &Spot, (task, node): (&str, &Name), tail: &Tail) -> Value {
        let namespace = format!("{}|{node}:{}", spot.namespace, self.task_id(task));
        json!({
            "langgraph_node": node, "langgraph_step": tail.step().0 + 1, "thread_id": self.thread,
            "langgraph_checkpoint_ns": namespace[1..], "checkpoint_ns": namespace[1..],
        })
    }

    /// A finished task's messages. Of one that was streamed, a tuple has only what the tokens did not say.
    fn messages(&mut self, spot: &Spot, update: &Value, task: (&str, &Name), tail: &Tail) {
        let origin = self.origin(spot, task, tail);
        let streamed = self.replies.get(task.0).map(|(id, _)| id.clone());
        for (nth, message) in update["messages"].as_array().into_iter().flatten().enumerate() {
            let id = message["id"].as_str().unwrap_or_default();
            let calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
            let part = |offset| (1, 1_000 * nth + offset);
            if streamed.as_deref() != Some(id) {
                if self.is_torn && message["type"] == "ai" {
                    self.retract(spot, part(0), id, &origin);
                }
                self.offer(Mode::MessagesTuple, spot, part(1), "messages", &json!([message, origin]));
                self.offer(Mode::Messages, spot, part(2), "messages/metadata", &json!({ id: { "metadata": origin } }));
            } else if !calls.is_empty() {
                self.offer(Mode::MessagesTuple, spot, part(0), "messages", &json!([chunk(id, "", calls), origin]));
            }
            self.offer(Mode::Messages, spot, part(3), "messages/complete", &json!([message]));
            let started = calls.iter().map(|call| {
                json!({ "event": "on_tool_start", "toolCallId": call["id"], "name": call["name"], "input": call["args"] })
            });
            let ended = message.get("tool_call_id").map(|call| {
                let (event, key) =
                    if message["status"] == "error" { ("on_tool_error", "error") } else { ("on_tool_end", "output") };
                json!({ "event": event, "toolCallId": call, "name": message["name"], key: message["content"] })
            });
            started
                .chain(ended)
                .zip(4..1_000)
                .for_each(|(data, at)| self.offer(Mode::Tools, spot, part(at), "tools", &data));
        }
    }

    /// Has the client drop what it has of a reply, since it would append to that.
    fn retract(&mut self, spot: &Spot, part: (u64, usize), reply: &str, origin: &Value) {
        let removal = json!({ "type": "remove", "id": reply, "content": "" });
        self.offer(Mode::MessagesTuple, spot, part, "messages", &json!([removal, origin]));
    }

    pub(super) fn sent(&mut self, id: EventId, sent: &Sent, tail: &Tail) -> Result<(), Error> {
        self.is_torn &= self.seen.is_some_and(|seen| id != EventId { part: 0, ..seen });
        let Some(spot) = self.spot(id, &sent.subgraph, &sent.task) else { return Ok(()) };
        let origin = |frames: &Self| frames.origin(&spot, (&sent.task, &sent.node), tail);
        match &sent.payload {
            Payload::Custom(value) => self.offer(Mode::Custom, &spot, (0, 0), "custom", value),
            Payload::Token(text) if self.modes.has_any(&MESSAGES) => {
                let (reply, mut said) = match self.replies.remove(&sent.task) {
                    Some(reply) => reply,
                    None => {
                        let reply = self.namer(&sent.task, &sent.subgraph, tail)?.next_reply();
                        let data = json!({ &reply: { "metadata": origin(self) } });
                        self.offer(Mode::Messages, &spot, (0, 0), "messages/metadata", &data);
                        if self.is_torn {
                            self.retract(&spot, (0, 1), &reply, &origin(self));
                        }
                        (reply, String::new())
                    }
                };
                self.offer(
                    Mode::MessagesTuple,
                    &spot,
                    (0, 2),
                    "messages",
                    &json!([chunk(&reply, text, &[]), origin(self)]),
                );
                if self.modes.has_any(&[Mode::Messages]) {
                    said.push_str(text);
                    self.push(
                        &spot,
                        (0, 3),
                        "messages/partial",
                        json!([{ "type": "ai", "id": reply, "content": said }]),
                    );
                }
                self.replies.insert(sent.task.clone(), (reply, said));
            }
            Payload::TokensRetracted if let Some((reply, _)) = self.replies.remove(&sent.task) => {
                self.retract(&spot, (0, 0), &reply, &origin(self));
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether a path ends in `step.task/`, and not in a key.
fn is_task(path: &str) -> bool {
    let last = path.trim_end_matches('/').rsplit('/').next().and_then(|last| last.split_once('.'));
    last.is_some_and(|(step, task)| step.parse::<u64>().is_ok() && task.parse::<u64>().is_ok())
}

fn chunk(id: &str, text: &str, calls: &[Value]) -> Value {
    let piece = |(index, call): (usize, &Value)| json!({ "type": "tool_call_chunk", "index": index, "id": call["id"], "name": call["name"], "args": call["args"].to_string() });
    json!({
        "type": "AIMessageChunk", "id": id, "content": text, "additional_kwargs": {}, "response_metadata": {},
        "tool_calls": calls, "tool_call_chunks": calls.iter().enumerate().map(piece).collect::<Value>(),
    })
}
