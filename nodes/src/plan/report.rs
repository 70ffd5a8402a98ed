//! What the model that writes the reply is told.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActionResult, Plan};
use crate::conversation::{shorten, size};
use crate::{Message, Reply, Request};

const HEADING: &str = "Report of what was done for the request above:\n";

/// An account of a turn, with every failure and refusal. It is the last message of the request for the reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Every action, in the plan's order.
    pub actions: Vec<Reported>,
    /// What the planner said last.
    pub planner_said: String,
    /// What went wrong while planning.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

/// One action in a [`Report`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reported {
    /// The action's id.
    pub id: String,
    /// The tool.
    pub tool: String,
    /// The arguments as planned, references included.
    pub args: Value,
    /// The tool's words for the call, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What came of it.
    #[serde(flatten)]
    pub result: ActionResult,
}

impl Plan {
    /// Accounts for the turn so far. An action with no result is reported as skipped.
    pub fn report(&self) -> Report {
        let actions = self.actions.iter().map(|action| Reported {
            id: action.id.clone(),
            tool: action.tool.clone(),
            args: action.args.clone(),
            description: self.description(&action.tool, &self.known_args(&action.args)).map(String::from),
            result: self.results.get(&action.id).cloned().unwrap_or(ActionResult::Skipped("it was not started".into())),
        });
        Report {
            actions: actions.collect(),
            planner_said: self.closing.as_ref().map(Reply::content).unwrap_or_default(),
            problems: self.bad_calls.iter().chain(&self.cut_short).cloned().collect(),
        }
    }
}

impl Report {
    /// The report in a request for the reply, for a [`Model`](crate::Model) that is written in code.
    ///
    /// A planning request has none, whatever the person typed.
    pub fn in_request(request: &Request) -> Option<Self> {
        let text = request.messages.last().filter(|_| request.tools.is_empty())?.as_user()?;
        serde_json::from_str(text.strip_prefix(HEADING)?).ok()
    }

    /// A line for each action and problem, for when no model has put them into words.
    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        let actions = self.actions.iter().map(|action| {
            let what = action.description.as_ref().unwrap_or(&action.tool);
            match &action.result {
                ActionResult::Done(_) => format!("Done: {what}"),
                ActionResult::DryRun(_) => format!("Not done: {what} (a dry run)"),
                ActionResult::Failed(why) | ActionResult::Skipped(why) | ActionResult::Refused(why) => {
                    format!("Not done: {what} ({why})")
                }
            }
        });
        actions.chain(self.problems.iter().map(|problem| format!("Problem: {problem}")))
    }

    /// Shortens results as far as it takes to fit in `room` bytes.
    pub(crate) fn to_message(&self, room: usize) -> Message {
        let mut report = self.clone();
        let values = report.actions.iter_mut().filter_map(|action| match &mut action.result {
            ActionResult::Done(value) => Some(value),
            _ => None,
        });
        shorten(values, (HEADING.len() + size(self)).saturating_sub(room));
        Message::user(format!("{HEADING}{}", json!(report)))
    }
}
