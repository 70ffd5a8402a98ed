//! The step machine. It takes tasks' results and gives back records to write and tasks to start.
//!
//! It has no I/O, clock or runtime. After an error it must be dropped: the log, not the machine, knows where the
//! thread stands.

mod diversion;
mod evolve;
mod gates;
mod restore;
mod routing;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use self::evolve::{NewerVersion, Pending, check_graph, evolved};
use self::gates::Fired;
use self::routing::Routes;
use crate::error::error;
use crate::graph::check::loop_through;
use crate::graph::plan::{NodeId, Plan};
use crate::graph::route::{Jump, Payload};
use crate::log::{Book, Finished, Frame, Path, Record, Source, Step, Writes};
use crate::name::listed;
use crate::state::{codec, merge};
use crate::{Cause, Command, Error, Input, Name, State, Timestamp, limits};

pub(crate) struct Machine<S: State> {
    pub(crate) plan: Arc<Plan<S>>,
    pub(crate) state: Arc<S>,
    path: Path,
    /// These mirror the fields of `Frame`.
    pub(crate) step: u64,
    pub(crate) taken: u64,
    ran: Vec<NodeId>,
    pub(crate) tasks: Vec<Task>,
    results: Vec<Option<TaskResult<S>>>,
    /// The sources that have reached each join.
    joins: BTreeMap<usize, BTreeSet<NodeId>>,
    deferred: BTreeMap<NodeId, Option<Arc<Cause>>>,
    fired: Option<Fired>,
    pub(crate) handoff: Vec<Name>,
    pub(crate) deadline: Option<Timestamp>,
    /// A deadline or a cancel that the graph is yet to act on.
    pub(crate) interrupt: Option<Cause>,
    pub(crate) diverted: bool,
    /// The graph's, or a lower one of the call's.
    pub(crate) step_limit: u64,
    /// `None` when nobody keeps records, so that none are made.
    records: Option<Vec<Record>>,
    /// The next step and its record while they are worked out. Keeping them here saves building both for each step.
    routes: Routes,
    draft: Step,
}

#[derive(Clone)]
pub(crate) struct Task {
    pub(crate) node: NodeId,
    pub(crate) input: Option<Arc<dyn Payload>>,
    pub(crate) cause: Option<Arc<Cause>>,
}

struct TaskResult<S: State> {
    update: S::Update,
    detour: Option<Box<Detour>>,
}

/// The ways in which a task can do other than follow its edges.
#[derive(Default)]
struct Detour {
    goto: Option<Vec<Task>>,
    handoff: Vec<Name>,
    handled: Option<Arc<Cause>>,
}

/// The time comes from outside, and is read only when a deadline needs it.
pub(crate) type Clock = fn() -> Timestamp;

/// What the driver is to do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Next {
    Run,
    Wait,
    Finish,
}

impl<S: State> Machine<S> {
    /// A machine with nothing pending, whose next step has the number `step`.
    pub(crate) fn new(plan: Arc<Plan<S>>, path: Path, state: S, step: u64, recording: bool) -> Self {
        let (ran, tasks, results, joins, deferred, handoff, deadline, interrupt, routes, draft) = Default::default();
        let (state, records) = (Arc::new(state), recording.then(Vec::new));
        Self {
            step_limit: plan.rules.step_limit,
            plan,
            state,
            path,
            step,
            taken: 0,
            ran,
            tasks,
            results,
            joins,
            deferred,
            fired: None,
            handoff,
            deadline,
            interrupt,
            diverted: false,
            records,
            routes,
            draft,
        }
    }

    /// Splits the input of a graph that has no state yet into its first state and an update.
    pub(crate) fn first_state(input: Input<S>) -> Result<(S, S::Update), Error> {
        let name = std::any::type_name::<S>();
        match input {
            Input::State(state) => Ok((state, S::update())),
            Input::Update(update) => S::initial()
                .map(|state| (state, update))
                .ok_or_else(|| error!(InvalidInput, "`{name}` has no `Default`, so it must start from a whole state")),
        }
    }

    pub(crate) fn first_frame(plan: &Plan<S>, state: &mut S, subgraph: &[Name]) -> Result<Frame, Error> {
        Ok(Frame {
            graph: plan.name.clone(),
            subgraph: subgraph.into(),
            version: plan.version(),
            state: codec::to_document(state)?,
            ..Frame::default()
        })
    }

    /// Resets the `per_run` fields, and returns the writes that do the same.
    pub(crate) fn reset(&mut self) -> Result<Writes, Error> {
        let mut reset = merge::reset::<S>();
        let writes = codec::encode::<S>(&mut reset)?;
        merge::apply(Arc::make_mut(&mut self.state), &mut reset, None).map(|()| writes)
    }

