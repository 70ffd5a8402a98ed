//! A graph's nodes and edges, without its code.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Name, Side};

/// The structure of a compiled graph, as plain data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shape {
    /// The graph's name.
    pub name: Name,
    /// The number of its last migration, or 0.
    pub version: u32,
    /// Its nodes, sorted by name.
    pub nodes: Vec<NodeShape>,
    /// Its edges, which may start at `START` and end at `END`.
    pub edges: Vec<Edge>,
}

impl Shape {
    /// The subgraph that these nodes lead to, if each was added as one.
    pub(crate) fn subgraph(&self, nodes: &[Name]) -> Option<&Self> {
        nodes.iter().try_fold(self, |shape, name| {
            shape.nodes[shape.nodes.binary_search_by(|node| node.name.cmp(name)).ok()?].subgraph.as_deref()
        })
    }
}

/// A node in a [`Shape`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeShape {
    /// The node's name.
    pub name: Name,
    /// The sides on which it has a gate.
    pub gates: Vec<Side>,
    /// Whether it waits until nothing else can run.
    pub deferred: bool,
    /// The graph that it runs, if it was added as a subgraph.
    pub subgraph: Option<Arc<Shape>>,
}

/// An edge in a [`Shape`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edge {
    /// Where it starts.
    pub from: Name,
    /// Where it leads.
    pub to: Name,
    /// When it is taken.
    pub kind: EdgeKind,
}

/// When an [`Edge`] is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EdgeKind {
    /// Always.
    Plain,
    /// When the router with this number picks it.
    Conditional(usize),
    /// Once for each item.
    FanOut,
    /// When the join's other sources have finished too.
    Join,
    /// When the node goes there.
    Goto,
    /// When the node's error handler goes there.
    Error,
    /// When the node's gate is rejected.
    Reject,
    /// When the node's gate passes its deadline, or, from `START`, when the run does.
    Timeout,
    /// From `START`, when the run is cancelled.
    Cancel,
    /// From `START`, when a budget is used up.
    OverBudget,
}

impl EdgeKind {
    /// Whether it is taken only when something has gone wrong.
    pub(super) fn is_exceptional(self) -> bool {
        matches!(self, Self::Error | Self::Reject | Self::Timeout | Self::Cancel | Self::OverBudget)
    }
}
