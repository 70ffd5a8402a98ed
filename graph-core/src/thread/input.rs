//! Starting a run: on a new thread, after the last run, in its place, or from the queue.

use super::follow::Polling;
use super::{Begun, IfBusy, Options, Thread};
use crate::error::error;
use crate::events::Sink;
use crate::limits::{check_metadata, check_name};
use crate::log::{Cancel, Image, Mail, Path, Queued, Record, Start, Writes};
use crate::machine::{Machine, NewerVersion, Pending, check_graph, evolved};
use crate::state::codec;
use crate::storage::{Head, busy};
use crate::stored::Opened;
use crate::stored::view::status;
use crate::{Error, ErrorKind, Input, State, Status, Timestamp};

impl<S: State> Thread<S> {
    /// Gives the thread new input, and tries again where a rival's having been quicker need not be the end of it.
    pub(super) async fn give(&self, input: Input<S>, options: Options, sink: Option<Sink>) -> Result<Begun<S>, Error> {
        options.key.iter().try_for_each(|key| check_name("a key", key))?;
        // With a key, the rival may have been a repeat of this very call.
        let mut retries =
            if options.if_busy == IfBusy::Reject { usize::from(options.key.is_some()) } else { usize::MAX };
        let (mut polling, mut cancelled) = (Polling::default(), None);
        while retries > 0 {
            match self.give_once(input.clone(), options.clone(), sink.clone(), &mut cancelled).await {
                Err(error) if error.kind() == ErrorKind::Busy => polling.wait().await,
                begun => return begun,
            }
            retries -= 1;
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
        // A whole state is for a new thread, so the store is asked for an old one only if it refuses that.
        let (input, opened) = match input {
            Input::State(_) => match self.create(input, deadline, options.clone(), sink.clone()).await {
                Err(error) if error.kind() == ErrorKind::Busy => (None, self.open_if_exists().await?.ok_or(error)?),
                begun => return begun,
            },
            Input::Update(update) => match self.open_if_exists().await? {
                Some(opened) => (Some(update), opened),
                None => return self.create(Input::Update(update), deadline, options, sink).await,
            },
        };
        let opened = self.take_mail(opened).await?;
        let image = opened.book.image();
        check_graph(&self.graph.plan, &image.root)?;
        if let Some(key) = options.key.take_if(|key| image.has_key(key)) {
            return Ok(Begun::Elsewhere { key, duplicate: true });
        }
        let Some(mut update) = input else {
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
        let mut base = opened.head.sequence;
        let must_wait = match options.supersede {
            true => !image.is_at_rest() || (!image.queue.is_empty() && !image.is_blocked()),
            false => !image.is_finished() || !image.queue.is_empty(),
        };
        if options.supersede && image.is_at_rest() {
            image.refuse_doubt()?;
        }
        let mut opened = match options.if_busy {
            IfBusy::Enqueue if must_wait => {
                let key = options.key.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
                let (version, writes) = (self.graph.plan.version(), codec::encode::<S>(&mut update)?);
                check_metadata(&image.metadata, &options.metadata)?;
                let Options { metadata, supersede: supersedes, ticket, .. } = options;
                let ticket = ticket.map(|ticket| *ticket);
                let queued = Queued { key: key.clone(), version, writes, metadata, deadline, supersedes, ticket };
                self.post(None, &Mail::Input(Box::new(queued))).await?;
                return Ok(Begun::Elsewhere { key, duplicate: false });
            }
            IfBusy::Interrupt | IfBusy::RollBack if opened.held || image.must_clean_up() => {
                return Err(self.interrupt(&opened, options.leave, cancelled).await.err().unwrap_or_else(busy));
            }
            IfBusy::RollBack if (!image.is_finished() && !image.is_blocked()) || *cancelled == Some(image.run) => {
                let resumed = image.carried_on_after().filter(|_| options.ticket.is_some());
                let past = self.before_run(image, resumed).await?;
                base = resumed.or(image.run_after).unwrap_or(base);
                self.rolled_back(opened, past, None)?
            }
            IfBusy::Reject if opened.held || (must_wait && options.ticket.is_some() && options.supersede) => {
                return Err(busy());
            }
            IfBusy::Reject if image.is_finished() && !image.queue.is_empty() => {
                return Err(error!(Busy, "earlier input is queued: a worker or `recover` runs it"));
            }
            IfBusy::Reject
                if image.cancel.is_some_and(|cancel| cancel != Cancel::Stop)
                    && (!options.supersede || self.check_clean_up_can_run(image).is_ok()) =>
            {
                return Err(error!(
                    Unfinished,
                    "its cancelled run is yet to clean up: a worker or `recover` does that"
                ));
            }
            IfBusy::Reject if !image.is_finished() && !options.supersede => {
                let status = status(image, false);
                let method = match status {
                    Status::Paused => "resume",
                    Status::Failed => "retry",
                    _ => "recover",
                };
                return Err(error!(
                    Unfinished,
                    "its run is {status}: carry that on with `{method}`, or use `supersede` to drop its pending work"
                ));
            }
            _ => opened,
        };
        opened.book.image().refuse_doubt()?;
        let mut machine = Box::new(Machine::idle(self.graph.plan.clone(), &mut opened.book)?);
        opened.book.write(self.run_record(options.key.take(), (opened.head.sequence, base), machine.reset()?))?;
        machine.start(update, deadline, Timestamp::now)?;
        self.claim(opened, machine, options, sink).await
    }

    async fn create(
        &self,
        input: Input<S>,
        deadline: Option<Timestamp>,
        mut options: Options,
        sink: Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        let (plan, (mut state, update)) = (self.graph.plan.clone(), Machine::first_state(input)?);
        let mut opened = Opened::fresh(Image::new(Machine::first_frame(&plan, &mut state, &[])?), Head::default());
        opened.book.write(self.run_record(options.key.take(), (0, 0), Writes::new()))?;
        let mut machine = Box::new(Machine::new(plan, Path::ROOT, state, 0, true));
        machine.start(update, deadline, Timestamp::now)?;
        self.claim(opened, machine, options, sink).await
    }

    /// Takes one step towards ending the run. A graph that routes cancels gets to finish its cleaning up.
    async fn interrupt(&self, opened: &Opened, leave: bool, cancelled: &mut Option<u64>) -> Result<(), Error> {
        let image = opened.book.image();
        let is_first = cancelled.replace(image.run) != Some(image.run);
        if !opened.held {
            image.refuse_doubt()?;
            self.check_clean_up_can_run(image)?;
        }
        let cleans_up = image.root.diverted || (image.cancel.is_some() && image.cleans_up_beneath(&Path::ROOT));
        if cleans_up && !opened.held && !image.is_due(Timestamp::now()) {
            let status = status(image, false);
            return Err(error!(Unfinished, "its run is {status} while cleaning up: carry that on, or `supersede` it"));
        }
        if is_first {
            return self.post(None, &Mail::Interrupt { run: image.run }).await;
        }
        if opened.held || leave { Ok(()) } else { self.attend().await.map(drop) }
    }

    /// A migration may be unable to bring the pending work along.
    fn check_clean_up_can_run(&self, image: &Image) -> Result<(), Error> {
        evolved(&self.graph.plan, &image.root, Pending::Kept).map(drop)
    }

    fn run_record(&self, key: Option<String>, (after, base): (u64, u64), reset: Writes) -> Record {
        Record::Run(Start { key, after, base, reset, routes_cancel: self.graph.plan.rules.on_cancel.is_some() })
    }

    pub(super) async fn start_queued(
        &self,
        mut opened: Opened,
        leave: bool,
        sink: Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        let Queued { key, version, writes, metadata, deadline, ticket, .. } = opened.book.image().queue[0].clone();
        let known = self.graph.plan.version();
        if version > known {
            return Err(NewerVersion { stored: version, known }.into());
        }
        let mut machine = Box::new(Machine::idle(self.graph.plan.clone(), &mut opened.book)?);
        let reset = machine.reset()?;
        let started = match version == known {
            true => codec::decode::<S>(&writes).and_then(|update| machine.start(update, deadline, Timestamp::now)),
            false => Err(error!(Mismatch, "its queued input was made for state version {version}: `supersede` it")),
        };
        if let Err(error) = started.and_then(|()| check_metadata(&opened.book.image().metadata, &metadata)) {
            // Its sender may be gone, so the thread shows the error, and keeps for a retry any input that has no ticket.
            opened.book.write(Record::Blocked)?;
            return self.let_go(opened, Err(error)).await?.read(|book| self.standing(book.image()));
        }
        opened.book.write(self.run_record(Some(key), (opened.head.sequence, opened.head.sequence), reset))?;
        self.claim(
            opened,
            machine,
            Options { metadata, ticket: ticket.map(Box::new), leave, ..Options::default() },
            sink,
        )
        .await
    }
}
