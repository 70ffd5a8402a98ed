//! A run's events. Those about state come from the log, so any server can tell them at any time, under the same ids.
//! Tokens and custom events are not stored: they come from the memory of the server that executes the run.

mod feed;
mod follower;
mod frames;
mod id;

pub(crate) use feed::Feeds;
pub(crate) use follower::Follower;
pub(crate) use frames::Frame;
pub(crate) use id::EventId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A kind of event.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Mode {
    Values,
    Updates,
    Messages,
    MessagesTuple,
    Custom,
    Tasks,
    Checkpoints,
    Debug,
    Tools,
}

/// The events that a client wants.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Modes {
    pub(crate) kinds: Vec<Mode>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) subgraphs: bool,
}

impl Modes {
    pub(crate) fn new(given: Vec<Mode>, subgraphs: bool) -> Self {
        let mut kinds = Vec::new();
        given.into_iter().for_each(|kind| kinds.extend((!kinds.contains(&kind)).then_some(kind)));
        Self { kinds: if kinds.is_empty() { vec![Mode::Values] } else { kinds }, subgraphs }
    }

    fn has_any(&self, wanted: &[Mode]) -> bool {
        wanted.iter().any(|mode| self.kinds.contains(mode))
    }

    /// Whether any of them is of what the log does not hold.
    fn are_live(&self) -> bool {
        self.has_any(&[Mode::Messages, Mode::MessagesTuple, Mode::Custom])
    }
}
