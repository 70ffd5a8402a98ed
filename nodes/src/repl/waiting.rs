//! Putting into words what a thread waits for, and what is lost when it is not waited for.

use serde::Deserialize;
use serde_json::Value;
use throughline::{Doubt, Pause, Status, ThreadState, WaitingGate};

use crate::model::missing_results;
use crate::names::{MODEL, PLAN_ACTIONS, ROUTE_EXECUTION, SYNTHESIZE_RESPONSE};
use crate::{Confirmation, Message, PlanState, Proposal};

/// A person is asked one thing at a time: doubts come first, then questions, then gates.
pub(super) fn question(pause: &Pause, state: &impl PlanState) -> String {
    match (pause.doubts(), pause.questions(), pause.gates()) {
        ([doubt, ..], ..) => format!(
            "I cannot tell whether this was done: {}\nThe reason: {}\nPlease check. Then answer \"done\" if it was, \
             \"retry\" to run it again, or \"skip\" to leave it and the rest of that request.",
            describe_doubt(doubt, state),
            doubt.problem.as_deref().unwrap_or("I was interrupted"),
        ),
        (_, [question, ..], _) => {
            question.problem.iter().fold(words(&question.payload), |text, problem| format!("{text}\n({problem})"))
        }
        (.., []) => "I am waiting for a time or a message. A new request drops this one.".into(),
        (.., gates) => gates.iter().map(|gate| ask_gate(gate) + "\n").collect::<String>() + "Answer yes or no.",
    }
}

fn words(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn ask_gate(gate: &WaitingGate) -> String {
    match Confirmation::deserialize(&gate.prompt) {
        Ok(confirmation) => confirmation.question,
        Err(_) if gate.prompt.is_null() => format!("Go on past `{}`?", gate.node),
        Err(_) => words(&gate.prompt),
    }
}

/// The calls that a yes to this gate would start.
pub(super) fn proposals(gate: &WaitingGate) -> Vec<Proposal> {
    Confirmation::deserialize(&gate.prompt).map(|confirmation| confirmation.actions).unwrap_or_default()
}

/// A tool's step has its action's id as its key.
pub(super) fn doubted(doubt: &Doubt, state: &impl PlanState) -> Option<Proposal> {
    let mut actions = state.plan().confirmation().actions.into_iter();
    actions.find(|action| doubt.subgraph.is_empty() && action.id == doubt.key)
}

pub(super) fn describe_doubt(doubt: &Doubt, state: &impl PlanState) -> String {
    let step = || format!("the step `{}` of `{}`", doubt.key, doubt.node);
    doubted(doubt, state).map_or_else(step, |action| action.description)
}

/// What goes with a run that has not ended, when something new takes its place.
#[derive(Default)]
pub(super) struct Dropped {
    /// For the person.
    pub(super) notice: String,
    /// For the model.
    pub(super) messages: Vec<Message>,
}

impl Dropped {
    pub(super) fn of<S: PlanState>(state: &ThreadState<S>) -> Option<Self> {
        let gates = state.pause.as_ref().map(Pause::gates).unwrap_or_default();
        let (mut messages, mut notice) = (Vec::new(), String::new());
        match state.status {
            Status::Done | Status::Rejected | Status::TimedOut => return None,
            Status::Paused if gates.is_empty() => notice += "I dropped the request that was waiting.",
            Status::Paused => {
                let what = |gate| match proposals(gate) {
                    actions if actions.is_empty() => vec![ask_gate(gate)],
                    actions => actions.into_iter().map(|action| action.description).collect(),
                };
                let actions = gates.iter().flat_map(what).collect::<Vec<_>>().join("; ");
                notice = format!("I dropped the plan that was waiting, and did none of it: {actions}.");
                if state.subgraphs.is_empty() {
                    let turn = state.values.messages().iter().rev().take_while(|message| message.as_user().is_none());
                    let turn: Vec<_> = turn.collect::<Vec<_>>().into_iter().rev().collect();
                    messages =
                        missing_results(&turn, "the user did not allow this call, and went on to something else");
                }
            }
            Status::Cancelled => {
                let said: String =
                    state.partial.iter().filter(|it| it.subgraph.is_empty()).map(|it| &*it.text).collect();
                messages.push(Message::assistant(format!("{said}\n[The user stopped me here.]").trim()));
            }
            _ => notice = format!("The last turn failed. {}", changes_made(state)),
        }
        messages.extend((!notice.is_empty()).then(|| Message::assistant(&notice)));
        Some(Self { notice, messages })
    }
}

/// What a turn that failed had already done, which no reply will tell.
pub(super) fn changes_made<S: PlanState>(state: &ThreadState<S>) -> String {
    // An executor's results reach the state only when it finishes.
    let is_in_plan = |node: &String| match node.as_str() {
        PLAN_ACTIONS | ROUTE_EXECUTION | SYNTHESIZE_RESPONSE => true,
        node => node == MODEL && state.usage.run.tool_calls == 0,
    };
    if !state.next.iter().all(is_in_plan) {
        return "Some of its changes may have been made.".into();
    }
    let actions = state.values.plan().report().actions.into_iter().filter(|action| action.result.value().is_some());
    let done: Vec<_> = actions.filter_map(|it| it.description).collect();
    if done.is_empty() { "Nothing was changed.".into() } else { format!("This was done first: {}.", done.join("; ")) }
}
