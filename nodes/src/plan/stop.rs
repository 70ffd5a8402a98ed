//! Why a turn ended early.

use serde::{Deserialize, Serialize};
use throughline::Overrun;

/// Why an agent ended its turn before it had answered. Its last message says so too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// A budget was used up.
    #[error("{0}")]
    OverBudget(Box<Overrun>),
    /// The model was told to change course, and did not.
    #[error("the model kept making calls that brought no progress")]
    Stuck,
    /// The model's answer reached its length limit, or was withheld.
    #[error("the model's reply was cut off")]
    CutOff,
    /// The planner reached `max_rounds` or `max_actions`, so none of its changes were made.
    #[error("the plan grew too long")]
    PlanTooLong,
    /// The model's answer was empty.
    #[error("the model wrote no reply")]
    NoReply,
}

impl Stop {
    pub(crate) fn notice(&self) -> String {
        format!("[Stopped before finishing: {self}.]")
    }
}
