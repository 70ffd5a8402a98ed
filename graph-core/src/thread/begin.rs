//! From a request to a claimed thread. It is loaded and checked, and then claimed on that head, in the same commit as
//! the input or the decision.

use std::sync::atomic::Ordering;

use super::Thread;
use super::call::Options;
use crate::error::error;
use crate::events::Sink;
use crate::limits::check_metadata;
use crate::log::{End, Frame, Image, Path, Record};
use crate::machine::{Machine, NewerVersion, check_graph};
use crate::run::{Halt, Owner};
use crate::storage::busy;
use crate::stored::Opened;
use crate::{Decision, Error, ErrorKind, Input, Outcome, State, Timestamp};

/// How many recoveries in a row may die, with nothing achieved, before a worker gives the thread up.
const MAX_CRASHES: u32 = 3;

pub(crate) enum Request<S: State> {
    Input(Input<S>),
    Decide(Decision),
    Recover,
    Retry,
    /// Runs the thread only if it is due. `suspects` allows one that has crashed again after a recovery.
    Attend {
        suspects: bool,
    },
}

/// What came of asking for the thread.
pub(crate) enum Begun<S: State> {
    Claimed(Box<Owner<S>>),
    /// There was nothing to run.
    Standing(Outcome<S>),
    /// The call is on disk, and a worker runs it.
    Left,
    /// The run with this key is someone else's to start: it is queued, or an earlier call had the key.
    Elsewhere {
        key: String,
        duplicate: bool,
    },
}

impl<S: State> Thread<S> {
    pub(crate) async fn begin(
        &self,
        request: Request<S>,
        options: Options,
        sink: Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        self.named(async {
            match request {
                Request::Input(input) => self.give(input, options, sink).await,
                _ if options.is_for_input() => {
                    Err(error!(InvalidInput, "`key`, `supersede`, `if_busy` and `deadline` are for new input only"))
                }
                Request::Decide(decision) => self.decide_and_claim(decision, options, sink).await,
                request => self.take_up(&request, options, sink).await,
            }
        })
        .await
    }

    async fn decide_and_claim(
        &self,
        decision: Decision,
        options: Options,
        sink: Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        let mut opened = self.open_with_mail().await?;
        let image = opened.book.image();
        let migrates = image.root.version != self.graph.plan.version() && matches!(image.end, Some(End::Paused));
        if !migrates && decision.has_edit() && self.needs_migration(image) {
            return Err(error!(Stale, "a subgraph's state must be migrated first: `recover` the thread"));
        }
        if migrates {
            opened.book.expire(Timestamp::now())?;
        }
        self.evolve(&mut opened)?;
        // A decision that has been made already says so, even while its run is under way.
        match decision.record(&mut opened.book) {
            Err(error) if migrates && error.kind() == ErrorKind::Stale => {
                // Stored now, so that the thread shows the pause that can be decided.
                self.settle(opened, None).await?;
                Err(error!(Stale, "its state has been migrated since that was shown: read its current pause"))
            }
            Err(error) => Err(error),
            Ok(()) => self.carry_on(opened.unless_held()?, Record::Resume, options, sink).await,
        }
    }

    pub(super) async fn take_up(
        &self,
        request: &Request<S>,
        options: Options,
        sink: Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        let mut opened = self.open_with_mail().await?.unless_held()?;
        check_graph(&self.graph.plan, &opened.book.image().root)?;
        if matches!(opened.book.image().end, Some(End::Paused)) {
            opened.book.expire(Timestamp::now())?;
        }
        let image = opened.book.image();
        let asked = !matches!(request, Request::Attend { .. });
        let due = image.is_due(Timestamp::now());
        let submitted = options.ticket.is_some();
        let record = match (&image.end, request) {
            _ if submitted && (!image.is_at_rest() || image.takes_queue()) => return Err(busy()),
            (None, Request::Attend { .. }) if image.crashes >= MAX_CRASHES => {
                let parked =
                    error!(Failed, "its process died in {MAX_CRASHES} recoveries in a row, so workers have parked it");
                return self.let_go(opened, Err(parked)).await?.read(|book| self.standing(book.image()));
            }
            (None, Request::Attend { suspects: false }) if image.crashes > 0 => return Err(suspect()),
            (None, _) => Record::Recover,
            (Some(_), _) if image.takes_queue() => return self.start_queued(opened, options.leave, sink).await,
            _ if submitted && image.is_blocked() => return Err(nothing_to_run()),
            (Some(_), Request::Recover) if submitted => Record::Resume,
            (Some(End::Failed(_)), Request::Retry) if image.is_blocked() => {
                return self.start_queued(opened, options.leave, sink).await;
            }
            (Some(End::Failed(_)), Request::Retry) => Record::Resume,
            (Some(End::Cancelled | End::Stopped), _) if asked => Record::Resume,
            (Some(End::Paused), _) if asked && self.needs_migration(image) => Record::Resume,
            (Some(End::Paused | End::Stopped), _) if due => Record::Resume,
            _ if submitted => return Err(nothing_to_run()),
            // Mail may have been taken, though it gave nothing to run.
            _ => return self.let_go(opened, Ok(Halt::Waiting)).await?.read(|book| self.standing(book.image())),
        };
        self.carry_on(opened, record, options, sink).await
    }

