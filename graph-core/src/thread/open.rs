//! Loading a thread, and getting ready to write to it.

use super::Thread;
use crate::error::error;
use crate::log::{Book, End, replay};
use crate::machine::{Machine, Next, check_graph};
use crate::run::{Halt, Journal, Ledger, end_for};
use crate::storage::{Fence, Head, Loaded, busy, check_name};
use crate::{Durability, Error, State, Storage};

/// A thread as it was loaded, and what has been written to it since.
pub(super) struct Opened {
    pub(super) book: Book,
    pub(super) head: Head,
    pub(super) held: bool,
    pub(super) has_mail: bool,
}

impl Opened {
    /// A book that nobody has loaded, to be written after `head`.
    pub(super) fn unheld(book: Book, head: Head) -> Self {
        Self { book, head, held: false, has_mail: false }
    }

    pub(super) fn unless_held(self) -> Result<Self, Error> {
        if self.held { Err(busy()) } else { Ok(self) }
    }

    pub(super) fn write_from<S: State>(&mut self, machine: &mut Machine<S>) -> Result<(), Error> {
        machine.take_records().try_for_each(|record| self.book.write(record))
    }
}

impl<S: State> Thread<S> {
    pub(super) fn storage(&self) -> Result<&Storage, Error> {
        check_name("a thread's id", &self.id)?;
        self.graph
            .storage
            .as_ref()
            .ok_or_else(|| error!(NoCheckpointer, "the graph needs `with_checkpointer` to have threads"))
    }

    pub(super) async fn load(&self, until: Option<u64>) -> Result<Option<Loaded>, Error> {
        self.storage()?.call(|store| store.load(&self.id, until)).await
    }

    pub(super) async fn load_existing(&self, until: Option<u64>) -> Result<Loaded, Error> {
        self.load(until).await?.ok_or_else(unknown)
    }

    pub(super) async fn open_if_exists(&self) -> Result<Option<Opened>, Error> {
        let Some(Loaded { head, held, has_mail, entries }) = self.load(None).await? else { return Ok(None) };
        let image = replay::image(&entries, head.sequence)?;
        if image.thread != self.id {
            return Err(if held {
                busy()
            } else {
                error!(Corrupt, "it is a copy that was cut short: delete it and copy again")
            });
        }
        check_graph(&self.graph.plan, &image.root)?;
        Ok(Some(Opened { book: Book::loaded(image, &entries), head, held, has_mail }))
    }

    pub(super) async fn open(&self) -> Result<Opened, Error> {
        self.open_if_exists().await?.ok_or_else(unknown)
    }

    pub(super) fn journal(&self, opened: Opened, durability: Option<Durability>) -> Result<Journal, Error> {
        self.journal_as(Fence::random(), opened, durability)
    }

    pub(super) fn journal_as(
        &self,
        fence: Fence,
        opened: Opened,
        durability: Option<Durability>,
    ) -> Result<Journal, Error> {
        let durability = durability.unwrap_or(self.graph.durability);
        let ledger = Ledger { storage: self.storage()?.clone(), thread: self.id.clone(), fence, durability };
        Ok(Journal::new(opened.book, opened.head, Some(ledger)))
    }

    /// Commits a change that runs no node. Gates that it has voided or set off are shown anew in the same commit.
    ///
    /// `ended` is how the run had ended, where the change leaves that standing.
    pub(super) async fn settle(
        &self,
        fence: Fence,
        mut opened: Opened,
        mut machine: Machine<S>,
        ended: Option<End>,
    ) -> Result<Journal, Error> {
        let halt = machine.next().map(|next| if next == Next::Finish { Halt::Finished } else { Halt::Waiting });
        opened.write_from(&mut machine)?;
        let journal = self.journal_as(fence, opened, None)?;
        journal
            .release(|book| match end_for(book.image(), &halt, false) {
                End::Paused => End::Paused,
                end => ended.unwrap_or(end),
            })
            .await?;
        Ok(journal)
    }
}

pub(super) fn unknown() -> Error {
    error!(UnknownThread, "there is no such thread")
}
