//! Describing a graph.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::cache::Cache;
use super::draft::{Draft, Link, Setting};
use super::node::{Bound, InputType, Subgraph, payload, whole_state};
use super::plan::{Handler, NodePlan};
use super::route::{Payload, Routed};
use crate::Topic;
use crate::limits::TASKS_IN_A_STEP;
use crate::run::{Budgets, Hosts};
use crate::{
    Budget, Command, Error, Gate, Graph, Input, IntoNode, Name, Policy, Result, Route, State, Storable, dispatch,
};

/// Builds a [`Graph`]. Calls can come in any order, and `compile` reports every defect at once.
///
/// `D` is the type of the dependencies that nodes can take beside the state.
#[must_use = "call `compile` to get a graph"]
pub struct StateGraph<S: State, D = ()> {
    draft: Draft<S>,
    hosts: Hosts,
    deps: Arc<D>,
}

impl<S: State> StateGraph<S> {
    /// Starts a graph. Threads record its name, and only a graph of that name can run them.
    pub fn new(name: impl Into<Name>) -> Self {
        Self { draft: Draft::new(name.into()), hosts: Hosts::new(), deps: Arc::new(()) }
    }
}

impl<S: State> Graph<S> {
    /// A graph of `node` alone that can run this one's threads, under the same budgets.
    pub(crate) fn alone<Form: 'static>(
        &self,
        name: &str,
        node: impl IntoNode<S, Arc<S>, (), Form>,
    ) -> Result<Self, Error> {
        let mut graph = StateGraph::new(&self.plan.name).add_node(name, node).add_edge(crate::START, name);
        let (rules, own) = (&mut graph.draft.rules, &self.plan.rules);
        (rules.migrations, rules.budgets) = (own.migrations.clone(), own.budgets.clone());
        // It has this graph's name, so its shape must never be stored.
        Ok(Self { plan: graph.compile()?.plan, shape_saved: Arc::new(true.into()), ..self.clone() })
    }
}

fn names(names: impl IntoIterator<Item = impl Into<Name>>) -> Vec<Name> {
    names.into_iter().map(Into::into).collect()
}

