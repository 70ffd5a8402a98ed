//! What unfinished tasks have recorded, and how what they wait for reaches them.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::image::remember;
use super::{Cancel, End, Image, Origin, Path, Ruling, Shown, Standing, Verdict};
use crate::json::Json;
use crate::{Approval, BoxError, PauseId, Rejection, Timestamp, strings};

/// How many decisions a thread remembers. An older one's id is reported as stale.
const DECISIONS_KEPT: usize = 64;

/// What a task has recorded under one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Memo {
    Intent {
        number: u64,
        origin: Origin,
        key: Uuid,
        problem: Option<String>,
    },
    Result(Json),
    /// A result that a person supplied, so its type is yet to be checked.
    Resolved {
        key: Uuid,
        value: Json,
    },
    Waiting {
        number: u64,
        wait: Box<Wait>,
    },
    /// `value` is a list of at most one, and is empty if the deadline came first.
    Given {
        number: u64,
        wait: Box<Wait>,
        value: Vec<Json>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wait {
    pub(crate) origin: Origin,
    pub(crate) on: Awaited,
    pub(crate) deadline: Option<Timestamp>,
    /// Why the last value did not count. The wait then keeps its number.
    pub(crate) problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Awaited {
    /// To the question with this payload.
    Answer(Json),
    Signal(String),
    Topic(String),
    Time,
    /// The time to try again after this attempt.
    Retry(u32),
}

impl Wait {
    /// For a retry's wait, the attempt that failed.
    pub(crate) fn attempt(&self) -> u32 {
        if let Awaited::Retry(attempt) = self.on { attempt } else { 0 }
    }
}

impl Image {
    /// The waits that are open, each with its number.
    pub(crate) fn open_waits(&self) -> impl Iterator<Item = (&Path, u64, &Wait)> {
        self.memos.iter().filter_map(|(path, memo)| match memo {
            Memo::Waiting { number, wait } => Some((path, *number, &**wait)),
            _ => None,
        })
    }

    pub(super) fn await_at(&mut self, path: Path, wait: Wait) {
        let number = match self.memos.get(&path) {
            Some(Memo::Given { number, .. }) if wait.problem.is_some() => *number,
            _ => self.next_number(),
        };
        let kept = self.take_signal(&wait.on);
        let wait = Box::new(wait);
        let memo = match kept {
            Some(value) => Memo::Given { number, wait, value: vec![value] },
            None => Memo::Waiting { number, wait },
        };
        self.memos.insert(path, memo);
    }

    pub(crate) fn has_signal(&self, on: &Awaited) -> bool {
        matches!(on, Awaited::Signal(name) if self.signals.contains_key(name))
    }

    fn take_signal(&mut self, on: &Awaited) -> Option<Json> {
        let Awaited::Signal(name) = on else { return None };
        let kept = self.signals.get_mut(name)?;
        let value = kept.pop_front();
        if kept.is_empty() {
            self.signals.remove(name);
        }
        value
    }

    /// Closes the wait at `path`, if it is still open.
    pub(super) fn give(&mut self, path: &Path, value: Option<Json>) {
        if let Some(memo) = self.memos.get_mut(path)
            && let Memo::Waiting { number, wait } = memo
        {
            *memo = Memo::Given { number: *number, wait: wait.clone(), value: value.into_iter().collect() };
        }
    }

    fn waits_where(&self, wanted: impl Fn(u64, &Wait) -> bool) -> Vec<(Path, Awaited)> {
        let found = self.open_waits().filter(|(_, number, wait)| wanted(*number, wait));
        found.map(|(path, _, wait)| (path.clone(), wait.on.clone())).collect()
    }

    /// Keeps a signal. A task takes it only as it runs, so that one which is dropped first takes none with it.
    pub(super) fn signal(&mut self, name: String, value: Json) {
        let listens = |wait: &Wait| matches!(&wait.on, Awaited::Signal(it) if *it == name);
        self.stirred = self.stirred || (self.wakes_for_mail() && self.open_waits().any(|(.., wait)| listens(wait)));
        self.signals.entry(name).or_default().push_back(value);
    }

    pub(super) fn publish(&mut self, topic: &Awaited, waits: &[PauseId], value: &Json) {
        let numbers: std::collections::HashSet<_> = waits.iter().filter_map(|id| self.number_of(id).ok()).collect();
        for (path, _) in self.waits_where(|number, wait| wait.on == *topic && numbers.contains(&number)) {
            self.give(&path, Some(value.clone()));
            self.stirred |= self.wakes_for_mail();
        }
    }

    /// Passes every deadline up to `at`. None is left behind, or the thread would be due for ever.
    pub(super) fn expire(&mut self, at: Timestamp) {
        let passed = |deadline: Option<Timestamp>| deadline.is_some_and(|deadline| deadline <= at);
        for (path, on) in self.waits_where(|_, wait| passed(wait.deadline)) {
            // A signal that is kept was sent in time: a later one comes after the record of this.
            let in_time = self.take_signal(&on);
            self.give(&path, in_time);
        }
        for frame in self.frames_mut() {
            frame.overdue |= frame.deadline.take_if(|deadline| *deadline <= at).is_some();
            if let Some(hold) = frame.hold.as_mut().filter(|hold| hold.standing == Standing::Open)
                && let Some(gate) = hold.gates.iter().filter(|gate| passed(gate.deadline)).min_by_key(|it| it.deadline)
            {
                hold.standing = Standing::Expired { side: gate.side, node: gate.node.clone() };
            }
        }
        self.stirred |= self.wakes_for_mail();
    }

    /// A run that was stopped on purpose, or has failed, waits to be asked.
    fn wakes_for_mail(&self) -> bool {
        matches!(self.end, None | Some(End::Paused))
    }

    pub(super) fn decide(&mut self, ruling: Ruling) -> Result<(), BoxError> {
        let (named, path) = (ruling.named, ruling.path.clone());
        let number = match (self.memos.get(&path), ruling.verdict.clone()) {
            (_, Verdict::Approve | Verdict::Reject(_)) => self.decide_hold(ruling)?,
            (Some(&Memo::Waiting { number, .. }), Verdict::Answer(value)) => {
                self.give(&path, Some(value));
                number
            }
            (Some(&Memo::Intent { number, key, .. }), Verdict::Happened(value)) => {
                self.memos.insert(path, Memo::Resolved { key, value });
                // The node must get to take the value, or what happened would be missing from the state.
                self.cancel.iter_mut().filter(|it| **it == Cancel::DivertNow).for_each(|it| *it = Cancel::Divert);
                number
            }
            (Some(&Memo::Intent { number, .. }), Verdict::DidNotHappen) => {
                self.memos.remove(&path);
                number
            }
            _ => return Err("a decision fits nothing that waits".into()),
        };
        for number in [number, named] {
            if !self.decided.contains(&number) {
                remember(&mut self.decided, number, DECISIONS_KEPT);
            }
        }
        self.stirred = true;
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
        let approve = |gate: &Shown| Approval {
            id: id.clone(),
            subgraph: strings(&frame.subgraph),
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
