//! Runs one graph's steps until it finishes or must wait. The root and every subgraph use this loop.

use std::iter;
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};
use tracing::{Instrument, Span, info_span};

use super::interrupts::Interrupts;
use super::parallel::Batch;
use super::task::{Ending, Job, is_the_nodes_own};
use super::{Place, is_traced};
use crate::events::Happening;
use crate::graph::plan::Rules;
use crate::log::Path;
use crate::machine::{Machine, Next};
use crate::{Dynamic, Error, Name, State, Timestamp, Usage};

/// Why the loop returned.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Halt {
    Finished,
    /// At a gate, or for what its tasks wait for.
    Waiting,
    /// It could go on, but was told to stop.
    Stopped,
}

/// The last records are left uncommitted, so that the caller's next record can share their commit.
pub(crate) async fn drive<S: State>(machine: &mut Machine<S>, place: &Arc<Place>) -> Result<Halt, Error> {
    // On the runtime's clock, which a test can pause.
    let deadline = machine.deadline.and_then(|at| Instant::now().checked_add(at.since(Timestamp::now())));
    let Rules { on_cancel, on_timeout, .. } = &machine.plan.rules;
    let routes = Interrupts { cancel: on_cancel.is_some(), deadline: on_timeout.is_some() };
    let cleans_up = routes.cancel || routes.deadline;
    if cleans_up {
        _ = place.routes.set(routes);
    }
    let mut driver =
        Driver { machine, place, deadline, cleans_up, news: Vec::new(), waiting: false, failure: None, spoilt: false };
    driver.announce_state();
    let halt = driver.run().await;
    // An observer reads results from the log, and hears of the release, so the root's last news needs no commit.
    let observed = place.path.is_root() && place.run.sink.as_ref().is_some_and(|sink| sink.line().is_some());
    if !driver.news.is_empty() && !observed {
        driver.publish().await?;
    }
    halt
}

pub(super) struct Driver<'a, S: State> {
    pub(super) machine: &'a mut Machine<S>,
    pub(super) place: &'a Arc<Place>,
    /// Events that wait for the commit which makes them true.
    news: Vec<(Option<(Name, Path)>, Happening)>,
    pub(super) deadline: Option<Instant>,
    /// The graph has an `on_cancel` or an `on_timeout` node.
    pub(super) cleans_up: bool,
    waiting: bool,
    /// The machine has failed, and must not be used again.
    pub(super) spoilt: bool,
    /// The step's first failure, by task.
    failure: Option<(usize, Error)>,
}

