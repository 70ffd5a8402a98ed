//! One turn on one thread, whatever state the last process left it in.

use std::time::{Duration, Instant};

use serde::Deserialize;
use throughline::nodes::{Agent, Chat, Confirm, Confirmation, Effect, Message, Model, Proposal, Tool, Toolbox, names};
use throughline::prelude::*;
use throughline::{BoxError, Call, Error, Pause, ThreadState, Usage};

use crate::answer::Answer;
use crate::doubt::{self, Verdict};
use crate::store::{LEASE, Store};

const POLL: Duration = Duration::from_millis(100);
/// Long enough for a dead owner's lease to run out.
const PATIENCE: Duration = LEASE.saturating_add(Duration::from_secs(1));

const NOTHING_WAITING: &str = "nothing is waiting for a yes or a no";

/// A conversation.
pub struct Assistant {
    thread: Thread<Chat>,
    tools: Toolbox,
}

/// What came of a message.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    /// What to tell the person.
    pub reply: String,
    /// The id of the pause, if the reply is a question that waits for a yes or a no.
    pub pause: Option<String>,
    /// The nodes that ran, in order.
    pub path: Vec<String>,
    /// What this turn's model calls cost, those of a node that failed included.
    pub usage: Usage,
}

impl Turn {
    /// A turn that ran no node.
    pub fn saying(reply: String) -> Self {
        Self { reply, ..Self::default() }
    }

    fn say(&mut self, text: &str) {
        self.reply = [&self.reply, text].join("\n").trim().into();
    }

    fn ask(&mut self, pause: &Pause, chat: &Chat) -> Result<()> {
        match doubt::question(pause, chat) {
            Some(question) => self.say(&question),
            None => self.say(&format!("{}\nAnswer yes or no.", confirmation(pause)?)),
        }
        self.pause = Some(pause.id().to_string());
        Ok(())
    }
}

impl Assistant {
    /// The conversation `thread` in `store`. Plain writes go through, and destructive ones wait for a yes.
    pub fn new(store: &Store, model: impl Model, tools: Vec<Tool>, thread: &str) -> Result<Self> {
        let tools = Toolbox::new(tools)?;
        let graph = graph(store, model, tools.clone())?;
        Ok(Self { thread: graph.thread(thread.to_owned()), tools })
    }

    /// Its tools, to which more can be added.
    pub fn tools(&self) -> &Toolbox {
        &self.tools
    }

    /// The question that waits for an answer, if there is one.
    pub async fn waiting(&self) -> Result<Option<Turn>> {
        let Some(ThreadState { pause: Some(pause), values, .. }) = self.look().await? else { return Ok(None) };
        let mut turn = Turn::default();
        turn.ask(&pause, &values)?;
        Ok(Some(turn))
    }

    /// Answers the waiting question with a yes or a no, or else takes the message as a new request.
    ///
    /// With `pause`, it acts only if that pause is the one waiting. A run that crashed is finished first.
    pub async fn turn(&self, message: &str, pause: Option<&str>) -> Result<Turn> {
        if message.trim().is_empty() {
            return Err("the message is empty".into());
        }
        let mut turn = Turn::default();
        let Err(error) = self.take(message, pause, &mut turn).await else { return Ok(turn) };
        // What was done and spent on the way must be told even so.
        let Usage { input_tokens, output_tokens, .. } = turn.usage;
        if input_tokens > 0 || output_tokens > 0 {
            turn.say(&format!("It used {input_tokens} input and {output_tokens} output tokens."));
        }
        Err(if turn.reply.is_empty() { error } else { format!("{error}\n{}", turn.reply).into() })
    }

