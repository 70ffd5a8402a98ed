//! Answers that hold a state.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// An object with `values`. They stay text, since building a large state as a tree would cost most of a request.
#[derive(Serialize)]
pub(crate) struct Shown {
    #[serde(flatten)]
    pub(crate) rest: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) values: Option<Box<RawValue>>,
}

impl Shown {
    pub(crate) fn new(rest: Value, values: Box<RawValue>) -> Self {
        Self { rest, values: Some(values) }
    }

    /// About how long it is as JSON.
    pub(crate) fn size(&self) -> usize {
        self.rest.to_string().len() + self.values.as_ref().map_or(0, |values| values.get().len())
    }

    /// All of it as a tree, to look inside.
    pub(crate) fn into_value(self) -> Value {
        let Self { mut rest, values } = self;
        values.into_iter().for_each(|values| rest["values"] = serde_json::from_str(values.get()).unwrap_or_default());
        rest
    }
}

impl From<Value> for Shown {
    fn from(rest: Value) -> Self {
        Self { rest, values: None }
    }
}
