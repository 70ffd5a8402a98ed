//! Slash commands, which no agent sees as a request.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use throughline::{Result, Status, Thread, ThreadState};

use super::turn::{Exchange, appending};
use super::{Person, Repl};
use crate::conversation::{Window, line};
use crate::{Message, PlanState};

/// The node that `/compact` runs, which is no part of the thread's graph.
pub(super) const COMPACT: &str = "compact";
/// Starts each note about a command.
const RAN: &str = "The user ran the command";
/// How much of a tool's result `/history` shows.
const RESULT_BYTES: usize = 200;

pub(super) struct Command<S: PlanState> {
    help: String,
    action: Action<S>,
}

enum Action<S: PlanState> {
    Help,
    Usage,
    History,
    Undo,
    Compact,
    Clear,
    Own(Arc<Own<S>>),
}

type Own<S> = dyn Fn(String, Thread<S>) -> BoxFuture<'static, Result<CommandOutput>> + Send + Sync;

/// What a command of your own has to say. A `String` is shown to the person, and the model is told it too.
#[derive(Clone, Debug)]
pub struct CommandOutput {
    text: String,
    tells_model: bool,
}

impl CommandOutput {
    /// Text for the person alone. The model hears nothing of the command, nor of its arguments.
    pub fn private(text: impl Into<String>) -> Self {
        Self { text: text.into(), tells_model: false }
    }
}

impl From<String> for CommandOutput {
    fn from(text: String) -> Self {
        Self { text, tells_model: true }
    }
}

pub(super) fn built_in<S: PlanState>() -> BTreeMap<String, Command<S>> {
    let commands = [
        ("help", "list the commands", Action::Help),
        ("usage", "show the calls, tokens and cost so far", Action::Usage),
        ("history", "show the conversation", Action::History),
        ("undo", "take back the last turn; what its tools changed stays changed", Action::Undo),
        ("compact", "put a summary in place of the conversation", Action::Compact),
        ("clear", "start afresh", Action::Clear),
    ];
    commands.into_iter().map(|(name, help, action)| (name.into(), Command { help: help.into(), action })).collect()
}

/// A command's name and the rest of its line. A path such as `/etc/hosts` is no command.
pub(super) fn parse(line: &str) -> Option<(String, &str)> {
    let line = line.trim().strip_prefix('/')?;
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    name.chars().all(|it| it.is_alphanumeric() || "_-".contains(it)).then(|| (name.to_lowercase(), rest.trim()))
}

impl<S: PlanState> Repl<S> {
    /// Adds the command `/name`, or replaces it. `run` is given the rest of the line and the thread.
    pub fn command<F, Fut, Said>(mut self, name: &str, help: &str, run: F) -> Self
    where
        F: FnOnce(String, Thread<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Said>> + Send + 'static,
        Said: Into<CommandOutput>,
    {
        let run = move |rest, thread| run.clone()(rest, thread).map(|said| said.map(Into::into)).boxed();
        let command = Command { help: help.into(), action: Action::Own(Arc::new(run)) };
        self.commands.insert(name.trim_start_matches('/').to_lowercase(), command);
        self
    }

    fn help(&self) -> String {
        let commands = self.commands.iter().map(|(name, command)| (format!("/{name}"), command.help.as_str()));
        let members =
            self.team.iter().flat_map(|team| team.purposes()).map(|(name, about)| (format!("@{name}"), about));
        let rows: Vec<_> = commands.chain(members).chain([("exit".into(), "leave")]).collect();
        let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        rows.iter().map(|(name, help)| format!("{name:width$}  {help}")).collect::<Vec<_>>().join("\n")
    }
}

impl<S: PlanState, P: Person> Exchange<'_, S, P> {
    pub(super) async fn command(&mut self, name: &str, rest: &str) -> Result<()> {
        let repl = self.repl;
        let command = repl.commands.get(name).ok_or_else(|| format!("there is no command /{name}: see /help"))?;
        let state = repl.look().await?;
        match (&command.action, state.filter(|state| !state.values.messages().is_empty())) {
            (Action::Own(run), _) => {
                let CommandOutput { text, tells_model } = run(rest.into(), repl.thread.clone()).await?;
                self.say(&text).await?;
                if tells_model {
                    self.tell_model(vec![Message::note(format!("{RAN} {}: {text}", format!("/{name} {rest}").trim()))])
                        .await?;
                }
            }
            _ if !rest.is_empty() => return Err(format!("/{name} takes nothing after it").into()),
            (Action::Help, _) => self.say(&repl.help()).await?,
            (_, None) => self.say("Nothing has been said yet.").await?,
            (Action::Usage, Some(state)) => self.say(&usage(&state)).await?,
            (Action::History, Some(state)) => self.say(&history(state.values.messages())).await?,
            (Action::Undo, Some(state)) => self.undo(state.values.messages()).await?,
            (Action::Compact, Some(state)) => {
                let node = repl.agents.first().ok_or("the team has no members")?.compact();
                let (state, _) = self.take_up(state).await?;
                self.replace(Some(&state), |told| repl.thread.run_alone(COMPACT, node, appending::<S>(told))).await?;
                if self.turn.path.iter().any(|node| node == COMPACT) {
                    self.say("From here on, the model sees a summary of the conversation so far.").await?;
                }
            }
            (Action::Clear, Some(state)) => {
                let (state, _) = self.take_up(state).await?;
                self.append(Some(&state), vec![Message::cleared()]).await?;
                self.say("The model no longer sees the conversation so far. /undo brings it back.").await?;
            }
        }
        match repl.look().await? {
            Some(ThreadState { pause: Some(pause), values, .. }) => self.ask(&pause, &values).await,
            _ => Ok(()),
        }
    }

