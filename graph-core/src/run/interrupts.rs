//! When a cancel, a deadline or an overrun takes a graph off its path.

use std::iter::successors;
use std::sync::atomic::Ordering;

use tokio::time::Instant;

use super::Place;
use super::driver::Driver;
use crate::log::{Cancel, Frame, Image, Record};
use crate::{Cause, Error, State, Timestamp};

/// Those for which a graph has a node.
pub(crate) struct Interrupts {
    pub(super) cancel: bool,
    pub(super) deadline: bool,
}

impl<S: State> Driver<'_, S> {
    /// Whether a deadline or a routed cancel has come.
    #[inline]
    pub(super) fn is_interrupted(&mut self) -> bool {
        if self.deadline.is_some_and(|deadline| self.machine.deadline.is_some() && deadline <= Instant::now()) {
            self.machine.interrupt.get_or_insert(Cause::Overdue);
        }
        if self.place.run.alerts.divert.load(Ordering::Relaxed) && self.place.path.is_root() {
            self.place.run.alerts.divert.store(false, Ordering::Relaxed);
            if self.place.run.journal.read(|book| book.image().cancel.is_some_and(|it| it != Cancel::Stop)) {
                self.machine.interrupt = Some(Cause::Cancelled);
            }
        }
        if self.cleans_up && self.machine.interrupt.is_none() {
            self.machine.interrupt = self.place.interrupt_in_log();
        }
        self.machine.interrupt.is_some() && !self.spoilt
    }

    /// A step that has recorded something runs on first, so that what it has done reaches the state.
    pub(super) fn must_finish_step(&self) -> bool {
        let routed = self.machine.interrupt_target().is_some();
        let (now, under_way) =
            self.place.run.journal.read(|book| {
                (book.image().cancel == Some(Cancel::DivertNow), book.image().is_under_way(&self.place.path))
            });
        routed && under_way && (!now || self.in_doubt())
    }

    /// A subgraph's clean-up that waits or has failed must not be dropped for this graph's, short of a second cancel.
    pub(super) fn awaits_clean_up(&self) -> bool {
        let is_unfinished =
            |image: &Image| image.cancel != Some(Cancel::DivertNow) && image.cleans_up_beneath(&self.place.path);
        self.machine.interrupt_target().is_some() && self.place.run.journal.read(|book| is_unfinished(book.image()))
    }

    pub(super) fn in_doubt(&self) -> bool {
        self.place.run.journal.read(|book| book.image().has_doubt(&self.place.path))
    }

    pub(super) fn heed(&mut self) -> Result<(), Error> {
        self.machine.heed().inspect_err(|_| self.spoilt = true)?;
        self.write()
    }

    /// A graph answers once for its own budget and those within it. A caller's is the caller's to route.
    pub(super) fn overrun_to_route(&self, error: &Error) -> Option<Cause> {
        let overrun = error.overrun().filter(|overrun| overrun.subgraph.len() >= self.place.subgraph.len())?;
        let again = self.place.run.journal.read(|book| book.image().meter.wrapping_up.contains(&self.place.path));
        let routes = self.machine.plan.rules.on_over_budget.is_some() && !again && !self.spoilt;
        routes.then(|| Cause::OverBudget(Box::new(overrun.clone())))
    }

    pub(super) fn wrap_up(&mut self, cause: Cause) -> Result<(), Error> {
        let (plan, target) = (&self.machine.plan, self.machine.plan.rules.on_over_budget.clone());
        let target = target.filter(|node| plan.find(node).is_some_and(|it| !self.machine.would_repeat_clean_up(it)));
        if let Some(target) = target {
            self.machine.divert(vec![(target, cause)]).inspect_err(|_| self.spoilt = true)?;
        }
        self.place.with_book(|book| book.write(Record::WrapUp { path: self.place.path.clone() }))?;
        self.write()
    }
}

impl Place {
    /// A cancel or a deadline that this graph, or one that called it, is yet to act on. It reaches a subgraph only if that
    /// and each graph between have a node for it, since one that has none would go on as if its work had been done.
    fn interrupt_in_log(&self) -> Option<Cause> {
        self.run.journal.read(|book| {
            let (image, now) = (book.image(), Timestamp::now());
            let heeding = |routes: fn(&Interrupts) -> bool| {
                let places = successors(Some(self), |place| place.parent.as_ref().map(|scope| &*scope.place));
                places.map_while(move |place| {
                    let frame = image.frame(&place.path).filter(|frame| !frame.diverted)?;
                    place.routes.get().is_some_and(routes).then_some((&place.path, frame))
                })
            };
            let is_cancelled = image.cancel.is_some_and(|cancel| cancel != Cancel::Stop);
            if is_cancelled && heeding(|it| it.cancel).any(|(path, _)| path.is_root()) {
                return Some(Cause::Cancelled);
            }
            let is_overdue = |frame: &Frame| frame.overdue || frame.deadline.is_some_and(|deadline| deadline <= now);
            heeding(|it| it.deadline).any(|(_, frame)| is_overdue(frame)).then_some(Cause::Overdue)
        })
    }
}
