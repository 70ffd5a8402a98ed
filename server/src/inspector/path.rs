//! Which nodes a run reached, and by which edges.
//!
//! The log holds each step's nodes and those that came next, but not which led to which. So where parallel nodes both
//! have a conditional edge to one that came next, both edges count as taken.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use throughline_core::{Cause, END, EdgeKind, Hop, START, Shape, Trail};

use super::link::{Link, Stroke};

#[derive(Debug, Default, Serialize)]
pub(super) struct Path {
    /// In how many steps each node ran.
    visits: BTreeMap<String, u64>,
    edges: BTreeSet<Link>,
    next: BTreeSet<String>,
    subgraphs: BTreeMap<String, Path>,
}

impl Path {
    pub(super) fn of(trail: &Trail, shape: &Shape) -> Self {
        Self::within(&[], trail, shape)
    }

    fn within(subgraph: &[String], trail: &Trail, shape: &Shape) -> Self {
        let (mut path, links) = (Self::default(), Link::all(shape));
        trail.hops.iter().filter(|hop| hop.subgraph == subgraph).for_each(|hop| path.take(hop, &links));
        let tasks = trail.pending.iter().filter_map(|task| task.split_last());
        path.next.extend(tasks.filter(|(_, graph)| *graph == subgraph).map(|(node, _)| node.clone()));
        for node in &shape.nodes {
            if let Some(inner) = &node.subgraph {
                let nodes = [subgraph, &[node.name.to_string()]].concat();
                path.subgraphs.insert(node.name.to_string(), Self::within(&nodes, trail, inner));
            }
        }
        path
    }

    fn take(&mut self, Hop { ran, next, .. }: &Hop, links: &BTreeSet<Link>) {
        ran.iter().for_each(|node| *self.visits.entry(node.clone()).or_default() += 1);
        let mut taken = Vec::new();
        for (to, cause) in next.iter().collect::<BTreeSet<_>>() {
            let exception = cause.iter().flat_map(|cause| exceptions(cause, to)).find_map(|link| links.get(&link));
            taken.extend(exception.map_or_else(|| self.ways_to(to, ran, links), |link| vec![link]));
        }
        let has_ended = |node: &String| ran.contains(node) && !taken.iter().any(|link| link.from == *node);
        let endings: Vec<_> = links.iter().filter(|link| link.to == END && has_ended(&link.from)).collect();
        if next.is_empty() && !ran.is_empty() {
            *self.visits.entry(END.into()).or_default() += 1;
        }
        let endings = endings.into_iter().filter(|link| link.stroke != Stroke::Exceptional);
        self.edges.extend(taken.into_iter().chain(endings).cloned());
    }

    /// The likeliest ordinary edges: one that is always taken, or else one that may be, or else, as for a deferred
    /// node, one from an earlier step. A join takes all of its edges.
    fn ways_to<'a>(&self, to: &str, ran: &[String], links: &'a BTreeSet<Link>) -> Vec<&'a Link> {
        let is_open = |link: &&Link| link.stroke != Stroke::Exceptional && self.visits.contains_key(&link.from);
        let open: Vec<_> = links.iter().filter(|link| link.to == to).filter(is_open).collect();
        let is_join = |link: &Link| *link == Link::new(&link.from, to, EdgeKind::Join);
        let has_joined = open.iter().any(|link| is_join(link) && ran.contains(&link.from));
        let rank = |link: &Link| (!(ran.contains(&link.from) || has_joined && is_join(link)), link.stroke);
        let best = open.iter().map(|link| rank(link)).min();
        open.into_iter().filter(|link| Some(rank(link)) == best).collect()
    }
}

/// The edges by which a cause can have led to a node.
fn exceptions(cause: &Cause, to: &str) -> Vec<Link> {
    let (from, kinds): (&str, &[_]) = match cause {
        Cause::Rejected(rejection) => (&rejection.node, &[EdgeKind::Reject]),
        Cause::Failed { node, .. } => (node, &[EdgeKind::Error]),
        Cause::TimedOut { node } => (node, &[EdgeKind::Timeout, EdgeKind::Error]),
        Cause::Overdue => (START, &[EdgeKind::Timeout]),
        Cause::OverBudget(_) => (START, &[EdgeKind::OverBudget]),
        Cause::Cancelled => (START, &[EdgeKind::Cancel]),
        _ => (START, &[]),
    };
    kinds.iter().map(|&kind| Link::new(from, to, kind)).collect()
}
