//! Arguments that stand for part of an earlier result.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Plan;

/// `{"$from": "a1", "path": "/tasks/0/id"}`: the value at a JSON Pointer in an action's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reference {
    /// The action's id.
    #[serde(rename = "$from")]
    pub from: String,
    /// The pointer. Empty means the whole result.
    #[serde(default)]
    pub path: String,
}

impl Reference {
    /// Refers to the value at `path` in the result of the action `from`.
    pub fn new(from: impl Into<String>, path: impl Into<String>) -> Self {
        Self { from: from.into(), path: path.into() }
    }

    /// Every well-formed reference in `args`, at any depth.
    pub fn all_in(args: &Value) -> Vec<Self> {
        match (Self::read(args), args) {
            (Some(reference), _) => reference.into_iter().collect(),
            (None, Value::Object(fields)) => fields.values().flat_map(Self::all_in).collect(),
            (None, Value::Array(items)) => items.iter().flat_map(Self::all_in).collect(),
            _ => Vec::new(),
        }
    }

    fn read(value: &Value) -> Option<Result<Self, String>> {
        value.get("$from")?;
        Some(Self::deserialize(value).map_err(|error| format!("bad `$from` reference: {error}")))
    }
}

/// Arguments with every reference to a finished action replaced by its value.
pub(crate) struct Bound {
    pub(crate) args: Value,
    /// Whether no reference is left. A search for `$from` cannot tell: a result may hold that text as data.
    pub(crate) complete: bool,
}

impl Plan {
    /// Fills in the references whose action has succeeded. What is filled in is not searched again.
    pub(crate) fn bind(&self, args: &Value) -> Result<Bound, String> {
        let mut bound = Bound { args: args.clone(), complete: true };
        self.fill(&mut bound.args, &mut bound.complete)?;
        Ok(bound)
    }

    /// The arguments as far as they are known, for showing. A reference that leads nowhere is shown as written.
    pub(crate) fn known_args(&self, args: &Value) -> Value {
        self.bind(args).map_or_else(|_| args.clone(), |bound| bound.args)
    }

    fn fill(&self, value: &mut Value, complete: &mut bool) -> Result<(), String> {
        let Some(reference) = Reference::read(value) else {
            return match value {
                Value::Object(fields) => fields.values_mut().try_for_each(|field| self.fill(field, complete)),
                Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill(item, complete)),
                _ => Ok(()),
            };
        };
        let Reference { from, path } = reference?;
        if !path.is_empty() && !path.starts_with('/') {
            return Err(format!("the path `{path}` must be a JSON Pointer, such as /items/0/id"));
        }
        match self.results.get(&from).and_then(|result| result.value()).map(|result| result.pointer(&path)) {
            Some(Some(found)) => *value = found.clone(),
            Some(None) => return Err(format!("the result of {from} has nothing at `{path}`")),
            None => *complete = false,
        }
        Ok(())
    }
}
