//! What a person is asked, and what their yes covers.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use throughline::WaitingGate;

use super::{Action, Plan};

/// The prompt of the `confirm_actions` gate. Code writes it from the stored plan; the model has no say in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Confirmation {
    /// The question, ready to show.
    pub question: String,
    /// Every action that a yes would start.
    pub actions: Vec<Proposal>,
    origin: String,
}

/// An action as it is shown for approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Proposal {
    /// The action's id.
    pub id: String,
    /// The tool.
    pub tool: String,
    /// The arguments. References to finished actions are replaced by their values, so the yes binds those values.
    pub args: Value,
    /// One line for a person: the tool's description of the call, or else its name and arguments.
    pub description: String,
}

impl Plan {
    /// Asks about every action that has not run.
    pub fn confirmation(&self) -> Confirmation {
        let actions: Vec<_> = self.pending().map(|action| self.proposal(action)).collect();
        let question = match actions.as_slice() {
            [only] => format!("{}?", only.description),
            all => all.iter().fold("Do all of this?".to_owned(), |text, it| format!("{text}\n- {}", it.description)),
        };
        Confirmation { question, actions, origin: self.origin.clone() }
    }

    pub(crate) fn proposal(&self, action: &Action) -> Proposal {
        let args = self.known_args(&action.args);
        let text =
            self.description(&action.tool, &args).map_or_else(|| format!("Run {} {args}", action.tool), Into::into);
        // A line break in a title could pass for another line of the question.
        let description = text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ");
        Proposal { id: action.id.clone(), tool: action.tool.clone(), args, description }
    }
}

impl Confirmation {
    /// The prompt of `gate`, if that is an agent's.
    pub fn at(gate: &WaitingGate) -> Option<Self> {
        Self::deserialize(&gate.prompt).ok()
    }

    /// Whether this showed `action` as it now stands in `plan`, and likewise every unfinished action that feeds it.
    pub(crate) fn covers(&self, plan: &Plan, action: &Action) -> bool {
        let mut seen = BTreeSet::new();
        let mut to_check = vec![action];
        while let Some(action) = to_check.pop() {
            let args = plan.known_args(&action.args);
            if !self.actions.iter().any(|it| it.id == action.id && it.tool == action.tool && it.args == args) {
                return false;
            }
            let unseen = plan.awaited(action).into_iter().filter(|id| seen.insert(id.clone()));
            to_check.extend(unseen.filter_map(|id| plan.action(&id)));
        }
        self.origin == plan.origin
    }
}

impl fmt::Display for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.question)
    }
}