    async fn take(&self, message: &str, named: Option<&str>, turn: &mut Turn) -> Result<()> {
        let answer = Answer::in_message(message);
        let Some(arrival) = self.look().await? else {
            if answer.is_some() || named.is_some() {
                return Err(format!("there is no thread `{}`, so {NOTHING_WAITING}", self.thread.id()).into());
            }
            return self.tell(follow(self.thread.invoke(Chat::say(message)), turn).await, turn).await;
        };
        let answer = answer.filter(|_| !self.asked_in_words(&arrival));
        // A bare answer is for the question that was open when it came, never for one that nobody has seen yet.
        let open = arrival.pause.as_ref().map(|pause| pause.id().to_string());
        let mut state = self.wait_until_free(arrival).await?;
        let crashed = matches!(state.status, Status::Crashed | Status::Cancelled | Status::Stopped);
        if crashed {
            state = self.recover(turn).await?;
        }
        if let Some(pause) = state.pause.as_ref().filter(|pause| !pause.doubts().is_empty()) {
            let was_seen = named.or(open.as_deref()) == Some(pause.id());
            return self.settle(Verdict::in_message(message).filter(|_| was_seen), pause, &state.values, turn).await;
        }

        let Some(answer) = answer else {
            if named.is_some_and(|id| state.pause.as_ref().is_none_or(|pause| **pause.id() != *id)) {
                return Err(self.stale());
            }
            return self.request(message, &state, turn).await;
        };
        let decision = match (named.or(open.as_deref()), answer, &state.pause) {
            (Some(id), Answer::Yes, pause) => {
                let asked = pause.as_ref().map(confirmation).transpose()?;
                self.require_tools(asked.into_iter().flat_map(|asked| asked.actions))?;
                Decision::approve(id)
            }
            (Some(id), Answer::No, _) => Decision::reject(id, "you said no"),
            (None, _, Some(unseen)) if crashed => return turn.ask(unseen, &state.values),
            (None, Answer::Yes, None) if crashed && state.status == Status::Done => return Ok(()),
            (None, ..) => return Err(format!("{NOTHING_WAITING} on the thread `{}`", self.thread.id()).into()),
        };
        self.tell(follow(self.thread.resume(decision), turn).await, turn).await
    }

    /// Nothing else can happen on a thread until the person has said what came of a change in doubt.
    async fn settle(&self, verdict: Option<Verdict>, pause: &Pause, chat: &Chat, turn: &mut Turn) -> Result<()> {
        let first = &pause.doubts()[0];
        let decision = match verdict {
            None => {
                turn.say("I have not acted on your message, because this comes first.");
                return turn.ask(pause, chat);
            }
            Some(Verdict::Skip) => {
                turn.say(&doubt::skip(&self.thread, pause, chat).await.map_err(|error| self.explain(error))?);
                return Ok(());
            }
            Some(Verdict::Done) => Decision::happened(&first.id, "the user checked, and says that it was done"),
            Some(Verdict::Retry) => Decision::did_not_happen(&first.id),
        };
        self.require_tools(doubt::action(first, chat))?;
        self.tell(follow(self.thread.resume(decision), turn).await, turn).await
    }

    /// An answer is spent once, and would be wasted on a tool that this process lacks.
    fn require_tools(&self, actions: impl IntoIterator<Item = Proposal>) -> Result<()> {
        let Some(lacking) = actions.into_iter().find(|it| self.tools.get(&it.tool).is_none()) else { return Ok(()) };
        Err(format!("there is no tool `{}` now: give the same --mcp options as before", lacking.tool).into())
    }

    /// Whether the last reply was the model's own question, to which a yes or a no is an ordinary message.
    ///
    /// After a turn that had a gate, it is more likely a late answer to that gate.
    fn asked_in_words(&self, state: &ThreadState<Chat>) -> bool {
        let gated = |tool: &str| self.tools.get(tool).is_some_and(|tool| tool.effect() == Effect::Destructive);
        state.status == Status::Done
            && !state.values.plan.actions.iter().any(|action| gated(&action.tool))
            && state.values.reply().is_some_and(|reply| reply.trim().lines().last().is_some_and(|it| it.contains('?')))
    }

