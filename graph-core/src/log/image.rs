//! A whole thread, as the fold of its records. A live run and a reader apply the same records with the same code.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{End, Frame, Hold, Origin, Path, Record, Ruling, Source, Standing, Verdict};
use crate::json::Json;
use crate::{Approval, BoxError, Metadata, Name, Parent, Rejection};

/// How many decisions and run keys a thread remembers, so that its snapshots do not grow with its age.
const DECISIONS_KEPT: usize = 64;
const KEYS_KEPT: usize = 1_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Image {
    pub(crate) thread: Name,
    /// Part of every id and idempotency key, so that none recurs in another life of the thread.
    pub(crate) incarnation: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<Parent>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub(crate) metadata: Metadata,
    pub(crate) run: u64,
    /// `None` while someone runs the thread, or died doing so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) end: Option<End>,
    /// The last number given to a pause, a hold, a question or an intent.
    pub(crate) numbered: u64,
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    pub(crate) decided: VecDeque<u64>,
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    pub(crate) keys: VecDeque<RunKey>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) approvals: Vec<Approval>,
    pub(crate) root: Frame,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) children: BTreeMap<Path, Frame>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) memos: BTreeMap<Path, Memo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RunKey {
    pub(crate) key: String,
    /// The run's last entry, once a later run has started.
    pub(crate) until: Option<u64>,
}

/// What an unfinished task has recorded under one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Memo {
    Intent {
        number: u64,
        origin: Origin,
        problem: Option<String>,
    },
    Result(Json),
    /// A result that a person supplied, so its type is yet to be checked.
    Resolved(Json),
    Question {
        number: u64,
        origin: Origin,
        payload: Json,
        problem: Option<String>,
    },
    Answer {
        number: u64,
        payload: Json,
        value: Json,
    },
}

impl Image {
    pub(crate) fn new(thread: Name, root: Frame) -> Self {
        Self { thread, incarnation: Uuid::new_v4(), root, ..Self::default() }
    }

    /// The start of a new life for this image, under which no earlier id or approval counts.
    pub(crate) fn branch(mut self, thread: Name) -> Self {
        self.void();
        self.decided.clear();
        if thread != self.thread {
            self.keys.clear();
        }
        Self { thread, incarnation: Uuid::new_v4(), ..self }
    }

    /// Keeps what a rollback must not forget: a repeat of an undone run's input is still a repeat.
    pub(crate) fn rolled_back_from(self, mut present: Self, head: u64) -> Self {
        present.close_run(head);
        Self { thread: present.thread, metadata: present.metadata, keys: present.keys, ..self }
    }

    pub(crate) fn frame(&self, path: &Path) -> Option<&Frame> {
        if path.is_root() { Some(&self.root) } else { self.children.get(path) }
    }

    fn frame_mut(&mut self, path: &Path) -> Result<&mut Frame, BoxError> {
        if path.is_root() { Ok(&mut self.root) } else { Ok(self.children.get_mut(path).ok_or("no such subgraph")?) }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.end.as_ref().is_some_and(End::is_final)
    }

    pub(crate) fn apply(&mut self, record: Record) -> Result<(), BoxError> {
        self.end = None;
        match record {
            Record::Snapshot(image) => *self = *image,
            Record::Run { key, after, reset } => {
                self.start_run(key, after);
                self.root.state.merge(reset.into_iter(), Vec::new())?;
            }
            Record::Branch(parent) => self.parent = Some(parent),
            Record::Resume => {}
            Record::Metadata(metadata) => self.metadata.extend(metadata),
            Record::Task { path, index, result } => {
                let frame = self.frame_mut(&path)?;
                frame.finish(index, result)?;
                let step = frame.step;
                if !self.memos.is_empty() || !self.children.is_empty() {
                    self.forget(&path.task(step, index));
                }
            }
            Record::Step(step) => {
                let edited = matches!(step.source, Source::EditAs(_));
                if !step.source.is_tasks() {
                    self.forget(&step.path);
                }
                self.frame_mut(&step.path)?.advance(step)?;
                if edited {
                    self.void();
                }
            }
            Record::Edit { path, writes, results } => {
                self.frame_mut(&path)?.state.merge(writes.into_iter(), results)?;
                self.void();
            }
            Record::Hold { path, gates } => {
                let number = self.next_number();
                self.frame_mut(&path)?.hold = Some(Hold { number, gates, standing: Standing::Open });
            }
            Record::Enter { path, frame } if path.is_root() => self.root = *frame,
            Record::Enter { path, frame } => _ = self.children.insert(path, *frame),
            Record::Intent { path, origin } => self.intend(path, origin, None),
            Record::Doubt { path, origin, problem } => self.intend(path, origin, Some(problem)),
            Record::Result { path, value } => _ = self.memos.insert(path, Memo::Result(value)),
            Record::Question { path, origin, payload, problem } => {
                let number = match self.memos.get(&path) {
                    Some(Memo::Answer { number, .. }) if problem.is_some() => *number,
                    _ => self.next_number(),
                };
                self.memos.insert(path, Memo::Question { number, origin, payload, problem });
            }
            Record::Withdraw { path } => _ = self.memos.remove(&path),
            Record::Decision(ruling) => self.decide(ruling)?,
            Record::End(end) => {
                if end.is_final() {
                    self.root.clear();
                    self.forget(&Path::ROOT);
                }
                // A pause takes the last number, and loses it with the next record.
                self.numbered += u64::from(matches!(end, End::Paused));
                self.end = Some(end);
            }
        }
        Ok(())
    }

