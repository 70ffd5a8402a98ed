//! The calls, decisions and errors in a stretch of a thread's log.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use crate::log::{self, Awaited, End, Image, Memo, Origin, Path, Record, Verdict};
use crate::name::qualified;
use crate::{Cause, Timestamp, Usage};

/// What a thread and its subgraphs did between two checkpoints, oldest first.
///
/// A node is named after those that lead to its graph, as in `research/model`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Activity {
    /// The calls of models and tools.
    pub calls: Vec<CallMade>,
    /// What those calls used together.
    pub usage: Usage,
    /// What people decided.
    pub decisions: Vec<DecisionMade>,
    /// What went wrong.
    pub errors: Vec<Failure>,
}

impl Activity {
    /// Whether nothing happened.
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.decisions.is_empty() && self.errors.is_empty()
    }
}

/// One call of a model or a tool.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CallMade {
    /// Whether it was of a model or a tool.
    pub kind: CallKind,
    /// The model's or the tool's name.
    pub name: String,
    /// The node that made it.
    pub node: String,
    /// What it used.
    pub usage: Usage,
    /// What its step recorded. A call that failed, or was made outside a step, has nothing.
    pub result: Option<Value>,
}

/// What a [`CallMade`] called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallKind {
    /// A model.
    Model,
    /// A tool.
    Tool,
}

/// A decision, as the log holds it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DecisionMade {
    /// The node whose gate, question or doubt it was. Gates that were decided together are each listed.
    pub node: String,
    /// The gate's prompt, the question's payload, or the key of the step in doubt.
    pub shown: Value,
    /// What was decided.
    #[serde(flatten)]
    pub ruling: Ruling,
    /// Who decided, if they said.
    pub by: Option<String>,
    /// When.
    pub at: Timestamp,
}

/// What a [`DecisionMade`] said. As JSON it is `ruling`, with any `value` beside it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "ruling", content = "value", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ruling {
    /// A gate was approved.
    Approved,
    /// A gate was rejected, for this reason.
    Rejected(String),
    /// A question got this answer.
    Answered(Value),
    /// A step in doubt took effect, with this value.
    Happened(Value),
    /// A step in doubt had no effect.
    DidNotHappen,
}

/// An error that failed the run, that a handler took, or that left a step in doubt.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The node, or `None` if the run failed. The text then names any node.
    pub node: Option<String>,
    /// The error's text.
    pub error: String,
    /// When it was written.
    pub at: Timestamp,
}

/// Gathers an [`Activity`] from records.
#[derive(Default)]
pub(super) struct Notes {
    pub(super) activity: Activity,
    /// The last call of each step that has no result yet.
    open: HashMap<Path, usize>,
}

impl Notes {
    /// `image` is as it stands before the record.
    pub(super) fn take(&mut self, record: &Record, image: &Image, at: Timestamp) {
        let Activity { calls, usage, decisions, errors } = &mut self.activity;
        let mut fail = |node, error: &str| errors.push(Failure { node, error: error.into(), at });
        match record {
            Record::Spend { path, tool, spent } => {
                self.open.insert(path.clone(), calls.len());
                let kind = if tool.is_some() { CallKind::Tool } else { CallKind::Model };
                let name = tool.clone().or_else(|| spent.model.clone()).unwrap_or_default();
                calls.push(CallMade { kind, name, node: spent.node.clone(), usage: spent.usage, result: None });
                *usage += spent.usage;
            }
            Record::Result { path, value } => {
                if let Some(call) = self.open.remove(path) {
                    calls[call].result = Some(value.to_value());
                }
            }
            Record::Decision(ruling) => decisions.extend(decisions_in(ruling, image)),
            Record::End(End::Failed(error)) => fail(None, error),
            Record::Doubt { origin, problem, .. } => fail(Some(place(origin)), problem),
            Record::Task { path, result, .. } => {
                let node = |node| image.frame(path).map(|frame| qualified(&frame.subgraph, node));
                match result.handled.as_deref() {
                    Some(Cause::Failed { node: name, error }) => fail(node(name), error),
                    Some(Cause::TimedOut { node: name }) => fail(node(name), "it timed out"),
                    _ => {}
                }
            }
            _ => {}
        }
    }
}

fn decisions_in(log::Ruling { path, verdict, by, at, .. }: &log::Ruling, image: &Image) -> Vec<DecisionMade> {
    let ruling = match verdict {
        Verdict::Approve => Ruling::Approved,
        Verdict::Reject(reason) => Ruling::Rejected(reason.clone()),
        Verdict::Answer(value) => Ruling::Answered(value.to_value()),
        Verdict::Happened(value) => Ruling::Happened(value.to_value()),
        Verdict::DidNotHappen => Ruling::DidNotHappen,
    };
    let made = |node, shown| DecisionMade { node, shown, ruling: ruling.clone(), by: by.clone(), at: *at };
    match (image.memos.get(path), image.frame(path)) {
        (Some(Memo::Waiting { wait, .. }), _) if let Awaited::Answer(payload) = &wait.on => {
            vec![made(place(&wait.origin), payload.to_value())]
        }
        (Some(Memo::Intent { origin, .. }), _) => vec![made(place(origin), origin.key.as_str().into())],
        (_, Some(frame)) => {
            let gates = frame.hold.iter().flat_map(|hold| &hold.gates);
            gates.map(|gate| made(qualified(&frame.subgraph, &gate.node), gate.prompt.to_value())).collect()
        }
        _ => Vec::new(),
    }
}

fn place(origin: &Origin) -> String {
    qualified(&origin.subgraph, &origin.node)
}
