//! From a request to a claimed thread. It is loaded and checked, and then claimed on that head, in the same commit as
//! the input or the decision.

use std::time::Duration;

use super::Thread;
use super::call::{IfBusy, Options};
use crate::error::error;
use crate::events::Sink;
use crate::json::Json;
use crate::log::{Cancel, End, Image, Mail, Path, Queued, Record, Start, replay};
use crate::machine::{Machine, check_graph};
use crate::run::{Halt, Owner};
use crate::state::codec;
use crate::storage::{Head, busy};
use crate::stored::Opened;
use crate::stored::view::status;
use crate::{Decision, Error, ErrorKind, Input, Metadata, Outcome, State, Timestamp, limits};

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
                Request::Decide(decision) => self.decide_and_claim(decision, options, sink).await,
                request => self.take_up(&request, options, sink).await,
            }
        })
        .await
    }

    /// Gives the thread new input, and tries again where a rival's having been quicker need not be the end of it.
    async fn give(&self, input: Input<S>, options: Options, sink: Option<Sink>) -> Result<Begun<S>, Error> {
        options.key.iter().try_for_each(|key| limits::check_name("a key", key))?;
        // With a key, the rival may have been a repeat of this very call.
        let mut retries =
            if options.if_busy == IfBusy::Reject { usize::from(options.key.is_some()) } else { usize::MAX };
        let (mut delay, mut cancelled) = (Duration::from_millis(2), None);
        while retries > 0 {
            match self.give_once(input.clone(), options.clone(), sink.clone(), &mut cancelled).await {
                Err(error) if error.kind() == ErrorKind::Busy => tokio::time::sleep(delay).await,
                begun => return begun,
            }
            (retries, delay) = (retries - 1, (delay * 2).min(Duration::from_millis(250)));
        }
        self.give_once(input, options, sink, &mut cancelled).await
    }

    async fn give_once(
        &self,
        input: Input<S>,
        mut options: Options,
        sink: Option<Sink>,
        cancelled: &mut Option<u64>,
    ) -> Result<Begun<S>, Error> {
        let deadline = options.deadline.map(|within| Timestamp::now().after(within));
        let Some(opened) = self.open_if_exists().await? else {
            let (plan, (mut state, update)) = (self.graph.plan.clone(), Machine::first_state(input)?);
            let mut opened = Opened::fresh(Image::new(Machine::first_frame(&plan, &mut state, &[])?), Head::default());
            opened.book.write(self.run_record(options.key.take(), 0, Vec::new()))?;
            let mut machine = Machine::new(plan, Path::ROOT, state, 0, true);
            machine.start(update, deadline, Timestamp::now)?;
            return self.claim(opened, machine, options, sink).await;
        };
        let opened = self.take_mail(opened).await?;
        let image = opened.book.image();
        check_graph(&self.graph.plan, &image.root)?;
        if let Some(key) = options.key.take_if(|key| image.has_key(key)) {
            return Ok(Begun::Elsewhere { key, duplicate: true });
        }
        let Input::Update(mut update) = input else {
            return Err(error!(
                ThreadExists,
                "it exists already, so pass an update: a whole state would discard its own"
            ));
        };
        if let Some(pause) = &options.pause
            && image.pause().is_none_or(|open| open.id() != pause)
        {
            return Err(error!(Stale, "`{}` is no longer its pause", pause.escape_debug()));
        }
        let mut opened = match options.if_busy {
            IfBusy::Enqueue if !image.is_finished() || !image.queue.is_empty() => {
                let key = options.key.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
                let (version, writes) = (self.graph.plan.version(), codec::encode::<S>(&mut update)?);
                check_metadata(&image.metadata, &options.metadata)?;
                let queued = Queued { key: key.clone(), version, writes, metadata: options.metadata, deadline };
                self.post(None, &Mail::Input(Box::new(queued))).await?;
                return Ok(Begun::Elsewhere { key, duplicate: false });
            }
            IfBusy::Interrupt | IfBusy::RollBack if opened.held => {
                // A second cancel would cut short the node that the first one led to.
                if cancelled.replace(image.run) != Some(image.run) {
                    self.post(None, &Mail::Cancel { run: image.run }).await?;
                }
                return Err(busy());
            }
            IfBusy::RollBack if !image.is_finished() => self.before_run(opened).await?,
            IfBusy::Reject if opened.held || (image.is_finished() && !image.queue.is_empty()) => return Err(busy()),
            IfBusy::Reject if !image.is_finished() && !options.supersede => {
                let status = status(image, false);
                return Err(error!(
                    Unfinished,
                    "its run is {status}: carry that on, or use `supersede` to drop its pending work"
                ));
            }
            _ => opened,
        };
        opened.book.image().refuse_doubt()?;
        let mut machine = self.next_run(&mut opened, options.key.take())?;
        machine.start(update, deadline, Timestamp::now)?;
        self.claim(opened, machine, options, sink).await
    }

    fn run_record(&self, key: Option<String>, after: u64, reset: Vec<crate::log::Write>) -> Record {
        let cancel = if self.graph.plan.rules.on_cancel.is_some() { Cancel::Diverts } else { Cancel::Stops };
        Record::Run(Start { key, after, reset, cancel })
    }

    fn next_run(&self, opened: &mut Opened, key: Option<String>) -> Result<Machine<S>, Error> {
        let mut machine = Machine::idle(self.graph.plan.clone(), &mut opened.book)?;
        opened.book.write(self.run_record(key, opened.head.sequence, machine.reset()?)).map(|()| machine)
    }

    /// The thread as it was before the input of its present run.
    async fn before_run(&self, opened: Opened) -> Result<Opened, Error> {
        opened.book.image().refuse_doubt()?;
        let gone = || error!(UnknownCheckpoint, "its history does not reach back to before this run");
        let after = opened.book.image().run_after.ok_or_else(gone)?;
        let segment = self.segment(Some(after.max(1))).await?.ok_or_else(gone)?;
        let past = if after == 0 { replay::first_snapshot(&segment.pages)? } else { segment.image()? };
        self.rolled_back(opened, past, None)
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

    async fn take_up(&self, request: &Request<S>, options: Options, sink: Option<Sink>) -> Result<Begun<S>, Error> {
        let mut opened = self.open_with_mail().await?.unless_held()?;
        check_graph(&self.graph.plan, &opened.book.image().root)?;
        if matches!(opened.book.image().end, Some(End::Paused)) {
            opened.book.expire(Timestamp::now())?;
        }
        let image = opened.book.image();
        let asked = !matches!(request, Request::Attend { .. });
        let due = image.stirred && image.wake_at().is_some();
        let record = match (&image.end, request) {
            (None, Request::Attend { .. }) if image.crashes >= MAX_CRASHES => {
                let parked =
                    error!(Failed, "its process died in {MAX_CRASHES} recoveries in a row, so workers have parked it");
                return self.let_go(opened, Err(parked), false).await?.read(|book| self.standing(book.image()));
            }
            (None, Request::Attend { suspects: false }) if image.crashes > 0 => return Err(suspect()),
            (None, _) => Record::Recover,
            (Some(end), _) if end.is_final() && !image.queue.is_empty() => {
                return self.start_queued(opened, sink).await;
            }
            (Some(End::Failed(_)), Request::Retry) => Record::Resume,
            (Some(End::Cancelled | End::Stopped), _) if asked => Record::Resume,
            (Some(End::Paused), _) if asked && image.root.version != self.graph.plan.version() => Record::Resume,
            (Some(End::Paused | End::Stopped), _) if due => Record::Resume,
            // Mail may have been taken, though it gave nothing to run.
            _ => return self.let_go(opened, Ok(Halt::Waiting), false).await?.read(|book| self.standing(book.image())),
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
        let machine = Machine::restore(self.graph.plan.clone(), &mut opened.book, Path::ROOT)?;
        self.claim(opened, machine, options, sink).await
    }

    async fn start_queued(&self, mut opened: Opened, sink: Option<Sink>) -> Result<Begun<S>, Error> {
        let Queued { key, version, writes, metadata, deadline } = opened.book.image().queue[0].clone();
        if version > self.graph.plan.version() {
            return Err(error!(
                Mismatch,
                "its queued input is for state version {version}, which this code does not know"
            ));
        }
        let mut machine = self.next_run(&mut opened, Some(key))?;
        let started = match version == self.graph.plan.version() {
            true => codec::decode::<S>(&writes).and_then(|update| machine.start(update, deadline, Timestamp::now)),
            false => Err(error!(Mismatch, "its queued input was made for state version {version}: send it again")),
        };
        match started.and_then(|()| check_metadata(&opened.book.image().metadata, &metadata)) {
            Ok(()) => self.claim(opened, machine, Options { metadata, ..Options::default() }, sink).await,
            // Its sender may be gone, so the thread shows the error. The input itself stays in the log.
            failed => self
                .let_go(opened, failed.map(|()| Halt::Waiting), false)
                .await?
                .read(|book| self.standing(book.image())),
        }
    }

    async fn claim(
        &self,
        mut opened: Opened,
        mut machine: Machine<S>,
        options: Options,
        sink: Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        machine.take_records().try_for_each(|record| opened.book.write(record))?;
        if !options.metadata.is_empty() {
            check_metadata(&opened.book.image().metadata, &options.metadata)?;
            opened.book.write(Record::Metadata(options.metadata))?;
        }
        let journal = self.journal(opened, options.durability.unwrap_or(self.graph.durability))?;
        Owner::claim(machine, journal, sink).await.map(|owner| Begun::Claimed(Box::new(owner)))
    }

    fn standing(&self, image: &Image) -> Result<Begun<S>, Error> {
        self.outcome(image).map(Begun::Standing)
    }
}

/// `Unfinished` is the one kind that attending to a thread cannot otherwise give.
fn suspect() -> Error {
    error!(Unfinished, "its process died again after a recovery")
}

fn check_metadata(present: &Metadata, added: &Metadata) -> Result<(), Error> {
    let merged: std::collections::BTreeMap<_, _> = present.iter().chain(added).collect();
    limits::check("the metadata's size in bytes", Json::encode(&merged)?.text().len(), limits::METADATA_BYTES)
}
