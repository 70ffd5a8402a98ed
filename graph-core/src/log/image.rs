//! A whole thread, as the fold of its records. A live run and a reader apply the same records with the same code.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Awaited, End, Finished, Frame, Hold, Memo, Meter, Origin, Path, Queued, Record, Source, Standing, Start, Step,
};
use crate::json::Json;
use crate::service::Ticket;
use crate::{Approval, BoxError, Metadata, Name, Parent, PartialText, Spending};

/// How many keys of runs, and of signals, a thread remembers, so that its snapshots do not grow with its age.
const KEYS_KEPT: usize = 1_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Image {
    /// Part of every id and idempotency key, so that none recurs in another life of the thread.
    pub(crate) incarnation: Uuid,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) parent: Option<Parent>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) metadata: Metadata,
    pub(crate) run: u64,
    /// The last entry before this run's input, or 0. A fork has none in its own log.
    pub(crate) run_after: Option<u64>,
    /// Whether the graph has `on_cancel`. The log knows, so that a process without the graph's code can cancel.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) routes_cancel: bool,
    /// A cancel that has come and is yet to take effect.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) cancel: Option<Cancel>,
    /// `None` while someone runs the thread, or died doing so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) end: Option<End>,
    /// Whether something that the run waited for has come since its tasks were last started.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) stirred: bool,
    /// Recoveries from a crash since anything was last achieved.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) crashes: u32,
    /// The last number given to a pause, a hold, a wait or an intent.
    pub(crate) numbered: u64,
    /// The number of the pause that `end` stands for.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) pause: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) decided: VecDeque<u64>,
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    pub(crate) keys: VecDeque<RunKey>,
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    pub(crate) tickets: VecDeque<Arc<Ticket>>,
    /// The key of the ticket that has started and not closed.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) serving: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) approvals: Vec<Approval>,
    /// Signals that no task has waited for yet, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) signals: BTreeMap<String, VecDeque<Json>>,
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    pub(crate) queue: VecDeque<Queued>,
    /// The first queued input has failed to start.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) blocked: bool,
    /// Digests of the keys of recent signals.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) signalled: VecDeque<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) meter: Meter,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) partial: Vec<PartialText>,
    pub(crate) root: Frame,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) children: BTreeMap<Path, Frame>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) memos: BTreeMap<Path, Memo>,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cancel {
    Stop,
    /// Go to the `on_cancel` node once the step under way has gone as far as it can.
    Divert,
    /// Go there without running that step any further.
    DivertNow,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RunKey {
    pub(crate) key: Name,
    /// The run's last entry, once a later run has started.
    pub(crate) until: Option<u64>,
}

impl Image {
    pub(crate) fn new(root: Frame) -> Self {
        Self { incarnation: Uuid::new_v4(), root, ..Self::default() }
    }

    /// The start of a new life for this image, in which no earlier id or approval counts and no earlier mail waits.
    pub(crate) fn branch(mut self) -> Self {
        self.void(|_| true);
        self.meter = self.meter.in_life(Spending::default());
        (self.tickets, self.serving) = Default::default();
        let (decided, keys, queue, signals, signalled) = Default::default();
        let (incarnation, cancel, blocked, crashes, stirred) = (Uuid::new_v4(), None, false, 0, false);
        Self { incarnation, decided, keys, queue, signals, signalled, cancel, blocked, crashes, stirred, ..self }
    }

    /// Moves every deadline later, so that a past image has as much time left as it had then.
    pub(crate) fn postponed(mut self, by: Duration) -> Self {
        let waits = self.memos.values_mut().filter_map(|memo| match memo {
            Memo::Waiting { wait, .. } => Some(&mut wait.deadline),
            _ => None,
        });
        let runs = self.children.values_mut().chain([&mut self.root]).map(|frame| &mut frame.deadline);
        waits.chain(runs).flatten().for_each(|deadline| *deadline = deadline.after(by));
        let gates = self.frames_mut().filter_map(|frame| frame.hold.as_mut()).flat_map(|hold| &mut hold.gates);
        gates.filter_map(|gate| gate.deadline.as_mut()).for_each(|deadline| *deadline = deadline.after(by));
        self
    }

    /// Takes over what a rollback must not forget. A repeat of an undone run's input is still a repeat.
    pub(crate) fn inheriting(self, mut present: Self, head: u64) -> Self {
        present.close_run(head);
        let Self { metadata, keys, tickets, serving, queue, signals, signalled, run, meter, .. } = present;
        let meter = self.meter.in_life(meter.spending);
        let past = Self { metadata, keys, tickets, serving, queue, signals, signalled, run, meter, ..self };
        let stirred = past.open_waits().any(|(.., wait)| past.has_signal(&wait.on));
        Self { stirred, ..past }
    }

    pub(crate) fn frame(&self, path: &Path) -> Option<&Frame> {
        if path.is_root() { Some(&self.root) } else { self.children.get(path) }
    }

    #[inline]
    pub(super) fn frame_mut(&mut self, path: &Path) -> Result<&mut Frame, BoxError> {
        if path.is_root() { Ok(&mut self.root) } else { Ok(self.children.get_mut(path).ok_or("no such subgraph")?) }
    }

    pub(super) fn frames_mut(&mut self) -> impl Iterator<Item = &mut Frame> {
        self.children.values_mut().chain([&mut self.root])
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.end.as_ref().is_some_and(End::is_final)
    }

    /// Whether the thread's failure is that of queued input, and not of any run.
    pub(crate) fn is_blocked(&self) -> bool {
        self.blocked && self.root.tasks.is_empty() && matches!(self.end, Some(End::Failed(_)))
    }

    /// Whether a run with this key has started or is queued.
    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.keys.iter().any(|run| run.key == key)
            || self.queue.iter().any(|queued| queued.key == key)
            || self.ticket(key).is_some()
    }

    /// Whether the pending step at `path` has recorded anything.
    pub(crate) fn is_under_way(&self, path: &Path) -> bool {
        self.frame(path).is_some_and(|frame| !frame.finished.is_empty())
            || self.memos.range(path.beneath()).next().is_some()
            || self.children.range(path.beneath()).next().is_some()
    }

    pub(crate) fn apply(&mut self, mut record: Record) -> Result<(), BoxError> {
        self.absorb(&mut record)
    }

    /// Applies a record and leaves a husk. Tasks and steps are large, and moving them would be much of their cost.
    #[inline]
    pub(super) fn absorb(&mut self, record: &mut Record) -> Result<(), BoxError> {
        if self.end.is_some() && !record.is_news() {
            self.end = None;
        }
        match record {
            Record::Task { path, index, result } => self.finish_task(path, *index, result),
            Record::Step(step) => self.advance(step),
            record => self.apply_other(mem::replace(record, Record::Resume)),
        }
    }

    fn finish_task(&mut self, path: &Path, index: usize, result: &mut Finished) -> Result<(), BoxError> {
        let frame = self.frame_mut(path)?;
        frame.finish(index, result)?;
        let step = frame.step;
        self.crashes = 0;
        if !self.memos.is_empty() || !self.children.is_empty() {
            self.forget(&path.task(step, index));
        }
        Ok(())
    }

    fn apply_other(&mut self, record: Record) -> Result<(), BoxError> {
        match record {
            Record::Snapshot(image) => *self = *image,
            Record::Branch(parent) => self.parent = Some(parent),
            Record::Run(start) => self.start_run(start)?,
            Record::Resume => self.stirred = false,
            Record::Recover => (self.stirred, self.crashes) = (false, self.crashes + 1),
            Record::Yield => self.stirred = true,
            Record::Metadata(metadata) => self.metadata.extend(metadata),
            Record::Task { .. } | Record::Step(_) => unreachable!("`absorb` applies these"),
            Record::Edit { path, mut writes, mut results } => {
                let mut merge = self.frame_mut(&path)?.state.merge();
                merge.apply(&mut writes).and_then(|()| merge.apply(&mut results))?;
                self.void(Standing::lapses);
            }
            Record::Hold { path, gates } => {
                let number = self.next_number();
                self.frame_mut(&path)?.hold = Some(Hold { number, gates, standing: Standing::Open });
            }
            Record::Heed { path } => {
                let frame = self.frame_mut(&path)?;
                (frame.deadline, frame.overdue, frame.diverted) = (None, false, true);
                if path.is_root() {
                    self.routes_cancel = false;
                    self.cancel.take_if(|cancel| *cancel != Cancel::Stop);
                }
            }
            Record::Enter { path, frame } => self.enter(path, *frame),
            Record::Intent { path, origin } => self.intend(path, origin, None),
            Record::Doubt { path, origin, problem } => self.intend(path, origin, Some(problem)),
            Record::Result { path, value } => {
                self.memos.insert(path, Memo::Result(value));
                self.crashes = 0;
            }
            Record::Wait { path, wait } => self.await_at(path, *wait),
            Record::Elapse { path } => self.give(&path, None),
            Record::Withdraw { path } => _ = self.memos.remove(&path),
            Record::Decision(ruling) => self.decide(ruling)?,
            Record::Expire(at) => self.expire(at),
            Record::Signal { name, key, value } => {
                remember(&mut self.signalled, key, KEYS_KEPT);
                self.signal(name, value);
            }
            Record::Publication { name, waits, value } => self.publish(&Awaited::Topic(name), &waits, &value),
            Record::Queue(queued) => {
                queued.ticket.iter().for_each(|ticket| self.issue(ticket.clone()));
                self.queue.push_back(*queued);
            }
            Record::Discard(key) => self.tickets.retain(|ticket| ticket.key != key || ticket.closed.is_none()),
            Record::Ticket(ticket) => self.issue(*ticket),
            Record::Close { key, status, at } => self.close_ticket(&key, (status, at)),
            Record::Cancel(cancel) => (self.cancel, self.stirred) = (Some(cancel), true),
            Record::Spend { path, spent, .. } => self.meter.spend(&path, *spent),
            Record::Ran { path, ms } => self.meter.count_time(path, ms),
            Record::WrapUp { path } => _ = self.meter.wrapping_up.insert(path),
            Record::Partial(partial) => self.partial = partial,
            Record::Blocked => {
                // The input may have superseded a run that had not ended.
                self.drop_work();
                // A ticket tells its sender of the failure, so the input behind it need not wait.
                self.blocked = self.queue.pop_front_if(|queued| queued.ticket.is_some()).is_none();
            }
            Record::Ignore(_) => {}
            Record::End(end) => self.finish(end),
        }
        Ok(())
    }

    /// Drops what the tasks beneath `path` have recorded.
    pub(crate) fn forget(&mut self, path: &Path) {
        self.memos.extract_if(path.beneath(), |_, _| true).for_each(drop);
        self.children.extract_if(path.beneath(), |_, _| true).for_each(drop);
        self.meter.forget(path);
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.numbered += 1;
        self.numbered
    }

    fn close_run(&mut self, last_entry: u64) {
        if let Some(run) = self.keys.back_mut() {
            run.until.get_or_insert(last_entry);
        }
    }

    fn start_run(&mut self, Start { key, after, base, mut reset, routes_cancel }: Start) -> serde_json::Result<()> {
        self.close_run(after);
        // Input that failed to start goes too, if other input supersedes it.
        self.queue.pop_front_if(|queued| self.blocked || Some(&queued.key) == key.as_ref());
        if let Some(key) = key {
            remember(&mut self.keys, RunKey { key: key.into(), until: None }, KEYS_KEPT);
        }
        (self.run, self.run_after, self.blocked) = (self.run + 1, Some(base), false);
        (self.routes_cancel, self.cancel, self.root.diverted) = (routes_cancel, None, false);
        (self.root.taken, self.stirred, self.crashes) = (0, false, 0);
        self.approvals.clear();
        self.partial.clear();
        self.meter.start_run();
        self.root.state.merge().apply(&mut reset)
    }

    fn advance(&mut self, step: &mut Step) -> Result<(), BoxError> {
        let edited = matches!(step.source, Source::EditAs(_));
        if step.source.is_tasks() {
            self.meter.count_step(&step.path);
        } else {
            self.forget(&step.path);
        }
        self.frame_mut(&step.path)?.advance(step)?;
        if edited {
            self.void(Standing::lapses);
        }
        Ok(())
    }

    fn enter(&mut self, path: Path, frame: Frame) {
        let migrated = self.frame(&path).is_some_and(|old| old.version != frame.version);
        let is_root = path.is_root();
        if is_root {
            self.root = frame;
        } else {
            self.children.insert(path, frame);
        }
        if migrated {
            self.end.take_if(|end| matches!(end, End::Paused));
            // Siblings may have shown their gates already, and must do so again.
            self.stirred |= !is_root;
            self.void(Standing::lapses);
        }
    }

    fn intend(&mut self, path: Path, origin: Origin, problem: Option<String>) {
        let number = self.next_number();
        // Kept, since a copy derives other keys than the one that the outside service was sent.
        let key = match self.memos.get(&path) {
            Some(Memo::Intent { key, .. } | Memo::Resolved { key, .. }) => *key,
            _ => self.idempotency_key(&path),
        };
        self.memos.insert(path, Memo::Intent { number, origin, key, problem });
    }

    pub(crate) fn drop_work(&mut self) {
        self.root.clear();
        (self.root.deadline, self.root.overdue, self.root.diverted) = (None, false, false);
        self.forget(&Path::ROOT);
    }

    fn finish(&mut self, end: End) {
        if end.is_final() {
            self.drop_work();
        }
        self.cancel.take_if(|cancel| end.is_final() || (*cancel == Cancel::Stop && !matches!(end, End::Paused)));
        self.stirred &= !matches!(end, End::Cancelled | End::Failed(_));
        self.pause = if matches!(end, End::Paused) { self.next_number() } else { 0 };
        (self.end, self.crashes) = (Some(end), 0);
    }

    /// Ends every approval, and makes gates that have fired be shown again.
    fn void(&mut self, affected: fn(&Standing) -> bool) {
        self.approvals.clear();
        let holds = self.frames_mut().filter_map(|frame| frame.hold.as_mut());
        holds.filter(|hold| affected(&hold.standing)).for_each(|hold| hold.standing = Standing::Void);
    }
}

pub(super) fn remember<T>(recent: &mut VecDeque<T>, item: T, limit: usize) {
    if recent.len() == limit {
        recent.pop_front();
    }
    recent.push_back(item);
}
