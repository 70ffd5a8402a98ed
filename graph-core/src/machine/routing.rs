//! From finished tasks to the next step's: edges, routers, joins and deferred nodes.

use std::any::Any;
use std::mem;
use std::sync::Arc;

use super::{Detour, Machine, Task};
use crate::error::{error, guard};
use crate::graph::plan::{Exits, NodeId, Plan, Router};
use crate::graph::route::{Payload, Routed};
use crate::log::Mark;
use crate::name::listed;
use crate::{Cause, END, Error, Name, Route, START, State, Target};

/// Where a step's tasks lead.
#[derive(Default)]
pub(super) struct Routes {
    pub(super) tasks: Vec<Task>,
    /// Joins, each with a source that has reached it.
    arrivals: Vec<(usize, NodeId)>,
    handoff: Vec<Name>,
    /// Where error handlers send the whole run, in place of every other route.
    escape: Option<Vec<Task>>,
}

impl Routes {
    /// Leaves a finished task, by its goto or else by its edges.
    #[inline]
    pub(super) fn leave<S: State>(
        &mut self,
        plan: &Plan<S>,
        node: NodeId,
        detour: Option<Box<Detour>>,
        state: &S,
    ) -> Result<(), Error> {
        let Some(detour) = detour else { return self.follow(plan, Some(node), state, None) };
        let Some(goto) = detour.goto else { return self.follow(plan, Some(node), state, detour.handled.as_ref()) };
        let is_graphs = plan.nodes[node].handler.as_ref().is_some_and(|handler| handler.is_default);
        let escapes = detour.handled.is_some() && (is_graphs || goto.iter().any(|task| plan.cleans_up(task.node)));
        if escapes && detour.handoff.is_empty() { self.escape.get_or_insert_default() } else { &mut self.tasks }
            .extend(goto);
        self.handoff.extend(detour.handoff);
        Ok(())
    }

    /// Follows the edges, joins and routers of `from`, or of `START`.
    #[inline]
    pub(super) fn follow<S: State>(
        &mut self,
        plan: &Plan<S>,
        from: Option<NodeId>,
        state: &S,
        cause: Option<&Arc<Cause>>,
    ) -> Result<(), Error> {
        let exits = from.map_or(&plan.start, |node| &plan.nodes[node].exits);
        self.follow_fixed(exits, from, cause);
        exits.routers.iter().try_for_each(|router| self.route(plan, from, router, state, cause))
    }

    #[inline]
    fn route<S: State>(
        &mut self,
        plan: &Plan<S>,
        from: Option<NodeId>,
        router: &Router<S>,
        state: &S,
        cause: Option<&Arc<Cause>>,
    ) -> Result<(), Error> {
        let routed = guard("its router", || (router.route)(state)).and_then(|routed| match routed {
            Routed::To(name) => add_task(plan, name, None, &router.targets, cause, &mut self.tasks),
            Routed::Along(route) if router.fans_out && route.0.is_empty() => {
                self.pass_over(plan, router.targets[0], state, cause)
            }
            Routed::Along(route) => resolve(plan, *route, &router.targets, cause, &mut self.tasks),
        });
        routed.map_err(|error| error.in_node(from.map_or(&Name::new_static(START), |node| plan.name_of(node))))
    }

    /// Goes on from a worker that had no items. Its own fan-outs are for each of its tasks, so they are left out.
    #[inline(never)]
    fn pass_over<S: State>(
        &mut self,
        plan: &Plan<S>,
        worker: NodeId,
        state: &S,
        cause: Option<&Arc<Cause>>,
    ) -> Result<(), Error> {
        let exits = &plan.nodes[worker].exits;
        self.follow_fixed(exits, Some(worker), cause);
        let mut routers = exits.routers.iter().filter(|router| !router.fans_out);
        routers.try_for_each(|router| self.route(plan, Some(worker), router, state, cause))
    }

    #[inline]
    fn follow_fixed<S>(&mut self, exits: &Exits<S>, from: Option<NodeId>, cause: Option<&Arc<Cause>>) {
        for &node in &exits.edges {
            // A fan-out's tasks all lead to the same node, which needs to be listed once.
            if cause.is_some() || self.tasks.last().is_none_or(|last| last.node != node) {
                self.tasks.push(Task { node, input: None, cause: cause.cloned() });
            }
        }
        if let Some(from) = from.filter(|_| !exits.joins.is_empty()) {
            self.arrivals.extend(exits.joins.iter().map(|&join| (join, from)));
        }
    }
}

/// Checks a route against its declared targets, and adds its tasks.
pub(super) fn resolve<S: State>(
    plan: &Plan<S>,
    route: Route,
    declared: &[NodeId],
    cause: Option<&Arc<Cause>>,
    tasks: &mut Vec<Task>,
) -> Result<(), Error> {
    tasks.reserve(route.0.len());
    route.0.into_iter().try_for_each(|Target { node, input }| add_task(plan, &node, input, declared, cause, tasks))
}

#[inline(always)]
fn add_task<S: State>(
    plan: &Plan<S>,
    name: &str,
    input: Option<Arc<dyn Payload>>,
    declared: &[NodeId],
    cause: Option<&Arc<Cause>>,
    tasks: &mut Vec<Task>,
) -> Result<(), Error> {
    let sent = input.as_deref().map(|input| (input as &dyn Any).type_id());
    match plan.find_among(declared, name) {
        Some(node) if plan.nodes[node].input.map(|input| input.id) == sent => {
            tasks.push(Task { node, input, cause: cause.cloned() });
        }
        None if name == END && sent.is_none() => {}
        found => return Err(invalid(plan, name, input.as_deref(), found, declared)),
    }
    Ok(())
}

