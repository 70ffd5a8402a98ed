//! What a case's thread holds.

use std::fmt;

use serde::{Deserialize, Serialize};
use throughline::{State, Timestamp};

use crate::judgement::{Assessment, Plan};

#[derive(State, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Triage {
    pub(crate) assessment: Option<Assessment>,
    /// Who approved the assessment.
    pub(crate) triaged_by: Option<String>,
    /// The latest draft.
    pub(crate) plan: Option<Plan>,
    #[state(add, per_run)]
    pub(crate) drafts: u32,
    /// Comes with each approval, and may be empty.
    pub(crate) approval_reason: String,
    #[state(append)]
    pub(crate) events: Vec<Event>,
}

impl Triage {
    pub(crate) fn is_triaged(&self) -> bool {
        self.triaged_by.is_some()
    }

    /// What was said in each event of a kind, oldest first.
    pub(crate) fn reasons(&self, kind: Kind) -> Vec<&str> {
        self.events.iter().filter(|event| event.kind == kind).map(|event| &*event.detail).collect()
    }
}

/// Who did what, when and why.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) at: Timestamp,
    pub(crate) kind: Kind,
    pub(crate) by: String,
    pub(crate) detail: String,
}

impl Event {
    pub(crate) fn now(kind: Kind, by: &str, detail: impl ToString) -> Self {
        Self { at: Timestamp::now(), kind, by: by.into(), detail: detail.to_string() }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    PriorityProposed,
    PriorityApproved,
    PriorityRejected,
    PlanDrafted,
    PlanReturned,
    PlanApproved,
    TimedOut,
    GaveUp,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
