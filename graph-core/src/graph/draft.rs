//! A graph as it was described, and its resolution into a plan.

use std::any::TypeId;
use std::collections::HashSet;
use std::sync::Arc;

use hashlink::LinkedHashSet;

use super::cache::Cache;
use super::check;
use super::node::InputType;
use super::plan::{Exits, Handler, Join, NodeId, NodePlan, Plan, RouteFn, Router, Rules};
use crate::error::error;
use crate::limits::check_name;
use crate::{END, Edge, EdgeKind, Error, Gate, Name, NodeShape, Policy, START, Shape, Side, State};

pub(super) struct Draft<S: State> {
    name: Name,
    pub(super) nodes: Vec<NodePlan<S>>,
    pub(super) links: Vec<Link<S>>,
    pub(super) settings: Vec<(Name, Setting<S>)>,
    pub(super) default_policy: Policy,
    pub(super) default_handler: Option<Handler<S>>,
    pub(super) rules: Rules<S>,
}

pub(super) enum Link<S> {
    Edge { from: Name, to: Name },
    Router { from: Name, targets: Vec<Name>, route: RouteFn<S>, fan_out: Option<InputType> },
    Join { from: Vec<Name>, to: Name },
    Goto { from: Name, targets: Vec<Name> },
}

pub(super) enum Setting<S: State> {
    Deferred,
    Gate(Gate<S>),
    Policy(Policy),
    Handler(Handler<S>),
    Cache(Cache<S>),
    Subgraph(Arc<Shape>),
}

impl<S: State> Draft<S> {
    pub(super) fn new(name: Name) -> Self {
        let (nodes, links, settings) = Default::default();
        Self {
            name,
            nodes,
            links,
            settings,
            default_policy: Policy::new(),
            default_handler: None,
            rules: Rules::default(),
        }
    }

    pub(super) fn compile(self) -> Result<Plan<S>, Error> {
        let Self { name, mut nodes, links, settings, default_policy, default_handler, mut rules } = self;
        rules.migrations.sort_by_key(|(version, _)| *version);
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let (start, joins, shape) = Default::default();
        let plan = Plan { name, nodes, start, joins, rules, has_gates: false, shape };
        let mut resolver = Resolver { plan, edges: Vec::new(), routers: 0, defects: LinkedHashSet::new() };
        resolver.check_names();
        resolver.check_rules();
        links.into_iter().for_each(|link| resolver.link(link));
        settings.into_iter().for_each(|(node, setting)| resolver.set(&node, setting));
        let spared = default_handler.as_ref().map(|handler| resolver.spared_by(handler));
        for node in 0..resolver.plan.nodes.len() {
            let is_spared = spared.as_ref().is_some_and(|spared| spared.contains(resolver.plan.name_of(node)));
            resolver.complete(node, &default_policy, default_handler.as_ref().filter(|_| !is_spared));
        }
        resolver.finish()
    }
}

struct Resolver<S: State> {
    plan: Plan<S>,
    edges: Vec<Edge>,
    routers: usize,
    defects: LinkedHashSet<String>,
}

impl<S: State> Resolver<S> {
    fn defect(&mut self, defect: String) {
        self.defects.get_or_insert(defect);
    }

    fn check_names(&mut self) {
        let nodes = &mut self.plan.nodes;
        let twice = nodes.windows(2).filter(|pair| pair[0].name == pair[1].name);
        self.defects.extend(twice.map(|pair| format!("node `{}` is added twice", pair[0].name)));
        nodes.dedup_by(|a, b| a.name == b.name);
        let reserved = nodes.extract_if(.., |node| ["", START, END].contains(&node.name.as_str()));
        self.defects.extend(reserved.map(|node| format!("a node cannot be named `{}`", node.name)));
        self.defects.extend(check_name("a graph's name", &self.plan.name).err().map(|error| error.to_string()));
    }

    fn check_rules(&mut self) {
        let Rules { on_timeout, on_cancel, on_over_budget, migrations, aliases, subscriptions, .. } = &self.plan.rules;
        if let Some((expected, _)) = (1..).zip(migrations).find(|(expected, (version, _))| expected != version) {
            self.defects.insert(format!("migrations count from 1, and number {expected} is missing or out of place"));
        }
        let misfits =
            aliases.iter().filter(|(old, new)| self.plan.find(old).is_some() || self.plan.find(new).is_none());
        self.defects
            .extend(misfits.map(|(old, new)| format!("an alias needs `{new}` to be a node, and `{old}` not to be")));
        for (position, (topic, _)) in subscriptions.iter().enumerate() {
            let twice = subscriptions[..position].iter().any(|(earlier, _)| earlier == topic);
            self.defects.extend(twice.then(|| format!("the graph subscribes to `{topic}` twice")));
        }
        self.diversions(
            &START.into(),
            [
                (on_timeout.clone(), EdgeKind::Timeout),
                (on_cancel.clone(), EdgeKind::Cancel),
                (on_over_budget.clone(), EdgeKind::OverBudget),
            ],
        );
    }