impl<S: State, D: Send + Sync + 'static> StateGraph<S, D> {
    /// Gives the nodes added after this call a third argument, `Arc<E>`, for clients and pools. It is never stored.
    pub fn with_deps<E>(self, deps: E) -> StateGraph<S, E> {
        StateGraph { draft: self.draft, hosts: self.hosts, deps: Arc::new(deps) }
    }

    /// Adds a node that reads the state: an `async fn(Arc<S>, Ctx) -> Result<SUpdate>`, or any other [`IntoNode`].
    pub fn add_node<Form: 'static>(self, name: impl Into<Name>, node: impl IntoNode<S, Arc<S>, D, Form>) -> Self {
        self.add(name.into(), node, whole_state, None)
    }

    /// Adds a node that reads an input of its own, once for each [`dispatch`] or item of a `fan_out`.
    pub fn add_worker<I: Storable, Form: 'static>(
        self,
        name: impl Into<Name>,
        worker: impl IntoNode<S, I, D, Form>,
    ) -> Self {
        self.add(name.into(), worker, payload, Some(InputType::of::<I>()))
    }

    fn add<I, Form: 'static>(
        mut self,
        name: Name,
        node: impl IntoNode<S, I, D, Form>,
        select: impl Fn(Option<&Arc<S>>, Option<&dyn Payload>) -> I + Send + Sync + 'static,
        input: Option<InputType>,
    ) -> Self {
        let runner = Bound { node, deps: self.deps.clone(), select, form: PhantomData };
        self.draft.nodes.push(NodePlan::new(name, Box::new(runner), input));
        self
    }

    /// Adds a graph as a node. `enter` makes its input, and `leave` turns its final state into this graph's update.
    ///
    /// It writes to its root's thread, and its gates and questions pause the root.
    pub fn add_subgraph<C: State, In: Into<Input<C>>, R: Into<Command<S>>>(
        self,
        name: impl Into<Name>,
        graph: Graph<C>,
        enter: impl Fn(&S) -> In + Send + Sync + 'static,
        leave: impl Fn(C) -> R + Send + Sync + 'static,
    ) -> Self {
        let (name, shape) = (name.into(), graph.plan.shape.clone());
        let enter = move |state: Arc<S>| enter(&state).into();
        self.host(&name, &graph).add_node(&name, Subgraph { graph, enter, leave }).set(name, Setting::Subgraph(shape))
    }

    /// Adds a graph as a worker, which runs once for each dispatched input.
    pub fn add_subgraph_worker<I: Storable, C: State, In: Into<Input<C>>, R: Into<Command<S>>>(
        self,
        name: impl Into<Name>,
        graph: Graph<C>,
        enter: impl Fn(I) -> In + Send + Sync + 'static,
        leave: impl Fn(C) -> R + Send + Sync + 'static,
    ) -> Self {
        let (name, shape) = (name.into(), graph.plan.shape.clone());
        let enter = move |input: I| enter(input).into();
        self.host(&name, &graph)
            .add_worker::<I, _>(&name, Subgraph { graph, enter, leave })
            .set(name, Setting::Subgraph(shape))
    }

    /// Lets other processes find the nodes that a subgraph places.
    fn host<C: State>(mut self, node: &Name, graph: &Graph<C>) -> Self {
        if graph.has_placed_nodes() {
            self.hosts.push((node.clone(), Box::new(graph.clone())));
        }
        self
    }

    /// Runs `to` in the step after `from`. Several edges from one node run in parallel.
    pub fn add_edge(self, from: impl Into<Name>, to: impl Into<Name>) -> Self {
        self.link(Link::Edge { from: from.into(), to: to.into() })
    }

    /// Adds an edge from each of `nodes` to the next.
    pub fn add_sequence(self, nodes: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        names(nodes).windows(2).fold(self, |graph, pair| graph.add_edge(&pair[0], &pair[1]))
    }

    /// After `from`, which may be `START`, goes wherever `router` says: to one or more of `targets`.
    ///
    /// The router sees the step's starting state with its own node's update, and not those of parallel tasks.
    pub fn add_conditional_edges<R: Into<Route> + 'static>(
        self,
        from: impl Into<Name>,
        targets: impl IntoIterator<Item = impl Into<Name>>,
        router: impl Fn(&S) -> R + Send + Sync + 'static,
    ) -> Self {
        let route = Box::new(move |state: &S| Routed::of(router(state)));
        self.link(Link::Router { from: from.into(), targets: names(targets), route, fan_out: None })
    }

    /// After `from`, runs `worker` once for each item, in parallel. Their updates merge in the order of the items.
    ///
    /// With no items, the run carries on along the worker's edges, joins and routers.
    pub fn fan_out<Items: IntoIterator<Item: Storable>>(
        self,
        from: impl Into<Name>,
        worker: impl Into<Name>,
        items: impl Fn(&S) -> Items + Send + Sync + 'static,
    ) -> Self {
        let worker = worker.into();
        let (targets, fan_out) = (vec![worker.clone()], Some(InputType::of::<Items::Item>()));
        let route = Box::new(move |state: &S| {
            let items = items(state).into_iter().take(TASKS_IN_A_STEP + 1);
            Routed::of(Route::from_iter(items.map(|item| dispatch(worker.clone(), item))))
        });
        self.link(Link::Router { from: from.into(), targets, route, fan_out })
    }

    /// Runs `to` once all of `from` have finished, in whichever steps. A run that ends with only some of them fails.
    pub fn add_join(self, from: impl IntoIterator<Item = impl Into<Name>>, to: impl Into<Name>) -> Self {
        self.link(Link::Join { from: names(from), to: to.into() })
    }

    /// Declares where `node` may go with [`Command::goto`].
    pub fn may_goto(self, node: impl Into<Name>, targets: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        self.link(Link::Goto { from: node.into(), targets: names(targets) })
    }

    /// Makes `node`, once reached, wait until nothing else can run. It then runs once.
    pub fn defer(self, node: impl Into<Name>) -> Self {
        self.set(node, Setting::Deferred)
    }

    /// Puts a gate on `node`. It can have one before it and one after.
    pub fn gate(self, node: impl Into<Name>, gate: Gate<S>) -> Self {
        self.set(node, Setting::Gate(gate))
    }

    /// Short for `gate(node, Gate::before())`.
    pub fn interrupt_before(self, node: impl Into<Name>) -> Self {
        self.gate(node, Gate::before())
    }

    /// Short for `gate(node, Gate::after())`.
    pub fn interrupt_after(self, node: impl Into<Name>) -> Self {
        self.gate(node, Gate::after())
    }

    /// Sets the retries, timeout and concurrency of `node`.
    pub fn policy(self, node: impl Into<Name>, policy: Policy) -> Self {
        self.set(node, Setting::Policy(policy))
    }

    /// In a [fleet](crate::Worker::fleet), runs the tasks of `node` in the processes that serve `queue`. Anywhere else
    /// they run in place.
    ///
    /// The thread's owner still records all that they do. In a fleet, such a node cannot [`receive`](crate::Ctx::receive)
    /// or make a SQL step.
    pub fn place(self, node: impl Into<Name>, queue: impl Into<Name>) -> Self {
        self.policy(node, Policy { queue: Some(queue.into()), ..Policy::new() })
    }

    /// Sets the policy for whatever a node's own leaves unset. Subgraphs keep their own defaults.
    pub fn default_policy(mut self, policy: Policy) -> Self {
        self.draft.default_policy = policy;
        self
    }

    /// Handles the error of `node` once its retries are spent. The handler's result stands in for the node's.
    ///
    /// The node's edges fire unless the handler goes to one of `targets`. The nodes that follow find the error in
    /// [`Ctx::cause`](crate::Ctx::cause). A handler that returns an error fails the run.
    pub fn on_error<R: Into<Command<S>>, const N: usize>(
        self,
        node: impl Into<Name>,
        targets: [&str; N],
        handler: impl Fn(&S, Error) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        self.set(node, Setting::Handler(Handler::new(names(targets), handler)))
    }

    /// Like `on_error`, for every node that has no handler of its own, except `targets` and the nodes that follow
    /// them only after something has gone wrong.
    ///
    /// A `goto` of this handler's is in place of all pending work, once the step's other tasks have finished. So is any
    /// handler's `goto` to the graph's `on_cancel` or `on_timeout` node.
    pub fn on_any_error<R: Into<Command<S>>, const N: usize>(
        mut self,
        targets: [&str; N],
        handler: impl Fn(&S, Error) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        self.draft.default_handler = Some(Handler { is_default: true, ..Handler::new(names(targets), handler) });
        self
    }

    /// Reuses a result of `node` for `lifetime`, across all threads, wherever `key` gives the same value.
    ///
    /// `key` reads the state, or a worker's input, and must cover all that the result depends on. The 1,024 most
    /// recently used results are kept, in this process. A task that has paused neither uses nor leaves one.
    pub fn cache<I: Storable, K: Serialize>(
        self,
        node: impl Into<Name>,
        lifetime: Duration,
        key: impl Fn(&I) -> K + Send + Sync + 'static,
    ) -> Self {
        self.set(node, Setting::Cache(Cache::new(lifetime, key)))
    }

    /// Sets how many steps a run may take, counted across its pauses. The default is 1,000.
    pub fn step_limit(mut self, steps: u64) -> Self {
        self.draft.rules.step_limit = steps;
        self
    }

    /// Gives each run this long, pauses included. [`Call::deadline`](crate::Call::deadline) sets it for one run.
    ///
    /// At the deadline the run's tasks are dropped and it ends as timed out, unless the graph has `on_timeout`.
    pub fn deadline(mut self, within: Duration) -> Self {
        self.draft.rules.deadline = Some(within);
        self
    }

    /// Where a run goes at its deadline, in place of all its pending work.
    ///
    /// A step that is under way first finishes, fails or pauses, so that `node` finds each finished node's update in
    /// the state. A node that pauses or fails leaves none, so give each effect that may need undoing a node of its own.
    pub fn on_timeout(mut self, node: impl Into<Name>) -> Self {
        self.draft.rules.on_timeout = Some(node.into());
        self
    }

    /// Like `on_timeout`, for [`cancel`](crate::StoredThread::cancel) on a thread of this graph.
    ///
    /// Once anything has gone wrong and sent the run to either node, its deadline is lifted, a cancel simply stops it,
    /// and a handler that would send it there again fails it. A subgraph with such a node goes there before its caller does.
    pub fn on_cancel(mut self, node: impl Into<Name>) -> Self {
        self.draft.rules.on_cancel = Some(node.into());
        self
    }

    /// Limits what each run may use, with all the graphs that it calls. As a subgraph, it limits each call.
    ///
    /// A step or a call that finds no room fails the run as `OverBudget`, unless the graph has `on_over_budget`. No
    /// retry policy or error handler sees that error. A second call adds to the limits, or replaces those of a kind.
    pub fn budget(self, budget: Budget) -> Self {
        self.with_budgets(budget, Budget::new())
    }

    /// Like `budget`, for all that a thread uses in its life.
    pub fn thread_budget(self, budget: Budget) -> Self {
        self.with_budgets(Budget::new(), budget)
    }

    fn with_budgets(mut self, run: Budget, thread: Budget) -> Self {
        let old = self.draft.rules.budgets.take().and_then(Arc::into_inner).unwrap_or_default();
        let (run, thread) = (old.run.and(run), old.thread.and(thread));
        let limits = !run.limits().is_empty() || !thread.limits().is_empty();
        self.draft.rules.budgets = limits.then(|| Arc::new(Budgets { run, thread }));
        self
    }

    /// Where a run goes, in place of all its pending work, when this graph's budget or a subgraph's is used up.
    ///
    /// `node` finds the [`Overrun`](crate::Overrun) in its `ctx.cause()`. From then on this graph's limits on steps and
    /// time are lifted, the others hold, and a second overrun fails the run.
    pub fn on_over_budget(mut self, node: impl Into<Name>) -> Self {
        self.draft.rules.on_over_budget = Some(node.into());
        self
    }

    /// Says how to bring a stored state up to `version`, counting from 1. The highest is the graph's own version.
    ///
    /// A migration runs when a thread of an older version is next read, and is stored when it is next written. Like
    /// an edit, it voids approvals. A field that was only added, with `#[serde(default)]`, needs none.
    pub fn migration(
        mut self,
        version: u32,
        migrate: impl Fn(&mut serde_json::Map<String, serde_json::Value>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.draft.rules.migrations.push((version, Arc::new(migrate)));
        self
    }

    /// Lets threads that wait at a node by its `old` name carry on at `new`.
    pub fn alias(mut self, old: impl Into<Name>, new: impl Into<Name>) -> Self {
        self.draft.rules.aliases.insert(old.into(), new.into());
        self
    }

    /// Starts a new thread for each message that is published to `topic` once a [`Worker`](crate::Worker) has had
    /// this graph.
    pub fn subscribe<T: Storable, In: Into<Input<S>>>(
        mut self,
        topic: &Topic<T>,
        input: impl Fn(T) -> In + Send + Sync + 'static,
    ) -> Self {
        let start = move |message: &crate::json::Json| message.decode().map(|message| input(message).into());
        self.draft.rules.subscriptions.push((topic.name().into(), Box::new(start)));
        self
    }

    /// Checks the graph. The error lists every defect: unknown or unreachable nodes, loops with no way out, and so on.
    pub fn compile(self) -> Result<Graph<S>, Error> {
        let hosts = (!self.hosts.is_empty()).then(|| Arc::new(self.hosts));
        self.draft.compile().map(|plan| Graph { hosts, ..Graph::new(plan) })
    }

    fn link(mut self, link: Link<S>) -> Self {
        self.draft.links.push(link);
        self
    }

    fn set(mut self, node: impl Into<Name>, setting: Setting<S>) -> Self {
        self.draft.settings.push((node.into(), setting));
        self
    }
}
