//! All that is known of one case, and the status that follows from it.

use std::fmt;

use throughline::{Spending, Status, ThreadState, WaitingGate};

use crate::case::Case;
use crate::state::{Event, Kind, Triage};
use crate::workflow::ACCEPT;

pub(crate) struct Dossier {
    pub(crate) case: Case,
    /// `None` until the case is started.
    pub(crate) thread: Option<ThreadState<Triage>>,
    /// `None` until the record is written.
    pub(crate) audit_line: Option<String>,
}

/// Worked out each time and never stored, so it cannot fall out of step.
#[derive(Clone, Copy)]
pub(crate) enum CaseStatus<'a> {
    New,
    Running,
    AwaitingPriority(&'a WaitingGate),
    AwaitingPlan(&'a WaitingGate),
    Interrupted,
    Failed(&'a str),
    Rejected(&'a Event),
    TimedOut(&'a Event),
    GaveUp(&'a Event),
    Recorded,
}

impl Dossier {
    pub(crate) fn status(&self) -> CaseStatus<'_> {
        let Some(thread) = &self.thread else { return CaseStatus::New };
        match (thread.status, gate(thread), thread.values.events.last()) {
            (Status::Running, ..) => CaseStatus::Running,
            (Status::Paused, Some(gate), _) if gate.node == ACCEPT => CaseStatus::AwaitingPriority(gate),
            (Status::Paused, Some(gate), _) => CaseStatus::AwaitingPlan(gate),
            (Status::Failed, ..) => CaseStatus::Failed(thread.error.as_deref().unwrap_or_default()),
            (Status::Done, ..) if self.audit_line.is_some() => CaseStatus::Recorded,
            (Status::Done, _, Some(last)) if last.kind == Kind::PriorityRejected => CaseStatus::Rejected(last),
            (Status::Done, _, Some(last)) if last.kind == Kind::TimedOut => CaseStatus::TimedOut(last),
            (Status::Done, _, Some(last)) => CaseStatus::GaveUp(last),
            _ => CaseStatus::Interrupted,
        }
    }

    pub(crate) fn triage(&self) -> Option<&Triage> {
        self.thread.as_ref().map(|thread| &thread.values)
    }

    pub(crate) fn is_triaged(&self) -> bool {
        self.triage().is_some_and(Triage::is_triaged)
    }

    pub(crate) fn usage(&self) -> Spending {
        self.thread.as_ref().map(|thread| thread.usage.clone()).unwrap_or_default()
    }
}

/// The gate at which a thread waits.
pub(crate) fn gate(thread: &ThreadState<Triage>) -> Option<&WaitingGate> {
    thread.pause.as_ref()?.gates().first()
}

impl fmt::Display for CaseStatus<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::New => "new",
            Self::Running => "running",
            Self::AwaitingPriority(_) => "awaiting priority approval",
            Self::AwaitingPlan(_) => "awaiting plan approval",
            Self::Interrupted => "interrupted",
            Self::Failed(_) => "failed",
            Self::Rejected(_) => "rejected",
            Self::TimedOut(_) => "timed out",
            Self::GaveUp(_) => "gave up",
            Self::Recorded => "recorded",
        })
    }
}
