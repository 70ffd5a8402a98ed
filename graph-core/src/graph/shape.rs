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
    /// The nodes that have no ordinary edge, and so end their branch.
    pub fn last_nodes(&self) -> impl Iterator<Item = &NodeShape> {
        let ordinary = self.edges.iter().filter(|edge| !edge.kind.is_exceptional());
        let leading_on: std::collections::HashSet<_> = ordinary.map(|edge| &edge.from).collect();
        self.nodes.iter().filter(move |node| !leading_on.contains(&node.name))
    }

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
    /// Whether it is taken whenever its source has run.
    pub fn is_unconditional(self) -> bool {
        matches!(self, Self::Plain | Self::Join | Self::FanOut)
    }

    /// What a drawing writes beside it.
    pub fn label(self) -> Option<&'static str> {
        Some(match self {
            Self::Plain | Self::Conditional(_) => return None,
            Self::Join => "join",
            Self::FanOut => "each",
            Self::Goto => "goto",
            Self::Error => "error",
            Self::Reject => "rejected",
            Self::Timeout => "timeout",
            Self::Cancel => "cancel",
            Self::OverBudget => "over budget",
        })
    }

    /// Whether it is taken only when something has gone wrong.
    pub fn is_exceptional(self) -> bool {
        matches!(self, Self::Error | Self::Reject | Self::Timeout | Self::Cancel | Self::OverBudget)
    }
}
