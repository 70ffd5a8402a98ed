//! A conversation between a person and any agent's thread.

mod answer;
mod commands;
mod follow;
mod person;
#[cfg(feature = "terminal")]
mod terminal;
mod turn;
mod waiting;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use throughline::{Error, ErrorKind, Result, Thread, ThreadState, Usage};

pub use self::answer::YesOrNo;
use self::commands::Command;
pub use self::commands::CommandOutput;
pub use self::person::{Output, Person};
#[cfg(feature = "terminal")]
pub use self::terminal::Terminal;
use self::turn::{Exchange, Seen};
use crate::{Agent, PlanState, Team};

/// Takes a person's lines to a thread, and shows what comes of them.
///
/// A line is a slash command, the answer to what the thread waits for, or a new request. The thread is all that is
/// kept, so each line can come to a new process, and a turn that crashed is finished first.
///
/// ```no_run
/// # extern crate throughline_core as throughline;
/// # use throughline::prelude::*;
/// # use throughline_nodes::*;
/// # async fn chat(agent: Agent, mut person: impl Person) -> Result<()> {
/// let thread = agent.react::<Chat>("helper").compile()?.with_checkpointer(Memory::new()).thread("me");
/// Repl::new(&agent, thread)
///     .command("unit", "choose the unit of length", async |unit, _| Ok(format!("Lengths are now in {unit}.")))
///     .run(&mut person)
///     .await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct Repl<S: PlanState> {
    thread: Thread<S>,
    /// The first one summarises for `/compact`.
    agents: Vec<Agent>,
    team: Option<Team>,
    commands: BTreeMap<String, Command<S>>,
    patience: Duration,
    takes_bare_answer: Arc<BareAnswers<S>>,
}

type BareAnswers<S> = dyn Fn(Option<&ThreadState<S>>) -> bool + Send + Sync;

/// What came of one line.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Turn {
    /// All that the person was told.
    pub reply: String,
    /// The id of the pause, if the reply ends in a question that the thread waits on.
    pub pause: Option<String>,
    /// The nodes that ran, in order.
    pub path: Vec<String>,
    /// What this line's calls of models and tools used, those of a node that failed included.
    pub usage: Usage,
}

impl<S: PlanState> Repl<S> {
    /// A conversation on `thread`, whose graph is made of `agent`'s nodes.
    pub fn new(agent: &Agent, thread: Thread<S>) -> Self {
        Self::of(vec![agent.clone()], None, thread)
    }

    /// A conversation with a team, in which `@name` addresses one member.
    pub fn for_team(team: &Team, thread: Thread<S>) -> Self {
        Self::of(team.agents().cloned().collect(), Some(team.clone()), thread)
    }

    fn of(agents: Vec<Agent>, team: Option<Team>, thread: Thread<S>) -> Self {
        let (commands, patience) = (commands::built_in(), Duration::from_secs(16));
        Self { thread, agents, team, commands, patience, takes_bare_answer: Arc::new(|_| true) }
    }

    /// Sets how long a line waits while the thread is running elsewhere (16 seconds). Make it longer than the
    /// storage's lease, since a process that was killed seems to be running until that has run out.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Makes a bare yes or no an error when nothing waits for one, unless `is_message` holds for the thread.
    ///
    /// By default it goes to the model like any other message.
    pub fn refuse_bare_answers_unless(
        self,
        is_message: impl Fn(&ThreadState<S>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { takes_bare_answer: Arc::new(move |state| state.is_some_and(&is_message)), ..self }
    }

    /// Reads lines until the person leaves, or says `exit` or `quit`. A line that fails is shown as an error, and makes
    /// the exit code a failure unless the person [is there](Person::is_present) to see it.
    pub async fn run(&self, person: &mut impl Person) -> Result<ExitCode> {
        let (mut code, mut shown) = (ExitCode::SUCCESS, self.remind(person).await?);
        while let Some(line) = person.read().await? {
            match line.trim() {
                "" => {}
                "exit" | "quit" | "/exit" | "/quit" => break,
                // A yes is for the question on this screen, whatever another process has asked since.
                line => match self.take(line, Seen::by(person, shown.take().as_deref()), person).await {
                    Ok(turn) => shown = turn.pause,
                    Err(error) => {
                        person.show(Output::Error(&error.to_string())).await?;
                        code = if person.is_present() { code } else { ExitCode::FAILURE };
                        shown = self.remind(person).await.unwrap_or_default();
                    }
                },
            }
        }
        Ok(code)
    }

    /// Takes one line. With `pause`, it acts only if that pause is the one that waits. Pass `&mut ()` to show nothing.
    ///
    /// An error also says what had been done and spent on the way.
    pub async fn turn(&self, line: &str, pause: Option<&str>, person: &mut impl Person) -> Result<Turn> {
        self.take(line, pause.map_or(Seen::Unknown, Seen::Pause), person).await
    }

    async fn take(&self, line: &str, seen: Seen<'_>, person: &mut impl Person) -> Result<Turn> {
        let mut exchange = Exchange::new(self, person);
        let taken = match commands::parse(line) {
            _ if line.trim().is_empty() => Err("the message is empty".into()),
            Some((name, rest)) => exchange.command(&name, rest).await,
            None => exchange.message(line, seen).await,
        };
        exchange.end(taken).await
    }

    /// Shows the question that waits, if there is one, and returns its pause's id.
    async fn remind(&self, person: &mut impl Person) -> Result<Option<String>> {
        let waiting = if person.is_present() { self.look().await? } else { None };
        let Some(ThreadState { pause: Some(pause), values, .. }) = waiting else { return Ok(None) };
        let mut exchange = Exchange::new(self, person);
        let asked = exchange.ask(&pause, &values).await;
        Ok(exchange.end(asked).await?.pause)
    }

    async fn look(&self) -> Result<Option<ThreadState<S>>, Error> {
        match self.thread.state().await {
            Err(error) if error.kind() == ErrorKind::UnknownThread => Ok(None),
            state => state.map(Some),
        }
    }
}
