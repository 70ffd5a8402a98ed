//! A compiled graph: everything is resolved to indexes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::cache::Cache;
use super::node::{InputType, Runner};
use super::route::Routed;
use crate::json::Json;
use crate::run::{Budgets, Pace};
use crate::{Command, Error, Gate, Input, Name, Policy, Result, Shape, State};

/// A node's place in `Plan::nodes`. Nodes are sorted by name, so ids sort as names do.
pub(crate) type NodeId = usize;

pub(crate) struct Plan<S: State> {
    pub(crate) name: Name,
    pub(crate) nodes: Vec<NodePlan<S>>,
    pub(crate) start: Exits<S>,
    pub(crate) joins: Vec<Join>,
    pub(crate) rules: Rules<S>,
    pub(crate) has_gates: bool,
    pub(crate) shape: Arc<Shape>,
}

/// The settings of a graph as a whole.
pub(crate) struct Rules<S: State> {
    pub(crate) step_limit: u64,
    pub(crate) deadline: Option<Duration>,
    pub(crate) on_timeout: Option<Name>,
    pub(crate) on_cancel: Option<Name>,
    pub(crate) budgets: Option<Arc<Budgets>>,
    pub(crate) on_over_budget: Option<Name>,
    /// By the version that each leads to.
    pub(crate) migrations: Vec<(u32, Migration)>,
    /// Old names of nodes, each with the present one.
    pub(crate) aliases: HashMap<Name, Name>,
    /// By topic.
    pub(crate) subscriptions: Vec<(Name, Subscription<S>)>,
}

pub(crate) type Migration = Arc<dyn Fn(&mut serde_json::Map<String, serde_json::Value>) -> Result<()> + Send + Sync>;
pub(crate) type Subscription<S> = Box<dyn Fn(&Json) -> serde_json::Result<Input<S>> + Send + Sync>;

impl<S: State> Default for Rules<S> {
    fn default() -> Self {
        let (deadline, on_timeout, on_cancel, budgets, on_over_budget, migrations, aliases, subscriptions) =
            Default::default();
        Self {
            step_limit: 1_000,
            deadline,
            on_timeout,
            on_cancel,
            budgets,
            on_over_budget,
            migrations,
            aliases,
            subscriptions,
        }
    }
}

pub(crate) struct NodePlan<S: State> {
    pub(crate) name: Name,
    pub(crate) runner: Box<dyn Runner<S>>,
    /// Set for a worker.
    pub(crate) input: Option<InputType>,
    pub(crate) exits: Exits<S>,
    /// Where the node or its handler may jump. Sorted.
    pub(crate) gotos: Vec<NodeId>,
    /// The joins that lead to this node.
    pub(crate) joined_by: Vec<usize>,
    pub(crate) deferred: bool,
    pub(crate) pace: Pace,
    /// Indexed by `Side`.
    pub(crate) gates: [Option<Gate<S>>; 2],
    pub(crate) policy: Policy,
    pub(crate) handler: Option<Handler<S>>,
    pub(crate) cache: Option<Cache<S>>,
    pub(crate) subgraph: Option<Arc<Shape>>,
}

/// What follows a node, or the start.
pub(crate) struct Exits<S> {
    pub(crate) edges: Vec<NodeId>,
    pub(crate) routers: Vec<Router<S>>,
    pub(crate) joins: Vec<usize>,
}

pub(crate) type RouteFn<S> = Box<dyn Fn(&S) -> Routed + Send + Sync>;

pub(crate) struct Router<S> {
    pub(crate) route: RouteFn<S>,
    /// Sorted.
    pub(crate) targets: Vec<NodeId>,
    /// Whether `targets` holds the one worker of a fan-out.
    pub(crate) fans_out: bool,
}

pub(crate) struct Join {
    /// Sorted.
    pub(crate) from: Vec<NodeId>,
    pub(crate) to: NodeId,
    /// Its place in the target's `joined_by`, by which the log knows it.
    pub(crate) nth: usize,
}

type HandleFn<S> = Arc<dyn Fn(&S, Error) -> Result<Command<S>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Handler<S: State> {
    pub(crate) targets: Vec<Name>,
    pub(crate) handle: HandleFn<S>,
    /// It is the whole graph's, from `on_any_error`.
    pub(crate) is_default: bool,
}

impl<S: State> Plan<S> {
    pub(crate) fn find(&self, name: &str) -> Option<NodeId> {
        self.nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok()
    }

    /// Finds `name` among a sorted list of declared targets.
    #[inline]
    pub(crate) fn find_among(&self, targets: &[NodeId], name: &str) -> Option<NodeId> {
        match targets {
            [_] | [_, _] | [_, _, _] => targets.iter().copied().find(|&target| self.nodes[target].name == name),
            _ => self.find(name).filter(|node| targets.binary_search(node).is_ok()),
        }
    }

    /// Whether it is the graph's `on_cancel` or `on_timeout` node.
    pub(crate) fn cleans_up(&self, node: NodeId) -> bool {
        [&self.rules.on_cancel, &self.rules.on_timeout].iter().any(|it| it.as_ref() == Some(self.name_of(node)))
    }

    pub(crate) fn version(&self) -> u32 {
        self.rules.migrations.last().map_or(0, |(version, _)| *version)
    }

    pub(crate) fn name_of(&self, node: NodeId) -> &Name {
        &self.nodes[node].name
    }
}

impl<S: State> NodePlan<S> {
    pub(super) fn new(name: Name, runner: Box<dyn Runner<S>>, input: Option<InputType>) -> Self {
        Self {
            name,
            runner,
            input,
            exits: Exits::default(),
            gotos: Vec::new(),
            joined_by: Vec::new(),
            deferred: false,
            pace: Pace::default(),
            gates: [None, None],
            policy: Policy::new(),
            handler: None,
            cache: None,
            subgraph: None,
        }
    }

    /// Whether a task is just one call of the node.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        let Policy { retry, timeout, queue, .. } = &self.policy;
        retry.is_none() && timeout.is_none() && queue.is_none() && self.handler.is_none() && self.cache.is_none()
    }
}

impl<S> Default for Exits<S> {
    fn default() -> Self {
        Self { edges: Vec::new(), routers: Vec::new(), joins: Vec::new() }
    }
}

impl<S: State> Handler<S> {
    pub(super) fn new<R: Into<Command<S>>>(
        targets: Vec<Name>,
        handler: impl Fn(&S, Error) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        Self { targets, handle: Arc::new(move |state, error| handler(state, error).map(Into::into)), is_default: false }
    }
}
