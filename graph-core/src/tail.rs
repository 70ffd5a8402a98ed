//! Reading a thread's log forwards, while anyone anywhere writes it.

use std::collections::VecDeque;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::log::{End, Frame, Op, Page, Path, Record, Source, Standing, Write, replay};
use crate::service::{Sent, Ticket};
use crate::storage::{Head, Loaded};
use crate::stored::view::{past_status, view};
use crate::stored::{Fold, unknown};
use crate::{Checkpoint, CheckpointId, Error, Name, StoredThread, ThreadState, Timestamp};

/// How many entries one fetch reads ahead.
const STRIDE: u64 = 256;

/// A place in a thread's log, with the thread as it was there. [`StoredThread::tail`] makes one.
///
/// Every reader gets the same news under the same ids, so a stream can be taken up again by another process.
pub struct Tail {
    thread: StoredThread,
    from: u64,
    /// The last entry to be fetched. Its writer is known only if it was the head.
    fetched: Head,
    /// Otherwise this tells it from another thread's entry of that number.
    mark: Option<(Timestamp, u64)>,
    pages: VecDeque<Page>,
    records: VecDeque<(CheckpointId, Timestamp, Record)>,
    fold: Fold,
    /// The graph that the entry has brought to a new step, and whose tasks start if the entry keeps the thread.
    starting: Option<Path>,
}

/// What a [`Tail`] found, and where.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Logged {
    /// The entry of the log.
    pub entry: u64,
    /// Its place in that entry. Later news has a greater pair.
    pub position: usize,
    /// When it was written.
    pub time: Timestamp,
    /// The nodes that lead from the root graph to the graph in which it happened.
    pub subgraph: Vec<Name>,
    /// Tells apart the calls of that graph. It is empty in the root graph, and starts the id of each of its tasks.
    pub call: String,
    /// The ticket that the thread was serving just before.
    pub was_serving: Option<String>,
    /// What happened.
    pub news: News,
}

/// What a log says has happened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum News {
    /// A [`Ticket`] may have started or closed.
    Tickets,
    /// These tasks are starting: each one's id, as in [`Event::task`](crate::Event::task), and node.
    Started(Vec<(String, Name)>),
    /// A task has finished.
    #[non_exhaustive]
    Finished {
        /// Its id.
        task: String,
        /// Its node.
        node: Name,
        /// For each field that it wrote, the new value, or what it passed to the reducer.
        update: Map<String, Value>,
        /// The fields whose values it replaced.
        replaced: Vec<Name>,
    },
    /// A step, an edit or an input has changed the state. Input that starts a ticket is told as `Tickets` alone.
    State,
    /// The thread has been let go, and rests.
    Rested,
}

impl StoredThread {
    /// Reads the log from this entry on, or from its oldest if that has been pruned.
    pub fn tail(&self, from: u64) -> Tail {
        let (fetched, mark, pages, records, fold, starting) = Default::default();
        Tail { thread: self.clone(), from: from.max(1), fetched, mark, pages, records, fold, starting }
    }
}

impl Tail {
    /// The last entry that has been fetched.
    pub fn fetched(&self) -> u64 {
        self.fetched.sequence
    }

    /// Reads more entries, and says whether there may be yet more.
    pub async fn fetch(&mut self) -> Result<bool, Error> {
        let thread = self.thread.clone();
        let wanted = if self.fetched() == 0 { self.from } else { self.fetched() + 1 };
        let until = wanted.saturating_add(STRIDE);
        let fetch = async { if self.go_on(until).await? { Ok(()) } else { self.seek(until).await } };
        thread.named(fetch).await.map(|()| self.fetched() >= until)
    }