    async fn look(&self) -> Result<Option<ThreadState<Chat>>> {
        match self.thread.state().await {
            Ok(state) => Ok(Some(state)),
            Err(error) if error.kind() == ErrorKind::UnknownThread => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// A killed process looks like a running one until its lease runs out.
    async fn wait_until_free(&self, mut state: ThreadState<Chat>) -> Result<ThreadState<Chat>> {
        let deadline = Instant::now() + PATIENCE;
        while state.status == Status::Running {
            if Instant::now() > deadline {
                return Err(self.busy());
            }
            tokio::time::sleep(POLL).await;
            state = self.thread.state().await?;
        }
        Ok(state)
    }

    /// A recovery that fails or pauses leaves the thread so, and the message is then handled as it would be there.
    async fn recover(&self, turn: &mut Turn) -> Result<ThreadState<Chat>> {
        match follow(self.thread.recover(), turn).await {
            Ok(Outcome::Done(chat)) => {
                turn.say(&format!("I finished the turn that was interrupted:\n{}", chat.reply().unwrap_or_default()));
            }
            Ok(Outcome::Paused(paused)) if !paused.doubts().is_empty() => {}
            Ok(_) => turn.say("The last turn was interrupted before I could ask you about it."),
            Err(error) if error.kind() == ErrorKind::Failed => {}
            Err(error) => return Err(self.explain(error)),
        }
        Ok(self.thread.state().await?)
    }

    /// Starts a run. One that is paused or failed is dropped, and both the person and the model are told.
    async fn request(&self, message: &str, state: &ThreadState<Chat>, turn: &mut Turn) -> Result<()> {
        let dropped = match &state.pause {
            Some(pause) => {
                let actions: Vec<_> = confirmation(pause)?.actions.into_iter().map(|it| it.description).collect();
                Some(format!("I dropped the plan that was waiting, and did none of it: {}.", actions.join("; ")))
            }
            None if state.status == Status::Failed => Some(format!("The last turn failed. {}", changes_made(state))),
            None => None,
        };
        let messages = dropped.iter().map(Message::assistant).chain([Message::user(message)]);
        let call = self.thread.invoke(Chat::update().extend_messages(messages));
        let call = match &state.pause {
            Some(pause) => call.supersede_pause(pause.id()),
            None if dropped.is_some() => call.supersede(),
            None => call,
        };
        let outcome = follow(call, turn).await;
        // A call that found the thread busy has dropped nothing.
        if outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Failed) {
            turn.say(&dropped.unwrap_or_default());
        }
        self.tell(outcome, turn).await
    }

    async fn tell(&self, outcome: Result<Outcome<Chat>, Error>, turn: &mut Turn) -> Result<()> {
        match outcome {
            Ok(Outcome::Paused(paused)) => turn.ask(&paused, paused.state())?,
            Ok(Outcome::Done(chat)) => turn.say(&chat.reply().unwrap_or_default()),
            Ok(other) => return Err(format!("the turn was {} before it finished", other.status()).into()),
            Err(error) => {
                if error.kind() == ErrorKind::Failed
                    && let Ok(state) = self.thread.state().await
                {
                    turn.say(&changes_made(&state));
                }
                return Err(self.explain(error));
            }
        }
        Ok(())
    }

    fn explain(&self, error: Error) -> BoxError {
        match error.kind() {
            ErrorKind::Busy | ErrorKind::Unfinished => self.busy(),
            ErrorKind::AlreadyDecided => format!("that question has been answered, so {NOTHING_WAITING} to it").into(),
            ErrorKind::Stale => self.stale(),
            ErrorKind::UnknownPause => format!("the thread `{}` has no such pause", self.thread.id()).into(),
            _ => error.into(),
        }
    }

    fn busy(&self) -> BoxError {
        format!("the thread `{}` is busy with another turn: try again in a moment", self.thread.id()).into()
    }

    fn stale(&self) -> BoxError {
        format!("that pause is stale: the thread `{}` is not waiting on it, and nothing was done", self.thread.id())
            .into()
    }
}

/// The graph of every turn, which is also what an eval measures.
pub(crate) fn graph(store: &Store, model: impl Model, tools: Toolbox) -> Result<Graph<Chat>> {
    let clock = store.desk.clock.clone();
    let agent = Agent::new(model, tools).confirm(Confirm::Destructive).instructions_with(move || {
        let now = clock.now().strftime("%A %Y-%m-%d %H:%M (%:Q)").to_string();
        format!("You manage the user's calendar, tasks and mail. It is {now}.")
    });
    Ok(agent.graph::<Chat>("assistant").compile()?.with_checkpointer(store.storage.clone()))
}

/// Runs a call, adding its nodes and its cost to the turn.
async fn follow(call: Call<Chat>, turn: &mut Turn) -> Result<Outcome<Chat>, Error> {
    let mut events = call.stream();
    while let Some(event) = events.next().await {
        let event = event?;
        match event.kind {
            EventKind::TaskFinished => turn.path.extend(event.node().map(String::from)),
            EventKind::Spent(spent) => turn.usage += spent.usage,
            EventKind::Finished(outcome) => return Ok(outcome),
            _ => {}
        }
    }
    Err(Error::new(ErrorKind::Failed, "the run ended without an outcome"))
}

fn confirmation(pause: &Pause) -> Result<Confirmation> {
    let gate = pause.gates().first().ok_or("the thread waits for something other than a yes or a no")?;
    Ok(Confirmation::deserialize(&gate.prompt)?)
}

/// What a turn that failed had already done, which no reply will tell.
fn changes_made(state: &ThreadState<Chat>) -> String {
    // An executor's results reach the state only when it finishes.
    if state.next.iter().any(|node| [names::EXECUTE_PARALLEL, names::EXECUTE_SEQUENTIAL].contains(&node.as_str())) {
        return "Some of its changes may have been made.".into();
    }
    let actions = state.values.plan.report().actions.into_iter();
    let done: Vec<_> =
        actions.filter(|action| action.result.value().is_some()).filter_map(|it| it.description).collect();
    if done.is_empty() { "Nothing was changed.".into() } else { format!("This was done first: {}.", done.join("; ")) }
}
