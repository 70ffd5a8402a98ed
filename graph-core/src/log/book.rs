//! A thread's image together with the entry that is being written, and the rule for when to take a snapshot.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Demand, Image, Page, Record};
use crate::Error;
use crate::error::error;
use crate::limits::ENTRY_BYTES;

/// A snapshot is due when a load would read this many times its size, plus `SLACK`.
const RATIO: usize = 3;
const SLACK: usize = 8 << 10;
/// What fetching a row costs, in bytes read.
const ROW_COST: usize = 64;
/// A state that grows in small steps never meets that rule, and a database takes longer over a row than over this
/// many bytes. So a snapshot is also due after one entry for each such part of it, plus `ROW_SLACK`.
const BYTES_A_ROW: usize = 512;
const ROW_SLACK: usize = 512;

pub(crate) struct Book {
    /// Boxed, because each `async fn` that a book passes through keeps room for it.
    image: Box<Image>,
    /// `None` when the run has no store, and so needs no bytes.
    drafting: Option<Drafting>,
}

#[derive(Default)]
struct Drafting {
    entry: Option<Draft>,
    cost: LoadCost,
    /// The cost at which to measure a snapshot again. `None` forces one.
    threshold: Option<usize>,
    /// The number of rows at which to look again.
    row_threshold: usize,
    /// The last inbox message taken. The store lists it until the entry that consumes it has landed.
    taken: Option<i64>,
    /// Counts the entries that are given out, for an observer.
    counter: Option<Arc<AtomicU64>>,
}

/// What a load would read.
#[derive(Clone, Copy, Default)]
pub(crate) struct LoadCost {
    pub(crate) bytes: usize,
    rows: usize,
}

impl LoadCost {
    fn and(self, entry: &Page) -> Self {
        Self { bytes: self.bytes + entry.len() + ROW_COST, rows: self.rows + 1 }
    }

    /// The cost once these entries have followed.
    pub(crate) fn after(self, entries: &[Page]) -> Self {
        entries
            .iter()
            .fold(self, |cost, entry| if entry.starts_with_snapshot() { Self::default() } else { cost }.and(entry))
    }
}

/// An entry that is not yet sealed.
pub(crate) struct Draft {
    pub(crate) page: Page,
    pub(crate) snapshot: bool,
    pub(crate) changes_metadata: bool,
    pub(crate) consume: Option<i64>,
    pub(crate) shape: Option<Vec<u8>>,
}

impl Book {
    /// For a run without a store.
    pub(crate) fn unstored(image: Image) -> Self {
        Self { image: Box::new(image), drafting: None }
    }

    /// For a new thread or a new branch, whose next entry starts with a snapshot.
    pub(crate) fn fresh(image: Image) -> Self {
        Self { image: Box::new(image), drafting: Some(Drafting::default()) }
    }

    /// For a thread that was folded from entries of this cost.
    pub(crate) fn loaded(image: Image, cost: LoadCost) -> Self {
        let threshold = Some(RATIO * (image.root.state.size() + image.size_of_calls()) + SLACK);
        Self { image: Box::new(image), drafting: Some(Drafting { cost, threshold, ..Drafting::default() }) }
    }

    pub(crate) fn image(&self) -> &Image {
        &self.image
    }

    pub(crate) fn into_image(self) -> Image {
        *self.image
    }

    /// Applies a record to the image and adds it to the entry. One that does not apply is not added.
    pub(crate) fn write(&mut self, record: Record) -> Result<(), Error> {
        if self.image.tickets.is_empty() { self.push(record) } else { self.write_closing(record) }
    }

    /// Writes records and empties their list.
    pub(crate) fn write_all(&mut self, records: &mut Vec<Record>) -> Result<(), Error> {
        let written = records.iter_mut().try_for_each(|record| match record {
            // These close no ticket.
            Record::Task { .. } | Record::Step(_) => self.absorb(record),
            record => self.write(std::mem::replace(record, Record::Resume)),
        });
        records.clear();
        written
    }

    pub(super) fn push(&mut self, mut record: Record) -> Result<(), Error> {
        self.absorb(&mut record)
    }

    fn absorb(&mut self, record: &mut Record) -> Result<(), Error> {
        let misfit = |cause| error!(Corrupt, "a record does not fit its thread").caused_by(cause);
        let Some(drafting) = &mut self.drafting else { return self.image.absorb(record).map_err(misfit) };
        let entry = match &mut drafting.entry {
            Some(entry) => entry,
            None => drafting.start_entry(&self.image),
        };
        let start = entry.page.len();
        entry.changes_metadata |= matches!(record, Record::Metadata(_) | Record::Branch(_));
        entry.page.push_record(record);
        self.image.absorb(record).map_err(misfit).inspect_err(|_| entry.page.truncate(start))
    }

