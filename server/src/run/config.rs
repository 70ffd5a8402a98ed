//! What a run's or an assistant's `config` and `context` mean to a graph.

use serde_json::{Map, Value};

use crate::api::asks;
use crate::assistants::Version;
use crate::served::Served;
use crate::{ApiError, App};

impl Version {
    pub(crate) fn options(&self) -> (&Map<String, Value>, &Map<String, Value>) {
        (&self.config, &self.context)
    }
}

impl App {
    /// The input that a `config` and a `context` stand for. A graph has no other way to read them.
    /// Those that are `inherited` from another graph may have keys for that one alone.
    pub(crate) fn defaults(
        &self,
        graph: &dyn Served,
        (config, context): (&Map<String, Value>, &Map<String, Value>),
        inherited: bool,
    ) -> Result<Map<String, Value>, ApiError> {
        let refuse = |key: &str, why: String| {
            ApiError::invalid(format!(
                "`{}` would have no effect: {why}. The server can `ignore_config` it",
                key.escape_debug()
            ))
        };
        for (key, value) in config.iter().filter(|(key, value)| asks(value) && !self.ignored.contains(key)) {
            match key.as_str() {
                "tags" | "metadata" | "run_name" => {}
                "configurable" if value.is_object() => {}
                "recursion_limit" if value.as_u64().is_some_and(|limit| limit > 0) => {}
                "recursion_limit" => return Err(ApiError::invalid("`recursion_limit` must be a whole number above 0")),
                _ => return Err(refuse(key, "this server has no such setting".into())),
            }
        }
        let configurable = config.get("configurable").and_then(Value::as_object).into_iter().flatten();
        let given =
            configurable.chain(context).filter(|(key, _)| !is_langgraphs_own(key) && !self.ignored.contains(key));
        let check = |(key, value): (&String, &Value)| {
            graph.check(&serde_json::json!({ key: value })).map_err(|error| refuse(key, error.to_string()))?;
            Ok((key.clone(), value.clone()))
        };
        given.filter(|(key, _)| !inherited || graph.has_field(key)).map(check).collect()
    }
}

/// What a Python or JavaScript graph passes on to a remote one unasked.
fn is_langgraphs_own(key: &str) -> bool {
    ["__", "langgraph_", "checkpoint_"].iter().any(|prefix| key.starts_with(prefix))
        || matches!(key, "thread_id" | "run_id" | "assistant_id" | "graph_id")
}
