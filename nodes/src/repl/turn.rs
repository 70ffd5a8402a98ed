//! One message to one thread, whatever state the last process left it in.

use std::time::Duration;

use serde_json::Value;
use throughline::{BoxError, Call, Decision, Error, ErrorKind, Outcome, Pause, Question, Result, Status, ThreadState};
use tokio::time::Instant;

use super::answer::{Verdict, YesOrNo};
use super::waiting::{self, Dropped};
use super::{Output, Person, Repl, Turn};
use crate::{Message, PlanState, Progress, Proposal};

const POLL: Duration = Duration::from_millis(100);
const NOTHING_WAITING: &str = "nothing is waiting for a yes or a no";

/// A line that is being dealt with.
pub(super) struct Exchange<'a, S: PlanState, P> {
    pub(super) repl: &'a Repl<S>,
    pub(super) person: &'a mut P,
    pub(super) turn: Turn,
    /// How many of the thread's messages are not news.
    pub(super) known: usize,
    /// The replies of the latest run, as far as they were streamed.
    pub(super) streamed: Vec<String>,
    /// Whether the latest run started a step.
    pub(super) has_stepped: bool,
}

/// The question that the person had before them when they wrote a line.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Seen<'a> {
    Pause(&'a str),
    Nothing,
    /// As for a script, whose line is for whatever is open when it comes.
    Unknown,
}

impl<'a> Seen<'a> {
    pub(super) fn by(person: &impl Person, shown: Option<&'a str>) -> Self {
        shown.map_or(if person.is_present() { Self::Nothing } else { Self::Unknown }, Self::Pause)
    }
}

pub(super) fn appending<S: PlanState>(messages: impl IntoIterator<Item = Message>) -> S::Update {
    S::record(Progress { messages: messages.into_iter().collect(), plan: None })
}

impl<'a, S: PlanState, P: Person> Exchange<'a, S, P> {
    pub(super) fn new(repl: &'a Repl<S>, person: &'a mut P) -> Self {
        Self { repl, person, turn: Turn::default(), known: 0, streamed: Vec::new(), has_stepped: false }
    }

    pub(super) async fn end(self, taken: Result<()>) -> Result<Turn> {
        let Self { person, turn, .. } = self;
        match taken {
            Ok(()) => person.show(Output::End(&turn)).await.map(|()| turn),
            Err(error) if turn.usage.tokens() == 0 && turn.reply.is_empty() => Err(error),
            Err(error) => {
                let (input, output) = (turn.usage.input_tokens, turn.usage.output_tokens);
                let spent =
                    (turn.usage.tokens() > 0).then(|| format!("It used {input} input and {output} output tokens."));
                let lines = [error.to_string(), turn.reply].into_iter().chain(spent).filter(|line| !line.is_empty());
                Err(lines.collect::<Vec<_>>().join("\n").into())
            }
        }
    }