    /// Records inbox messages, each once, in the entry that consumes them.
    pub(crate) fn take_letters(&mut self, letters: Vec<(i64, Page)>) -> Result<Vec<Demand>, Error> {
        let Some(drafting) = &self.drafting else { return Ok(Vec::new()) };
        let new = &letters[letters.partition_point(|(id, _)| Some(*id) <= drafting.taken)..];
        let Some(&(last, _)) = new.last() else { return Ok(Vec::new()) };
        let mail = new.iter().map(|(_, letter)| Ok((letter.message()?, letter.time))).collect::<Result<_, Error>>()?;
        let demands = self.take_mail(mail)?;
        self.consume(Some(last));
        Ok(demands)
    }

    fn consume(&mut self, through: Option<i64>) {
        if let Some(Drafting { entry: Some(entry), taken, .. }) = &mut self.drafting {
            (entry.consume, *taken) = (through, through);
        }
    }

    /// Sends the graph's shape along with the unsent entry.
    pub(crate) fn enclose(&mut self, shape: Vec<u8>) {
        if let Some(Drafting { entry: Some(entry), .. }) = &mut self.drafting {
            entry.shape = Some(shape);
        }
    }

    /// Frees what a finished task recorded, in a run that keeps no record of the task itself.
    pub(crate) fn forget(&mut self, task: &super::Path) {
        self.image.forget(task);
    }

    /// Counts a step of a graph that keeps no record of its steps.
    pub(crate) fn count_step(&mut self, graph: &super::Path) {
        self.image.meter.count_step(graph);
    }

    /// Whether the unsent entry starts with a snapshot, as that of a new thread or branch does.
    pub(crate) fn is_fresh(&self) -> bool {
        self.drafting.iter().flat_map(|drafting| &drafting.entry).any(|entry| entry.snapshot)
    }

    /// Goes on with another image in place of this one, and still consumes the mail that this one took.
    pub(crate) fn restart(mut self, change: impl FnOnce(Image) -> Image, first: Record) -> Result<Self, Error> {
        let consume = self.take_entry().and_then(|entry| entry.consume);
        let mut book = Self::fresh(change(*self.image));
        book.write(first)?;
        book.consume(consume);
        Ok(book)
    }

    pub(crate) fn unsent_bytes(&self) -> usize {
        self.drafting.as_ref().and_then(|drafting| drafting.entry.as_ref()).map_or(0, |entry| entry.page.len())
    }

    /// Whether so much is unsent that one more commit, for a snapshot, will pay for itself on the next load.
    pub(crate) fn is_far_past_snapshot(&self) -> bool {
        let unsent = self.unsent_bytes();
        unsent > 32 * SLACK && unsent > RATIO * self.image.root.state.size()
    }

    /// Keeps `counter` at the number of the last entry given out, where the log now ends at `head`.
    pub(crate) fn count_entries(&mut self, counter: &Arc<AtomicU64>, head: u64) {
        counter.store(head, Ordering::SeqCst);
        self.drafting.iter_mut().for_each(|drafting| drafting.counter = Some(counter.clone()));
    }

    pub(crate) fn take_entry(&mut self) -> Option<Draft> {
        let drafting = self.drafting.as_mut()?;
        let entry = drafting.entry.take()?;
        drafting.counter.iter().for_each(|counter| _ = counter.fetch_add(1, Ordering::SeqCst));
        drafting.cost = drafting.cost.and(&entry.page);
        Some(entry)
    }
}

impl Drafting {
    /// Whether the rows are too many for a snapshot of this size. It is not asked again until there are far more.
    fn has_too_many_rows(&mut self, size: usize) -> bool {
        let most = size / BYTES_A_ROW + ROW_SLACK;
        self.row_threshold = most + most / 4;
        self.cost.rows > most
    }

    fn start_entry(&mut self, image: &Image) -> &mut Draft {
        let mut entry =
            Draft { page: Page::blank(), snapshot: false, changes_metadata: false, consume: None, shape: None };
        if self.threshold.is_none_or(|threshold| self.cost.bytes > threshold)
            || (self.cost.rows > self.row_threshold && self.has_too_many_rows(image.root.state.size()))
        {
            entry.page.push_snapshot(image);
            let size = entry.page.len();
            // The lower bar makes the threshold grow by half at least, so measuring in vain stays amortised.
            let pays = self.has_too_many_rows(size) || self.cost.bytes > (RATIO - 1) * size;
            entry.snapshot = self.threshold.is_none() || (pays && size < ENTRY_BYTES / 2);
            self.threshold = Some(RATIO * size + SLACK);
            if entry.snapshot {
                self.cost = LoadCost::default();
            } else {
                entry.page = Page::blank();
                self.row_threshold = self.row_threshold.max(self.cost.rows + self.cost.rows / 4);
            }
        }
        self.entry.insert(entry)
    }
}
