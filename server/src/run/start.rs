//! From a request to a run that is on disk.

use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::{Map, Value};
use throughline_core::service::{Survey, Ticket};
use throughline_core::{CheckpointId, Decision, IfBusy, Metadata, Pause};

use super::request::{IfMissing, OnCompletion};
use super::resume::{Resume, passed_on};
use super::{Note, Place, Run, RunRequest, Strategy};
use crate::assistants::Assistant;
use crate::drafts::Draft;
use crate::served::{Order, Served, Submission};
use crate::threads::{Found, TEMPORARY, check_id};
use crate::wire::{Dialect, derived_id, message, new_id, state};
use crate::{ApiError, App, Caller};

/// How many runs can wait on one thread.
pub(crate) const QUEUE_LIMIT: usize = 100;
const TEN_YEARS: f64 = 315_360_000.0;

/// A request with what it names.
pub(crate) struct Launch<'a> {
    app: &'a App,
    caller: &'a Caller,
    request: &'a RunRequest,
    pub(crate) assistant: Assistant,
    graph: &'a Arc<dyn Served>,
    defaults: Map<String, Value>,
}

impl App {
    /// Checks all of a request that does not depend on its thread.
    pub(crate) async fn launch<'a>(
        &'a self,
        caller: &'a Caller,
        request: &'a RunRequest,
    ) -> Result<Launch<'a>, ApiError> {
        if request.assistant_id.is_empty() {
            return Err(ApiError::invalid("a run needs an `assistant_id`, which may be a graph's name"));
        }
        if request.input.is_some() && request.command.is_some() {
            return Err(ApiError::invalid("a run takes an `input` or a `command`, and not both"));
        }
        if !(0.0..=TEN_YEARS).contains(&request.after_seconds) {
            return Err(ApiError::invalid("`after_seconds` must be from 0 to ten years"));
        }
        let assistant = self.assistant(caller, &request.assistant_id).await?;
        let graph = self.graph(&assistant.settings().graph_id)?;
        request.check_durability(graph.durability())?;
        let mut defaults = self.defaults(&**graph, assistant.settings().options(), false)?;
        defaults.extend(self.defaults(&**graph, (&request.config, &request.context), request.is_from_a_node())?);
        Ok(Launch { app: self, caller, request, assistant, graph, defaults })
    }

    /// Starts a run. With no thread, it gets one of its own that has the run's id. A repeat of an id starts nothing.
    pub(crate) async fn start(
        &self,
        caller: &Caller,
        thread: Option<&str>,
        request: &RunRequest,
        id: &str,
    ) -> Result<Run, ApiError> {
        let launch = self.launch(caller, request).await?;
        let is_delayed = request.after_seconds > 0.0;
        if is_delayed {
            launch.check_for_later()?;
        }
        let (found, is_drafted) = launch.thread(thread, id, is_delayed).await?;
        let thread = thread.unwrap_or(id);
        if let Some(run) = Run::find(thread, &found, id) {
            return Ok(run);
        }
        let run = if is_delayed {
            let (ticket, graph) = (launch.ticket(id)?, &launch.assistant.settings().graph_id);
            self.agenda().delay(caller, thread, ticket, graph, request).await?
        } else {
            launch.submit(thread, found, id).await?
        };
        if is_drafted && !is_delayed {
            // The engine's thread outranks a draft that stays.
            _ = self.drafts().remove(thread).await;
        }
        if request.input.is_some() && matches!(request.multitask_strategy, Strategy::Interrupt | Strategy::Rollback) {
            self.agenda().cancel_before(&run).await?;
        }
        Ok(run)
    }

    /// Carries a thread on by a decision, as a run of its graph's own assistant if this server has that graph.
    pub(crate) async fn start_decided(
        &self,
        caller: &Caller,
        thread: &str,
        survey: &Survey,
        decision: Decision,
    ) -> Result<Option<Run>, ApiError> {
        let decision = decision.by(caller.name());
        let Some(assistant) = self.own_assistant(&survey.graph).filter(|_| self.graphs.contains_key(&survey.graph))
        else {
            return Ok(self.storage.thread(thread).decide(decision).await.map(|()| None)?);
        };
        let ticket = Ticket::new(new_id(), &Note { assistant: assistant.id, ..Note::default() })?;
        let (order, metadata) = (Order::Decide(decision), Metadata::new());
        let submission = Submission { thread: thread.into(), order, ticket, metadata };
        self.submit(&**self.graph(&survey.graph)?, submission, survey.entry).await.map(Some)
    }

    async fn submit(&self, graph: &dyn Served, submission: Submission, head: u64) -> Result<Run, ApiError> {
        let run = Run {
            thread: submission.thread.clone(),
            ticket: submission.ticket.clone(),
            place: Place::Log(head + 1),
            latest: None,
        };
        graph.submit(&self.worker, submission).await?;
        self.metrics.accepted(&graph.shape().name);
        Ok(run)
    }

    /// The thread's newest checkpoint.
    pub(crate) async fn head(&self, thread: &str) -> Result<Option<CheckpointId>, ApiError> {
        Ok(self.storage.thread(thread).history().limit(1).await?.first().map(|head| head.id))
    }
}

