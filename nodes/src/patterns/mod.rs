//! Workflow patterns, each an ordinary node or graph.
//!
//! Chains, routers, parallel sections and workers are the engine's own edges and fan-outs around a [`ModelCall`].
//! [`Vote`] is a node, and [`Refine`] and [`PlanAndExecute`] make graphs.

mod attempts;
mod mission;
mod model_call;
mod plan_and_execute;
mod refine;
mod vote;

pub use self::attempts::{Attempt, GaveUp, Refinement, RefinementUpdate, Verdict};
pub use self::mission::{Mission, MissionUpdate, StepReport, Unfinished};
pub use self::model_call::ModelCall;
pub use self::plan_and_execute::PlanAndExecute;
pub use self::refine::Refine;
pub use self::vote::{Tally, Undecided, Vote};

/// A rule for what was written about an input. Its error is what the writer is told.
type Check<I, T> = std::sync::Arc<dyn Fn(&I, &T) -> Result<(), String> + Send + Sync>;
