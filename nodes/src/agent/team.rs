//! Agents that share one conversation and take turns in it.

use std::sync::Arc;

use serde_json::json;
use throughline::{Budget, END, Result, START, StateGraph};

use super::names::NEXT_SPEAKER;
use super::react::bounded;
use super::{Agent, PlanState, Progress, Turn, Work};
use crate::conversation::{fit, seen_by};
use crate::{Message, Model, Plan, Reply, Request, ScriptedModel, Toolbox, call_typed};

/// What a model that chooses speakers says to end the turn.
const NOBODY: &str = "nobody";

/// Agents in one conversation. Each sees what the others said, but not their tool calls.
///
/// A message that starts with `@name` goes to that member alone.
///
/// ```
/// # extern crate throughline_core as throughline;
/// # use throughline_nodes::*;
/// # let agent = |text| Agent::new(ScriptedModel::from_fn(move |_| Reply::text(text)), Toolbox::default());
/// # #[tokio::main] async fn run(writer: Agent, critic: Agent) -> throughline::Result<()> {
/// let team = Team::round_robin(6)
///     .member("writer", "writes the text", writer)
///     .member("critic", "says what to improve, or APPROVED", critic)
///     .until(|reply| reply.content().contains("APPROVED"));
/// let chat = team.graph::<Chat>("studio").compile()?.invoke(Chat::say("A slogan for tea")).await?;
/// # assert_eq!(chat.messages.len(), 3);
/// # Ok(()) }
/// # run(agent("Tea: yes."), agent("APPROVED")).unwrap();
/// ```
#[derive(Clone)]
#[must_use]
pub struct Team {
    order: Order,
    max_replies: usize,
    members: Vec<Member>,
    until: Option<Arc<Until>>,
}

type Until = dyn Fn(&Reply) -> bool + Send + Sync;

#[derive(Clone)]
enum Order {
    Handoff,
    RoundRobin,
    Random,
    ChosenBy(Arc<dyn Model>),
}

#[derive(Clone)]
struct Member {
    name: String,
    purpose: String,
    agent: Agent,
}

impl Team {
    /// One member answers each message: the first, until it hands the conversation to another, who then keeps it.
    pub fn handoff() -> Self {
        Self::new(Order::Handoff, 1)
    }

    /// The members answer in their order, up to `max_replies` times in all for each message.
    pub fn round_robin(max_replies: usize) -> Self {
        Self::new(Order::RoundRobin, max_replies)
    }

    /// Like `round_robin`, at random and never the same twice running. Each draw is stored, so a resume agrees with it.
    pub fn random(max_replies: usize) -> Self {
        Self::new(Order::Random, max_replies)
    }

    /// Like `round_robin`, with `model` choosing each speaker by the members' purposes, or ending the turn.
    pub fn chosen_by(model: impl Model, max_replies: usize) -> Self {
        Self::new(Order::ChosenBy(Arc::new(model)), max_replies)
    }

    fn new(order: Order, max_replies: usize) -> Self {
        Self { order, max_replies, members: Vec::new(), until: None }
    }

    /// Adds a member. Its budget, if it has one, limits the whole team's run.
    pub fn member(mut self, name: &str, purpose: &str, agent: Agent) -> Self {
        self.members.push(Member { name: name.into(), purpose: purpose.into(), agent });
        self
    }

    /// Ends the turn early, at a reply for which `done` holds.
    pub fn until(self, done: impl Fn(&Reply) -> bool + Send + Sync + 'static) -> Self {
        Self { until: Some(Arc::new(done)), ..self }
    }

