//! Calls that the log remembers, so that a service can report on each from any process.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Awaited, Book, End, Image, Path, Record};
use crate::json::Json;
use crate::{Error, Status, Timestamp};

/// How many closed tickets a thread remembers.
const TICKETS_KEPT: usize = 1_000;

/// The record of a call that was [submitted](crate::Call::submit) to a worker.
///
/// It is open until the thread comes to rest: until its run ends, fails, is cancelled, or pauses for anything but time.
/// A crash or a hand-over leaves it open. A thread remembers its last 1,000.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ticket {
    /// The caller's name for it.
    pub key: String,
    note: Json,
    /// When it was made.
    pub issued_at: Timestamp,
    /// The entry of the log that started it, unless it is queued or never started.
    pub entry: Option<u64>,
    /// How and when it ended.
    pub closed: Option<(Status, Timestamp)>,
    /// Once it has started, this counts the steps that the run had taken by then too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) step_limit: Option<u64>,
}

impl Ticket {
    /// A ticket that carries `note`, of up to 64 KiB, for the caller's own use.
    pub fn new(key: impl Into<String>, note: &impl Serialize) -> Result<Self, Error> {
        let (key, note) = (key.into(), Json::encode(note)?);
        crate::limits::check_name("a key", &key)?;
        crate::limits::check("a ticket's size in bytes", note.text().len(), crate::limits::METADATA_BYTES)?;
        Ok(Self { key, note, issued_at: Timestamp::now(), entry: None, closed: None, step_limit: None })
    }

    /// Fails the run if this call would take more steps of the root graph. The graph's own limit holds too.
    #[must_use]
    pub fn step_limit(self, steps: impl Into<Option<u64>>) -> Self {
        Self { step_limit: steps.into(), ..self }
    }

    /// The note, if it is a `T`.
    pub fn note<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.note.text()).ok()
    }
}

impl Image {
    pub(crate) fn ticket(&self, key: &str) -> Option<&Ticket> {
        self.tickets.iter().rfind(|ticket| ticket.key == key).map(|ticket| &**ticket)
    }

    /// About how much of a snapshot is its tickets and its runs' keys.
    pub(super) fn size_of_calls(&self) -> usize {
        let tickets = self.tickets.iter().map(|ticket| ticket.key.len() + ticket.note.text().len() + 80);
        tickets.chain(self.keys.iter().map(|run| run.key.len() + 20)).sum()
    }

    /// The last entry before the latest call, if that was a ticket's which carried a run on and did not start it.
    pub(crate) fn carried_on_after(&self) -> Option<u64> {
        let latest = self.tickets.iter().max_by_key(|ticket| ticket.entry)?;
        let has_carried_on = self.run_after < latest.entry && self.keys.iter().all(|run| latest.key != run.key);
        latest.entry.filter(|_| has_carried_on).map(|entry| entry - 1)
    }

    /// Whether the run will not go on until someone acts.
    pub(crate) fn is_at_rest(&self) -> bool {
        match &self.end {
            None => false,
            Some(End::Paused) if self.has_doubt(&Path::ROOT) => true,
            Some(End::Paused | End::Stopped) if self.stirred => false,
            Some(End::Paused) => {
                self.has_open_gate()
                    || self.open_waits().any(|(.., wait)| !matches!(wait.on, Awaited::Time | Awaited::Retry(_)))
            }
            Some(_) => true,
        }
    }

    /// Whether the first queued input may start.
    pub(crate) fn takes_queue(&self) -> bool {
        let is_free = || self.is_at_rest() && !self.is_blocked() && !self.has_doubt(&Path::ROOT);
        self.queue.front().is_some_and(|next| self.is_finished() || (next.supersedes && is_free()))
    }

    pub(super) fn issue(&mut self, ticket: Ticket) {
        if ticket.entry.is_some() {
            self.serving = Some(ticket.key.clone());
        }
        if let Some(queued) = self.tickets.iter_mut().rfind(|queued| queued.key == ticket.key) {
            return *queued = ticket.into();
        }
        if self.tickets.len() >= TICKETS_KEPT
            && let Some(oldest) = self.tickets.iter().position(|ticket| ticket.closed.is_some())
        {
            self.tickets.remove(oldest);
        }
        self.tickets.push_back(ticket.into());
    }

    pub(super) fn close_ticket(&mut self, key: &str, closed: (Status, Timestamp)) {
        self.serving.take_if(|serving| serving == key);
        if closed.0 == Status::Cancelled {
            self.queue.retain(|queued| queued.key != key);
        }
        if let Some(ticket) = self.tickets.iter_mut().rfind(|ticket| ticket.key == key) {
            Arc::make_mut(ticket).closed = Some(closed);
        }
    }
}

impl Book {
    /// Writes a record, and closes the ticket that it brings to an end.
    pub(super) fn write_closing(&mut self, record: Record) -> Result<(), Error> {
        let image = self.image();
        let (key, status) = match &record {
            Record::Run(_) | Record::Branch(_) => (image.serving.clone(), Status::Cancelled),
            Record::Ticket(ticket) if ticket.entry.is_some() => (image.serving.clone(), Status::Stopped),
            Record::Blocked => (image.queue.front().map(|queued| queued.key.clone()), Status::Failed),
            Record::End(end) => (image.serving.clone(), end.status()),
            _ => (None, Status::Running),
        };
        let Some(key) = key.filter(|key| image.ticket(key).is_some()) else { return self.push(record) };
        let close = Record::Close { key, status, at: Timestamp::now() };
        if !matches!(record, Record::End(_)) {
            return self.push(close).and_then(|()| self.push(record));
        }
        self.push(record)?;
        if self.image().is_at_rest() { self.push(close) } else { Ok(()) }
    }
}