impl<S: State> Driver<'_, S> {
    async fn run(&mut self) -> Result<Halt, Error> {
        loop {
            let halt = self.run_steps().await;
            // A step that waits or has failed has gone as far as it can, so an interrupt need wait no longer.
            let stalled = halt.as_ref().map_or_else(is_the_nodes_own, |halt| *halt == Halt::Waiting);
            if !stalled || self.place.run.alerts.stops_the_run() {
                return halt;
            }
            let heeds = self.is_interrupted()
                && !self.machine.tasks.is_empty()
                && (halt.is_ok() || self.machine.interrupt_target().is_some())
                && !self.awaits_clean_up();
            match halt.as_ref().err().and_then(|error| self.overrun_to_route(error)) {
                _ if heeds && !self.in_doubt() => self.heed()?,
                Some(cause) if !self.in_doubt() => self.wrap_up(cause)?,
                _ => return halt,
            }
            self.waiting = false;
        }
    }

    /// A step that has recorded something may finish, so that what it has done reaches the state.
    fn afford_step(&self) -> Result<(), Error> {
        let Place { account, path, .. } = &**self.place;
        self.place.with_book(|book| {
            account.book_time(book, path)?;
            let step = Usage { steps: 1, ..Usage::default() };
            if book.image().is_under_way(path) { Ok(()) } else { account.check(&book.image().meter, &step) }
        })
    }

    async fn run_steps(&mut self) -> Result<Halt, Error> {
        let first = self.machine.step;
        loop {
            // An interrupt that came during the last step is owed its node too. One that came later is too late.
            let is_owed = |machine: &Machine<S>| machine.step > first && machine.interrupt_target().is_some();
            if self.is_interrupted()
                && (!self.machine.tasks.is_empty() || is_owed(self.machine))
                && !self.must_finish_step()
            {
                self.heed()?;
            }
            let next = self.machine.next(Timestamp::now).inspect_err(|_| self.spoilt = true);
            self.write()?;
            match next? {
                Next::Finish => return Ok(Halt::Finished),
                Next::Wait => return Ok(Halt::Waiting),
                Next::Run if self.place.account.is_limited() => self.afford_step()?,
                Next::Run => {}
            }
            if self.place.recording || self.place.is_watched() {
                self.publish().await?;
            }
            // Nodes that never wait would otherwise keep the runtime's thread, and a cancel, waiting for ever.
            tokio::task::coop::consume_budget().await;
            if self.place.run.alerts.stops_the_run() {
                return Ok(Halt::Stopped);
            }
            let step = self.machine.taken + 1;
            let span = is_traced().then(|| info_span!("step", step));
            match (span, self.deadline.filter(|_| self.machine.plan.rules.on_timeout.is_none())) {
                (None, None) => self.run_tasks().await?,
                (span, deadline) => {
                    Box::pin(self.run_tasks_until(deadline).instrument(span.unwrap_or_else(Span::none))).await?
                }
            }
            if let Some((_, error)) = self.failure.take() {
                return Err(error);
            }
            if self.waiting {
                // A subgraph that was told to stop looks like one that waits.
                return Ok(if self.place.run.alerts.stops_the_run() { Halt::Stopped } else { Halt::Waiting });
            }
            if self.cleans_up && self.is_interrupted() {
                self.machine.heed_if_there();
            }
            let closed = self.machine.close().inspect_err(|_| self.spoilt = true);
            // The log says whether a cancel still needs heeding, so it must know of this step.
            self.write().and(closed)?;
            if self.place.account.is_limited() && !self.place.recording {
                self.place.run.journal.count_step(&self.place.path);
            }
            if self.place.is_watched() {
                self.announce_state();
                self.news.push((None, Happening::StepFinished { step }));
            }
        }
    }

    async fn run_tasks_until(&mut self, deadline: Option<Instant>) -> Result<(), Error> {
        let Some(deadline) = deadline else { return self.run_tasks().await };
        let ran = timeout_at(deadline, self.run_tasks()).await;
        self.waiting |= ran.is_err();
        ran.unwrap_or(Ok(()))
    }

    async fn run_tasks(&mut self) -> Result<(), Error> {
        if self.place.is_watched() {
            let names =
                self.machine.open_tasks().map(|index| self.machine.plan.name_of(self.machine.tasks[index].node));
            let started = Happening::StepStarted { step: self.machine.taken + 1, nodes: names.cloned().collect() };
            self.place.emit(None, started).await;
        }
        let first_two = {
            let mut open = self.machine.open_tasks();
            (open.next(), open.next())
        };
        match first_two {
            (None, _) => Ok(()),
            (Some(index), None) => {
                let Machine { plan, state, tasks, step, .. } = &*self.machine;
                let ending =
                    Job { plan, state: Some(state), place: self.place, step: *step, index, task: &tasks[index] }
                        .run()
                        .await;
                // Its record is written with the step's.
                self.accept(index, ending);
                Ok(())
            }
            _ => Box::pin(self.run_parallel()).await,
        }
    }

    /// Commits results as they come, so that a crash does not cost the tasks that have finished.
    async fn run_parallel(&mut self) -> Result<(), Error> {
        let mut running = Batch::start(self.machine, self.place);
        while let Some(first) = running.next().await {
            let since = std::time::Instant::now();
            for endings in iter::once(first).chain(iter::from_fn(|| running.next_ready(since))) {
                for (index, ending) in endings {
                    self.accept(index, ending);
                    self.write()?;
                }
            }
            if running.has_more() {
                self.publish().await?;
            }
        }
        running.finish().await
    }

    #[inline]
    fn accept(&mut self, index: usize, ending: Ending<S>) {
        let finished = match ending {
            Ending::Finished(command, handled) => self.machine.finish(index, command, handled),
            Ending::Failed(error) => Err(error),
            Ending::Waiting => return self.waiting = true,
        };
        if finished.is_err() || self.place.is_watched() {
            self.report(index, finished);
        }
    }

    fn report(&mut self, index: usize, finished: Result<(), Error>) {
        let node = self.machine.plan.name_of(self.machine.tasks[index].node);
        let finished = finished.map_err(|error| error.in_node(node));
        if self.place.is_watched() {
            let update = self.machine.update_of(index).map(|it| Happening::SubgraphUpdate(Dynamic::update(it.clone())));
            let end = finished.clone().map_or_else(Happening::TaskFailed, |()| Happening::TaskFinished);
            let task = (node.clone(), self.place.path.task(self.machine.step, index));
            self.news.extend(update.into_iter().chain([end]).map(|kind| (Some(task.clone()), kind)));
        }
        // A rejection or a deadline ends the run for good, so it outranks failures that a retry might mend.
        let rank = |index: usize, error: &Error| (error.ending().is_none(), index);
        if let Err(error) = finished
            && self.failure.as_ref().is_none_or(|(first, earlier)| rank(index, &error) < rank(*first, earlier))
        {
            self.failure = Some((index, error));
        }
    }

    fn announce_state(&mut self) {
        if self.place.run.sink.as_ref().is_some_and(|sink| sink.wants_values) {
            self.news.push((None, Happening::SubgraphValues(Dynamic::state(self.machine.state.clone()))));
        }
    }

    #[inline]
    pub(super) fn write(&mut self) -> Result<(), Error> {
        if !self.machine.has_records() {
            return Ok(());
        }
        self.place.with_book(|book| self.machine.write_to(book))
    }

    /// Commits, and only then tells the reader.
    async fn publish(&mut self) -> Result<(), Error> {
        self.write()?;
        self.place.run.journal.checkpoint().await?;
        for (task, kind) in std::mem::take(&mut self.news) {
            self.place.emit(task, kind).await;
        }
        Ok(())
    }
}
