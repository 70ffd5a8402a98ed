//! A run from its claim on a thread to its release.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::{Either, select};
use tracing::{Instrument, info_span};

use super::journal::lease_lost;
use super::place::Run;
use super::{Halt, Journal, Place, drive};
use crate::error::error;
use crate::events::{Happening, Sink};
use crate::graph::plan::Plan;
use crate::log::{Awaited, Book, Demand, End, Frame, Image, Path, Record};
use crate::machine::Machine;
use crate::storage::Head;
use crate::storage::heartbeat::{Alerts, Lease};
use crate::{Error, Input, Outcome, Paused, State, Timestamp};

pub(crate) struct Owner<S: State> {
    machine: Machine<S>,
    place: Arc<Place>,
    tenure: Option<Tenure>,
}

impl<S: State> Owner<S> {
    pub(crate) fn unstored(plan: Arc<Plan<S>>, input: Input<S>, sink: Option<Sink>) -> Result<Self, Error> {
        let (state, update) = Machine::first_state(input)?;
        let mut machine = Machine::new(plan, Path::ROOT, state, 0, false);
        machine.start(update, None, Timestamp::now)?;
        let book = Book::unstored(Image::new(Frame::default()));
        Ok(Self { machine, place: Place::root(Journal::new(book, Head::default(), None), sink), tenure: None })
    }

    /// Commits what the journal holds, which takes the thread. No node has started if this fails.
    pub(crate) async fn claim(machine: Machine<S>, journal: Journal, sink: Option<Sink>) -> Result<Self, Error> {
        let place = Place::root(journal, sink);
        let mut tenure = Tenure { run: place.run.clone(), lease: None };
        let Run { journal, alerts, .. } = &*place.run;
        journal.commit().await?;
        tenure.lease =
            journal.ledger.as_ref().map(|it| it.storage.heartbeat().keep(it.thread.clone(), it.fence, alerts.clone()));
        Ok(Self { machine, place, tenure: Some(tenure) })
    }

    pub(crate) fn alerts(&self) -> Arc<Alerts> {
        self.place.run.alerts.clone()
    }

    /// Whether something that the tasks wait for has come meanwhile. If so, the machine is made ready for it.
    async fn can_go_on(&mut self) -> Result<bool, Error> {
        let Run { journal, alerts, .. } = &*self.place.run;
        let listens = |book: &Book| {
            book.image().open_waits().any(|(.., wait)| matches!(wait.on, Awaited::Signal(_) | Awaited::Topic(_)))
        };
        if alerts.mail.load(Ordering::SeqCst) || journal.read(listens) {
            take_mail(&self.place.run).await?;
        }
        journal.with(|book| {
            if alerts.stops_the_run() {
                let hands_over = alerts.hand_over.load(Ordering::SeqCst) && !alerts.drain.load(Ordering::SeqCst);
                return hands_over.then(|| book.write(Record::Yield)).transpose().map(|_| false);
            }
            book.expire(Timestamp::now())?;
            if !book.image().stirred || book.image().has_doubt(&Path::ROOT) {
                return Ok(false);
            }
            book.write(Record::Resume)?;
            self.machine.take_position(book.image()).map(|()| true)
        })
    }

    pub(crate) async fn run(self) -> Result<Outcome<S>, Error> {
        let thread = self.place.run.journal.ledger.as_ref().map(|ledger| ledger.thread.clone());
        let span = info_span!("run", graph = self.machine.plan.name.as_str(), thread = thread.as_deref());
        let outcome = self.run_to_release().instrument(span).await;
        outcome.map_err(|error| thread.iter().fold(error, Error::in_thread))
    }

    async fn run_to_release(mut self) -> Result<Outcome<S>, Error> {
        let run = self.place.run.clone();
        self.place.emit(None, Happening::RunStarted).await;
        let halt = loop {
            let halt = match select(pin!(watch(&run)), pin!(drive(&mut self.machine, &self.place))).await {
                Either::Left(((), _)) => Ok(Halt::Waiting),
                Either::Right((halt, _)) => halt,
            };
            run.spawned.closed().await;
            match halt {
                Ok(Halt::Waiting) if run.journal.ledger.is_some() => match self.can_go_on().await {
                    Ok(true) => {}
                    stuck => break stuck.map(|_| Halt::Waiting),
                },
                halt => break halt,
            }
        };
        if run.alerts.lost.load(Ordering::SeqCst) {
            return Err(run.journal.fail(lease_lost()));
        }
        let cancelled = run.alerts.cancel.load(Ordering::SeqCst);
        if let Err(error) = run.journal.release(|image| end_for(image, &halt, cancelled)).await {
            if let Some(lease) = self.tenure.and_then(|mut tenure| tenure.lease.take()) {
                lease.give_up().await;
            }
            return Err(error);
        }

        let state = Arc::unwrap_or_clone(self.machine.state);
        let outcome = run.journal.read(|book| match (&book.image().end, halt) {
            (Some(End::Failed(_)), Err(error)) => Err(error),
            (Some(End::Paused), _) if run.journal.ledger.is_none() => Err(cannot_pause(book.image())),
            _ => outcome(book.image(), state),
        })?;
        if let (Outcome::Paused(paused), true) = (&outcome, self.place.is_watched()) {
            self.place.emit(None, Happening::Paused(paused.pause.clone())).await;
        }
        Ok(outcome)
    }
}