    /// Applies a run's input and routes from `START`. Without a deadline of its own, the run gets the graph's.
    pub(crate) fn start(&mut self, input: S::Update, deadline: Option<Timestamp>, clock: Clock) -> Result<(), Error> {
        self.deadline = deadline.or_else(|| self.plan.rules.deadline.map(|within| clock().after(within)));
        self.supply(None, input, Step { source: Source::Input, deadline: self.deadline, ..Step::default() })
    }

    /// Applies an update as if `node` had returned it, in place of the pending tasks.
    pub(crate) fn edit_as(&mut self, node: &str, update: S::Update) -> Result<(), Error> {
        let id = self.plan.find(node);
        if id.is_none() && node != crate::START {
            return Err(error!(InvalidInput, "`{node}` is not a node"));
        }
        self.supply(id, update, Step { source: Source::EditAs(node.into()), ..Step::default() })
    }

    fn supply(&mut self, node: Option<NodeId>, mut update: S::Update, step: Step) -> Result<(), Error> {
        let writes = if self.records.is_some() { codec::encode::<S>(&mut update)? } else { Writes::new() };
        self.draft = Step { writes, ..step };
        self.merge(&mut update)?;
        self.routes.follow(&self.plan, node, &self.state, None)?;
        self.advance()
    }

    /// Decides whether the pending step may run.
    #[inline]
    pub(crate) fn next(&mut self, clock: Clock) -> Result<Next, Error> {
        if self.fired.is_some() {
            self.leave_closed_gates()?;
        }
        if self.tasks.is_empty() {
            self.check_joins()?;
            // After a subgraph's last node, its caller's work remains.
            let held = !self.path.is_root() && self.plan.has_gates && self.check_gates(clock)? == Next::Wait;
            return Ok(if held { Next::Wait } else { Next::Finish });
        }
        // A run at its limit may still go to the node that cleans up after it.
        let grace = if self.tasks[0].cause.is_some() { 2 } else { 0 };
        if self.taken >= self.step_limit.saturating_add(grace) {
            return Err(self.step_limit_error());
        }
        if self.plan.has_gates || self.fired.is_some() { self.check_gates(clock) } else { Ok(Next::Run) }
    }

    #[cold]
    fn step_limit_error(&self) -> Error {
        let next: BTreeSet<_> = self.tasks.iter().map(|task| self.plan.name_of(task.node)).collect();
        let place = match next.iter().take(8).find_map(|node| loop_through(&self.plan.shape, node)) {
            Some(members) => format!("in the loop through {members}"),
            None => format!("before {}", listed(next)),
        };
        let is_graphs = self.step_limit == self.plan.rules.step_limit;
        let remedy = if is_graphs { "`step_limit` raises it" } else { "the call set that limit" };
        error!(StepLimit, "the run reached its limit of {} steps {place}; {remedy}", self.step_limit)
    }

    /// The positions of the pending tasks that have no result.
    pub(crate) fn open_tasks(&self) -> impl Iterator<Item = usize> {
        self.results.iter().enumerate().filter(|(_, result)| result.is_none()).map(|(index, _)| index)
    }

    pub(crate) fn update_of(&self, index: usize) -> Option<&S::Update> {
        self.results[index].as_ref().map(|result| &result.update)
    }

    /// Takes a task's result. An error here fails that task alone, and the machine stays usable.
    #[inline]
    pub(crate) fn finish(
        &mut self,
        index: usize,
        command: Command<S>,
        handled: Option<Box<Cause>>,
    ) -> Result<(), Error> {
        let Command { mut update, jump } = command;
        let mut detour = match (jump, handled) {
            (None, None) => None,
            (jump, handled) => Some(self.detour(self.tasks[index].node, jump, handled)?),
        };
        if let Some(records) = &mut self.records {
            let mut result = Finished { writes: codec::encode::<S>(&mut update)?, ..Finished::default() };
            if let Some(Detour { goto, handoff, handled }) = detour.as_deref_mut() {
                if let Some(tasks) = goto {
                    let mut described = SmallVec::new();
                    restore::describe(&self.plan, tasks, &mut described)?;
                    result.goto = Some(described.into_vec());
                }
                (result.handoff, result.handled) = (handoff.clone(), handled.as_deref().cloned().map(Box::new));
            }
            records.push(Record::Task { path: self.path.clone(), index, result });
        }
        self.results[index] = Some(TaskResult { update, detour });
        Ok(())
    }

    fn detour(&self, node: NodeId, jump: Option<Box<Jump>>, handled: Option<Box<Cause>>) -> Result<Box<Detour>, Error> {
        let mut detour = Box::new(Detour { handled: handled.map(Arc::from), ..Detour::default() });
        match jump.map(|jump| *jump) {
            None => {}
            Some(Jump::Here(route)) => {
                let (declared, goto) = (&self.plan.nodes[node].gotos, detour.goto.insert(Vec::new()));
                routing::resolve(&self.plan, route, declared, detour.handled.as_ref(), goto)?;
                detour.handled.iter().try_for_each(|cause| self.refuse_second_clean_up(goto, cause))?;
            }
            Some(Jump::Parent(_)) if self.path.is_root() => {
                return Err(error!(InvalidRoute, "this graph has no parent"));
            }
            Some(Jump::Parent(target)) => (detour.goto, detour.handoff) = (Some(Vec::new()), vec![target]),
        }
        Ok(detour)
    }