    /// Reads on from the last entry that was fetched or is cached, and says whether the log still has that.
    async fn go_on(&mut self, until: u64) -> Result<bool, Error> {
        let (pages, head) = if let Some(known) = self.thread.cached().filter(|_| self.fetched() == 0)
            && let Some((entry, fold)) =
                known.folds().rfind(|(entry, _)| (1..STRIDE).contains(&self.from.saturating_sub(*entry)))
        {
            let Some(read) = self.thread.since(&known, entry, until).await? else { return Ok(false) };
            self.fold = fold.clone();
            self.fetched = if read.0.is_empty() { known.head } else { Head { sequence: entry, ..Head::default() } };
            read
        } else if self.fetched() == 0 && self.from > 1 {
            return Ok(false);
        } else {
            // An entry whose writer is not known is read again, for its mark.
            let again = u64::from(self.fetched.is_new());
            let seen = Head { sequence: self.fetched().saturating_sub(again), ..self.fetched };
            let loaded = self.thread.load_after(seen, until).await?;
            let fits = |it: &Loaded| it.is_unbroken(seen.sequence, until) && it.entries.len() as u64 >= again;
            let Some(Loaded { head, entries, .. }) = loaded.filter(fits) else { return Ok(false) };
            let pages = self.thread.pages(entries)?;
            if self.fetched() == 0 {
                replay::check(&pages, head.sequence.min(until))?;
            }
            (pages, head)
        };
        if !pages.is_empty() {
            self.take(pages)?;
        }
        if self.fetched() == head.sequence {
            self.fetched = head;
        }
        Ok(true)
    }

    /// Reads from the snapshot before the last entry that was fetched, or before the first that is wanted.
    async fn seek(&mut self, until: u64) -> Result<(), Error> {
        let (mut segments, oldest) = (Vec::new(), if self.fetched() == 0 { self.from - 1 } else { self.fetched() });
        for until in [Some(until), None] {
            let walk = self.thread.walk_back(until, |segment| {
                replay::check(&segment.pages, segment.last)?;
                let is_short = segment.before().is_some_and(|before| before >= oldest);
                segments.push(segment.pages);
                Ok(is_short)
            });
            walk.await?;
            if !segments.is_empty() {
                break;
            }
        }
        let pages: Vec<_> = segments.into_iter().rev().flatten().collect();
        // The store has just said that this entry is not the one that was fetched.
        if !self.fetched.is_new() && pages.iter().any(|page| page.sequence == self.fetched()) {
            return Err(unknown());
        }
        self.take(pages)
    }

    fn take(&mut self, pages: Vec<Page>) -> Result<(), Error> {
        let (mark, last) = (|page: &Page| Some((page.time, page.run)), self.fetched());
        // A log that is shorter, or has another entry in that place, is that of a new thread with the same id.
        let is_same = pages.iter().all(|page| page.sequence != last || mark(page) == self.mark);
        let newest = pages.last().filter(|newest| is_same && newest.sequence >= last).ok_or_else(unknown)?;
        (self.fetched, self.mark) = (Head { sequence: newest.sequence, ..Head::default() }, mark(newest));
        self.pages.extend(pages.into_iter().filter(|page| page.sequence > last));
        Ok(())
    }

    /// Moves on to the next news in what has been fetched, but not past the entry `until`.
    pub fn advance(&mut self, until: u64) -> Result<Option<Logged>, Error> {
        loop {
            let Some((id, time, record)) = self.records.pop_front() else {
                let Some(page) = self.pages.pop_front_if(|page| page.sequence <= until) else { return Ok(None) };
                for record in replay::records(&page)? {
                    self.records.push_back(record.map(|(id, record)| (id, page.time, record))?);
                }
                let end = CheckpointId { entry: page.sequence, position: self.records.len() + 1 };
                self.records.push_back((end, page.time, Record::Ignore(String::new())));
                continue;
            };
            let was_serving = self.fold.image.serving.clone();
            let found = if self.records.is_empty() { self.started() } else { self.apply(id, time, record)? };
            if let Some((path, news)) = found.filter(|_| id.entry >= self.from) {
                let subgraph = self.fold.image.frame(&path).map(|frame| frame.subgraph.clone()).unwrap_or_default();
                let CheckpointId { entry, position } = id;
                return Ok(Some(Logged {
                    entry,
                    position,
                    time,
                    subgraph,
                    call: path.as_str().into(),
                    was_serving,
                    news,
                }));
            }
        }
    }

