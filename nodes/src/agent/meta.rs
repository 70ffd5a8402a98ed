//! The three tools that the planner's model sees in place of the real ones.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::tool::{parse, spec};
use crate::{Tool, ToolCall, ToolSpec, Toolbox};

const DISCOVER: &str = "discover_tools";
const GET_SCHEMA: &str = "get_tool_schema";
const INVOKE: &str = "invoke_tool";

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
    pub(super) fn specs() -> [ToolSpec; 3] {
        [spec::<Discover>(DISCOVER), spec::<GetSchema>(GET_SCHEMA), spec::<Invoke>(INVOKE)]
    }

    pub(super) fn parse(call: &ToolCall) -> Result<Self, String> {
        // Gemini leaves out arguments that are empty.
        let args = if call.args.is_null() { &json!({}) } else { &call.args };
        match call.name.as_str() {
            DISCOVER => parse(args).map(Self::Discover),
            GET_SCHEMA => parse(args).map(Self::GetSchema),
            INVOKE => parse(args).map(Self::Invoke),
            other => Err(format!("`{other}` cannot be called directly: use {DISCOVER}, {GET_SCHEMA} and {INVOKE}")),
        }
    }
}

impl Discover {
    pub(super) fn answer(self, tools: &Toolbox) -> Value {
        let Self { categories, actions, query } = self;
        let found =
            tools.search(&categories.unwrap_or_default(), &actions.unwrap_or_default(), &query.unwrap_or_default());
        let listed = found.iter().take(MAX_LISTED).map(|tool| {
            let summary = tool.spec().description.split("\n\n").next();
            json!({ "name": tool.name(), "effect": tool.effect(), "description": summary })
        });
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
    pub(super) fn answer(self, tools: &Toolbox) -> Result<Value, String> {
        let tool = find(tools, &self.tool_name)?;
        let mut answer = json!(tool.spec());
        answer["effect"] = json!(tool.effect());
        Ok(answer)
    }
}

/// The error suggests the nearest names, which usually saves the model a round.
pub(super) fn find<'a>(tools: &'a Toolbox, name: &str) -> Result<&'a Tool, String> {
    tools.get(name).ok_or_else(|| {
        let near: Vec<_> = tools.search(&[], &[], name).into_iter().take(3).map(Tool::name).collect();
        let advice = if near.is_empty() { format!("use {DISCOVER}") } else { format!("try {}", near.join(", ")) };
        format!("there is no tool `{name}`: {advice}")
    })
}
