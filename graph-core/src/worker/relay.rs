//! Tells a fleet which threads are due. Their rows are the outbox: whoever makes one due need write nothing else.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::fleet::Link;
use crate::run::Exchange;
use crate::storage::Fence;
use crate::storage::topics::starts;
use crate::{Error, Name, Query, Rows, Storage, Timestamp};

/// How far ahead of the fleet the relay gets. A longer backlog waits in the store.
const PAGE: u32 = 256;
const WAKES_AT_ONCE: usize = 32;
/// How long the relay leaves a thread to the caller who has just made it due.
const HEAD_START: Duration = Duration::from_millis(500);
const SWEEP_EVERY: Duration = Duration::from_mins(10);

/// One graph's, in one process.
pub(super) struct Relay {
    graph: Name,
    storage: Storage,
    link: Arc<dyn Link>,
    pub(super) exchange: Arc<Exchange>,
    /// The threads that callers in this process are waking, and since when.
    waking: Mutex<HashMap<Name, Instant>>,
}

/// A thread that the fleet has been told of.
struct Told {
    updated_at: Timestamp,
    at: Instant,
    /// It has stayed due for so long that it may be one that nobody can run.
    is_stuck: bool,
}

impl Relay {
    pub(super) fn new(graph: Name, storage: Storage, link: Arc<dyn Link>, exchange: Arc<Exchange>) -> Arc<Self> {
        Arc::new(Self { graph, storage, link, exchange, waking: Mutex::default() })
    }

    /// Says that this process is about to make the thread due, and will then [`wake`](Self::wake) it.
    pub(super) fn expect(&self, thread: &str) {
        self.waking.lock().insert(thread.into(), Instant::now());
    }

    /// Saves the wait for the next round, which also makes up for a failure here.
    pub(super) async fn wake(&self, thread: &str) {
        _ = self.link.wake(thread).await.inspect_err(|error| tracing::warn!(thread, %error, "could not wake a thread"));
    }

    pub(super) async fn run(&self, interval: Duration) {
        let mut turn = Turn::new(&self.storage, &self.graph);
        let (mut news, mut told, mut swept) = (self.storage.watch_for_work(), HashMap::new(), None::<Instant>);
        loop {
            news.mark_unchanged();
            self.waking.lock().retain(|_, since| since.elapsed() < HEAD_START);
            let round = async {
                if !turn.is_mine().await? {
                    return Ok(false);
                }
                self.round(&mut told).await?;
                if swept.is_none_or(|swept| swept.elapsed() > SWEEP_EVERY) {
                    swept = Some(Instant::now());
                    self.exchange.sweep().await?;
                }
                Ok::<_, Error>(true)
            };
            match round.await {
                Ok(true) => _ = tokio::time::timeout(interval, news.changed()).await,
                Ok(false) => tokio::time::sleep(interval).await,
                Err(error) => {
                    tracing::warn!(%error, "a worker could not tell its fleet what is due");
                    // Long enough for a process that can reach the fleet to take the turn.
                    tokio::time::sleep(turn.patience + interval).await;
                }
            }
            // However much news there is, rounds stay few.
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn round(&self, told: &mut HashMap<String, Told>) -> Result<(), Error> {
        let limit = PAGE.saturating_add(told.values().filter(|told| told.is_stuck).count() as u32);
        let threads = self.storage.threads(&Query::new().graph(self.graph.as_str()).due().limit(limit)).await?;
        let deliveries = self.storage.space(starts(&self.graph)).cursor("").page(limit).await?;
        let mut due: HashMap<_, _> = deliveries.into_iter().map(|(id, _)| (id, Timestamp::default())).collect();
        due.extend(threads.into_iter().map(|thread| (thread.id, thread.updated_at)));
        told.retain(|id, told| due.get(id) == Some(&told.updated_at));

        let (patience, waking): (_, HashSet<_>) =
            (2 * self.storage.heartbeat().lease, self.waking.lock().keys().cloned().collect());
        let is_new = |id: &String| told.get(id).is_none_or(|told| told.at.elapsed() > patience);
        let untold = Vec::from_iter(due.into_iter().filter(|(id, _)| is_new(id) && !waking.contains(id.as_str())));
        for batch in untold.chunks(WAKES_AT_ONCE) {
            let woken = join_all(batch.iter().map(|(id, _)| self.link.wake(id))).await;
            for ((id, updated_at), woken) in batch.iter().zip(woken) {
                let is_stuck = told.contains_key(id);
                told.insert(id.clone(), Told { updated_at: *updated_at, at: Instant::now(), is_stuck });
                // One that the fleet keeps refusing must not hold up the rest.
                woken.or_else(|error| if is_stuck { Ok(()) } else { Err(error) })?;
            }
        }
        Ok(())
    }
}

/// Which process relays, so that a fleet's messages do not grow with its size. Two at once would do no harm.
///
/// Its holder keeps changing a row, and whoever sees the row stand still takes over. So no clocks are compared.
struct Turn {
    rows: Rows<Fence>,
    graph: Name,
    patience: Duration,
    /// What the row held when it was last read, since when, and whether this process wrote that.
    seen: Option<(Fence, Instant, bool)>,
}

impl Turn {
    fn new(storage: &Storage, graph: &Name) -> Self {
        let patience = storage.heartbeat().lease.min(Duration::from_secs(3));
        Self { rows: storage.rows("throughline.relays"), graph: graph.clone(), patience, seen: None }
    }

    async fn is_mine(&mut self) -> Result<bool, Error> {
        if self.seen.is_some_and(|(_, since, is_mine)| is_mine && since.elapsed() < self.patience / 3) {
            return Ok(true);
        }
        let takes = match (self.rows.get(&self.graph).await?, self.seen) {
            (Some(found), Some((seen, since, is_mine))) if found == seen => is_mine || since.elapsed() > self.patience,
            (Some(found), _) => (self.seen = Some((found, Instant::now(), false)), false).1,
            (None, _) => true,
        };
        if takes {
            let mark = Fence::random();
            self.rows.put(&self.graph, &mark).await?;
            self.seen = Some((mark, Instant::now(), true));
        }
        Ok(takes)
    }
}
