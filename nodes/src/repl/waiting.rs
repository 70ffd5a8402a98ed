//! Putting into words what a thread waits for, and what is lost when it is not waited for.

use serde::Deserialize;
use throughline::{Doubt, Pause, Status, SubgraphState, ThreadState, WaitingGate};

use super::Repl;
use super::commands::COMPACT;
use crate::model::missing_results;
use crate::names::{MODEL, NEXT_SPEAKER, PLAN_ACTIONS, ROUTE_EXECUTION, SYNTHESIZE_RESPONSE};
use crate::text::text_of;
use crate::{Action, Confirmation, Effect, Message, Plan, PlanState, Proposal, Team};

pub(super) const NO_CHANGES: &str = "Nothing was changed.";
const PARTLY_DONE: &str = " Other parts of that request may have been done.";

/// A person is asked one thing at a time: doubts come first, then questions, then gates.
pub(super) fn question(pause: &Pause, state: &impl PlanState, subgraphs: &[SubgraphState]) -> String {
    match (pause.doubts(), pause.questions(), pause.gates()) {
        ([doubt, ..], ..) => format!(
            "I cannot tell whether this was done: {}\nThe reason: {}\nPlease check. Then answer \"done\" if it was, \
             \"retry\" to run it again, or \"skip\" to leave it and the rest of that request.",
            describe_doubt(doubt, state, subgraphs),
            doubt.problem.as_deref().unwrap_or("I was interrupted"),
        ),
        (_, [question, ..], _) => {
            question.problem.iter().fold(text_of(&question.payload), |text, problem| format!("{text}\n({problem})"))
        }
        (.., []) => "I am waiting for a time or a message. A new request drops this one.".into(),
        (.., gates) => gates.iter().map(|gate| ask_gate(gate) + "\n").collect::<String>() + "Answer yes or no.",
    }
}

fn ask_gate(gate: &WaitingGate) -> String {
    match Confirmation::at(gate) {
        Some(confirmation) => confirmation.question,
        None if gate.prompt.is_null() => format!("Go on past `{}`?", gate.node),
        None => text_of(&gate.prompt),
    }
}

/// The calls that a yes to this gate would start.
pub(super) fn proposals(gate: &WaitingGate) -> Vec<Proposal> {
    Confirmation::at(gate).map(|confirmation| confirmation.actions).unwrap_or_default()
}

/// A tool's step has its action's id as its key.
pub(super) fn doubted(doubt: &Doubt, state: &impl PlanState) -> Option<Proposal> {
    let mut actions = state.plan().confirmation().actions.into_iter();
    actions.find(|action| doubt.subgraph.is_empty() && action.id == doubt.key)
}

/// Subagents that run side by side can have calls with one id, and each of those is then named.
pub(super) fn describe_doubt(doubt: &Doubt, state: &impl PlanState, subgraphs: &[SubgraphState]) -> String {
    let there = subgraphs.iter().filter(|it| it.path == doubt.subgraph && it.next.contains(&doubt.node));
    let plans = there.filter_map(|it| Plan::deserialize(&it.values["plan"]).ok());
    let nested = plans.flat_map(|plan| plan.confirmation().actions).filter(|action| action.id == doubt.key);
    let calls: Vec<_> = doubted(doubt, state).into_iter().chain(nested).map(|action| action.description).collect();
    if calls.is_empty() { format!("the step `{}` of `{}`", doubt.key, doubt.node) } else { calls.join(", or ") }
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
    pub(super) fn of<S: PlanState>(state: &ThreadState<S>, repl: &Repl<S>) -> Option<Self> {
        let gates = state.pause.as_ref().map(Pause::gates).unwrap_or_default();
        let (mut messages, mut notice) = (Vec::new(), String::new());
        match state.status {
            Status::Done | Status::Rejected | Status::TimedOut => return None,
            Status::Paused if gates.is_empty() => {
                notice += "I dropped the request that was waiting.";
                notice.extend((state.usage.run.tool_calls > 0).then_some(PARTLY_DONE));
            }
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
                } else if state.usage.run.tool_calls > 0 {
                    notice += PARTLY_DONE;
                }
            }
            Status::Cancelled => {
                let said: String =
                    state.partial.iter().filter(|it| it.subgraph.is_empty()).map(|it| &*it.text).collect();
                let changes = changes_made(state, repl).unwrap_or_default();
                messages.push(Message::assistant(format!("{said}\n[The user stopped me here.] {changes}").trim()));
            }
            _ => {
                notice = format!("The last turn failed. {}", changes_made(state, repl).as_deref().unwrap_or(NO_CHANGES))
            }
        }
        messages.extend((!notice.is_empty()).then(|| Message::assistant(&notice)));
        Some(Self { notice, messages })
    }
}

/// What a turn that failed or was stopped had already done, which no reply will tell.
pub(super) fn changes_made<S: PlanState>(state: &ThreadState<S>, repl: &Repl<S>) -> Option<String> {
    let tool = |name: &str| repl.agents.iter().find_map(|agent| agent.tools().get(name));
    let mut speakers = vec![MODEL, NEXT_SPEAKER];
    speakers.extend(repl.team.iter().flat_map(Team::names));
    // An executor's results reach the state only when it finishes.
    let is_in_plan = |node: &String| match node.as_str() {
        PLAN_ACTIONS | ROUTE_EXECUTION | SYNTHESIZE_RESPONSE | COMPACT => true,
        node => speakers.contains(&node) && state.usage.run.tool_calls == 0,
    };
    if !state.next.iter().all(is_in_plan) {
        return Some("Some of its changes may have been made.".into());
    }
    let plan = state.values.plan();
    let has_run = |action: &&Action| plan.results.get(&action.id).is_some_and(|result| result.value().is_some());
    let changes = |action: &&Action| tool(&action.tool).is_none_or(|tool| tool.effect() != Effect::Read);
    let done: Vec<_> =
        plan.actions.iter().filter(has_run).filter(changes).map(|it| plan.proposal(it).description).collect();
    (!done.is_empty()).then(|| format!("This was done first: {}.", done.join("; ")))
}
