//! A thread at a checkpoint, with its tasks and interrupts.

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use throughline_core::{Checkpoint, CheckpointId, CheckpointKind, Pause, PauseId, Status, ThreadState};

use super::{Dialect, derived_id, interrupt_id, time};

/// Something that a paused thread waits for.
pub(crate) struct Interrupt<'a> {
    id: &'a PauseId,
    value: Value,
    /// The root graph's node that it arose in.
    node: &'a str,
    problem: Option<&'a str>,
}

impl Interrupt<'_> {
    /// Python builds its own `Interrupt` from these keys, and takes no others.
    fn shown(&self) -> Value {
        json!({ "id": interrupt_id(self.id), "value": self.value })
    }
}

fn waits(pause: &Pause) -> Vec<Interrupt<'_>> {
    fn at<'a>(id: &'a PauseId, subgraph: &'a [String], node: &'a str, value: Value) -> Interrupt<'a> {
        Interrupt { id, value, node: subgraph.first().map_or(node, String::as_str), problem: None }
    }
    let gates = pause.gates().chunk_by(|a, b| a.id == b.id).map(|together| {
        let prompts = together.iter().map(|gate| match &gate.prompt {
            Value::Null => json!({ "gate": gate.node, "side": gate.side }),
            prompt => prompt.clone(),
        });
        let mut prompts: Vec<_> = prompts.collect();
        let value = if prompts.len() == 1 { prompts.remove(0) } else { prompts.into() };
        at(&together[0].id, &together[0].subgraph, &together[0].node, value)
    });
    let questions = pause.questions().iter().map(|it| Interrupt {
        problem: it.problem.as_deref(),
        ..at(&it.id, &it.subgraph, &it.node, it.payload.clone())
    });
    let doubts = pause.doubts().iter().map(|it| {
        let value = json!({ "in_doubt": it.key, "idempotency_key": it.idempotency_key, "problem": it.problem });
        at(&it.id, &it.subgraph, &it.node, value)
    });
    let listeners = pause.listeners().iter().map(|it| {
        at(pause.id(), &it.subgraph, &it.node, json!({ (if it.topic { "topic" } else { "signal" }): it.name }))
    });
    gates.chain(questions).chain(doubts).chain(listeners).collect()
}

pub(crate) fn interrupts<S>(state: &ThreadState<S>) -> Vec<Value> {
    state.pause.iter().flat_map(waits).map(|it| it.shown()).collect()
}

/// A state's text, with any interrupts as one more field.
pub(crate) fn with_interrupts(values: Box<RawValue>, interrupts: &[Value]) -> String {
    let mut text = String::from(Box::<str>::from(values));
    if !interrupts.is_empty() {
        text.pop();
        text += &format!("{}\"__interrupt__\":{}}}", if text == "{" { "" } else { "," }, json!(interrupts));
    }
    text
}

/// What a client must be told has gone wrong, as `{error, message}`.
pub(crate) fn failure<S>(state: &ThreadState<S>) -> Option<Value> {
    let unread = state.pause.iter().flat_map(Pause::questions).find_map(|question| question.problem.as_ref());
    let (error, message) = match (state.status, unread) {
        (Status::Failed, _) => ("RunFailed", state.error.clone()?),
        (Status::TimedOut, _) => ("TimeoutError", state.timeout.as_ref()?.to_string()),
        (_, Some(problem)) => ("InvalidAnswer", format!("the question is still open: {problem}")),
        _ => return None,
    };
    Some(json!({ "error": error, "message": message }))
}

/// The pending tasks. Each wait is listed under the first task of its node, or else under the first of all.
pub(crate) fn tasks<S>(thread: &str, state: &ThreadState<S>, inner: Option<&Dialect>) -> Vec<Value> {
    let mut places = std::collections::HashMap::new();
    let mut tasks = Vec::new();
    for (index, node) in state.next.iter().enumerate() {
        places.entry(node.as_str()).or_insert(index);
        let id = derived_id(&[thread, &state.run.to_string(), &state.step.to_string(), &index.to_string()]);
        tasks.push(json!({
            "id": id, "name": node, "path": [], "error": state.error,
            "interrupts": [], "checkpoint": null, "state": null, "result": null,
        }));
    }
    for wait in state.pause.iter().flat_map(waits) {
        let Some(task) = tasks.get_mut(places.get(wait.node).copied().unwrap_or(0)) else { continue };
        task["interrupts"].as_array_mut().into_iter().for_each(|all| all.push(wait.shown()));
        wait.problem.into_iter().for_each(|problem| task["error"] = problem.into());
    }
    for subgraph in state.subgraphs.iter().filter(|subgraph| subgraph.path.len() == 1) {
        let (Some(dialect), Some(&index)) = (inner, places.get(subgraph.path[0].as_str())) else { continue };
        let checkpoint = json!({ "thread_id": thread, "checkpoint_ns": subgraph.path[0], "checkpoint_id": null });
        tasks[index]["state"] = json!({
            "values": dialect.values(subgraph.values.clone()), "next": subgraph.next, "tasks": [], "interrupts": [],
            "checkpoint": checkpoint, "parent_checkpoint": null, "metadata": {}, "created_at": null,
        });
    }
    tasks
}

/// A thread's interrupts by the ids of its tasks.
pub(crate) fn interrupts_by_task<S>(thread: &str, state: &ThreadState<S>) -> Map<String, Value> {
    let waiting = tasks(thread, state, None).into_iter().filter(|task| task["interrupts"] != json!([]));
    waiting.map(|mut task| (task["id"].as_str().unwrap_or_default().into(), task["interrupts"].take())).collect()
}

/// The id is padded, since `useStream` takes the branch with the greatest id, as text, for the newest.
pub(crate) fn address(thread: &str, checkpoint: Option<CheckpointId>) -> Value {
    json!({ "thread_id": thread, "checkpoint_ns": "", "checkpoint_id": checkpoint.map(CheckpointId::padded) })
}

pub(crate) fn metadata(thread: &str, checkpoint: Option<&Checkpoint>, step: u64) -> Value {
    let source = match checkpoint.map(|it| it.kind) {
        Some(CheckpointKind::Input) => "input",
        Some(CheckpointKind::Edit) => "update",
        Some(CheckpointKind::Branch) => "fork",
        _ => "loop",
    };
    json!({ "source": source, "step": step, "parents": {}, "thread_id": thread })
}

/// What LangGraph calls a state: the thread at a checkpoint.
pub(crate) struct Snapshot<'a, S> {
    pub(crate) thread: &'a str,
    pub(crate) state: &'a ThreadState<S>,
    pub(crate) checkpoint: Option<&'a Checkpoint>,
    pub(crate) parent: Option<CheckpointId>,
}

impl<S> Snapshot<'_, S> {
    /// All but its `values`.
    pub(crate) fn show(self, dialect: &Dialect, subgraphs: bool) -> Value {
        let Self { thread, state, checkpoint, parent } = self;
        json!({
            "tasks": tasks(thread, state, subgraphs.then_some(dialect)),
            "interrupts": interrupts(state),
            "next": state.next,
            "metadata": metadata(thread, checkpoint, state.step),
            "checkpoint": address(thread, checkpoint.map(|it| it.id)),
            "parent_checkpoint": parent.map(|parent| address(thread, Some(parent))),
            "created_at": checkpoint.map(|it| time(it.time)),
        })
    }
}
