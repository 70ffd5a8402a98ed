//! A graph's edges as they are drawn.

use std::collections::BTreeSet;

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
        let (stroke, note) = match kind.label().unwrap_or_default() {
            note if kind.is_exceptional() => (Stroke::Exceptional, note),
            note if kind.is_unconditional() => (Stroke::Always, note),
            _ => (Stroke::Chosen, ""),
        };
        Self { stroke, from: from.into(), to: to.into(), note }
    }

    /// A graph's own, and one to the end from each node that has no ordinary way on.
    pub(super) fn all(shape: &Shape) -> BTreeSet<Self> {
        let ends = shape.last_nodes().map(|node| Self::new(&node.name, END, EdgeKind::Plain));
        shape.edges.iter().map(|edge| Self::new(&edge.from, &edge.to, edge.kind)).chain(ends).collect()
    }
}
