//! What a thread has used, as the fold of its records.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Path, is_default};
use crate::{Spending, Spent, Usage};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Meter {
    pub(crate) spending: Spending,
    /// What each subgraph with a budget has used since it was called.
    #[serde(skip_serializing_if = "is_default")]
    subgraphs: BTreeMap<Path, Usage>,
    /// The graphs that have gone to their `on_over_budget` node.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) wrapping_up: BTreeSet<Path>,
}

impl Meter {
    /// What the graph at `path` has used in its present run.
    pub(crate) fn of(&self, path: &Path) -> Option<Usage> {
        if path.is_root() { Some(self.spending.run) } else { self.subgraphs.get(path).copied() }
    }

    pub(super) fn spend(&mut self, path: &Path, spent: Spent) {
        self.add(path, spent.usage);
        let calls = &mut self.spending.calls;
        match calls.binary_search_by(|it| (&it.node, &it.model).cmp(&(&spent.node, &spent.model))) {
            Ok(found) => calls[found].usage += spent.usage,
            Err(place) => calls.insert(place, spent),
        }
    }

    pub(super) fn count_step(&mut self, graph: &Path) {
        self.add(graph, Usage { steps: 1, ..Usage::default() });
    }

    fn add(&mut self, path: &Path, usage: Usage) {
        self.spending.run += usage;
        self.spending.thread += usage;
        if !self.subgraphs.is_empty() {
            path.ancestors().for_each(|graph| self.subgraphs.get_mut(&graph).into_iter().for_each(|it| *it += usage));
        }
    }

    /// Each graph keeps its own time, since a caller's runs alongside it.
    pub(super) fn count_time(&mut self, graph: Path, running_ms: u64) {
        let usage = Usage { running_ms, ..Usage::default() };
        if graph.is_root() { self.add(&graph, usage) } else { *self.subgraphs.entry(graph).or_default() += usage }
    }

    pub(super) fn start_run(&mut self) {
        self.spending.run = Usage::default();
        self.wrapping_up.clear();
    }

    pub(super) fn forget(&mut self, path: &Path) {
        self.subgraphs.extract_if(path.beneath(), |_, _| true).for_each(drop);
        self.wrapping_up.extract_if(path.beneath(), |_| true).for_each(drop);
    }

    /// Keeps what the run has used, and takes the lifetime's totals from `life`.
    pub(super) fn in_life(self, life: Spending) -> Self {
        Self { spending: Spending { run: self.spending.run, ..life }, ..self }
    }
}