    async fn undo(&mut self, before: &[Message]) -> Result<()> {
        if before.iter().all(|message| matches!(message, Message::Note { .. })) {
            return self.say("There is nothing to undo.").await;
        }
        let after = self.repl.thread.undo().await.map_err(|error| self.explain(error))?;
        let undone = before.get(after.values.messages().len()..).unwrap_or_default();
        let what =
            undone.iter().find_map(Message::as_user).map_or("the last command".into(), |said| format!("{said:?}"));
        self.say(&format!("Took back {what}. Anything that its tools changed stays changed.")).await?;

        // What other commands did is not undone, so the model must still know of it.
        let is_command = |it: &&Message| matches!(it, Message::Note { content, .. } if content.starts_with(RAN));
        let note = format!("{RAN} /undo, which took back {what}. Anything that tools changed for it stays changed.");
        self.tell_model(undone.iter().filter(is_command).cloned().chain([Message::note(note)]).collect()).await
    }

    /// An edit leaves a question open, but it cannot make a thread or follow a `/compact` that was cut short, and it
    /// would revive a run that failed.
    async fn tell_model(&mut self, notes: Vec<Message>) -> Result<()> {
        let state = match self.repl.look().await? {
            Some(state) => Some(self.take_up(state).await?.0),
            None => None,
        };
        if state.as_ref().is_none_or(|state| state.status == Status::Failed || state.next == [COMPACT]) {
            return self.append(state.as_ref(), notes).await;
        }
        self.repl.thread.update_state(appending::<S>(notes)).await.map_err(|error| self.explain(error))?;
        Ok(())
    }

    async fn append(&mut self, state: Option<&ThreadState<S>>, messages: Vec<Message>) -> Result<()> {
        let (thread, nothing) = (&self.repl.thread, async || Ok(()));
        self.replace(state, |told| thread.run_alone("command", nothing, appending::<S>([told, messages].concat())))
            .await
    }
}

fn usage<S>(state: &ThreadState<S>) -> String {
    let mut text = format!("Last turn: {}\nIn all: {}", state.usage.run, state.usage.thread);
    for (model, usage) in state.usage.by_model() {
        _ = write!(text, "\n  {model}: {usage}");
    }
    text
}

/// All that no summary hides, of which an agent that trims sends the end.
fn history(messages: &[Message]) -> String {
    let window = Window::of(messages.iter(), usize::MAX).messages;
    window.into_iter().map(|message| line(message, RESULT_BYTES)).collect::<Vec<_>>().join("\n")
}