    pub(super) async fn message(&mut self, message: &str, seen: Seen<'_>) -> Result<()> {
        let (thread, answer) = (&self.repl.thread, YesOrNo::in_message(message));
        let arrival = self.repl.look().await?;
        // A bare answer is for the question that was open when it came, never for one that nobody has seen yet.
        let open = arrival.as_ref().and_then(|state| Some(state.pause.as_ref()?.id().to_string()));
        let named = if let Seen::Pause(id) = seen { Some(id) } else { None };
        let meant = named.or(open.as_deref().filter(|_| seen == Seen::Unknown));
        let is_stray = answer.is_some() && !(self.repl.takes_bare_answer)(arrival.as_ref());
        let Some(arrival) = arrival else {
            if is_stray || named.is_some() {
                return Err(format!("there is no thread `{}`, so {NOTHING_WAITING}", thread.id()).into());
            }
            return self.request(message, None).await;
        };
        let (state, recovered) = self.take_up(arrival).await?;
        let pause = state.pause.as_ref();
        let was_seen = pause.is_some_and(|pause| meant == Some(pause.id()));

        match (pause, answer) {
            (Some(pause), _) if !pause.doubts().is_empty() => {
                self.settle(Verdict::in_message(message).filter(|_| was_seen), pause, &state.values).await
            }
            (Some(pause), _) if was_seen && !pause.questions().is_empty() => {
                self.answer(&pause.questions()[0], message).await
            }
            (_, Some(answer)) if meant.is_some() && pause.is_none_or(|it| !was_seen || !it.gates().is_empty()) => {
                let (id, gates) = (meant.unwrap_or_default(), pause.map(Pause::gates).unwrap_or_default());
                if answer == YesOrNo::No {
                    return self.run(thread.resume(Decision::reject(id, "you said no"))).await;
                }
                self.require_tools(gates.iter().filter(|gate| gate.subgraph.is_empty()).flat_map(waiting::proposals))?;
                self.run(thread.resume(Decision::approve(id))).await
            }
            (Some(unseen), Some(_)) if recovered || seen == Seen::Nothing => self.ask(unseen, &state.values).await,
            (None, Some(YesOrNo::Yes)) if recovered && state.status == Status::Done => Ok(()),
            (_, Some(_)) if is_stray || (pause.is_some() && !was_seen) => {
                Err(format!("{NOTHING_WAITING} on the thread `{}`", thread.id()).into())
            }
            _ if named.is_some() && !was_seen => Err(self.stale()),
            _ => self.request(message, Some(&state)).await,
        }
    }

    /// Waits until nobody runs the thread, and finishes a run that crashed. Says whether there was one.
    pub(super) async fn take_up(&mut self, mut state: ThreadState<S>) -> Result<(ThreadState<S>, bool)> {
        let (thread, deadline) = (&self.repl.thread, Instant::now() + self.repl.patience);
        while state.status == Status::Running {
            if Instant::now() > deadline {
                return Err(self.busy());
            }
            tokio::time::sleep(POLL).await;
            state = thread.state().await?;
        }
        self.known = state.values.messages().len();
        if !matches!(state.status, Status::Crashed | Status::Stopped) {
            return Ok((state, false));
        }
        // A recovery that fails or pauses leaves the thread so, and the line is then handled as it would be there.
        match self.follow(thread.recover(), false).await? {
            Ok(Outcome::Done(done)) => {
                self.say("I finished the turn that was interrupted:").await?;
                self.tell_replies(&done).await?;
            }
            Ok(Outcome::Paused(paused)) if !paused.doubts().is_empty() => {}
            Ok(_) => self.say("The last turn was interrupted before I could ask you about it.").await?,
            Err(error) if error.node().is_some() || error.kind() == ErrorKind::Mismatch => {}
            Err(error) => return Err(self.explain(error)),
        }
        Ok((thread.state().await?, true))
    }

    async fn request(&mut self, message: &str, state: Option<&ThreadState<S>>) -> Result<()> {
        if let Some(team) = &self.repl.team
            && message.trim_start().starts_with('@')
            && team.addressee(message).is_none()
        {
            return Err(
                format!("that is nobody here: the team is @{}", Vec::from_iter(team.names()).join(", @")).into()
            );
        }
        let thread = &self.repl.thread;
        self.replace(state, |told| Ok(thread.invoke(appending::<S>(told.into_iter().chain([Message::user(message)])))))
            .await
    }

    /// Starts a run. One that has not ended is dropped, and `start` is given what the model is to be told of that.
    pub(super) async fn replace(
        &mut self,
        state: Option<&ThreadState<S>>,
        start: impl FnOnce(Vec<Message>) -> Result<Call<S>, Error> + Send,
    ) -> Result<()> {
        let dropped = state.and_then(|state| Dropped::of(state, self.repl));
        let supersedes = dropped.is_some();
        let Dropped { notice, messages } = dropped.unwrap_or_default();
        self.known = state.map_or(0, |state| state.values.messages().len()) + messages.len();
        let call = match (start(messages)?, state.and_then(|state| state.pause.as_ref())) {
            (call, Some(pause)) => call.supersede_pause(pause.id()),
            (call, None) if supersedes => call.supersede(),
            (call, None) => call,
        };
        let outcome = self.follow_after(&notice, call).await?;
        self.tell(outcome).await
    }