#[cold]
fn invalid<S: State>(
    plan: &Plan<S>,
    name: &str,
    sent: Option<&dyn Payload>,
    found: Option<NodeId>,
    declared: &[NodeId],
) -> Error {
    let name = name.escape_debug();
    let Some(node) = found else {
        let declared = listed(declared.iter().map(|&node| plan.name_of(node)));
        return error!(InvalidRoute, "it leads to `{name}`, which is not among its declared targets ({declared})");
    };
    match (plan.nodes[node].input, sent) {
        (Some(input), Some(sent)) => {
            error!(InvalidRoute, "it sends `{sent:?}` to `{name}`, which takes `{}`", input.name)
        }
        (Some(input), None) => error!(InvalidRoute, "worker `{name}` needs a `{}`: use `dispatch`", input.name),
        (None, _) => error!(InvalidRoute, "it dispatches to `{name}`, which is no worker: use `add_worker`"),
    }
}

impl<S: State> Machine<S> {
    /// Settles which of the routes run next, in their merge order, and notes what is left waiting.
    #[inline]
    pub(super) fn schedule(&mut self) {
        if let Some(tasks) = self.routes.escape.take() {
            self.keep_only(tasks);
        }
        if !self.joins.is_empty() || !self.routes.arrivals.is_empty() {
            self.count_joins();
        }
        let routes = &mut self.routes;
        if !routes.handoff.is_empty() {
            self.handoff = mem::take(&mut routes.handoff);
            return routes.tasks.clear();
        }
        if routes.tasks.len() > 1 {
            // The sort is stable, so dispatches keep their order. Of a node's duplicates, one with a cause stays.
            routes
                .tasks
                .sort_by_key(|task| task.input.is_none().then_some((task.node, task.cause.is_none())).ok_or(()));
            routes.tasks.dedup_by(|task, kept| task.input.is_none() && task.node == kept.node);
        }
        if !self.deferred.is_empty() || routes.tasks.iter().any(|task| self.plan.nodes[task.node].deferred) {
            self.defer();
        }
    }

    #[cold]
    fn keep_only(&mut self, tasks: Vec<Task>) {
        self.routes = Routes { tasks, ..Routes::default() };
        let (plan, unmark) = (&*self.plan, &mut self.draft.unmark);
        for (join, arrived) in mem::take(&mut self.joins) {
            unmark.extend(arrived.into_iter().map(|from| join_mark(plan, join, from)));
        }
        unmark.extend(mem::take(&mut self.deferred).iter().map(|(&node, cause)| deferred_mark(plan, node, cause)));
    }

    fn count_joins(&mut self) {
        let (plan, routes, step) = (&*self.plan, &mut self.routes, &mut self.draft);
        let mark = |join, from| join_mark(plan, join, from);
        for &join in self.tasks.iter().flat_map(|task| &plan.nodes[task.node].joined_by) {
            if self.joins.get(&join).is_some_and(|arrived| arrived.len() == plan.joins[join].from.len()) {
                step.unmark.extend(self.joins.remove(&join).into_iter().flatten().map(|from| mark(join, from)));
            }
        }
        for (join, from) in routes.arrivals.drain(..) {
            let arrived = self.joins.entry(join).or_default();
            if arrived.insert(from) {
                step.mark.push(mark(join, from));
                if arrived.len() == plan.joins[join].from.len() {
                    routes.tasks.push(Task { node: plan.joins[join].to, input: None, cause: None });
                }
            }
        }
    }

    fn defer(&mut self) {
        let (plan, tasks, step) = (&*self.plan, &mut self.routes.tasks, &mut self.draft);
        let mark = |node, cause: &_| deferred_mark(plan, node, cause);
        let mut reached: Vec<_> = tasks.extract_if(.., |task| plan.nodes[task.node].deferred).collect();
        reached.retain(|task| !self.deferred.contains_key(&task.node));
        if tasks.is_empty() {
            step.unmark.extend(self.deferred.iter().map(|(&node, cause)| mark(node, cause)));
        } else {
            step.mark.extend(reached.iter().map(|task| mark(task.node, &task.cause)));
        }
        self.deferred.extend(reached.into_iter().map(|task| (task.node, task.cause)));
        if tasks.is_empty() {
            tasks.extend(mem::take(&mut self.deferred).into_iter().map(|(node, cause)| Task {
                node,
                input: None,
                cause,
            }));
        }
    }

    /// A run that ends while a join waits has skipped that join's target, which must not pass for success.
    pub(super) fn check_joins(&self) -> Result<(), Error> {
        let Some((&join, arrived)) = self.joins.first_key_value().filter(|_| self.handoff.is_empty()) else {
            return Ok(());
        };
        let join = &self.plan.joins[join];
        let missing =
            listed(join.from.iter().filter(|from| !arrived.contains(from)).map(|&from| self.plan.name_of(from)));
        let remedy = "if that may be skipped, use plain edges to a deferred node";
        Err(error!(StuckJoin, "the run ended while this join waited for {missing}; {remedy}")
            .in_node(self.plan.name_of(join.to)))
    }
}

fn join_mark<S: State>(plan: &Plan<S>, join: usize, from: NodeId) -> Mark {
    let join = &plan.joins[join];
    Mark::Join { to: plan.name_of(join.to).clone(), nth: join.nth, from: plan.name_of(from).clone() }
}

fn deferred_mark<S: State>(plan: &Plan<S>, node: NodeId, cause: &Option<Arc<Cause>>) -> Mark {
    Mark::Deferred { node: plan.name_of(node).clone(), cause: cause.as_deref().cloned() }
}