    async fn carry_on(
        &self,
        mut opened: Opened,
        record: Record,
        options: Options,
        sink: Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        opened.book.expire(Timestamp::now())?;
        opened.book.write(record)?;
        for frame in opened.book.image().children.values() {
            if let Some(known) = self.known_version(frame).filter(|known| *known < frame.version) {
                return Err(NewerVersion { stored: frame.version, known }.into());
            }
        }
        let machine = Box::new(Machine::restore(self.graph.plan.clone(), &mut opened.book, Path::ROOT)?);
        self.claim(opened, machine, options, sink).await
    }

    /// A graph's first claim in a process stores its shape too, which saves a commit and outlives a short process.
    pub(super) async fn claim(
        &self,
        mut opened: Opened,
        machine: Box<Machine<S>>,
        options: Options,
        sink: Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        let is_first = self.graph.unsaved_shape().map(|shape| opened.book.enclose(shape)).is_some();
        let begun = self.take(opened, machine, options, sink).await;
        if is_first && begun.is_err() {
            self.graph.shape_saved.store(false, Ordering::Relaxed);
        }
        begun
    }

    async fn take(
        &self,
        mut opened: Opened,
        mut machine: Box<Machine<S>>,
        options: Options,
        sink: Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        machine.write_to(&mut opened.book)?;
        if !options.metadata.is_empty() {
            check_metadata(&opened.book.image().metadata, &options.metadata)?;
            opened.book.write(Record::Metadata(options.metadata))?;
        }
        if let Some(mut ticket) = options.ticket {
            (ticket.entry, ticket.closed) = (Some(opened.head.sequence + 1), None);
            ticket.step_limit = ticket.step_limit.map(|steps| steps.saturating_add(machine.taken));
            opened.book.write(Record::Ticket(ticket))?;
        }
        if options.leave {
            opened.book.write(Record::Yield)?;
            return self.let_go(opened, Ok(Halt::Stopped)).await.map(|_| Begun::Left);
        }
        let image = opened.book.image();
        if let Some(limit) = image.serving.as_ref().and_then(|key| image.ticket(key)?.step_limit) {
            machine.step_limit = machine.step_limit.min(limit);
        }
        if let Some(line) = sink.as_ref().and_then(Sink::line) {
            *line.incarnation.lock() = image.incarnation;
            opened.book.count_entries(&line.entry, opened.head.sequence);
        }
        // In a block, so that a claim which waits for its commit keeps no room for the journal.
        let claim = {
            let mut journal = self.journal(opened, options.durability.unwrap_or(self.graph.durability))?;
            self.graph.exchange.iter().for_each(|exchange| journal.place_through(exchange.clone()));
            Owner::claim(machine, journal, sink)
        };
        claim.await.map(|owner| Begun::Claimed(Box::new(owner)))
    }

    /// This code's version of a frame's graph. That of a graph which a node calls by itself shows only then.
    pub(super) fn known_version(&self, frame: &Frame) -> Option<u32> {
        self.graph.shape().subgraph(&frame.subgraph).map(|shape| shape.version)
    }

    fn needs_migration(&self, image: &Image) -> bool {
        let mut frames = image.children.values().chain([&image.root]);
        frames.any(|frame| self.known_version(frame).is_some_and(|known| known > frame.version))
    }

    pub(super) fn standing(&self, image: &Image) -> Result<Begun<S>, Error> {
        self.outcome(image).map(Begun::Standing)
    }
}

fn nothing_to_run() -> Error {
    error!(Stale, "it has nothing to carry on")
}

/// `Unfinished` is the one kind that attending to a thread cannot otherwise give.
fn suspect() -> Error {
    error!(Unfinished, "its process died again after a recovery")
}
