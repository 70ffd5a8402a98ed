//! Runs. Each is a [`Ticket`] in its thread's log, committed together with its input or decision.

mod cancel;
mod config;
mod request;
mod resume;
mod start;

pub(crate) use cancel::Action;
pub(crate) use request::{Address, RunRequest, Strategy};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub(crate) use start::QUEUE_LIMIT;
use throughline_core::service::Ticket;
use throughline_core::{Metadata, Status};

use crate::stream::Modes;
use crate::threads::Found;
use crate::wire::time;
use crate::{ApiError, App, Caller};

/// What the server keeps in a ticket.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Note {
    pub(crate) assistant: String,
    pub(crate) strategy: Strategy,
    pub(crate) modes: Modes,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub(crate) metadata: Metadata,
    /// Stands for its input's last message, which no state shows while the run is queued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) thread: String,
    pub(crate) ticket: Ticket,
    pub(crate) place: Place,
    /// An entry from which to read if only its end is wanted.
    pub(crate) latest: Option<u64>,
}

/// Where a run's events are to be found.
#[derive(Clone)]
pub(crate) enum Place {
    /// In its thread's log, at this entry or later.
    Log(u64),
    /// Nowhere yet, or never, for the reason given.
    Agenda(Option<String>),
}

impl Run {
    pub(crate) fn id(&self) -> &str {
        &self.ticket.key
    }

    pub(crate) fn note(&self) -> Note {
        self.ticket.note().unwrap_or_default()
    }

    pub(crate) fn status(&self) -> &'static str {
        match self.ticket.closed {
            None if self.ticket.entry.is_none() => "pending",
            None => "running",
            Some((Status::Done | Status::Rejected, _)) => "success",
            Some((Status::Failed, _)) => "error",
            Some((Status::TimedOut, _)) => "timeout",
            Some(_) => "interrupted",
        }
    }

    pub(crate) fn show(&self) -> Value {
        let (note, Ticket { key, issued_at, closed, .. }) = (self.note(), &self.ticket);
        json!({
            "run_id": key, "thread_id": self.thread, "assistant_id": note.assistant, "status": self.status(),
            "created_at": time(*issued_at), "updated_at": time(closed.map_or(*issued_at, |(_, at)| at)),
            "metadata": note.metadata, "multitask_strategy": note.strategy, "kwargs": {}, "cancel_reason": null,
        })
    }

    fn logged(thread: &str, found: &Found, ticket: &Ticket) -> Self {
        // A run that never started has no entry of its own, and the newest shows how it stands.
        let entry = ticket.entry.or(found.survey().map(|survey| survey.entry)).unwrap_or(1);
        let latest = found.survey().and_then(|survey| survey.last_entry_of(ticket));
        Self { thread: thread.into(), ticket: ticket.clone(), place: Place::Log(entry), latest }
    }

    fn find(thread: &str, found: &Found, id: &str) -> Option<Self> {
        found.tickets().rfind(|ticket| ticket.key == id).map(|ticket| Self::logged(thread, found, ticket))
    }
}

impl App {
    pub(crate) async fn run(&self, caller: &Caller, thread: &str, id: &str) -> Result<Run, ApiError> {
        let in_log = async || {
            let found = self.thread(caller, thread).await?;
            Ok::<_, ApiError>(Run::find(thread, &found, id))
        };
        let run = match in_log().await? {
            Some(run) => Some(run),
            None => match self.agenda().run(thread, id).await? {
                Some(delayed) => Some(delayed.run()),
                // It may have left the agenda for the log between those reads.
                None => in_log().await?,
            },
        };
        run.ok_or_else(|| ApiError::not_found("run", id))
    }

    /// The runs that a thread remembers, and those that are delayed.
    pub(crate) async fn runs(&self, caller: &Caller, thread: &str) -> Result<Vec<Run>, ApiError> {
        let mut runs: Vec<_> = self.agenda().runs(thread).await?.iter().map(|delayed| delayed.run()).collect();
        let found = self.thread(caller, thread).await?;
        runs.retain(|run| found.tickets().all(|ticket| ticket.key != run.id()));
        runs.extend(found.tickets().map(|ticket| Run::logged(thread, &found, ticket)));
        Ok(runs)
    }
}
