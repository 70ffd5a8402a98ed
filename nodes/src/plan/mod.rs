//! A turn's actions and their results. Nothing here does I/O.

mod confirmation;
mod order;
mod reference;
mod report;
mod stop;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::confirmation::{Confirmation, Proposal};
pub use self::order::PlanError;
pub use self::reference::Reference;
pub use self::report::{Report, Reported};
pub use self::stop::Stop;
use crate::Reply;

/// What one turn set out to do, and how far it has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Plan {
    /// The calls, in the order the model made them.
    pub actions: Vec<Action>,
    /// What came of each finished action, by id.
    pub results: BTreeMap<String, ActionResult>,
    /// What the planner said last, such as a question for the person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closing: Option<Reply>,
    /// Why planning stopped before the model had finished, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut_short: Option<String>,
    /// The errors of the calls that were turned down, and that the model did not make good.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bad_calls: Vec<String>,
    /// Why the turn ended early, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    /// The node that the turn is handed to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) handoff: Option<String>,
    /// A call was refused for lack of budget.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) met_budget: bool,
    /// The task that made it, so that the yes to one plan is none to a twin, made later or by another agent.
    pub(crate) origin: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) descriptions: Vec<Description>,
}

/// A tool's words for a call. It keeps the call, so that it cannot label an action that was edited since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Description {
    tool: String,
    args: Value,
    text: String,
}

/// One tool call in a [`Plan`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Action {
    /// Its name within the plan: `a1`, `a2` and so on, or the id of the model's call.
    pub id: String,
    /// The tool.
    pub tool: String,
    /// The arguments, in which any value may be a [`Reference`].
    pub args: Value,
    /// The actions that must succeed first, besides those that the arguments refer to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
}

impl Action {
    /// An action that names no dependency.
    pub fn new(id: impl Into<String>, tool: impl Into<String>, args: Value) -> Self {
        Self { id: id.into(), tool: tool.into(), args, depends_on: Vec::new() }
    }

    /// Adds a dependency.
    #[must_use]
    pub fn after(mut self, id: impl Into<String>) -> Self {
        self.depends_on.push(id.into());
        self
    }

    /// Every action that it waits for, named or referred to.
    pub fn dependencies(&self) -> Vec<String> {
        let referred = Reference::all_in(&self.args).into_iter().map(|reference| reference.from);
        let mut ids: Vec<_> = self.depends_on.iter().cloned().chain(referred).collect();
        ids.sort();
        ids.dedup();
        ids
    }
}

/// What came of an [`Action`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ActionResult {
    /// It ran, and returned this.
    Done(Value),
    /// The tool, or its arguments, gave this error.
    Failed(String),
    /// It did not run, because something it needed did not succeed.
    Skipped(String),
    /// It did not run, because it was not approved or its plan was never finished.
    Refused(String),
    /// It would have run with these arguments, but this was a dry run.
    DryRun(Value),
}

impl ActionResult {
    /// What the tool returned, if it ran and succeeded.
    pub fn value(&self) -> Option<&Value> {
        if let Self::Done(value) = self { Some(value) } else { None }
    }
}

impl Plan {
    /// A plan of these actions, none of which has run.
    pub fn new(actions: impl IntoIterator<Item = Action>) -> Self {
        Self { actions: actions.into_iter().collect(), ..Self::default() }
    }

    /// The action with this id.
    pub fn action(&self, id: &str) -> Option<&Action> {
        self.actions.iter().find(|action| action.id == id)
    }

    /// The actions that have no result yet.
    pub fn pending(&self) -> impl Iterator<Item = &Action> {
        self.actions.iter().filter(|action| !self.results.contains_key(&action.id))
    }

    /// Whether any action waits for another.
    pub(crate) fn has_dependencies(&self) -> bool {
        self.actions.iter().any(|action| !action.dependencies().is_empty())
    }

    /// The dependencies of `action` that have no result yet.
    pub(crate) fn awaited(&self, action: &Action) -> Vec<String> {
        action.dependencies().into_iter().filter(|id| !self.results.contains_key(id)).collect()
    }

    /// Refuses every action that has not run.
    pub(crate) fn refuse_pending(&mut self, why: &str) {
        for action in &self.actions {
            self.results.entry(action.id.clone()).or_insert_with(|| ActionResult::Refused(why.into()));
        }
    }

    pub(crate) fn add_description(&mut self, tool: &str, args: Value, text: Option<String>) {
        self.descriptions.extend(text.map(|text| Description { tool: tool.into(), args, text }));
    }

    /// What the tool said of this very call while planning.
    pub(crate) fn description(&self, tool: &str, args: &Value) -> Option<&str> {
        let found = self.descriptions.iter().rfind(|stored| stored.tool == tool && stored.args == *args);
        found.map(|stored| stored.text.as_str())
    }
}