/// Returns when the run must stop at once.
async fn watch(run: &Run) {
    if run.journal.ledger.is_none() {
        return std::future::pending().await;
    }
    while !run.alerts.cancel.load(Ordering::SeqCst) && !run.alerts.lost.load(Ordering::SeqCst) {
        if !run.alerts.mail.load(Ordering::SeqCst) {
            run.alerts.raised.notified().await;
        } else if let Err(error) = take_mail(run).await {
            // The mail stays in the inbox, and the next heartbeat reports it again.
            tracing::warn!(%error, "could not read a thread's inbox");
        }
    }
}

/// Moves the inbox into the log, and raises the alerts that it asks for.
async fn take_mail(run: &Run) -> Result<(), Error> {
    let (Run { journal, alerts, .. }, Some(ledger)) = (run, &run.journal.ledger) else { return Ok(()) };
    alerts.mail.store(false, Ordering::SeqCst);
    for (id, letter) in ledger.storage.letters(&ledger.thread).await? {
        match journal.with(|book| book.take_letter(id, &letter))? {
            Some(Demand::Stop) => alerts.raise(|alerts| &alerts.cancel),
            Some(Demand::Divert) => alerts.raise(|alerts| &alerts.divert),
            Some(Demand::Drain(fence)) if fence == ledger.fence => alerts.raise(|alerts| &alerts.drain),
            _ => {}
        }
    }
    Ok(())
}

/// The record with which to let go of a thread. A doubt outranks everything, so that nothing can skip it.
pub(crate) fn end_for(image: &Image, halt: &Result<Halt, Error>, cancelled: bool) -> End {
    match halt {
        _ if image.has_doubt(&Path::ROOT) => End::Paused,
        Ok(Halt::Finished) => End::Done,
        Ok(Halt::Waiting) if cancelled => End::Cancelled,
        Ok(Halt::Waiting) if image.is_waiting() => End::Paused,
        Ok(Halt::Waiting) => End::Stopped,
        Err(error) => error.ending().unwrap_or_else(|| End::Failed(error.to_string())),
    }
}

/// The outcome of a run that nobody holds.
pub(crate) fn outcome<S>(image: &Image, state: S) -> Result<Outcome<S>, Error> {
    Ok(match &image.end {
        Some(End::Done) => Outcome::Done(state),
        Some(End::Paused) => Outcome::Paused(Paused { pause: image.describe_waits(), state }),
        Some(End::Rejected(rejection)) => Outcome::Rejected(state, rejection.clone()),
        Some(End::TimedOut(timeout)) => Outcome::TimedOut(state, timeout.clone()),
        Some(End::Failed(error)) => return Err(error!(Failed, "its run failed, and `retry` takes it up: {error}")),
        Some(End::Cancelled) => Outcome::Cancelled(state),
        Some(End::Stopped) | None => Outcome::Stopped(state),
    })
}

fn cannot_pause(image: &Image) -> Error {
    let pause = image.describe_waits();
    let gates = pause.gates.iter().map(|gate| format!("`{}` has a gate", gate.node));
    let questions = pause.questions.iter().map(|question| format!("`{}` asks `{}`", question.node, question.key));
    let doubts = pause.doubts.iter().map(|doubt| {
        format!(
            "step `{}` of `{}` is in doubt ({})",
            doubt.key,
            doubt.node,
            doubt.problem.as_deref().unwrap_or("it was cut short")
        )
    });
    let listeners = pause.listeners.iter().map(|listener| format!("`{}` waits for `{}`", listener.node, listener.name));
    let waits = doubts.chain(gates).chain(questions).chain(listeners).next().unwrap_or_default();
    error!(NoCheckpointer, "{waits}, so the graph must run on a thread: use `with_checkpointer` and `thread`")
}

/// Lets go of the thread if the run's future is dropped.
struct Tenure {
    run: Arc<Run>,
    lease: Option<Lease>,
}

impl Drop for Tenure {
    fn drop(&mut self) {
        // With no runtime left to write from, the lease expires by itself.
        let (false, Ok(runtime)) = (self.run.journal.is_settled(), tokio::runtime::Handle::try_current()) else {
            return;
        };
        let (run, lease) = (self.run.clone(), self.lease.take());
        runtime.spawn(async move {
            run.spawned.closed().await;
            if let Err(error) = run.journal.release(|image| end_for(image, &Ok(Halt::Waiting), true)).await {
                tracing::warn!(%error, "could not release a cancelled run's thread");
            }
            drop(lease);
        });
    }
}