    fn diversions<const N: usize>(&mut self, from: &Name, targets: [(Option<Name>, EdgeKind); N]) {
        for (to, kind) in targets {
            to.and_then(|to| self.target(from, &to, kind));
        }
    }

    fn node(&mut self, name: &Name, role: impl FnOnce() -> String) -> Option<NodeId> {
        let found = self.plan.find(name);
        if found.is_none() {
            self.defect(format!("`{name}`, {}, is not a node", role()));
        }
        found
    }

    fn exits(&mut self, from: &Name) -> Option<&mut Exits<S>> {
        if *from == START {
            return Some(&mut self.plan.start);
        }
        self.node(from, || "where an edge starts".into()).map(|node| &mut self.plan.nodes[node].exits)
    }

    /// Draws an edge, and resolves its target unless that is `END`.
    fn target(&mut self, from: &Name, to: &Name, kind: EdgeKind) -> Option<NodeId> {
        self.edges.push(Edge { from: from.clone(), to: to.clone(), kind });
        let target = (*to != END).then(|| self.node(to, || format!("which `{from}` leads to")))??;
        if self.plan.nodes[target].input.is_some()
            && !matches!(kind, EdgeKind::Conditional(_) | EdgeKind::FanOut | EdgeKind::Goto | EdgeKind::Error)
        {
            self.defect(format!(
                "worker `{to}` needs an input, which `{from}` does not give: use `fan_out` or `dispatch`"
            ));
        }
        Some(target)
    }

    fn targets(&mut self, from: &Name, targets: &[Name], kind: EdgeKind) -> Vec<NodeId> {
        sorted(targets.iter().filter_map(|to| self.target(from, to, kind)).collect())
    }

    fn link(&mut self, link: Link<S>) {
        match link {
            Link::Edge { from, to } => {
                let target = self.target(&from, &to, EdgeKind::Plain);
                self.exits(&from).into_iter().for_each(|exits| exits.edges.extend(target));
            }
            Link::Router { from, targets, route, fan_out } => self.router(&from, &targets, route, fan_out),
            Link::Join { from, to } => self.join(&from, &to),
            Link::Goto { from, targets } => {
                let targets = self.targets(&from, &targets, EdgeKind::Goto);
                if let Some(node) = self.node(&from, || "given to `may_goto`".into()) {
                    self.plan.nodes[node].gotos.extend(targets);
                }
            }
        }
    }

    fn router(&mut self, from: &Name, names: &[Name], route: RouteFn<S>, fan_out: Option<InputType>) {
        self.routers += 1;
        let kind = if fan_out.is_some() { EdgeKind::FanOut } else { EdgeKind::Conditional(self.routers) };
        let targets = self.targets(from, names, kind);
        if names.is_empty() {
            self.defect(format!("the router after `{from}` declares no targets"));
        }
        if let Some(sent) = fan_out {
            let input = targets.first().and_then(|&worker| self.plan.nodes[worker].input);
            let problem = match input {
                Some(input) if input.id != sent.id => Some(format!("takes `{}`", input.name)),
                None if !targets.is_empty() || names[0] == END => Some("is no worker: use `add_worker`".into()),
                _ => None,
            };
            self.defects
                .extend(problem.map(|it| format!("`{from}` fans out `{}` to `{}`, which {it}", sent.name, names[0])));
        }
        if let Some(exits) = self.exits(from) {
            exits.routers.push(Router { route, targets, fans_out: fan_out.is_some() });
        }
    }

    fn join(&mut self, sources: &[Name], to: &Name) {
        if sources.is_empty() {
            self.defect(format!("the join at `{to}` has no sources"));
        }
        let target = sources.iter().fold(None, |_, from| self.target(from, to, EdgeKind::Join));
        let from =
            sorted(sources.iter().filter_map(|from| self.node(from, || format!("which `{to}` joins"))).collect());
        let Some(to) = target else { return };
        let Plan { nodes, joins, .. } = &mut self.plan;
        from.iter().for_each(|&source| nodes[source].exits.joins.push(joins.len()));
        nodes[to].joined_by.push(joins.len());
        joins.push(Join { from, to, nth: nodes[to].joined_by.len() - 1 });
    }

