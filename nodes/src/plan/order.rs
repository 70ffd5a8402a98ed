//! Checking that a plan's dependencies can be met.

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::Plan;

/// Why a plan cannot be put in order. The planner never makes such a plan, but an edit or another node can.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// Two actions have this id.
    #[error("two actions have the id `{0}`")]
    DuplicateId(String),
    /// An action waits for one that is not in the plan.
    #[error("action `{action}` depends on `{missing}`, which is not in the plan")]
    UnknownDependency {
        /// The action that waits.
        action: String,
        /// The id that it names.
        missing: String,
    },
    /// These actions wait for each other.
    #[error("the dependencies of these actions form a cycle: {}", .0.join(", "))]
    Cycle(Vec<String>),
}

impl Plan {
    /// Checks that the actions can run in some order.
    pub fn check(&self) -> Result<(), PlanError> {
        let mut graph = DiGraphMap::<&str, ()>::new();
        for action in &self.actions {
            if graph.contains_node(&action.id) {
                return Err(PlanError::DuplicateId(action.id.clone()));
            }
            graph.add_node(&action.id);
        }
        for action in &self.actions {
            for id in action.dependencies() {
                let Some(dependency) = self.action(&id) else {
                    return Err(PlanError::UnknownDependency { action: action.id.clone(), missing: id });
                };
                graph.add_edge(&dependency.id, &action.id, ());
            }
        }
        let cycle = kosaraju_scc(&graph).into_iter().find(|ids| ids.len() > 1 || graph.contains_edge(ids[0], ids[0]));
        let Some(mut cycle) = cycle else { return Ok(()) };
        cycle.sort_unstable();
        Err(PlanError::Cycle(cycle.into_iter().map(String::from).collect()))
    }
}