    /// The members' names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|member| member.name.as_str())
    }

    pub(crate) fn purposes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.members.iter().map(|member| (member.name.as_str(), member.purpose.as_str()))
    }

    pub(crate) fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.members.iter().map(|member| &member.agent)
    }

    /// The member whom `message` addresses with `@name`, in any letter case.
    pub(crate) fn addressee(&self, message: &str) -> Option<&str> {
        let text = message.trim_start().strip_prefix('@')?.to_lowercase();
        let is_whole = |rest: &str| !rest.starts_with(|next: char| next.is_alphanumeric() || "_-".contains(next));
        self.names()
            .filter(|name| text.strip_prefix(&name.to_lowercase()).is_some_and(is_whole))
            .max_by_key(|it| it.len())
    }

    /// The node `next_speaker`, and for each member the loop of [`Agent::react`], with the same default budget.
    ///
    /// A member `x` has the nodes `x`, `x_tools` and `x_confirm`.
    pub fn graph<S: PlanState>(&self, name: &str) -> StateGraph<S> {
        let chair = match &self.order {
            Order::ChosenBy(model) => Agent::new(model.clone(), Toolbox::default()),
            _ => Agent::new(ScriptedModel::default(), Toolbox::default()),
        };
        let budget = self.members.iter().map(|member| member.agent.loop_budget()).fold(Budget::new(), Budget::within);
        let chosen = |state: &S| state.plan().handoff.clone().unwrap_or_else(|| END.into());
        let graph = chair
            .stop_at_budget(bounded(name, budget))
            .add_node(NEXT_SPEAKER, chair.node(self.clone()))
            .add_edge(START, NEXT_SPEAKER)
            .add_conditional_edges(NEXT_SPEAKER, self.names().chain([END]), chosen);
        self.members.iter().fold(graph, |graph, member| {
            let [tools, confirm] = ["tools", "confirm"].map(|node| format!("{}_{node}", member.name));
            self.enlist(member).add_loop(graph, [&member.name, &tools, &confirm], NEXT_SPEAKER)
        })
    }

    fn enlist(&self, Member { name, purpose, agent }: &Member) -> Agent {
        let (own, role) = (agent.instructions.clone(), format!("You are {name}, one of a team. Your part: {purpose}"));
        let agent = Agent { name: Some(name.clone()), ..agent.clone() }
            .instructions_with(move || format!("{role}\n\n{}", own()));
        let others = self.members.iter().filter(|other| matches!(self.order, Order::Handoff) && other.name != *name);
        others.fold(agent, |agent, other| agent.hands_off_to(&other.name, &other.purpose))
    }

    async fn choose(&self, turn: Turn<'_>) -> Result<Option<&str>> {
        let request = turn.messages.iter().rposition(|message| message.as_user().is_some());
        let (earlier, since) = turn.messages.split_at(request.map_or(0, |request| request + 1));
        let replies: Vec<_> = since.iter().filter_map(Message::as_reply).filter(|reply| reply.is_answer()).collect();
        if let Some(addressee) = earlier.last().and_then(|request| self.addressee(request.as_user()?)) {
            return Ok(replies.is_empty().then_some(addressee));
        }
        let done = replies.last().zip(self.until.as_ref()).is_some_and(|(last, done)| done(last));
        if done || replies.len() >= self.max_replies {
            return Ok(None);
        }
        let place = |reply: &Reply| self.names().position(|name| Some(name) == reply.speaker.as_deref());
        let (last, count) = (replies.last().and_then(|reply| place(reply)), self.members.len());
        let next = match (&self.order, last) {
            (Order::ChosenBy(model), _) => return self.ask(&**model, turn, replies.is_empty()).await,
            (Order::Handoff, _) => {
                let since_clear = turn.messages.iter().rev().take_while(|message| !message.is_cleared());
                since_clear.filter_map(Message::as_reply).find_map(place).unwrap_or(0)
            }
            (Order::RoundRobin, None) => 0,
            (Order::RoundRobin, Some(last)) => last + 1,
            (Order::Random, None) => fastrand::usize(..count),
            (Order::Random, Some(last)) => last + fastrand::usize(1..count.max(2)),
        };
        Ok(self.names().nth(next % count))
    }

    async fn ask(&self, model: &dyn Model, turn: Turn<'_>, unanswered: bool) -> Result<Option<&str>> {
        let roster: serde_json::Map<_, _> =
            self.members.iter().map(|it| (it.name.clone(), json!(it.purpose))).collect();
        let end = if unanswered { String::new() } else { format!(" Say \"{NOBODY}\" if the user has had an answer.") };
        let mut request = Request::new(format!("Name who in this team should speak next: {}.{end}", json!(roster)), []);
        let window = turn.window(&[]).messages;
        let spoken = window.into_iter().filter(|it| it.as_tool_result().is_none()).filter_map(|it| seen_by(None, it));
        request.messages = fit(spoken.collect(), turn.agent.room(&request))?;
        let find = |chosen: &str| self.names().find(|name| name.to_lowercase() == chosen.trim().to_lowercase());
        let check = |chosen: &String| match find(chosen) {
            None if unanswered || !chosen.eq_ignore_ascii_case(NOBODY) => Err("name one of the team".into()),
            _ => Ok(()),
        };
        Ok(find(&call_typed::<String>(turn.ctx, "speaker", model, request).check(check).await?))
    }
}

impl Work for Team {
    async fn run(&self, turn: Turn<'_>) -> Result<Progress> {
        turn.require_message()?;
        if self.members.is_empty() {
            return Err("the team has no members".into());
        }
        let handoff = self.choose(turn).await?.map(String::from);
        Ok(Progress { messages: Vec::new(), plan: Some(Plan { handoff, ..Plan::default() }) })
    }
}
