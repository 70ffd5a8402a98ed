//! A checkpointer that keeps threads in this process.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{
    Append, Checkpointer, Entry, Fence, Head, Letter, Loaded, Posted, Query, Renewal, Rewrite, RowWrite, StoreError,
    Table, Then, ThreadInfo,
};
use crate::{Metadata, Name, Status, Timestamp};

/// Keeps threads in memory, in the same format as a database would. Clones share the same threads.
#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<Threads>>);

#[derive(Default)]
struct Threads {
    rows: BTreeMap<Name, Row>,
    letters_posted: i64,
    table: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
}

struct Row {
    graph: Name,
    status: Status,
    lease_until: Option<Timestamp>,
    wake_at: Option<Timestamp>,
    metadata: Metadata,
    created_at: Timestamp,
    updated_at: Timestamp,
    /// In the order of their sequences.
    log: VecDeque<Stored>,
    inbox: Vec<Letter>,
    keys: HashSet<String>,
}

struct Stored {
    sequence: u64,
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
            log: VecDeque::new(),
            inbox: Vec::new(),
            keys: HashSet::new(),
        }
    }

    fn head(&self) -> Head {
        self.log.back().map(|&Stored { sequence, fence, .. }| Head { sequence, fence }).unwrap_or_default()
    }

    fn entry(&self, sequence: u64) -> Option<&Stored> {
        self.entries(sequence, sequence).next()
    }

    fn entries(&self, first: u64, last: u64) -> impl DoubleEndedIterator<Item = &Stored> {
        let start = self.log.partition_point(|entry| entry.sequence < first);
        self.log.range(start..start.max(self.log.partition_point(|entry| entry.sequence <= last)))
    }

    fn load(&self, first: u64, last: u64) -> Loaded {
        let copy = |entry: &Stored| Entry { sequence: entry.sequence, body: entry.body.to_vec() };
        let entries = self.entries(first, last).map(copy).collect();
        Loaded { head: self.head(), held: self.is_held(Timestamp::now()), has_mail: !self.inbox.is_empty(), entries }
    }

    fn is_held(&self, now: Timestamp) -> bool {
        self.lease_until.is_some_and(|until| until > now)
    }

    fn status(&self, now: Timestamp) -> Status {
        if self.status == Status::Running && !self.is_held(now) { Status::Crashed } else { self.status }
    }

    fn matches(&self, id: &str, query: &Query, now: Timestamp) -> bool {
        let wanted =
            self.status == Status::Running || !self.inbox.is_empty() || self.wake_at.is_some_and(|at| at <= now);
        query.graph.as_ref().is_none_or(|graph| *graph == self.graph)
            && query.status.is_none_or(|status| status == self.status(now))
            && query.metadata.iter().all(|(key, value)| self.metadata.get(key) == Some(value))
            && query.older_than.as_ref().is_none_or(|(at, last)| (Reverse(self.updated_at), id) > (Reverse(*at), last))
            && (!query.waking || self.wake_at.is_some() || !self.inbox.is_empty())
            && (!query.due || (wanted && !self.is_held(now)))
    }
}

impl Threads {
    fn matching<'a>(&'a self, query: &'a Query, now: Timestamp) -> impl Iterator<Item = (&'a Name, &'a Row)> {
        let start = query.after.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        self.rows.range::<str, _>((start, Bound::Unbounded)).filter(move |(id, row)| row.matches(id, query, now))
    }
}

fn expiry(now: Timestamp, lease: Duration) -> Option<Timestamp> {
    Some(Timestamp::from_millis(now.as_millis() + lease.as_millis() as i64))
}

#[async_trait]
impl Checkpointer for Memory {
    async fn load(&self, thread: &str, until: Option<u64>) -> Result<Option<Loaded>, StoreError> {
        Ok(self.0.lock().rows.get(thread).map(|row| {
            let end = until.unwrap_or(u64::MAX);
            let start = row.entries(0, end).rfind(|entry| entry.snapshot).map_or(0, |entry| entry.sequence);
            row.load(start, end)
        }))
    }

    async fn load_after(&self, thread: &str, seen: Head, until: u64) -> Result<Option<Loaded>, StoreError> {
        let fits = |row: &&Row| seen.is_new() || row.entry(seen.sequence).is_some_and(|it| it.fence == seen.fence);
        Ok(self.0.lock().rows.get(thread).filter(fits).map(|row| row.load(seen.sequence + 1, until)))
    }

