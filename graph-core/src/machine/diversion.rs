//! Leaving the pending work for another node, after a rejection, a deadline, a cancel or an overrun.

use std::sync::Arc;

use super::gates::Fired;
use super::{Machine, Task, combine};
use crate::error::error;
use crate::graph::plan::NodeId;
use crate::log::{Book, Record, Source, Standing};
use crate::{Cause, Error, ErrorKind, Name, State, Timeout};

impl<S: State> Machine<S> {
    /// Follows gates that were rejected or have expired. If one names no node to go to, the run is over.
    pub(super) fn leave_closed_gates(&mut self) -> Result<(), Error> {
        let mut targets = Vec::new();
        match &self.fired {
            Some(Fired { gates, standing: Standing::Rejected(rejection) }) => {
                for &(side, node) in gates {
                    let mut rejection = rejection.clone();
                    rejection.node = self.plan.name_of(node).to_string();
                    match self.gate(side, node).and_then(|gate| gate.on_reject.clone()) {
                        Some(target) => targets.push((target, Cause::Rejected(*rejection))),
                        None => return Err(Error::new(ErrorKind::Rejected, "").caused_by(*rejection)),
                    }
                }
            }
            Some(Fired { standing: Standing::Expired { side, node }, .. }) => {
                let target = self.plan.find(node).and_then(|node| self.gate(*side, node)?.on_timeout.clone());
                let node = node.to_string();
                targets.push((target.ok_or_else(|| expired(Some(node.clone())))?, Cause::TimedOut { node }));
            }
            _ => return Ok(()),
        }
        self.divert(targets)
    }

    /// Where the graph goes on the interrupt that has come.
    pub(crate) fn interrupt_target(&self) -> Option<&Name> {
        match self.interrupt.as_ref()? {
            Cause::Cancelled => self.plan.rules.on_cancel.as_ref(),
            _ => self.plan.rules.on_timeout.as_ref(),
        }
    }

    /// Acts on the deadline or the cancel that has come.
    pub(crate) fn heed(&mut self) -> Result<(), Error> {
        let target = self.interrupt_target().cloned();
        let Some(cause) = self.interrupt.take() else { return Ok(()) };
        let target = match target {
            Some(target) => target,
            // The code that routed cancels has changed since, and the run must still not go on.
            None if cause == Cause::Cancelled => crate::END.into(),
            None => return Err(expired(None)),
        };
        self.stand_down();
        // Starting that node afresh would repeat what it has recorded.
        let there = self.open_tasks().map(|index| self.plan.name_of(self.tasks[index].node)).eq([&target]);
        if there { Ok(()) } else { self.divert(vec![(target, cause)]) }
    }

    /// Lets the step that has just run stand for the clean-up, if it was that node's anyway.
    pub(crate) fn heed_if_there(&mut self) {
        if self.tasks.iter().all(|task| Some(self.plan.name_of(task.node)) == self.interrupt_target()) {
            self.stand_down();
        }
    }

    /// A run that an error or a rejection has sent to the node that cleans up must not be sent there again.
    pub(super) fn note_if_diverted(&mut self) {
        if self.tasks.iter().any(|task| task.cause.is_some() && self.plan.cleans_up(task.node)) {
            self.stand_down();
        }
    }

    /// Whether going to `node` now would start the clean-up over, and so repeat its effects.
    pub(crate) fn would_repeat_clean_up(&self, node: NodeId) -> bool {
        self.diverted && self.plan.cleans_up(node)
    }

    pub(super) fn refuse_second_clean_up(&self, goto: &[Task], cause: &Cause) -> Result<(), Error> {
        let Some(task) = goto.iter().find(|task| self.would_repeat_clean_up(task.node)) else { return Ok(()) };
        Err(error!(Failed, "the run has been to `{}` already, and then {cause}", self.plan.name_of(task.node)))
    }

    fn stand_down(&mut self) {
        (self.deadline, self.interrupt, self.diverted) = (None, None, true);
        self.records.iter_mut().for_each(|records| records.push(Record::Heed { path: self.path.clone() }));
    }

    /// Merges the finished tasks of a step that a rejection or a deadline has ended. It starts again from the log, so
    /// this machine may have failed.
    pub(crate) fn keep_finished(&mut self, book: &mut Book) -> Result<(), Error> {
        let mut machine = Self::restore(self.plan.clone(), book, self.path.clone())?;
        machine.divert(Vec::new())?;
        machine.write_to(book).map(|()| *self = machine)
    }

    /// Merges the tasks that have finished, drops all other pending work, and goes to `targets`.
    pub(crate) fn divert(&mut self, targets: Vec<(Name, Cause)>) -> Result<(), Error> {
        self.draft.source = Source::Diversion;
        let mut update = S::update();
        for (task, result) in self.tasks.iter().zip(&mut self.results) {
            let combined =
                result.as_mut().map(|it| combine(&self.plan, &self.tasks, task, &mut update, &mut it.update));
            // Updates that conflict can never merge, and must not bar the way out too.
            self.draft.discard |= combined.is_some_and(|combined| combined.is_err());
        }
        if self.draft.discard {
            update = S::update();
        }
        self.merge(&mut update)?;
        self.taken += 1;
        self.handoff.clear();
        self.joins.clear();
        self.deferred.clear();
        let task = |(target, cause): (Name, Cause)| {
            Some(Task { node: self.plan.find(&target)?, input: None, cause: Some(Arc::new(cause)) })
        };
        self.routes.tasks = targets.into_iter().filter_map(task).collect();
        self.advance()
    }
}

fn expired(gate: Option<String>) -> Error {
    Error::new(ErrorKind::Expired, "").caused_by(Timeout { gate })
}