    /// What a person types is text, unless the node turns that down and it can be read as something else.
    async fn answer(&mut self, question: &Question, message: &str) -> Result<()> {
        let thread = &self.repl.thread;
        let outcome = self.follow(thread.resume(Decision::answer(&question.id, message)), true).await?;
        let as_bool = YesOrNo::in_message(message).map(|answer| Value::Bool(answer == YesOrNo::Yes));
        match (&outcome, as_bool.or_else(|| serde_json::from_str(message).ok())) {
            (Ok(Outcome::Paused(paused)), Some(value)) if paused.questions().iter().any(|it| it.id == question.id) => {
                self.run(thread.resume(Decision::answer(&question.id, value))).await
            }
            _ => self.tell(outcome).await,
        }
    }

    /// Nothing else can happen on a thread until the person has said what came of a step in doubt.
    async fn settle(&mut self, verdict: Option<Verdict>, pause: &Pause, state: &S) -> Result<()> {
        let first = &pause.doubts()[0];
        let decision = match verdict {
            None => {
                self.say("I have not acted on your message, because this comes first.").await?;
                return self.ask(pause, state).await;
            }
            Some(Verdict::Skip) => return self.skip(pause, state).await,
            Some(Verdict::Done) => Decision::happened(&first.id, "the user checked, and says that it was done"),
            Some(Verdict::Retry) => Decision::did_not_happen(&first.id),
        };
        self.require_tools(waiting::doubted(first, state))?;
        match self.follow(self.repl.thread.resume(decision), true).await? {
            // The cancel that caused the doubt takes effect only now, when the person has chosen to go on.
            Ok(Outcome::Cancelled(_)) if !self.has_stepped => self.run(self.repl.thread.recover()).await,
            outcome => self.tell(outcome).await,
        }
    }

    async fn skip(&mut self, pause: &Pause, state: &S) -> Result<()> {
        let (thread, doubts) = (&self.repl.thread, pause.doubts());
        let subgraphs = self.subgraphs_in_doubt(pause).await?;
        let left = Vec::from_iter(doubts.iter().map(|it| waiting::describe_doubt(it, state, &subgraphs))).join("; ");
        let told =
            format!("I stopped that request, which may be partly done. This may or may not have been done: {left}");
        // Recorded as done, so that a crash just after this cannot run it again.
        let unknown = doubts.iter().map(|doubt| Decision::happened(&doubt.id, "it is not known whether this was done"));
        thread.decide(unknown.collect()).await.map_err(|error| self.explain(error))?;
        let input = appending::<S>([Message::assistant(told)]);
        self.run(thread.run_alone("skip", async || Ok(()), input)?.supersede()).await
    }

    /// An answer is spent once, and would be wasted on a tool that this process lacks.
    fn require_tools(&self, actions: impl IntoIterator<Item = Proposal>) -> Result<()> {
        let lacks = |action: &Proposal| self.repl.agents.iter().all(|agent| agent.tools().get(&action.tool).is_none());
        let Some(Proposal { tool, .. }) = actions.into_iter().find(lacks) else { return Ok(()) };
        Err(format!("there is no tool `{tool}` now: start with the same tools as before, and answer again").into())
    }

    pub(super) fn explain(&self, error: Error) -> BoxError {
        match error.kind() {
            ErrorKind::Busy | ErrorKind::Unfinished => self.busy(),
            ErrorKind::AlreadyDecided => format!("that question has been answered, so {NOTHING_WAITING} to it").into(),
            ErrorKind::Stale => self.stale(),
            ErrorKind::UnknownPause => format!("the thread `{}` has no such pause", self.repl.thread.id()).into(),
            _ => error.into(),
        }
    }

    fn busy(&self) -> BoxError {
        format!("the thread `{}` is busy with another turn: try again in a moment", self.repl.thread.id()).into()
    }

    fn stale(&self) -> BoxError {
        let thread = self.repl.thread.id();
        format!("that pause is stale: the thread `{thread}` is not waiting on it, and nothing was done").into()
    }
}
