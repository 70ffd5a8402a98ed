//! A checkpointer that keeps threads in this process.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{
    Append, Checkpointer, Entry, Fence, Head, Letter, Loaded, Posted, Query, Renewal, StoreError, Then, ThreadInfo,
};
use crate::{Metadata, Name, Status, Timestamp};

/// Keeps threads in memory, in the same format as a database would. Clones share the same threads.
#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<Threads>>);

#[derive(Default)]
struct Threads {
    rows: BTreeMap<Name, Row>,
    letters_posted: i64,
}

struct Row {
    graph: Name,
    status: Status,
    lease_until: Option<Timestamp>,
    wake_at: Option<Timestamp>,
    metadata: Metadata,
    created_at: Timestamp,
    updated_at: Timestamp,
    log: Vec<Stored>,
    inbox: Vec<Letter>,
    keys: HashSet<String>,
}

struct Stored {
    fence: Fence,
    snapshot: bool,
    body: Box<[u8]>,
}

impl Memory {
    /// A store with no threads.
    pub fn new() -> Self {
        Self::default()
    }
}

impl std::fmt::Debug for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Memory").field("threads", &self.0.lock().rows.len()).finish()
    }
}

impl Row {
    fn new(graph: Name, now: Timestamp) -> Self {
        Self {
            graph,
            status: Status::Running,
            lease_until: None,
            wake_at: None,
            metadata: Metadata::new(),
            created_at: now,
            updated_at: now,
            log: Vec::new(),
            inbox: Vec::new(),
            keys: HashSet::new(),
        }
    }

    fn head(&self) -> Head {
        Head { sequence: self.log.len() as u64, fence: self.log.last().map(|entry| entry.fence).unwrap_or_default() }
    }

    fn is_held(&self, now: Timestamp) -> bool {
        self.lease_until.is_some_and(|until| until > now)
    }

    fn status(&self, now: Timestamp) -> Status {
        if self.status == Status::Running && !self.is_held(now) { Status::Crashed } else { self.status }
    }

    fn matches(&self, query: &Query, now: Timestamp) -> bool {
        let wanted =
            self.status == Status::Running || !self.inbox.is_empty() || self.wake_at.is_some_and(|at| at <= now);
        query.graph.as_ref().is_none_or(|graph| *graph == self.graph)
            && query.status.is_none_or(|status| status == self.status(now))
            && query.metadata.iter().all(|(key, value)| self.metadata.get(key) == Some(value))
            && (!query.due || (wanted && !self.is_held(now)))
    }
}

fn expiry(now: Timestamp, lease: Duration) -> Option<Timestamp> {
    Some(Timestamp::from_millis(now.as_millis() + lease.as_millis() as i64))
}

#[async_trait]
impl Checkpointer for Memory {
    async fn load(&self, thread: &str, until: Option<u64>) -> Result<Option<Loaded>, StoreError> {
        Ok(self.0.lock().rows.get(thread).map(|row| {
            let end = until.map_or(row.log.len(), |until| row.log.len().min(until as usize));
            let start = row.log[..end].iter().rposition(|entry| entry.snapshot).unwrap_or(0);
            let entries = (start..end).map(|at| Entry { sequence: at as u64 + 1, body: row.log[at].body.to_vec() });
            let held = row.is_held(Timestamp::now());
            Loaded { head: row.head(), held, has_mail: !row.inbox.is_empty(), entries: entries.collect() }
        }))
    }

    async fn append(&self, append: &Append) -> Result<(), StoreError> {
        let (rows, now) = (&mut self.0.lock().rows, Timestamp::now());
        let row = match append.after.sequence {
            0 => rows.entry(append.thread.clone()).or_insert_with(|| Row::new(append.graph.clone(), now)),
            _ => rows.get_mut(&append.thread).ok_or(StoreError::Refused)?,
        };
        if row.log.get(append.after.sequence as usize).is_some_and(|entry| entry.fence == append.fence) {
            return Ok(());
        }
        if row.head() != append.after || (row.is_held(now) && append.after.fence != append.fence) {
            return Err(StoreError::Refused);
        }
        row.log.push(Stored { fence: append.fence, snapshot: append.snapshot, body: append.body.as_slice().into() });
        row.inbox.retain(|letter| !append.consume.contains(&letter.id));
        row.updated_at = now;
        if let Some(metadata) = &append.metadata {
            row.metadata = metadata.clone();
        }
        (row.status, row.lease_until, row.wake_at) = match append.then {
            Then::Hold(lease) => (Status::Running, expiry(now, lease), None),
            Then::Release { status, wake_at } => (status, None, wake_at),
        };
        Ok(())
    }

    async fn renew(&self, leases: &[(Name, Fence)], lease: Duration) -> Result<Vec<Renewal>, StoreError> {
        let rows = &mut self.0.lock().rows;
        let renew = |(thread, fence): &(Name, Fence)| match rows.get_mut(thread) {
            Some(row) if row.head().fence == *fence && row.lease_until.is_some() => {
                row.lease_until = expiry(Timestamp::now(), lease);
                Renewal::Held { has_mail: !row.inbox.is_empty() }
            }
            _ => Renewal::Lost,
        };
        Ok(leases.iter().map(renew).collect())
    }

    async fn post(&self, thread: &str, key: Option<&str>, body: &[u8]) -> Result<Posted, StoreError> {
        let Threads { rows, letters_posted } = &mut *self.0.lock();
        let Some(row) = rows.get_mut(thread) else { return Ok(Posted::UnknownThread) };
        if key.is_some_and(|key| !row.keys.insert(key.into())) {
            return Ok(Posted::Duplicate);
        }
        *letters_posted += 1;
        row.inbox.push(Letter { id: *letters_posted, body: body.into() });
        Ok(Posted::Accepted)
    }

    async fn inbox(&self, thread: &str) -> Result<Vec<Letter>, StoreError> {
        Ok(self.0.lock().rows.get(thread).map(|row| row.inbox.clone()).unwrap_or_default())
    }

    async fn list(&self, query: &Query) -> Result<Vec<ThreadInfo>, StoreError> {
        let (rows, now) = (&self.0.lock().rows, Timestamp::now());
        let start = query.after.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let matching = rows.range::<str, _>((start, Bound::Unbounded)).filter(|(_, row)| row.matches(query, now));
        let describe = |(id, row): (&Name, &Row)| ThreadInfo {
            id: id.to_string(),
            graph: row.graph.to_string(),
            status: row.status(now),
            metadata: row.metadata.clone(),
            created_at: row.created_at,
            updated_at: row.updated_at,
        };
        Ok(matching.take(query.limit as usize).map(describe).collect())
    }

    async fn delete(&self, thread: &str) -> Result<bool, StoreError> {
        let rows = &mut self.0.lock().rows;
        if rows.get(thread).is_some_and(|row| row.is_held(Timestamp::now())) {
            return Err(StoreError::Refused);
        }
        Ok(rows.remove(thread).is_some())
    }
}
