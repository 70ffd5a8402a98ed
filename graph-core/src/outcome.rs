//! How a call on a thread came out.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::{Pause, Rejection, Timeout};

/// Where a run stands when a call returns. A run that fails returns an error instead.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome<S> {
    /// The run has finished.
    Done(S),
    /// The run waits for a decision, a message or a time.
    Paused(Paused<S>),
    /// A gate with no `on_reject` node was rejected, which ended the run.
    Rejected(S, Rejection),
    /// A deadline with no `on_timeout` node passed, which ended the run.
    TimedOut(S, Timeout),
    /// The run was cancelled. `recover` takes it up again.
    Cancelled(S),
    /// The run was drained and stopped between two steps. `recover` takes it up again.
    Stopped(S),
}

impl<S> Outcome<S> {
    /// The state as of the last finished step.
    pub fn state(&self) -> &S {
        match self {
            Self::Paused(paused) => &paused.state,
            Self::Rejected(state, _) | Self::TimedOut(state, _) => state,
            Self::Done(state) | Self::Cancelled(state) | Self::Stopped(state) => state,
        }
    }

    /// The final state, if the run has finished.
    pub fn done(self) -> Option<S> {
        if let Self::Done(state) = self { Some(state) } else { None }
    }

    /// The pause, if the run waits.
    pub fn paused(self) -> Option<Paused<S>> {
        if let Self::Paused(paused) = self { Some(paused) } else { None }
    }

    /// The status that the thread was left in.
    pub fn status(&self) -> Status {
        match self {
            Self::Done(_) => Status::Done,
            Self::Paused(_) => Status::Paused,
            Self::Rejected(..) => Status::Rejected,
            Self::TimedOut(..) => Status::TimedOut,
            Self::Cancelled(_) => Status::Cancelled,
            Self::Stopped(_) => Status::Stopped,
        }
    }
}

/// A [`Pause`], with the state that the run paused on.
#[derive(Clone, Debug, PartialEq)]
pub struct Paused<S> {
    pub(crate) pause: Pause,
    pub(crate) state: S,
}

impl<S> Paused<S> {
    /// The root graph's state as of the last finished step.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// The pause as plain data, and the state.
    pub fn into_parts(self) -> (Pause, S) {
        (self.pause, self.state)
    }
}

/// As its [`Pause`], without the state.
impl<S> Serialize for Paused<S> {
    fn serialize<To: serde::Serializer>(&self, serializer: To) -> Result<To::Ok, To::Error> {
        self.pause.serialize(serializer)
    }
}

impl<S> Deref for Paused<S> {
    type Target = Pause;

    fn deref(&self) -> &Pause {
        &self.pause
    }
}

/// Where a thread stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Someone holds its lease.
    Running,
    /// Its owner's lease ran out mid-run. `recover` takes it up.
    Crashed,
    /// It waits for a decision, a message or a time.
    Paused,
    /// Its last run finished.
    Done,
    /// Its last run ended at a rejected gate.
    Rejected,
    /// Its last run ended at a deadline.
    TimedOut,
    /// Its run failed. `retry` takes it up.
    Failed,
    /// Its run was cancelled. `recover` takes it up.
    Cancelled,
    /// It has work pending after a drain, an edit, a fork, a rollback, a routed cancel or a `decide`. `recover` takes it
    /// up, and after the last two so does a worker.
    Stopped,
}

impl std::fmt::Display for Status {
    /// The name in storage and in JSON, such as `paused`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl std::str::FromStr for Status {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}