    async fn append(&self, append: &Append) -> Result<(), StoreError> {
        let (Threads { rows, table, .. }, now) = (&mut *self.0.lock(), append.sent);
        let row = match append.after.is_new() {
            true => rows.entry(append.thread.clone()).or_insert_with(|| Row::new(append.graph.clone(), now)),
            false => rows.get_mut(&append.thread).ok_or(StoreError::Refused)?,
        };
        let (head, sequence) = (row.head(), append.head().sequence);
        if (head != append.after && !row.log.is_empty())
            || (head.fence != append.fence && row.is_held(Timestamp::now()))
        {
            let repeated = row.entry(sequence).is_some_and(|entry| entry.fence == append.fence);
            return if repeated { Ok(()) } else { Err(StoreError::Refused) };
        }
        let body = append.body.as_slice().into();
        row.log.push_back(Stored { sequence, fence: append.fence, snapshot: append.snapshot, body });
        row.inbox.retain(|letter| Some(letter.id) > append.consume);
        row.updated_at = now;
        if let Some(metadata) = &append.metadata {
            row.metadata = metadata.clone();
        }
        if let Some(shape) = &append.shape {
            table.entry(Append::SHAPES.into()).or_default().insert(append.graph.to_string(), shape.clone());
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
        let Threads { rows, letters_posted, .. } = &mut *self.0.lock();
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
        let (threads, now) = (self.0.lock(), Timestamp::now());
        let enough = if query.newest_first { usize::MAX } else { query.limit as usize };
        let mut matching: Vec<_> = threads.matching(query, now).take(enough).collect();
        if query.newest_first {
            matching.sort_by_key(|(_, row)| Reverse(row.updated_at));
        }
        let describe = |(id, row): (&Name, &Row)| ThreadInfo {
            id: id.to_string(),
            graph: row.graph.to_string(),
            status: row.status(now),
            metadata: row.metadata.clone(),
            created_at: row.created_at,
            updated_at: row.updated_at,
        };
        Ok(matching.into_iter().take(query.limit as usize).map(describe).collect())
    }

    async fn count(&self, query: &Query) -> Result<BTreeMap<Status, u64>, StoreError> {
        let (mut counts, now) = (BTreeMap::new(), Timestamp::now());
        self.0.lock().matching(query, now).for_each(|(_, row)| *counts.entry(row.status(now)).or_default() += 1);
        Ok(counts)
    }

    async fn rewrite(&self, thread: &str, rewrite: &Rewrite) -> Result<(), StoreError> {
        let rows = &mut self.0.lock().rows;
        let row = rows.get_mut(thread).ok_or(StoreError::Refused)?;
        let is_there = |entry: &Entry| row.entry(entry.sequence).is_some_and(|it| rewrite.accepts(entry, &it.body));
        if !rewrite.expect.iter().all(is_there) {
            return Err(StoreError::Refused);
        }
        // Backwards, so that a history goes in at the front.
        for &(Entry { sequence, ref body }, snapshot) in rewrite.put.iter().rev() {
            let new = Stored { sequence, fence: Fence::default(), snapshot, body: body.as_slice().into() };
            match row.log.binary_search_by_key(&sequence, |entry| entry.sequence) {
                Ok(place) => row.log[place] = Stored { fence: row.log[place].fence, ..new },
                Err(place) => row.log.insert(place, new),
            }
        }
        row.log.drain(..row.log.partition_point(|entry| entry.sequence < rewrite.drop_before));
        Ok(())
    }

    async fn delete(&self, thread: &str, if_idle_at: Option<Head>) -> Result<bool, StoreError> {
        let rows = &mut self.0.lock().rows;
        let stirred = |row: &Row| if_idle_at.is_some_and(|head| head != row.head() || !row.inbox.is_empty());
        if rows.get(thread).is_some_and(|row| row.is_held(Timestamp::now()) || stirred(row)) {
            return Err(StoreError::Refused);
        }
        Ok(rows.remove(thread).is_some())
    }
}

#[async_trait]
impl Table for Memory {
    async fn get(&self, space: &str, keys: &[&str]) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let table = &self.0.lock().table;
        Ok(keys.iter().filter_map(|&key| Some((key.to_owned(), table.get(space)?.get(key)?.clone()))).collect())
    }

    async fn scan(
        &self,
        space: &str,
        from: &str,
        until: Option<&str>,
        limit: u32,
    ) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let table = &self.0.lock().table;
        let rows =
            table.get(space).into_iter().flat_map(|it| it.range::<str, _>((Bound::Included(from), Bound::Unbounded)));
        let rows = rows.take_while(|(key, _)| until.is_none_or(|until| key.as_str() < until));
        Ok(rows.take(limit as usize).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    async fn write(&self, space: &str, writes: &[(String, RowWrite)]) -> Result<(), StoreError> {
        let table = &mut self.0.lock().table;
        let found = |key: &str| table.get(space)?.get(key).map(Vec::as_slice);
        if !writes.iter().all(|(key, write)| write.allows(found(key))) {
            return Err(StoreError::Refused);
        }
        let rows = table.entry(space.into()).or_default();
        for (key, write) in writes {
            match write.outcome() {
                Some(value) => rows.insert(key.clone(), value.into()),
                None => rows.remove(key),
            };
        }
        if rows.is_empty() {
            table.remove(space);
        }
        Ok(())
    }

    async fn next_space(&self, after: &str) -> Result<Option<String>, StoreError> {
        let table = &self.0.lock().table;
        Ok(table.range::<str, _>((Bound::Excluded(after), Bound::Unbounded)).next().map(|(space, _)| space.clone()))
    }
}
