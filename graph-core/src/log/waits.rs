//! What a thread waits for, when it is next due, and which of its waits an id names.

use std::collections::{BTreeSet, HashMap};

use uuid::Uuid;

use super::{Awaited, End, Frame, Hold, Image, Memo, Path, Record, Standing};
use crate::error::error;
use crate::{Doubt, Error, Listener, Pause, PauseId, Question, Timer, Timestamp, WaitingGate, strings};

/// The kinds of thing that a decision can be about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    Gate,
    Question,
    Doubt,
}

/// Something that is open to a decision.
struct Open<'a> {
    target: Target,
    path: &'a Path,
    deadline: Option<Timestamp>,
}

impl Image {
    pub(crate) fn id(&self, number: u64) -> PauseId {
        PauseId::from_bits(self.incarnation.as_u128() << 64 | u128::from(number))
    }

    pub(crate) fn idempotency_key(&self, path: &Path) -> Uuid {
        Uuid::new_v5(&self.incarnation, path.as_str().as_bytes())
    }

    fn frames(&self) -> impl Iterator<Item = (&Path, &Frame)> {
        static ROOT: Path = Path::ROOT;
        [(&ROOT, &self.root)].into_iter().chain(&self.children)
    }

    fn open_holds(&self) -> impl Iterator<Item = (&Path, &Frame, &Hold)> {
        let holds = self.frames().filter_map(|(path, frame)| Some((path, frame, frame.hold.as_ref()?)));
        holds.filter(|(.., hold)| hold.standing == Standing::Open)
    }

    /// The records that would show anew the open gates of every subgraph but the one at `except`.
    ///
    /// An edit elsewhere, or a branch, leaves their states as they were, so this needs none of their graphs' code.
    pub(crate) fn open_gates_of_children(&self, except: &Path) -> Vec<Record> {
        let others = self.open_holds().filter(|(path, ..)| !path.is_root() && *path != except);
        others.map(|(path, _, hold)| Record::Hold { path: path.clone(), gates: hold.gates.clone() }).collect()
    }

    pub(super) fn has_open_gate(&self) -> bool {
        self.open_holds().next().is_some()
    }

    fn decidable(&self) -> impl Iterator<Item = (u64, Open<'_>)> {
        let gates = self.open_holds().map(|(path, _, hold)| (hold.number, Target::Gate, path, hold.deadline()));
        let memos = self.memos.iter().filter_map(|(path, memo)| match memo {
            Memo::Waiting { number, wait } if matches!(wait.on, Awaited::Answer(_)) => {
                Some((*number, Target::Question, path, wait.deadline))
            }
            Memo::Intent { number, .. } => Some((*number, Target::Doubt, path, None)),
            _ => None,
        });
        gates.chain(memos).map(|(number, target, path, deadline)| (number, Open { target, path, deadline }))
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.decidable().next().is_some() || self.open_waits().next().is_some()
    }

    /// Whether an at-most-once step at or beneath `path` has an intent and no result.
    pub(crate) fn has_doubt(&self, path: &Path) -> bool {
        self.memos.range(path.subtree()).any(|(_, memo)| matches!(memo, Memo::Intent { .. }))
    }

    /// Guards whatever would discard the pending tasks.
    pub(crate) fn refuse_doubt(&self) -> Result<(), Error> {
        let Some(Doubt { key, node, .. }) = self.describe_waits().doubts.into_iter().next() else { return Ok(()) };
        Err(error!(
            InDoubt,
            "step `{key}` of node `{node}` is in doubt: `recover` the thread and say whether it happened"
        ))
    }

