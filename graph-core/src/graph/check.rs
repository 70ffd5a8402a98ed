//! Defects that show only in a graph as a whole.

use std::collections::{HashMap, HashSet};

use petgraph::Direction::Incoming;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, EdgeFiltered, EdgeRef, NodeFiltered, Walker};

use crate::name::listed;
use crate::{END, Edge, EdgeKind, Name, START, Shape};

type Flow = DiGraph<Name, EdgeKind>;

const ENTRY: usize = 0;
const EXIT: usize = 1;

/// An edge to an unknown node is drawn to `END`, so that one typo is not also reported as an endless loop.
fn flow(shape: &Shape) -> Flow {
    flow_of(shape.nodes.iter().map(|node| node.name.clone()), &shape.edges)
}

fn flow_of(nodes: impl Iterator<Item = Name>, edges: &[Edge]) -> Flow {
    let mut flow = Flow::new();
    let names = [START.into(), END.into()].into_iter().chain(nodes);
    let index: HashMap<Name, NodeIndex> = names.map(|name: Name| (name.clone(), flow.add_node(name))).collect();
    for edge in edges {
        if let Some(&from) = index.get(&edge.from).filter(|from| from.index() != EXIT) {
            let to = index.get(&edge.to).filter(|to| to.index() != ENTRY);
            flow.add_edge(from, to.copied().unwrap_or(NodeIndex::new(EXIT)), edge.kind);
        }
    }
    flow
}

pub(super) fn defects(shape: &Shape) -> Vec<String> {
    let (flow, entry) = (flow(shape), NodeIndex::new(ENTRY));
    if flow.edges(entry).all(|edge| edge.weight().is_exceptional()) {
        return vec!["nothing follows START: add an edge from it".into()];
    }
    let mut search = Dfs::new(&flow, entry);
    while search.next(&flow).is_some() {}
    let unreached = flow.node_indices().skip(EXIT + 1).filter(|node| !search.discovered.contains(node.index()));
    let mut defects: Vec<_> =
        unreached.map(|node| format!("node `{}` cannot be reached from START", flow[node])).collect();

    let can_end = can_end(&flow);
    for members in kosaraju_scc(&NodeFiltered::from_fn(&flow, |node| !can_end[node.index()])) {
        if is_loop(&flow, &members) {
            let members = sorted_names(&flow, &members);
            defects
                .push(format!("the loop through {members} has no way out: give it a conditional edge that can leave"));
        }
    }
    defects
}

/// The `targets` of a handler, and the nodes that only they lead to. One that is on the ordinary path leads to none.
pub(super) fn aftermath(nodes: impl Iterator<Item = Name>, edges: &[Edge], targets: &[Name]) -> HashSet<Name> {
    let (flow, entry) = (flow_of(nodes, edges), NodeIndex::new(ENTRY));
    let ordinary = EdgeFiltered::from_fn(&flow, |edge| !edge.weight().is_exceptional());
    let ordinary: HashSet<_> = Dfs::new(&ordinary, entry).iter(&ordinary).collect();
    let is_gateway = |node: NodeIndex| targets.contains(&flow[node]) && !ordinary.contains(&node);
    let around = NodeFiltered::from_fn(&flow, |node| !is_gateway(node));
    let mut search = Dfs::new(&around, entry);
    while search.next(&around).is_some() {}
    // The search goes on from the gateways, and finds only what it has not found already.
    search.stack.extend(flow.node_indices().filter(|&node| is_gateway(node)));
    search.iter(&flow).map(|node| flow[node].clone()).chain(targets.iter().cloned()).collect()
}

/// The nodes of the loop that `node` is in, if it is in one.
pub(crate) fn loop_through(shape: &Shape, node: &Name) -> Option<String> {
    let flow = flow(shape);
    let members =
        kosaraju_scc(&flow).into_iter().find(|members| members.iter().any(|&member| flow[member] == *node))?;
    is_loop(&flow, &members).then(|| sorted_names(&flow, &members))
}

fn is_loop(flow: &Flow, members: &[NodeIndex]) -> bool {
    members.len() > 1 || flow.contains_edge(members[0], members[0])
}

fn sorted_names(flow: &Flow, members: &[NodeIndex]) -> String {
    listed(members.iter().map(|&member| &flow[member]).collect::<std::collections::BTreeSet<_>>())
}

/// Finds the nodes after which a run can end. That takes a way out along every plain edge and some choice of every
/// router, since they all fire, or else along one jump.
fn can_end(flow: &Flow) -> Vec<bool> {
    let obligation = |edge: petgraph::graph::EdgeReference<'_, EdgeKind>| match *edge.weight() {
        EdgeKind::Plain | EdgeKind::FanOut => Some((edge.source(), false, edge.id().index())),
        EdgeKind::Conditional(router) => Some((edge.source(), true, router)),
        _ => None,
    };
    let mut unmet: std::collections::HashSet<_> = flow.edge_references().filter_map(obligation).collect();
    let mut remaining = vec![0_usize; flow.node_count()];
    unmet.iter().for_each(|(node, ..)| remaining[node.index()] += 1);

    let mut can_end: Vec<_> = remaining.iter().map(|&count| count == 0).collect();
    let mut settled: Vec<_> = flow.node_indices().filter(|node| can_end[node.index()]).collect();
    while let Some(node) = settled.pop() {
        for edge in flow.edges_directed(node, Incoming) {
            let source = edge.source().index();
            remaining[source] -= usize::from(obligation(edge).is_some_and(|met| unmet.remove(&met)));
            let jumps = *edge.weight() == EdgeKind::Goto || edge.weight().is_exceptional();
            if !can_end[source] && (jumps || remaining[source] == 0) {
                can_end[source] = true;
                settled.push(edge.source());
            }
        }
    }
    can_end
}
