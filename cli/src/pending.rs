//! `pending`, and the things in a pause that a person can decide.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};
use throughline::{Pause, PauseId, Result, Side, Storage, Timestamp};

use crate::output::Output;
use crate::selection::{Filter, Selection};
use crate::text::{Table, brief, qualified, time};

#[derive(Args)]
pub(crate) struct Pending {
    #[command(flatten)]
    filter: Filter,
    /// Stop after the thread that brings the list to this many
    #[arg(long, short = 'n')]
    limit: Option<NonZeroUsize>,
}

impl Pending {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let (mut items, limit) = (Vec::new(), self.limit.map_or(usize::MAX, NonZeroUsize::get));
        let take = |thread: String, pause: Option<Pause>| {
            items.extend(pause.iter().flat_map(|pause| Item::all(&thread, pause)));
            Ok(if items.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        };
        let failures = Selection::paused(self.filter).survey(storage, |survey| survey.state.pause, take).await?;
        out.print(&items, || match items.is_empty() {
            true => "Nothing waits for a person.".into(),
            false => Table::new(["THREAD", "ID", "WAITS FOR", "UNTIL", "SHOWN"], items.iter().map(Item::row)).text(),
        })?;
        failures.check()
    }
}

/// A gate, a question or a step in doubt.
#[derive(Serialize)]
pub(crate) struct Item {
    thread: String,
    pub(crate) id: PauseId,
    #[serde(flatten)]
    pub(crate) kind: Kind,
    pub(crate) node: String,
    pub(crate) shown: Value,
    pub(crate) deadline: Option<Timestamp>,
    pub(crate) problem: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(tag = "kind", content = "side", rename_all = "snake_case")]
pub(crate) enum Kind {
    Gate(Side),
    Question,
    Doubt,
}

impl Kind {
    /// Goes before the node's name.
    pub(crate) fn wanted(self) -> &'static str {
        match self {
            Self::Gate(Side::Before) => "approval before",
            Self::Gate(Side::After) => "approval after",
            Self::Question => "an answer to",
            Self::Doubt => "the outcome of a step in",
        }
    }
}

impl Item {
    pub(crate) fn all(thread: &str, pause: &Pause) -> Vec<Self> {
        let item = |id: &PauseId, kind, node, shown| Self {
            thread: thread.into(),
            id: id.clone(),
            kind,
            node,
            shown,
            deadline: None,
            problem: None,
        };
        let gates = pause.gates().iter().map(|it| Self {
            deadline: it.deadline,
            ..item(&it.id, Kind::Gate(it.side), qualified(&it.subgraph, &it.node), it.prompt.clone())
        });
        let questions = pause.questions().iter().map(|it| Self {
            deadline: it.deadline,
            problem: it.problem.clone(),
            ..item(&it.id, Kind::Question, qualified(&it.subgraph, &it.node), it.payload.clone())
        });
        let doubts = pause.doubts().iter().map(|it| {
            let shown = json!({ "step": it.key, "idempotency_key": it.idempotency_key });
            Self { problem: it.problem.clone(), ..item(&it.id, Kind::Doubt, qualified(&it.subgraph, &it.node), shown) }
        });
        gates.chain(questions).chain(doubts).collect()
    }

    fn row(&self) -> [String; 5] {
        let shown = match &self.shown {
            Value::Null => String::new(),
            Value::String(text) => brief(text),
            value if let Some(question) = value["question"].as_str() => brief(question),
            value => brief(&value.to_string()),
        };
        let (wanted, until) = (format!("{} {}", self.kind.wanted(), self.node), self.deadline.map(time));
        [self.thread.clone(), self.id.to_string(), wanted, until.unwrap_or_default(), shown]
    }
}