    /// The first deadline of any kind. Time stands still for a thread in doubt, since nothing may skip that.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let runs = self.frames().map(|(_, frame)| frame.deadline.filter(|_| !frame.tasks.is_empty()));
        let gates = self.open_holds().map(|(.., hold)| hold.deadline());
        let first = runs.chain(gates).chain(self.open_waits().map(|(.., wait)| wait.deadline)).flatten().min();
        first.filter(|_| !self.has_doubt(&Path::ROOT))
    }

    /// Whether a thread that nobody holds should be run now.
    pub(crate) fn is_due(&self, now: Timestamp) -> bool {
        self.end.is_none() || self.wake_at().is_some_and(|at| at <= now)
    }

    /// Whether some pending task waits for nothing, or for a gate that only running it can show again.
    pub(crate) fn has_runnable_task(&self) -> bool {
        let decidable = self.decidable().map(|(_, open)| open.path);
        let waits: BTreeSet<_> = decidable.chain(self.open_waits().map(|(path, ..)| path)).cloned().collect();
        self.frames().filter(|(path, _)| !waits.contains(path)).any(|(path, frame)| {
            frame.open_tasks().any(|(index, _)| waits.range(path.task(frame.step, index).subtree()).next().is_none())
        })
    }

    /// When someone should run this thread unasked.
    pub(crate) fn wake_at(&self) -> Option<Timestamp> {
        let at_once = Some(Timestamp::default());
        match self.end.as_ref()? {
            _ if self.takes_queue() => at_once,
            End::Paused | End::Stopped if self.stirred => at_once.filter(|_| !self.has_doubt(&Path::ROOT)),
            End::Paused => self.next_deadline(),
            _ => None,
        }
    }

    /// The topics that tasks wait on, each with the wait's id.
    pub(crate) fn topic_waits(&self) -> Vec<(String, PauseId)> {
        let topic = |(_, number, wait): (_, _, &super::Wait)| match &wait.on {
            Awaited::Topic(name) => Some((name.clone(), self.id(number))),
            _ => None,
        };
        self.open_waits().filter_map(topic).collect()
    }

    pub(crate) fn pause(&self) -> Option<Pause> {
        matches!(self.end, Some(End::Paused)).then(|| self.describe_waits())
    }

    pub(crate) fn describe_waits(&self) -> Pause {
        let (gates, questions, doubts, timers, listeners) = Default::default();
        let mut pause = Pause { id: self.id(self.pause), gates, questions, doubts, timers, listeners };
        for (_, frame, hold) in self.open_holds() {
            pause.gates.extend(hold.gates.iter().map(|gate| WaitingGate {
                id: self.id(hold.number),
                subgraph: strings(&frame.subgraph),
                node: gate.node.to_string(),
                side: gate.side,
                prompt: gate.prompt.to_value(),
                named_only: gate.named_only,
                deadline: gate.deadline,
            }));
        }
        for memo in self.memos.values() {
            if let Memo::Intent { number, origin, key: sent, problem } = memo {
                let ((subgraph, node, key), problem) = (origin.describe(), problem.clone());
                let idempotency_key = sent.to_string();
                pause.doubts.push(Doubt { id: self.id(*number), subgraph, node, key, idempotency_key, problem });
            }
        }
        for (path, number, wait) in self.open_waits() {
            let ((subgraph, node, key), deadline, problem) =
                (wait.origin.describe(), wait.deadline, wait.problem.clone());
            match &wait.on {
                Awaited::Answer(payload) => {
                    let (id, payload) = (self.id(number), payload.to_value());
                    pause.questions.push(Question {
                        id,
                        subgraph,
                        node,
                        task: path.parent().into(),
                        key,
                        payload,
                        deadline,
                        problem,
                    });
                }
                Awaited::Signal(name) | Awaited::Topic(name) => {
                    let (name, topic) = (name.clone(), matches!(wait.on, Awaited::Topic(_)));
                    pause.listeners.push(Listener { subgraph, node, name, topic, deadline, problem });
                }
                Awaited::Time | Awaited::Retry(_) => {
                    pause.timers.extend(deadline.map(|until| Timer { subgraph, node, key, until }));
                }
            }
        }
        pause
    }

    /// Finds what each id names: its number, and the paths of the waits of that kind which it covers.
    pub(crate) fn resolve<'a>(
        &self,
        ids: impl Iterator<Item = (&'a PauseId, Target)>,
        now: Timestamp,
    ) -> Result<Vec<(u64, Vec<Path>)>, Error> {
        let mut open: HashMap<_, _> = self.decidable().collect();
        let mut resolved = Vec::new();
        for (id, target) in ids {
            let number = self.number_of(id)?;
            let mut paths = Vec::new();
            for covered in self.covered_by(id, number, target, &open)? {
                let wait = open.remove(&covered).ok_or_else(|| error!(AlreadyDecided, "`{id}` is decided twice"))?;
                if target != Target::Doubt && self.is_too_late(&wait, now) {
                    return Err(error!(Expired, "the deadline for `{id}` has passed"));
                }
                paths.push(wait.path.clone());
            }
            resolved.push((number, paths));
        }
        Ok(resolved)
    }

    fn covered_by(
        &self,
        id: &PauseId,
        number: u64,
        target: Target,
        open: &HashMap<u64, Open<'_>>,
    ) -> Result<Vec<u64>, Error> {
        let cleans_up =
            open.get(&number).map_or(self.cleans_up_beneath(&Path::ROOT), |it| self.cleans_up_around(it.path));
        let cancelled = matches!(self.end, Some(End::Cancelled)) || (self.cancel.is_some() && !cleans_up);
        let covered: Vec<_> = if cancelled && target != Target::Doubt {
            return Err(error!(Stale, "the run of `{id}` has been cancelled"));
        } else if self.end.is_some() && number == self.pause {
            let is_live =
                |wait: &Open| self.cancel.is_none() || target == Target::Doubt || self.cleans_up_around(wait.path);
            self.decidable()
                .filter(|(_, wait)| wait.target == target && is_live(wait))
                .map(|(number, _)| number)
                .collect()
        } else if let Some(wait) = open.get(&number) {
            Vec::from_iter((wait.target == target).then_some(number))
        } else if self.decided.contains(&number) || self.decidable().any(|(waiting, _)| waiting == number) {
            return Err(error!(AlreadyDecided, "`{id}` has been decided already"));
        } else {
            return Err(error!(Stale, "`{id}` is no longer open: read the thread's current pause"));
        };
        let noun = format!("{target:?}").to_lowercase();
        match covered.len() {
            0 => Err(error!(InvalidInput, "this decision is for a {noun}, and `{id}` has none")),
            2.. if target != Target::Gate => {
                Err(error!(InvalidInput, "`{id}` has several {noun}s: name one by its own id"))
            }
            _ => Ok(covered),
        }
    }

    /// A deadline holds from its moment on, whether or not anyone has run the thread since.
    fn is_too_late(&self, wait: &Open<'_>, now: Timestamp) -> bool {
        let passed = |deadline: Option<Timestamp>| deadline.is_some_and(|deadline| deadline <= now);
        let mut enclosing = wait.path.ancestors().filter_map(|path| self.frame(&path));
        let is_overdue = enclosing.any(|frame| frame.overdue || passed(frame.deadline));
        passed(wait.deadline) || (is_overdue && !self.cleans_up_around(wait.path))
    }

    pub(super) fn number_of(&self, id: &PauseId) -> Result<u64, Error> {
        match id.bits().map(|bits| bits as u64) {
            Some(number) if self.id(number) != *id => Err(error!(
                Stale,
                "`{id}` belongs to another thread, or to this one before it was remade or rolled back"
            )),
            Some(number) if (1..=self.numbered).contains(&number) => Ok(number),
            _ => Err(error!(UnknownPause, "there is no pause `{}`", id.escape_debug())),
        }
    }
}
