//! A thread's image together with the entry that is being written, and the rule for when to take a snapshot.

use serde::Serialize;

use super::{Image, Record, envelope};
use crate::Error;
use crate::error::error;
use crate::storage::Entry;

/// A snapshot is due when a load would read this many times its size, plus `SLACK`.
const RATIO: usize = 3;
const SLACK: usize = 8 << 10;
/// What fetching a row costs, in bytes read.
const ROW_COST: usize = 64;

pub(crate) struct Book {
    image: Image,
    /// `None` when the run has no store, and so needs no bytes.
    pages: Option<Pages>,
}

#[derive(Default)]
struct Pages {
    entry: Option<Draft>,
    /// What a load would read.
    cost: usize,
    /// The cost at which to measure a snapshot again. `None` forces one.
    threshold: Option<usize>,
}

/// An entry that is not yet sealed.
pub(crate) struct Draft {
    pub(crate) body: Vec<u8>,
    pub(crate) snapshot: bool,
    pub(crate) changes_metadata: bool,
}

impl Book {
    /// For a run without a store.
    pub(crate) fn unstored(image: Image) -> Self {
        Self { image, pages: None }
    }

    /// For a new thread or a new branch, whose next entry starts with a snapshot.
    pub(crate) fn fresh(image: Image) -> Self {
        Self { image, pages: Some(Pages::default()) }
    }

    /// For a thread that was folded from `entries`.
    pub(crate) fn loaded(image: Image, entries: &[Entry]) -> Self {
        let cost = entries.iter().map(|entry| entry.body.len() + ROW_COST).sum();
        let threshold = Some(RATIO * image.root.state.size() + SLACK);
        Self { image, pages: Some(Pages { entry: None, cost, threshold }) }
    }

    pub(crate) fn image(&self) -> &Image {
        &self.image
    }

    pub(crate) fn into_image(self) -> Image {
        self.image
    }

    /// Applies a record to the image and adds it to the entry. One that does not apply is not added.
    pub(crate) fn write(&mut self, record: Record) -> Result<(), Error> {
        let misfit = |cause| error!(Corrupt, "a record does not fit its thread").caused_by(cause);
        let Some(pages) = &mut self.pages else { return self.image.apply(record).map_err(misfit) };
        let entry = match &mut pages.entry {
            Some(entry) => entry,
            None => pages.start_entry(&self.image),
        };
        let start = entry.body.len();
        entry.changes_metadata |= matches!(record, Record::Metadata(_) | Record::Branch(_));
        envelope::push(&mut entry.body, &record);
        self.image.apply(record).map_err(misfit).inspect_err(|_| entry.body.truncate(start))
    }

    /// Frees what a finished task recorded, in a run that keeps no record of the task itself.
    pub(crate) fn forget(&mut self, task: &super::Path) {
        self.image.forget(task);
    }

    pub(crate) fn unsent_bytes(&self) -> usize {
        self.pages.as_ref().and_then(|pages| pages.entry.as_ref()).map_or(0, |entry| entry.body.len())
    }

    /// Whether so much is unsent that one more commit, for a snapshot, will pay for itself on the next load.
    pub(crate) fn is_far_past_snapshot(&self) -> bool {
        let unsent = self.unsent_bytes();
        unsent > 32 * SLACK && unsent > RATIO * self.image.root.state.size()
    }

    pub(crate) fn take_entry(&mut self) -> Option<Draft> {
        let pages = self.pages.as_mut()?;
        let entry = pages.entry.take()?;
        pages.cost += entry.body.len() + ROW_COST;
        Some(entry)
    }
}

impl Pages {
    fn start_entry(&mut self, image: &Image) -> &mut Draft {
        #[derive(Serialize)]
        struct Snapshot<'a> {
            snapshot: &'a Image,
        }

        let mut entry = Draft { body: envelope::blank(), snapshot: false, changes_metadata: false };
        if self.threshold.is_none_or(|threshold| self.cost > threshold) {
            envelope::push(&mut entry.body, &Snapshot { snapshot: image });
            let size = entry.body.len();
            // The lower bar makes the threshold grow by half at least, so measuring in vain stays amortised.
            entry.snapshot = self.threshold.is_none() || self.cost > (RATIO - 1) * size;
            self.threshold = Some(RATIO * size + SLACK);
            if entry.snapshot { self.cost = 0 } else { entry.body = envelope::blank() }
        }
        self.entry.insert(entry)
    }
}