    fn apply(&mut self, id: CheckpointId, time: Timestamp, record: Record) -> Result<Option<(Path, News)>, Error> {
        let is_due = matches!(record, Record::End(End::Stopped | End::Paused));
        let found = match &record {
            Record::Snapshot(_) | Record::Ticket(_) | Record::Close { .. } => Some((Path::ROOT, News::Tickets)),
            Record::Task { path, index, result } if id.entry >= self.from => {
                self.fold.image.frame(path).and_then(|frame| {
                    let (task, node) = (task_id(path, frame, *index), frame.tasks.get(*index)?.node.clone());
                    let replaced = result.writes.iter().filter(|it| it.1 == Op::Set).map(|it| it.0.clone()).collect();
                    Some((path.clone(), News::Finished { task, node, update: plain(&result.writes), replaced }))
                })
            }
            Record::Step(step) => {
                self.starting = (!matches!(step.source, Source::EditAs(_))).then(|| step.path.clone());
                let is_submitted = || self.records.iter().any(|(.., later)| matches!(later, Record::Ticket(_)));
                (step.source != Source::Input || !is_submitted()).then(|| (step.path.clone(), News::State))
            }
            Record::Edit { path, .. } => Some((path.clone(), News::State)),
            Record::Branch(_) => Some((Path::ROOT, News::State)),
            Record::Resume | Record::Recover => {
                self.starting = Some(Path::ROOT);
                None
            }
            Record::End(_) => Some((Path::ROOT, News::Rested)),
            _ => None,
        };
        self.fold.apply(id, time, record)?;
        Ok(found.filter(|_| !is_due || self.fold.image.is_at_rest()))
    }

    fn started(&mut self) -> Option<(Path, News)> {
        let path = self.starting.take().filter(|_| self.fold.image.end.is_none())?;
        let is_free = |frame: &&Frame| frame.hold.as_ref().is_none_or(|hold| hold.standing == Standing::Approved);
        let frame = self.fold.image.frame(&path).filter(is_free)?;
        let tasks = frame.open_tasks().map(|(index, task)| (task_id(&path, frame, index), task.node.clone()));
        let tasks: Vec<_> = tasks.collect();
        (!tasks.is_empty()).then_some((path, News::Started(tasks)))
    }

    /// The name of the thread's graph, once there has been news.
    pub fn graph(&self) -> &str {
        &self.fold.image.root.graph
    }

    /// The thread as of the last news, apart from its [`values`](Self::values).
    pub fn state(&self) -> ThreadState<()> {
        view(&self.fold.image, (), past_status(&self.fold.image))
    }

    /// The state of the graph that [`Logged::call`] names, while it is under way.
    pub fn values(&self, call: &str) -> Result<Box<RawValue>, Error> {
        self.fold.image.frame(&Path::from(call)).map_or_else(|| Ok(Box::default()), |frame| frame.state.to_raw())
    }

    /// How many steps the root graph has taken in this run, and how many tasks its next one has.
    pub fn step(&self) -> (u64, usize) {
        (self.fold.image.root.taken, self.fold.image.root.tasks.len())
    }

    /// The last checkpoint that was passed, and the id of the one before.
    pub fn checkpoint(&self) -> Option<(&Checkpoint, Option<CheckpointId>)> {
        self.fold.checkpoint.as_ref().map(|checkpoint| (checkpoint, self.fold.previous))
    }

    /// Whether this thread, as of the last news, sent it, and not a deleted one that had the same id.
    pub fn is_source_of(&self, sent: &Sent) -> bool {
        self.fold.image.incarnation == sent.incarnation
    }

    /// The thread's tickets, oldest first.
    pub fn tickets(&self) -> impl DoubleEndedIterator<Item = &Ticket> {
        self.fold.image.tickets.iter().map(|ticket| &**ticket)
    }

    /// The key of the ticket that has started and not closed.
    pub fn serving(&self) -> Option<&str> {
        self.fold.image.serving.as_deref()
    }
}

fn task_id(path: &Path, frame: &Frame, index: usize) -> String {
    path.task(frame.step, index).as_str().into()
}

/// Writes in the form that [`Update::from_json`](crate::Update::from_json) reads, as far as that can say them.
fn plain(writes: &[Write]) -> Map<String, Value> {
    let mut update = Map::new();
    for Write(field, op, value) in writes {
        let (before, value) = (update.remove(field.as_str()), value.to_value());
        let value = match (op, before, value) {
            (Op::Append | Op::ById, before, Value::Array(items)) => {
                let upserted = |mut edit: Value| edit.get_mut("upsert").map(Value::take).unwrap_or(edit);
                let items = items.into_iter().map(|item| if *op == Op::ById { upserted(item) } else { item });
                before.iter().flat_map(Value::as_array).flatten().cloned().chain(items).collect()
            }
            (Op::Merge, before, Value::Array(maps)) => {
                before.iter().chain(&maps).flat_map(Value::as_object).flat_map(Map::clone).collect()
            }
            (Op::Add | Op::Reduce, None, Value::Array(mut items)) if items.len() == 1 => items.remove(0),
            (.., value) => value,
        };
        update.insert(field.to_string(), value);
    }
    update
}