    /// Drops what the tasks beneath `path` have recorded.
    pub(crate) fn forget(&mut self, path: &Path) {
        path.remove_beneath(&mut self.memos);
        path.remove_beneath(&mut self.children);
    }

    fn next_number(&mut self) -> u64 {
        self.numbered += 1;
        self.numbered
    }

    fn close_run(&mut self, last_entry: u64) {
        if let Some(run) = self.keys.back_mut() {
            run.until.get_or_insert(last_entry);
        }
    }

    fn start_run(&mut self, key: Option<String>, after: u64) {
        self.close_run(after);
        if let Some(key) = key {
            remember(&mut self.keys, RunKey { key, until: None }, KEYS_KEPT);
        }
        self.run += 1;
        self.root.taken = 0;
        self.approvals.clear();
    }

    fn intend(&mut self, path: Path, origin: Origin, problem: Option<String>) {
        let number = self.next_number();
        self.memos.insert(path, Memo::Intent { number, origin, problem });
    }

    fn void(&mut self) {
        self.approvals.clear();
        let frames = self.children.values_mut().chain([&mut self.root]);
        frames.filter_map(|frame| frame.hold.as_mut()).for_each(|hold| hold.standing = Standing::Void);
    }

    fn decide(&mut self, ruling: Ruling) -> Result<(), BoxError> {
        let named = ruling.named;
        let number = match ruling.verdict {
            Verdict::Approve | Verdict::Reject(_) => self.decide_hold(ruling)?,
            verdict => {
                let (number, memo) = match (self.memos.remove(&ruling.path), verdict) {
                    (Some(Memo::Question { number, payload, .. }), Verdict::Answer(value)) => {
                        (number, Some(Memo::Answer { number, payload, value }))
                    }
                    (Some(Memo::Intent { number, .. }), Verdict::Happened(value)) => {
                        (number, Some(Memo::Resolved(value)))
                    }
                    (Some(Memo::Intent { number, .. }), Verdict::DidNotHappen) => (number, None),
                    _ => return Err("a decision fits nothing that waits".into()),
                };
                self.memos.extend(memo.map(|memo| (ruling.path, memo)));
                number
            }
        };
        for number in [number, named] {
            if !self.decided.contains(&number) {
                remember(&mut self.decided, number, DECISIONS_KEPT);
            }
        }
        Ok(())
    }

    fn decide_hold(&mut self, Ruling { path, named, verdict, by, at }: Ruling) -> Result<u64, BoxError> {
        let id = self.id(named);
        let frame = self.frame_mut(&path)?;
        let hold = frame.hold.as_mut().ok_or("a decision has no gate")?;
        let number = hold.number;
        if let Verdict::Reject(reason) = verdict {
            let node = hold.gates.first().ok_or("a hold has no gate")?.node.to_string();
            hold.standing = Standing::Rejected(Box::new(Rejection { node, reason, by, at }));
            return Ok(number);
        }
        hold.standing = Standing::Approved;
        let approve = |gate: &super::Shown| Approval {
            id: id.clone(),
            subgraph: crate::strings(&frame.subgraph),
            node: gate.node.to_string(),
            side: gate.side,
            prompt: gate.prompt.to_value(),
            by: by.clone(),
            at,
        };
        let approvals: Vec<_> = hold.gates.iter().map(approve).collect();
        self.approvals.extend(approvals);
        Ok(number)
    }
}

fn remember<T>(recent: &mut VecDeque<T>, item: T, limit: usize) {
    if recent.len() == limit {
        recent.pop_front();
    }
    recent.push_back(item);
}
