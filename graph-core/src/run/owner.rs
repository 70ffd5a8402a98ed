//! A run from its claim on a thread to its release.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::{BoxFuture, Either, select};
use tracing::{Instrument, info_span};

use super::ending::{cannot_pause, end_for, is_for_newer_code, outcome};
use super::journal::lease_lost;
use super::place::Run;
use super::{Halt, Journal, Place, drive};
use crate::events::{Happening, Sink};
use crate::graph::plan::Plan;
use crate::log::{Awaited, Book, Cancel, Demand, End, Frame, Image, Path, Record};
use crate::machine::Machine;
use crate::storage::Alerts;
use crate::storage::Head;
use crate::storage::heartbeat::Lease;
use crate::{Error, Input, Outcome, State, Timestamp};

pub(crate) struct Owner<S: State> {
    machine: Box<Machine<S>>,
    place: Arc<Place>,
    tenure: Option<Tenure>,
}

impl<S: State> Owner<S> {
    pub(crate) fn unstored(plan: Arc<Plan<S>>, input: Input<S>, sink: Option<Sink>) -> Result<Self, Error> {
        let (state, update) = Machine::first_state(input)?;
        let mut machine = Box::new(Machine::new(plan, Path::ROOT, state, 0, false));
        machine.start(update, None, Timestamp::now)?;
        let book = Book::unstored(Image::new(Frame::default()));
        let place = Place::root(Journal::new(book, Head::default(), None), sink, machine.plan.rules.budgets.clone());
        Ok(Self { machine, place, tenure: None })
    }

