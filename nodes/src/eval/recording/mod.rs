//! A file of model calls: JSON Lines, in which a line introduces a model or holds one call.

mod fingerprint;
mod recorder;
mod replay;
mod secrets;

use serde::{Deserialize, Serialize};
use serde_json::Value;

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