    fn set(&mut self, name: &Name, setting: Setting<S>) {
        let Some(id) = self.node(name, || "which has a gate or a setting".into()) else { return };
        if let Setting::Gate(gate) = &setting {
            self.diversions(
                name,
                [(gate.on_reject.clone(), EdgeKind::Reject), (gate.on_timeout.clone(), EdgeKind::Timeout)],
            );
            if gate.on_timeout.is_some() && gate.deadline.is_none() {
                self.defect(format!("the gate at `{name}` has `on_timeout` but no `deadline`"));
            }
            // Otherwise the run would end without the cleaning up that its author expects after any timeout.
            if gate.deadline.is_some() && gate.on_timeout.is_none() && self.plan.rules.on_timeout.is_some() {
                let reason = "the graph's covers only the run's own deadline";
                self.defect(format!("the gate at `{name}` needs an `on_timeout` of its own: {reason}"));
            }
        }
        let node = &mut self.plan.nodes[id];
        let defect = match setting {
            Setting::Deferred => {
                node.deferred = true;
                node.input.map(|_| "is a worker, and only a node reached by name can be deferred".into())
            }
            Setting::Gate(gate) => {
                node.gates[gate.side as usize].replace(gate).map(|_| "has two gates on one side".into())
            }
            Setting::Policy(policy) => {
                node.policy = policy.or(&node.policy);
                None
            }
            Setting::Handler(handler) => node.handler.replace(handler).map(|_| "has two error handlers".into()),
            Setting::Cache(cache) => {
                let (reads, takes) = (cache.reads, node.input.map_or(TypeId::of::<S>(), |input| input.id));
                node.cache = Some(cache);
                (reads.id != takes).then(|| format!("does not read `{}`, as its cache key does", reads.name))
            }
            Setting::Subgraph(shape) => {
                node.subgraph = Some(shape);
                None
            }
        };
        self.defects.extend(defect.map(|defect: String| format!("node `{name}` {defect}")));
    }

    /// Applies the graph's defaults to a node.
    /// An error on the way from the graph's handler would otherwise lead back there, and repeat its effects.
    fn spared_by(&self, handler: &Handler<S>) -> HashSet<Name> {
        let mut edges = self.edges.clone();
        for node in &self.plan.nodes {
            let targets = node.handler.iter().flat_map(|own| &own.targets);
            edges.extend(targets.map(|to| Edge { from: node.name.clone(), to: to.clone(), kind: EdgeKind::Error }));
        }
        check::aftermath(self.plan.nodes.iter().map(|node| node.name.clone()), &edges, &handler.targets)
    }

    fn complete(&mut self, id: NodeId, policy: &Policy, handler: Option<&Handler<S>>) {
        let node = &mut self.plan.nodes[id];
        let name = node.name.clone();
        node.policy = node.policy.clone().or(policy);
        node.handler = node.handler.take().or_else(|| handler.cloned());
        self.plan.has_gates |= node.gates.iter().any(Option::is_some);
        let rescues = node.handler.as_ref().map(|handler| handler.targets.clone()).unwrap_or_default();
        if node.policy.concurrency == Some(0) {
            self.defect(format!("node `{name}` has a concurrency of 0, so it would never run"));
        }
        let queue = self.plan.nodes[id].policy.queue.as_ref().map(|queue| check_name("a queue's name", queue));
        self.defects.extend(queue.and_then(Result::err).map(|problem| format!("node `{name}`: {problem}")));
        let rescues = self.targets(&name, &rescues, EdgeKind::Error);
        let node = &mut self.plan.nodes[id];
        node.gotos = sorted([node.gotos.as_slice(), &rescues].concat());
    }

    fn finish(mut self) -> Result<Plan<S>, Error> {
        let describe = |node: &NodePlan<S>| NodeShape {
            name: node.name.clone(),
            gates: [Side::Before, Side::After]
                .into_iter()
                .filter(|&side| node.gates[side as usize].is_some())
                .collect(),
            deferred: node.deferred,
            subgraph: node.subgraph.clone(),
        };
        let shape = Shape {
            name: self.plan.name.clone(),
            version: self.plan.version(),
            nodes: self.plan.nodes.iter().map(describe).collect(),
            edges: self.edges,
        };
        self.defects.extend(check::defects(&shape));
        if self.defects.is_empty() {
            return Ok(Plan { shape: Arc::new(shape), ..self.plan });
        }
        let list: String = self.defects.iter().map(|defect| format!("\n- {defect}")).collect();
        Err(error!(InvalidGraph, "graph `{}` cannot run:{list}", shape.name))
    }
}

fn sorted(mut nodes: Vec<NodeId>) -> Vec<NodeId> {
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}