    /// Merges the results, all of which are in, and works out the next step.
    #[inline]
    pub(crate) fn close(&mut self) -> Result<(), Error> {
        if let [slot] = self.results.as_mut_slice() {
            // A lone task's routers can read the merged state, which saves an undo.
            let TaskResult { mut update, detour } = slot.take().expect("the task has finished");
            let node = self.tasks[0].node;
            self.merge(&mut update).map_err(|error| error.in_node(self.plan.name_of(node)))?;
            self.routes.leave(&self.plan, node, detour, &self.state)?;
        } else {
            let mut update = self.route_parallel()?;
            self.merge(&mut update)?;
        }
        self.taken += 1;
        self.advance()
    }

    /// Routes each task on its own update, and combines the updates in order.
    fn route_parallel(&mut self) -> Result<S::Update, Error> {
        let (plan, state, routes) = (&*self.plan, Arc::make_mut(&mut self.state), &mut self.routes);
        let mut combined = S::update();
        for (task, slot) in self.tasks.iter().zip(&mut self.results) {
            let TaskResult { mut update, detour } = slot.take().expect("every task has finished");
            let node = &plan.nodes[task.node];
            if node.exits.routers.is_empty() {
                routes.leave(plan, task.node, detour, state)?;
            } else {
                let routed = merge::preview(state, &update, |state| routes.leave(plan, task.node, detour, state));
                routed.map_err(|error| error.in_node(&node.name))??;
            }
            combine(plan, &self.tasks, task, &mut combined, &mut update)?;
        }
        Ok(combined)
    }

    #[inline]
    fn merge(&mut self, update: &mut S::Update) -> Result<(), Error> {
        merge::apply(Arc::make_mut(&mut self.state), update, self.records.is_some().then_some(&mut self.draft.results))
    }

    /// Makes the routes the pending step.
    #[inline]
    fn advance(&mut self) -> Result<(), Error> {
        self.schedule();
        limits::check("the number of tasks in one step", self.routes.tasks.len(), limits::TASKS_IN_A_STEP)?;
        if self.plan.has_gates {
            self.ran.clear();
            self.ran.extend(self.tasks.iter().filter(|_| self.draft.source.is_tasks()).map(|task| task.node));
        }
        mem::swap(&mut self.tasks, &mut self.routes.tasks);
        self.routes.tasks.clear();
        // Every slot has been emptied, and most steps are as wide as the last.
        if self.results.len() != self.tasks.len() || !self.draft.source.is_tasks() {
            self.results.clear();
            self.results.resize_with(self.tasks.len(), || None);
        }
        self.fired = None;
        self.step += 1;
        // Before the step's record, so that a fork from its checkpoint knows too.
        if self.plan.rules.on_cancel.is_some() || self.plan.rules.on_timeout.is_some() {
            self.note_if_diverted();
        }
        if let Some(records) = &mut self.records {
            restore::describe(&self.plan, &mut self.tasks, &mut self.draft.next)?;
            if !self.path.is_root() {
                (self.draft.path, self.draft.handoff) = (self.path.clone(), self.handoff.clone());
            }
            records.push(Record::Step(mem::take(&mut self.draft)));
        } else if !(self.draft.source.is_tasks() && self.draft.mark.is_empty() && self.draft.unmark.is_empty()) {
            self.draft = Step::default();
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn has_records(&self) -> bool {
        self.records.as_ref().is_some_and(|records| !records.is_empty())
    }

    /// Moves the records that it has made to the book.
    #[inline]
    pub(crate) fn write_to(&mut self, book: &mut Book) -> Result<(), Error> {
        self.records.as_mut().map_or(Ok(()), |records| book.write_all(records))
    }
}

/// Adds the update of `task`, which is one of `step`, to those before it.
#[inline]
fn combine<S: State>(
    plan: &Plan<S>,
    step: &[Task],
    task: &Task,
    combined: &mut S::Update,
    update: &mut S::Update,
) -> Result<(), Error> {
    merge::absorb::<S>(combined, update).map_err(|field| {
        let step = listed(step.iter().map(|task| plan.name_of(task.node)).collect::<BTreeSet<_>>());
        let problem = format!("it writes `{field}`, as does another task in the step of {step}");
        error!(Conflict, "{problem}: give the field a reducer, and overwrite it only alone")
            .in_node(plan.name_of(task.node))
    })
}
