//! Runs one graph's steps until it finishes or must wait. The root and every subgraph use this loop.

use std::sync::Arc;

use tracing::{Instrument, debug_span};

use super::Place;
use super::parallel::Batch;
use super::task::{Ending, Job};
use crate::events::Happening;
use crate::log::Path;
use crate::machine::{Machine, Next};
use crate::{Dynamic, Error, Name, State};

/// Why the loop returned.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Halt {
    Finished,
    /// At a gate, for a task's question or doubt, or because the run was told to stop.
    Waiting,
}

/// The last records are left uncommitted, so that the caller's next record can share their commit.
pub(crate) async fn drive<S: State>(machine: &mut Machine<S>, place: &Arc<Place>) -> Result<Halt, Error> {
    let mut driver = Driver { machine, place, news: Vec::new(), waiting: false, failure: None };
    driver.announce_state();
    let halt = driver.run().await;
    if !driver.news.is_empty() {
        driver.publish().await?;
    }
    halt
}

struct Driver<'a, S: State> {
    machine: &'a mut Machine<S>,
    place: &'a Arc<Place>,
    /// Events that wait for the commit which makes them true.
    news: Vec<(Option<(Name, Path)>, Happening)>,
    waiting: bool,
    /// The step's first failure, by task.
    failure: Option<(usize, Error)>,
}

impl<S: State> Driver<'_, S> {
    async fn run(&mut self) -> Result<Halt, Error> {
        loop {
            let next = self.machine.next();
            self.write()?;
            match next? {
                Next::Finish => return Ok(Halt::Finished),
                Next::Wait => return Ok(Halt::Waiting),
                Next::Run => {}
            }
            if self.place.recording || self.place.is_watched() {
                self.publish().await?;
            }
            // Nodes that never wait would otherwise keep the runtime's thread, and a cancel, waiting for ever.
            tokio::task::coop::consume_budget().await;
            if self.place.run.alerts.stops_the_run() {
                return Ok(Halt::Waiting);
            }
            let step = self.machine.taken + 1;
            let span = debug_span!("step", step);
            self.run_tasks().instrument(span.clone()).await?;
            if let Some((_, error)) = self.failure.take() {
                return Err(error);
            }
            if self.waiting {
                return Ok(Halt::Waiting);
            }
            span.in_scope(|| self.machine.close())?;
            if self.place.is_watched() {
                self.announce_state();
                self.news.push((None, Happening::StepFinished { step }));
            }
        }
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
                    Job { plan, state, place: self.place, step: *step, index, task: &tasks[index] }.run().await;
                self.accept(index, ending);
                self.write()
            }
            _ => Box::pin(self.run_parallel()).await,
        }
    }

    /// Commits results as they come, so that a crash does not cost the tasks that have finished.
    async fn run_parallel(&mut self) -> Result<(), Error> {
        let mut running = Batch::start(self.machine, self.place);
        while let Some(endings) = running.next().await {
            endings.into_iter().for_each(|(index, ending)| self.accept(index, ending));
            self.write()?;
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
        // A rejection ends the run for good, so it outranks failures that a retry might mend.
        let rank = |index: usize, error: &Error| (error.rejection().is_none(), index);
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
    fn write(&mut self) -> Result<(), Error> {
        if !self.machine.has_records() {
            return Ok(());
        }
        self.place.with_book(|book| self.machine.take_records().try_for_each(|record| book.write(record)))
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
