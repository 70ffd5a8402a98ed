//! Between a machine's tasks and their stored form. Restoring calls no router or reducer.

use std::sync::Arc;

use smallvec::SmallVec;

use super::gates::Fired;
use super::{Detour, Machine, Task, TaskResult};
use crate::error::error;
use crate::graph::plan::{NodeId, Plan};
use crate::log::{Book, Cancel, Finished, Image, Mark, Path, Pending, Record};
use crate::state::codec;
use crate::{Cause, Error, Name, State};

impl<S: State> Machine<S> {
    /// A machine with the root's state and nothing pending, for a new run.
    pub(crate) fn idle(plan: Arc<Plan<S>>, book: &mut Book) -> Result<Self, Error> {
        Self::with_state(plan, book, Path::ROOT, super::Pending::Dropped)
    }

    /// The machine as it stood at `path`.
    pub(crate) fn restore(plan: Arc<Plan<S>>, book: &mut Book, path: Path) -> Result<Self, Error> {
        let mut machine = Self::with_state(plan, book, path, super::Pending::Kept)?;
        machine.take_position(book.image())?;
        Ok(machine)
    }

    fn with_state(plan: Arc<Plan<S>>, book: &mut Book, path: Path, pending: super::Pending) -> Result<Self, Error> {
        if let Some(frame) = super::evolved(&plan, book.frame(&path)?, pending)? {
            book.write(Record::Enter { path: path.clone(), frame: Box::new(frame) })?;
        }
        let (step, state) = (book.frame(&path)?.step, book.state(&path)?);
        Ok(Self::new(plan, path, state, step, true))
    }

    /// Takes everything but the state from the log.
    pub(crate) fn take_position(&mut self, image: &Image) -> Result<(), Error> {
        let (plan, frame) = (&*self.plan, image.frame(&self.path).ok_or_else(crate::run::task_over)?);
        let cancelled = self.path.is_root() && image.cancel.is_some_and(|cancel| cancel != Cancel::Stop);
        self.interrupt = cancelled.then_some(Cause::Cancelled).or(frame.overdue.then_some(Cause::Overdue));
        (self.deadline, self.diverted) = (frame.deadline, frame.diverted);
        (self.step, self.taken, self.handoff) = (frame.step, frame.taken, frame.handoff.clone());
        self.ran = frame.ran.iter().filter_map(|name| plan.find(name)).collect();
        self.tasks = tasks(plan, &frame.tasks)?;
        let finished = (0..frame.tasks.len()).map(|index| frame.finished.get(index).and_then(Option::as_ref));
        self.results = finished.map(|it| it.map(|it| result(plan, it)).transpose()).collect::<Result<_, _>>()?;
        self.fired = None;
        if let Some(hold) = &frame.hold {
            let gates = hold.gates.iter().map(|gate| Ok((gate.side, node(plan, &gate.node)?)));
            self.fired = Some(Fired { gates: gates.collect::<Result<_, Error>>()?, standing: hold.standing.clone() });
        }
        (self.joins, self.deferred) = Default::default();
        for mark in &frame.marks {
            match mark {
                Mark::Deferred { node: name, cause } => {
                    _ = self.deferred.insert(node(plan, name)?, cause.clone().map(Arc::new))
                }
                Mark::Join { to, nth, from } => {
                    let source = node(plan, from)?;
                    let join = plan.nodes[node(plan, to)?].joined_by.get(*nth);
                    let join = join.filter(|&&join| plan.joins[join].from.binary_search(&source).is_ok());
                    let join = join
                        .ok_or_else(|| error!(Mismatch, "it waits at a join from `{from}` to `{to}`, which is gone"))?;
                    self.joins.entry(*join).or_default().insert(source);
                }
            }
        }
        Ok(())
    }
}

fn node<S: State>(plan: &Plan<S>, name: &Name) -> Result<NodeId, Error> {
    plan.find(name).ok_or_else(|| {
        error!(Mismatch, "it waits at node `{name}`, which graph `{}` lacks: give it an `alias`", plan.name)
    })
}

fn tasks<S: State>(plan: &Plan<S>, pending: &[Pending]) -> Result<Vec<Task>, Error> {
    let task = |Pending { node: name, input, cause }: &Pending| {
        let node = node(plan, name)?;
        let misfit = || error!(Mismatch, "its stored input does not fit").in_node(name);
        let input = match (plan.nodes[node].input, input) {
            (Some(expected), Some(json)) => Some((expected.decode)(json).map_err(|cause| misfit().caused_by(cause))?),
            (None, None) => None,
            _ => return Err(misfit()),
        };
        Ok(Task { node, input, cause: cause.clone().map(Arc::from) })
    };
    pending.iter().map(task).collect()
}

fn result<S: State>(plan: &Plan<S>, finished: &Finished) -> Result<TaskResult<S>, Error> {
    let Finished { writes, goto, handoff, handled } = finished;
    let goto = goto.as_ref().map(|goto| tasks(plan, goto)).transpose()?;
    let detour = Detour { goto, handoff: handoff.clone(), handled: handled.clone().map(Arc::from) };
    Ok(TaskResult { update: codec::decode::<S>(writes)?, detour: Some(Box::new(detour)) })
}

/// The stored form of `tasks`, whose inputs become what a reader of the log would get.
#[inline]
pub(super) fn describe<S: State>(
    plan: &Plan<S>,
    tasks: &mut [Task],
    described: &mut SmallVec<Pending, 1>,
) -> Result<(), Error> {
    described.reserve_exact(tasks.len());
    for task in tasks {
        let (node, mut stored) = (plan.name_of(task.node), None);
        if let Some(input) = &mut task.input {
            let (json, copy) = input.round_trip().map_err(|error| error.in_node(node))?;
            copy.into_iter().for_each(|copy| *input = copy);
            stored = Some(json);
        }
        let cause = task.cause.as_deref().cloned().map(Box::new);
        described.push(Pending { node: node.clone(), input: stored, cause });
    }
    Ok(())
}
