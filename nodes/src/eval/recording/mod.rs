//! A file of model calls: JSON Lines, in which a line introduces a model or holds one call.

mod fingerprint;
mod recorder;
mod replay;
mod secrets;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use throughline::Step;

pub use self::recorder::Recorder;
pub use self::replay::Recording;
use crate::Response;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Model { name: String, has_price: bool },
    Call(Box<Call>),
}

#[derive(Serialize, Deserialize)]
struct Call {
    /// Counts calls as they start. They are written as they end.
    number: u64,
    caller: Caller,
    model: String,
    request: Value,
    answer: Answer,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Response(Response),
    Error(String),
}

/// The step that makes a request, which tells equal ones apart. It is no part of a request's meaning, so all are equal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Caller {
    place: String,
    thread: String,
}

impl Caller {
    pub(crate) fn set(&mut self, step: &Step) {
        *self = Self { place: step.place().into(), thread: step.thread().unwrap_or_default().into() };
    }
}

impl PartialEq for Caller {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
