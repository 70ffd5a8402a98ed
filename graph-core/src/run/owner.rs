//! A run from its claim on a thread to its release.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::{Either, select};
use serde::{Deserialize, Serialize};
use tracing::{Instrument, info_span};

use super::journal::lease_lost;
use super::place::Run;
use super::{Halt, Journal, Place, drive};
use crate::error::error;
use crate::events::{Happening, Sink};
use crate::graph::plan::Plan;
use crate::log::{Book, End, Frame, Image, Path};
use crate::machine::Machine;
use crate::storage::heartbeat::{Alerts, Lease};
use crate::storage::{Fence, Head};
use crate::{Error, Input, Name, Outcome, Paused, State};

pub(crate) struct Owner<S: State> {
    machine: Machine<S>,
    place: Arc<Place>,
    _tenure: Option<Tenure>,
}

/// A request in a thread's inbox. It names the owner, so that one which arrives late cannot stop the next run.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Control {
    Cancel(Fence),
    Drain(Fence),
}

impl Control {
    pub(crate) fn fence(self) -> Fence {
        let (Self::Cancel(fence) | Self::Drain(fence)) = self;
        fence
    }

    pub(crate) fn deliver(self, alerts: &Alerts) {
        alerts.raise(|alerts| if matches!(self, Self::Cancel(_)) { &alerts.cancel } else { &alerts.drain });
    }
}

impl<S: State> Owner<S> {
    pub(crate) fn unstored(plan: Arc<Plan<S>>, input: Input<S>, sink: Option<Sink>) -> Result<Self, Error> {
        let (state, update) = Machine::first_state(input)?;
        let mut machine = Machine::new(plan, Path::ROOT, state, 0, false);
        machine.start(update)?;
        let book = Book::unstored(Image::new(Name::default(), Frame::default()));
        Ok(Self { machine, place: Place::root(Journal::new(book, Head::default(), None), sink), _tenure: None })
    }

    /// Commits what the journal holds, which takes the thread. No node has started if this fails.
    pub(crate) async fn claim(
        machine: Machine<S>,
        journal: Journal,
        sink: Option<Sink>,
        has_mail: bool,
    ) -> Result<Self, Error> {
        let place = Place::root(journal, sink);
        let mut tenure = Tenure { run: place.run.clone(), lease: None };
        let Run { journal, alerts, .. } = &*place.run;
        journal.commit().await?;
        tenure.lease =
            journal.ledger.as_ref().map(|it| it.storage.heartbeat().keep(it.thread.clone(), it.fence, alerts.clone()));
        if has_mail {
            alerts.raise(|alerts| &alerts.mail);
        }
        Ok(Self { machine, place, _tenure: Some(tenure) })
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
        let halt = match select(pin!(watch(&run)), pin!(drive(&mut self.machine, &self.place))).await {
            Either::Left((interrupted, _)) => interrupted.map(|()| Halt::Waiting),
            Either::Right((halt, _)) => halt,
        };
        run.spawned.closed().await;
        let cancelled = run.alerts.cancel.load(Ordering::SeqCst);
        if run.alerts.lost.load(Ordering::SeqCst) {
            return Err(run.journal.fail(lease_lost()));
        }
        run.journal.release(|book| end_for(book.image(), &halt, cancelled)).await?;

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
async fn watch(run: &Run) -> Result<(), Error> {
    let Some(ledger) = &run.journal.ledger else { return std::future::pending().await };
    loop {
        run.alerts.raised.notified().await;
        if run.alerts.cancel.load(Ordering::SeqCst) || run.alerts.lost.load(Ordering::SeqCst) {
            return Ok(());
        }
        if !run.alerts.mail.swap(false, Ordering::SeqCst) {
            continue;
        }
        // If the read fails, the next heartbeat raises the alert again.
        for letter in ledger.storage.checkpointer().inbox(&ledger.thread).await.unwrap_or_default() {
            if let Ok(control) = serde_json::from_slice::<Control>(&letter.body) {
                run.journal.consume(letter.id);
                if control.fence() == ledger.fence {
                    control.deliver(&run.alerts);
                }
            }
        }
    }
}

/// The record with which to let go of a thread. A doubt outranks everything, so that nothing can skip it.
pub(crate) fn end_for(image: &Image, halt: &Result<Halt, Error>, cancelled: bool) -> End {
    match halt {
        _ if image.has_doubt(&Path::ROOT) => End::Paused,
        Ok(Halt::Finished) => End::Done,
        Ok(Halt::Waiting) if cancelled => End::Cancelled,
        Ok(Halt::Waiting) if image.is_waiting() => End::Paused,
        Ok(Halt::Waiting) => End::Stopped,
        Err(error) => error.rejection().cloned().map_or_else(|| End::Failed(error.to_string()), End::Rejected),
    }
}

/// The outcome of a run that nobody holds.
pub(crate) fn outcome<S>(image: &Image, state: S) -> Result<Outcome<S>, Error> {
    Ok(match &image.end {
        Some(End::Done) => Outcome::Done(state),
        Some(End::Paused) => Outcome::Paused(Paused { pause: image.describe_waits(), state }),
        Some(End::Rejected(rejection)) => Outcome::Rejected(state, rejection.clone()),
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
    let waits = doubts.chain(gates).chain(questions).next().unwrap_or_default();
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
            if let Err(error) = run.journal.release(|book| end_for(book.image(), &Ok(Halt::Waiting), true)).await {
                tracing::warn!(%error, "could not release a cancelled run's thread");
            }
            drop(lease);
        });
    }
}
