//! The three tools that the planner's model sees in place of the real ones.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::schema::{parse, spec};
use crate::tool::Tools;
use crate::{Shared, Tool, ToolCall, ToolSpec};

const DISCOVER: &str = "discover_tools";
const GET_SCHEMA: &str = "get_tool_schema";
pub(crate) const INVOKE: &str = "invoke_tool";

/// Enough to choose from, and few enough that a vague search does not cost what every schema would.
const MAX_LISTED: usize = 20;

/// A planner's call of the tool `name`, for a scripted model or one written in code.
pub fn invoke_tool(name: &str, parameters: Value) -> ToolCall {
    ToolCall::new(INVOKE, json!({ "tool_name": name, "parameters": parameters }))
}

/// Find tools. Every filter is optional.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Discover {
    categories: Option<Vec<String>>,
    /// Verbs, such as list or delete
    actions: Option<Vec<String>>,
    /// Keywords
    query: Option<String>,
}

/// Get a tool's parameters.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetSchema {
    tool_name: String,
}

/// Call a tool. The answer has the action's id.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Invoke {
    pub(super) tool_name: String,
    #[serde(default)]
    pub(super) parameters: Map<String, Value>,
    /// Ids of actions that must succeed first
    pub(super) depends_on: Option<Vec<String>>,
}

pub(super) enum MetaCall {
    Discover(Discover),
    GetSchema(GetSchema),
    Invoke(Invoke),
}

impl MetaCall {
    pub(super) fn specs() -> [Shared<ToolSpec>; 3] {
        static SPECS: LazyLock<[Shared<ToolSpec>; 3]> = LazyLock::new(|| {
            [spec::<Discover>(DISCOVER), spec::<GetSchema>(GET_SCHEMA), spec::<Invoke>(INVOKE)].map(Shared::from)
        });
        SPECS.clone()
    }

    /// Accepts the slips that can mean only one thing: a small model that is corrected often repeats them.
    pub(super) fn parse(call: &ToolCall) -> Result<Self, String> {
        let mut args = as_object(&call.args);
        if ![DISCOVER, GET_SCHEMA, INVOKE].contains(&call.name.as_str()) {
            return parse(&invoke_tool(&call.name, args).args).map(Self::Invoke);
        }
        for (name, value) in args.as_object_mut().into_iter().flatten() {
            match name.as_str() {
                "parameters" => *value = as_object(value),
                "categories" | "actions" | "depends_on" => *value = as_list(value),
                _ => {}
            }
        }
        match call.name.as_str() {
            DISCOVER => parse(&args).map(Self::Discover),
            GET_SCHEMA => parse(&args).map(Self::GetSchema),
            _ => parse(&args).map(Self::Invoke).map_err(|why| format!("{why}; give `tool_name` and `parameters`")),
        }
    }
}

/// The name of the real tool that a call is for, if it is for one.
pub(super) fn target(call: &ToolCall) -> Option<String> {
    match call.name.as_str() {
        DISCOVER | GET_SCHEMA => None,
        INVOKE => as_object(&call.args)["tool_name"].as_str().map(String::from),
        direct => Some(direct.into()),
    }
}

/// Nothing is an empty object, and a string of JSON is what it encodes.
fn as_object(value: &Value) -> Value {
    match value {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| value.clone()),
        _ => value.clone(),
    }
}

/// A string is a list in JSON, or else a list's only item.
fn as_list(value: &Value) -> Value {
    match value.as_str().map(str::trim) {
        Some("") => Value::Null,
        Some(text) => serde_json::from_str::<Vec<Value>>(text).unwrap_or_else(|_| vec![text.into()]).into(),
        None => value.clone(),
    }
}

impl Discover {
    pub(super) fn answer(self, tools: &Tools) -> Value {
        let [categories, actions] = [self.categories, self.actions].map(Option::unwrap_or_default);
        let query = self.query.unwrap_or_default();
        let mut found = tools.search(&categories, &actions, &query);
        // A model has to guess the verbs and keywords, as "create" for "add", but it was told the categories.
        if found.is_empty() && !categories.is_empty() {
            found = tools.search(&categories, &[], "");
        }
        let listed = found
            .iter()
            .take(MAX_LISTED)
            .map(|tool| json!({ "name": tool.name(), "effect": tool.effect(), "description": tool.summary() }));
        let mut answer = json!({ "tools": listed.collect::<Vec<_>>() });
        if found.is_empty() {
            answer["hint"] = json!("nothing matches: use fewer filters");
            answer["categories"] = json!(tools.categories());
        } else if found.len() > MAX_LISTED {
            answer["hint"] = json!(format!("{} more match: narrow the search", found.len() - MAX_LISTED));
        }
        answer
    }
}

impl GetSchema {
    pub(super) fn answer(self, tools: &Tools) -> Result<Value, String> {
        let tool = find(tools, &self.tool_name)?;
        let mut answer = json!(tool.spec());
        answer["effect"] = json!(tool.effect());
        Ok(answer)
    }
}

/// The error suggests the nearest names, which usually saves the model a round.
pub(super) fn find<'a>(tools: &'a Tools, name: &str) -> Result<&'a Tool, String> {
    tools.get(name).ok_or_else(|| {
        let near: Vec<_> = tools.search(&[], &[], name).into_iter().take(3).map(Tool::name).collect();
        let advice = if near.is_empty() { format!("use {DISCOVER}") } else { format!("try {}", near.join(", ")) };
        format!("there is no tool `{name}`: {advice}")
    })
}