    /// Commits what the journal holds, which takes the thread. No node has started if this fails.
    pub(crate) fn claim(
        machine: Box<Machine<S>>,
        journal: Journal,
        sink: Option<Sink>,
    ) -> impl Future<Output = Result<Self, Error>> {
        let place = Place::root(journal, sink, machine.plan.rules.budgets.clone());
        let mut tenure = Tenure { place: place.clone(), lease: None };
        async move {
            let Run { journal, alerts, .. } = &*place.run;
            journal.commit().await?;
            // A cancel that a doubt held up takes effect now.
            if journal.read(|book| book.image().cancel == Some(Cancel::Stop)) {
                alerts.raise(|alerts| &alerts.cancel);
            }
            tenure.lease = journal
                .ledger
                .as_ref()
                .map(|it| it.storage.heartbeat().keep(it.thread.clone(), it.fence, alerts.clone()));
            Ok(Self { machine, place, tenure: Some(tenure) })
        }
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
                return Ok(false);
            }
            book.expire(Timestamp::now())?;
            if !book.image().stirred || book.image().has_doubt(&Path::ROOT) {
                return Ok(false);
            }
            alerts.abort.store(false, Ordering::SeqCst);
            book.write(Record::Resume)?;
            self.machine.take_position(book.image()).map(|()| true)
        })
    }

    pub(crate) async fn run(self) -> Result<Outcome<S>, Error> {
        let thread = self.place.run.journal.ledger.as_ref().map(|ledger| ledger.thread.clone());
        let span = info_span!("run", graph = self.machine.plan.name.as_str(), thread = thread.as_deref());
        let outcome = self.run_to_release().instrument(span).await;
        outcome.map_err(|error| thread.iter().fold(error.of_a_run(), Error::in_thread))
    }

    async fn run_to_release(mut self) -> Result<Outcome<S>, Error> {
        let run = self.place.run.clone();
        self.place.emit(None, Happening::RunStarted).await;
        let halt = loop {
            let halt = match select(pin!(watch(&run)), pin!(drive(&mut self.machine, &self.place))).await {
                Either::Left((halt, _)) => Ok(halt),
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
        // If the journal has failed, the release says so.
        _ = self.place.wind_up();
        let hands_over = run.alerts.hand_over.load(Ordering::SeqCst) && !run.alerts.drain.load(Ordering::SeqCst);
        if halt.as_ref().map_or_else(is_for_newer_code, |halt| *halt == Halt::Stopped && hands_over) {
            run.journal.with(|book| book.write(Record::Yield))?;
        } else if matches!(halt, Ok(Halt::Stopped)) {
            // Whatever has come meanwhile, a run that was told to stop is not due, unless it has a cancel to route.
            run.journal
                .with(|book| book.write(if book.image().cancel.is_some() { Record::Yield } else { Record::Resume }))?;
        }
        let conclude = |book: &mut Book| {
            let end = end_for(book.image(), &halt);
            if end.is_final() && !book.image().root.finished.is_empty() {
                // Updates that cannot merge must not keep the run from ending.
                _ = self.machine.keep_finished(book);
            }
            end
        };
        if let Err(error) = run.journal.release(conclude).await {
            if let Some(lease) = self.tenure.and_then(|mut tenure| tenure.lease.take()) {
                lease.give_up().await;
            }
            return Err(error);
        }

        let state = Arc::unwrap_or_clone(self.machine.state);
        let outcome = run.journal.read(|book| match (&book.image().end, halt) {
            (Some(End::Failed(_) | End::Stopped), Err(error)) => Err(error),
            (Some(End::Paused), _) if run.journal.ledger.is_none() => Err(cannot_pause(book.image())),
            _ => outcome(book.image(), state),
        })?;
        if let (Outcome::Paused(paused), true) = (&outcome, self.place.is_watched()) {
            self.place.emit(None, Happening::Paused(paused.pause.clone())).await;
        }
        Ok(outcome)
    }
}

/// Returns when the run's tasks must be dropped.
async fn watch(run: &Run) -> Halt {
    if run.journal.ledger.is_none() {
        return std::future::pending().await;
    }
    while !run.alerts.cancel.load(Ordering::SeqCst) && !run.alerts.lost.load(Ordering::SeqCst) {
        if run.alerts.abort.swap(false, Ordering::SeqCst) {
            return Halt::Waiting;
        } else if !run.alerts.mail.load(Ordering::SeqCst) {
            run.alerts.raised.notified().await;
        } else if let Err(error) = take_mail(run).await {
            // The mail stays in the inbox, and the next heartbeat reports it again.
            tracing::warn!(%error, "could not read a thread's inbox");
        }
    }
    Halt::Stopped
}

/// Moves the inbox into the log, and raises the alerts that it asks for.
fn take_mail(run: &Run) -> BoxFuture<'_, Result<(), Error>> {
    Box::pin(async move {
        let (Run { journal, alerts, .. }, Some(ledger)) = (run, &run.journal.ledger) else { return Ok(()) };
        alerts.mail.store(false, Ordering::SeqCst);
        let letters = ledger.storage.letters(&ledger.thread).await?;
        for demand in journal.with(|book| book.take_letters(letters))? {
            match demand {
                Demand::Cancel(Cancel::Stop) => alerts.raise(|alerts| &alerts.cancel),
                Demand::Cancel(Cancel::Divert) => alerts.raise(|alerts| &alerts.divert),
                Demand::Cancel(Cancel::DivertNow) => alerts.raise(|alerts| &alerts.abort),
                Demand::Drain(fence) if fence == ledger.fence => alerts.raise(|alerts| &alerts.drain),
                Demand::Drain(_) => {}
            }
        }
        Ok(())
    })
}

/// Lets go of the thread if the run's future is dropped.
struct Tenure {
    place: Arc<Place>,
    lease: Option<Lease>,
}

impl Drop for Tenure {
    fn drop(&mut self) {
        // With no runtime left to write from, the lease expires by itself.
        let (false, Ok(runtime)) = (self.place.run.journal.is_settled(), tokio::runtime::Handle::try_current()) else {
            return;
        };
        let (place, lease) = (self.place.clone(), self.lease.take());
        runtime.spawn(async move {
            let run = &place.run;
            run.spawned.closed().await;
            _ = place.wind_up();
            // A cancel that the graph routes is still owed its node. This fails only if the release has begun.
            _ = run
                .journal
                .with(|book| book.write(book.image().cancel.map_or(Record::Cancel(Cancel::Stop), |_| Record::Yield)));
            if let Err(error) = run.journal.release(|book| end_for(book.image(), &Ok(Halt::Stopped))).await {
                tracing::warn!(%error, "could not release a cancelled run's thread");
            }
            drop(lease);
        });
    }
}
