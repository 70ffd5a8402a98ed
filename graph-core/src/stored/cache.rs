//! The threads that were read last.

use hashlink::LinkedHashMap;
use parking_lot::Mutex;

use super::Known;
use crate::{Name, Storage};

/// About what a thread with nothing in it takes.
const OVERHEAD: usize = 4 << 10;

/// Nothing here is taken for the present: a reader asks the store what has come after it.
pub(crate) struct Cache {
    limit: usize,
    /// The least recently used first, and their weight.
    threads: Mutex<(LinkedHashMap<Name, Known>, usize)>,
}

impl Storage {
    /// Keeps the threads that were read last in memory, up to about `bytes` of their logs, so that reading or running
    /// one again costs what has been written since. A server does this by itself.
    ///
    /// Every read still asks the store, and so sees what other processes have done.
    #[must_use]
    pub fn with_cache(mut self, bytes: usize) -> Self {
        self.cache = Some(Cache { limit: bytes, threads: Mutex::default() }.into());
        self
    }
}

impl Cache {
    /// An empty one of the same size.
    #[cfg(feature = "encryption")]
    pub(crate) fn emptied(&self) -> Self {
        Self { limit: self.limit, threads: Mutex::default() }
    }

    pub(crate) fn get(&self, thread: &str) -> Option<Known> {
        self.threads.lock().0.to_back(thread).cloned()
    }

    pub(crate) fn put(&self, thread: &Name, mut known: Known) {
        if weight(&known) > self.limit {
            known.waymarks.clear();
        }
        if weight(&known) > self.limit {
            return;
        }
        // Declared first, so that large threads are freed after the lock is.
        let mut dropped = Vec::new();
        let (threads, total) = &mut *self.threads.lock();
        *total += weight(&known);
        let mut leaving = threads.insert(thread.clone(), known);
        while let Some(known) = leaving.take().or_else(|| Some((*total > self.limit).then(|| threads.pop_front())??.1))
        {
            *total -= weight(&known);
            dropped.push(known);
        }
    }

    pub(crate) fn remove(&self, thread: &str) -> Option<Known> {
        let (threads, total) = &mut *self.threads.lock();
        threads.remove(thread).inspect(|known| *total -= weight(known))
    }
}

fn weight(known: &Known) -> usize {
    known.cost.bytes + known.waymarks.iter().map(|(.., cost)| cost).sum::<usize>() + OVERHEAD
}