impl Launch<'_> {
    /// A run that starts later can only be new input, since a resume is for the pause that is open now.
    pub(crate) fn check_for_later(&self) -> Result<(), ApiError> {
        let RunRequest { input, command, .. } = self.request;
        if input.is_none() || command.is_some() || self.request.checkpoint()?.is_some() {
            return Err(ApiError::invalid(
                "a run that starts later needs an `input`, and no `command` or `checkpoint`",
            ));
        }
        self.input(&Dialect::new(Some(self.graph), ""), &Value::Null).map(drop)
    }

    /// The run's thread, and whether that is a draft with a row.
    async fn thread(&self, thread: Option<&str>, id: &str, is_delayed: bool) -> Result<(Found, bool), ApiError> {
        let Self { app, caller, request, .. } = *self;
        let unsaved = |metadata| Ok((Found::Draft(Draft::new(caller, metadata)?), false));
        let Some(thread) = thread else {
            let is_kept = request.on_completion == Some(OnCompletion::Keep);
            let metadata = (!is_kept).then(|| (TEMPORARY.into(), true.into())).into_iter().collect();
            return if is_delayed { app.ensure_thread(caller, id, metadata).await } else { unsaved(metadata) };
        };
        if request.on_completion == Some(OnCompletion::Delete) && thread != id {
            return Err(ApiError::invalid("`on_completion` deletes only the thread of a stateless run"));
        }
        let found = match app.thread(caller, thread).await {
            Err(error) if error.is_missing() && request.if_not_exists == Some(IfMissing::Create) => {
                // A row settles whose the thread is, and this caller lays no claim to it.
                if caller.owner().is_none() && !is_delayed {
                    return check_id(thread).and_then(|()| unsaved(Metadata::new()));
                }
                app.ensure_thread(caller, thread, Metadata::new()).await?.0
            }
            found => found?,
        };
        let is_drafted = found.survey().is_none();
        Ok((found, is_drafted))
    }

    fn ticket(&self, id: &str) -> Result<Ticket, ApiError> {
        let RunRequest { multitask_strategy: strategy, metadata, .. } = self.request;
        let (assistant, modes) = (self.assistant.id.clone(), self.request.modes());
        let note =
            Note { assistant, strategy: *strategy, modes, metadata: metadata.clone(), message: self.last_message() };
        let configs = [&self.request.config, &self.assistant.settings().config];
        let limit = configs.iter().find_map(|config| config.get("recursion_limit")?.as_u64());
        Ok(Ticket::new(id, &note)?.step_limit(limit))
    }

    /// A digest of the id that the client gave its input's last message.
    fn last_message(&self) -> Option<String> {
        let messages = self.request.input.as_ref().filter(|_| self.graph.is_chat())?.get("messages")?;
        let last = messages.as_array().map_or(Some(messages), |all| all.last())?;
        Some(derived_id(&[message::read(last).ok()?.id()?]))
    }

    fn input(&self, dialect: &Dialect, state: &Value) -> Result<Value, ApiError> {
        let mut input = self.defaults.clone();
        input.extend(self.request.input.clone().unwrap_or_default());
        if self.request.is_from_a_node() {
            input.retain(|key, _| self.graph.has_field(key) && !self.graph.is_internal(key));
        }
        let values = dialect.input(input, state)?;
        Ok(self.graph.check(&values).map(|()| values)?)
    }

    async fn submit(&self, thread: &str, found: Found, id: &str) -> Result<Run, ApiError> {
        let name = &self.graph.shape().name;
        if let Some(other) = found.survey().map(|survey| &survey.graph).filter(|graph| *graph != name.as_str()) {
            return Err(ApiError::conflict(format!("the thread belongs to the graph `{other}`, and not to `{name}`")));
        }
        let dialect = Dialect::new(Some(self.graph), thread);
        let named = self.request.checkpoint()?;
        // Read after the thread, so that a checkpoint which is still the head is that of the pause which was read.
        let past = match named {
            Some(named) if self.app.head(thread).await? != Some(named) => Some(named),
            _ => None,
        };
        let only_edits = self.request.command.as_ref().is_some_and(|command| command.resume.is_none());
        if past.is_some() || only_edits {
            found.refuse_busy()?;
        }
        let order = match (&self.request.input, found.survey()) {
            (None, Some(survey)) => self.carry_on(thread, survey, &dialect, named.is_some(), past).await?,
            (Some(_), Some(survey))
                if let Some(pause) = &survey.state.pause
                    && self.request.configured("__pregel_resuming") == Some(&Value::Bool(true)) =>
            {
                let values = self.request.configured("__pregel_resume_map");
                match passed_on(values, &state::interrupts(&survey.state))? {
                    Some(values) => self.decide(pause, false, None, Some(&values))?,
                    None => Order::Replay,
                }
            }
            (None, None) if self.request.command.is_some() => return Err(nothing_waits()),
            _ => self.new_input(thread, &found, &dialect, past).await?,
        };
        let mut metadata = if let Found::Draft(draft) = &found { draft.metadata.clone() } else { Metadata::new() };
        if found.metadata().get("assistant_id").is_none_or(|id| *id != self.assistant.id) {
            metadata.insert("assistant_id".into(), self.assistant.id.clone().into());
        }
        let submission = Submission { thread: thread.into(), order, ticket: self.ticket(id)?, metadata };
        self.app.submit(&**self.graph, submission, found.survey().map_or(0, |survey| survey.entry)).await
    }

    async fn new_input(
        &self,
        thread: &str,
        found: &Found,
        dialect: &Dialect,
        past: Option<CheckpointId>,
    ) -> Result<Order, ApiError> {
        let stored = self.app.storage.thread(thread);
        // A run that has paused or failed is over for a client, so there is nothing to take back.
        let rolls_back = matches!(self.request.multitask_strategy, Strategy::Rollback) && found.status() == "busy";
        let values = match past {
            Some(past) => {
                let state = stored.inspect_at(past).await?.values;
                // The client means to leave its first message behind, and would find it still there.
                if past == CheckpointId::ORIGIN
                    && state["messages"] != self.graph.initial().unwrap_or_default()["messages"]
                {
                    return Err(ApiError::conflict("the thread was made with its first messages: start another"));
                }
                self.input(dialect, &state)?
            }
            // A message that is about to be taken back is not one that the thread has already.
            None if rolls_back && dialect.is_chat() => {
                self.input(dialect, &stored.inspect_before_run().await?.values)?
            }
            None => self.input(dialect, &dialect.context(|| found.values())?)?,
        };
        if let Some(past) = past {
            self.graph.roll_back(thread, past).await?;
        }
        let queued: Vec<_> = found.queued().collect();
        let brings =
            |id| queued.iter().any(|it| it.note::<Note>().is_some_and(|note| note.message.as_ref() == Some(&id)));
        let if_busy = match self.request.multitask_strategy {
            Strategy::Enqueue if queued.len() >= QUEUE_LIMIT => {
                let message = format!("the thread has {QUEUE_LIMIT} runs waiting already");
                return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
            }
            Strategy::Enqueue if self.last_message().is_some_and(brings) => {
                return Err(ApiError::conflict("a run that is queued has this message's id already"));
            }
            Strategy::Enqueue => IfBusy::Enqueue,
            Strategy::Reject => IfBusy::Reject,
            Strategy::Rollback if rolls_back => IfBusy::RollBack,
            Strategy::Interrupt | Strategy::Rollback => IfBusy::Interrupt,
        };
        for ticket in queued.iter().filter(|_| matches!(if_busy, IfBusy::Interrupt | IfBusy::RollBack)) {
            stored.cancel_ticket(&ticket.key).await?;
        }
        Ok(Order::Input { values, if_busy, is_first: found.survey().is_none() })
    }

    async fn carry_on(
        &self,
        thread: &str,
        survey: &Survey,
        dialect: &Dialect,
        at_checkpoint: bool,
        past: Option<CheckpointId>,
    ) -> Result<Order, ApiError> {
        let command = self.request.command.as_ref();
        let (resume, update) = command.map_or((None, None), |it| (it.resume.as_ref(), it.update.clone()));
        let edit = update.map(|it| dialect.input(it, &dialect.context(|| survey.values())?)).transpose()?;
        Ok(match (past, &survey.state.pause, resume, edit) {
            (_, _, None, None) if command.is_some() => return Err(ApiError::invalid("the command has no `resume`")),
            (Some(past), ..) if command.is_some() => {
                return Err(ApiError::conflict(format!("the thread has moved on from checkpoint {past}")));
            }
            (Some(CheckpointId::ORIGIN), ..) => {
                return Err(ApiError::invalid("a run from before the thread's first input needs an `input`"));
            }
            // No approval is given: a gate there is shown anew.
            (Some(past), ..) => self.graph.roll_back(thread, past).await.map(|()| Order::Replay)?,
            (_, _, None, Some(edit)) => self.graph.edit(thread, &edit, None).await.map(|()| Order::Replay)?,
            (_, Some(pause), resume, edit) => self.decide(pause, at_checkpoint, edit, resume)?,
            (_, None, Some(_), _) => return Err(nothing_waits()),
            (_, None, None, None) if at_checkpoint && !survey.busy => Order::Replay,
            (_, None, None, None) => Order::CarryOn,
        })
    }

    fn decide(
        &self,
        pause: &Pause,
        at_checkpoint: bool,
        edit: Option<Value>,
        value: Option<&Value>,
    ) -> Result<Order, ApiError> {
        let decision = Resume { pause, at_checkpoint, edit, graph: &**self.graph }.decision(value)?;
        Ok(Order::Decide(decision.by(self.caller.name())))
    }
}

fn nothing_waits() -> ApiError {
    ApiError::conflict("no interrupt is waiting on the thread, and a resume is never kept for a later one")
}
