//! A graph's edges as they are drawn.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;
use throughline_core::{END, EdgeKind, Shape};

/// All the edges between two nodes that would look the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Link {
    pub(super) stroke: Stroke,
    pub(super) from: String,
    pub(super) to: String,
    pub(super) note: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stroke {
    Always,
    Chosen,
    Exceptional,
}

impl Link {
    pub(super) fn new(from: &str, to: &str, kind: EdgeKind) -> Self {
        let (stroke, note) = match kind {
            EdgeKind::Plain => (Stroke::Always, ""),
            EdgeKind::Join => (Stroke::Always, "join"),
            EdgeKind::FanOut => (Stroke::Always, "each"),
            EdgeKind::Error => (Stroke::Exceptional, "error"),
            EdgeKind::Reject => (Stroke::Exceptional, "rejected"),
            EdgeKind::Timeout => (Stroke::Exceptional, "timeout"),
            EdgeKind::Cancel => (Stroke::Exceptional, "cancel"),
            EdgeKind::OverBudget => (Stroke::Exceptional, "over budget"),
            _ => (Stroke::Chosen, ""),
        };
        Self { stroke, from: from.into(), to: to.into(), note }
    }

    /// A graph's own, and one to the end from each node that has no ordinary way on.
    pub(super) fn all(shape: &Shape) -> BTreeSet<Self> {
        let mut links: BTreeSet<_> =
            shape.edges.iter().map(|edge| Self::new(&edge.from, &edge.to, edge.kind)).collect();
        let ordinary = links.iter().filter(|link| link.stroke != Stroke::Exceptional);
        let leading_on: HashSet<_> = ordinary.map(|link| link.from.clone()).collect();
        let last = shape.nodes.iter().filter(|node| !leading_on.contains(&*node.name));
        links.extend(last.map(|node| Self::new(&node.name, END, EdgeKind::Plain)));
        links
    }
}
