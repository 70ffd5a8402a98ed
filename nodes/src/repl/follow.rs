//! Showing a run as it goes, and how it came out.

use std::pin::pin;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use throughline::{Call, Error, Event, EventKind, Outcome, Pause, Result, SubgraphState};

use super::turn::Exchange;
use super::{Output, Person, waiting};
use crate::{Message, PlanState};

/// How a run came out. An error around it is the person's front end failing.
type Ran<S> = Result<Outcome<S>, Error>;

impl<S: PlanState, P: Person> Exchange<'_, S, P> {
    pub(super) async fn run(&mut self, call: Call<S>) -> Result<()> {
        let outcome = self.follow(call, true).await?;
        self.tell(outcome).await
    }

    pub(super) async fn follow(&mut self, call: Call<S>, shows_tokens: bool) -> Result<Ran<S>> {
        self.watch("", call, shows_tokens).await
    }

    /// `notice` is shown once the run has the thread, since a call that finds it busy has changed nothing.
    pub(super) async fn follow_after(&mut self, notice: &str, call: Call<S>) -> Result<Ran<S>> {
        self.watch(notice, call, true).await
    }

    async fn watch(&mut self, notice: &str, call: Call<S>, shows_tokens: bool) -> Result<Ran<S>> {
        let (mut events, mut interruption) = (call.stream(), self.person.interruption().boxed());
        let mut speaking = None;
        (self.streamed, self.has_stepped) = (Vec::new(), false);
        loop {
            let event = match select(&mut interruption, pin!(events.next())).await {
                Either::Right((Some(Ok(event)), _)) => event,
                Either::Right((Some(Err(error)), _)) => return Ok(Err(error)),
                Either::Right((None, _)) => return Err("the run ended without an outcome".into()),
                Either::Left(_) => {
                    self.repl.thread.cancel().await?;
                    interruption = self.person.interruption().boxed();
                    continue;
                }
            };
            // What a subagent writes is for the agent that called it.
            let is_reply = shows_tokens && event.depth() == 0;
            match &event.kind {
                EventKind::RunStarted => self.say(notice).await?,
                EventKind::StepStarted { .. } => self.has_stepped = true,
                EventKind::Token(text) if is_reply => self.token(&event, text, &mut speaking).await?,
                EventKind::TokensRetracted if is_reply && speaking.take().is_some() => {
                    self.streamed.pop();
                    self.person.show(Output::Retracted).await?;
                }
                EventKind::ToolCall { name, arguments, .. } => {
                    self.person.show(Output::ToolCall { name, arguments }).await?;
                }
                EventKind::Spent(spent) => self.turn.usage += spent.usage,
                EventKind::TaskFinished if event.depth() == 0 => self.turn.path.extend(event.node().map(String::from)),
                _ => {}
            }
            if let EventKind::Finished(outcome) = event.kind {
                return Ok(Ok(outcome));
            }
        }
    }

    /// `speaking` is the task that sent the last token.
    async fn token(&mut self, event: &Event<S>, text: &str, speaking: &mut Option<String>) -> Result<()> {
        if speaking.as_deref() != event.task() {
            *speaking = event.task().map(String::from);
            self.streamed.push(String::new());
            if let Some(member) =
                self.repl.team.iter().flat_map(|team| team.names()).find(|it| event.node() == Some(it))
            {
                self.person.show(Output::Speaker(member)).await?;
            }
        }
        self.streamed.last_mut().into_iter().for_each(|reply| *reply += text);
        self.person.show(Output::Token(text)).await
    }

    pub(super) async fn tell(&mut self, outcome: Ran<S>) -> Result<()> {
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                if error.node().is_some()
                    && let Ok(state) = self.repl.thread.state().await
                {
                    self.note(waiting::changes_made(&state, self.repl).as_deref().unwrap_or(waiting::NO_CHANGES));
                }
                return Err(self.explain(error));
            }
        };
        self.tell_replies(outcome.state()).await?;
        match outcome {
            Outcome::Done(_) => Ok(()),
            Outcome::Paused(paused) => self.ask(&paused, paused.state()).await,
            Outcome::Rejected(..) => self.say("I have not gone on.").await,
            Outcome::Cancelled(_) => {
                self.say("[Stopped.]").await?;
                let changes = waiting::changes_made(&self.repl.thread.state().await?, self.repl);
                self.say(&changes.unwrap_or_default()).await
            }
            other => Err(format!("the turn was {} before it finished", other.status()).into()),
        }
    }

    /// Shows what the stream has not shown of the new replies.
    pub(super) async fn tell_replies(&mut self, state: &S) -> Result<()> {
        let news = state.messages().get(self.known..).unwrap_or_default();
        self.known = state.messages().len();
        for reply in news.iter().filter_map(Message::as_reply).filter(|reply| reply.is_answer()) {
            let (text, speaker) = (reply.content(), reply.speaker.as_deref());
            let signed = speaker.map_or_else(|| text.clone(), |speaker| format!("{speaker}: {text}"));
            self.note(&signed);
            let rests = self.streamed.iter().filter_map(|streamed| text.strip_prefix(streamed));
            match rests.min_by_key(|rest| rest.len()) {
                Some("") => {}
                Some(rest) => self.person.show(Output::Token(rest)).await?,
                None => self.person.show(Output::Text(&signed)).await?,
            }
        }
        Ok(())
    }

    pub(super) async fn ask(&mut self, pause: &Pause, state: &S) -> Result<()> {
        let question = waiting::question(pause, state, &self.subgraphs_in_doubt(pause).await?);
        self.note(&question);
        self.turn.pause = Some(pause.id().to_string());
        self.person.show(Output::Question(&question)).await
    }

    /// A subagent's calls are in its own state.
    pub(super) async fn subgraphs_in_doubt(&mut self, pause: &Pause) -> Result<Vec<SubgraphState>> {
        let nested = pause.doubts().iter().any(|doubt| !doubt.subgraph.is_empty());
        Ok(if nested { self.repl.thread.state().await?.subgraphs } else { Vec::new() })
    }

    pub(super) async fn say(&mut self, text: &str) -> Result<()> {
        self.note(text);
        if text.is_empty() { Ok(()) } else { self.person.show(Output::Text(text)).await }
    }

    fn note(&mut self, text: &str) {
        self.turn.reply = [&self.turn.reply, text].join("\n").trim().into();
    }
}
