//! What this process's runs have sent lately, kept for their readers.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use throughline_core::service::{Notice, Observer, Payload, Sent};
use tokio::sync::watch;

use super::{EventId, Modes};

/// How much a thread's feed holds before it drops its oldest events.
const FEED_BYTES: usize = 8 << 20;
/// How long in all a run waits for a reader who would otherwise miss events.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a feed outlasts its run, for a reader to come back, unless all such feeds hold more than `IDLE_BYTES`.
const KEPT_FOR: Duration = Duration::from_secs(120);
const IDLE_BYTES: usize = 256 << 20;

/// The feeds by thread.
#[derive(Default)]
pub(crate) struct Feeds(Mutex<HashMap<String, Arc<Feed>>>);

pub(super) type Feed = watch::Sender<Recent>;

#[derive(Default)]
pub(super) struct Recent {
    /// How many runs of the thread this process has under way.
    pub(super) running: usize,
    /// How many it has let go.
    pub(super) stops: u64,
    /// The newest entry that those have written. While one runs, a reader who went past it could skip a token.
    pub(super) head: u64,
    /// The last event to have been dropped.
    pub(super) dropped: EventId,
    /// How many readers want the events, and how far the quickest has come.
    readers: usize,
    pub(super) read: EventId,
    events: VecDeque<(EventId, Arc<Sent>, usize)>,
    bytes: usize,
    waited: Duration,
    stopped_at: Option<Instant>,
}

impl Recent {
    pub(super) fn after(&self, cursor: EventId) -> Option<(EventId, Arc<Sent>)> {
        let next = self.events.get(self.events.partition_point(|(id, ..)| *id <= cursor))?;
        Some((next.0, next.1.clone()))
    }

    fn must_wait(&self) -> bool {
        let is_unread = self.events.front().is_some_and(|(id, ..)| *id > self.read);
        self.bytes > FEED_BYTES && self.readers > 0 && is_unread && self.waited < PATIENCE
    }

    fn take(&mut self, after: u64, notice: Notice) {
        match notice {
            Notice::Started => {
                // A log that has not grown is that of a new thread under an old id.
                if after <= self.head && self.running == 0 {
                    *self = Self { stops: self.stops, readers: self.readers, ..Self::default() };
                }
                (self.running, self.waited) = (self.running + 1, Duration::ZERO);
            }
            Notice::Stopped => {
                (self.running, self.stops) = (self.running.saturating_sub(1), self.stops + 1);
                self.stopped_at = Some(Instant::now());
            }
            Notice::Sent(sent) => self.push(after.max(self.head), sent),
            _ => {}
        }
        self.head = self.head.max(after);
    }

    fn push(&mut self, entry: u64, sent: Sent) {
        let last = self.events.back().map(|(id, ..)| *id).filter(|last| last.entry == entry);
        self.shed();
        let size = 200
            + sent.task.len()
            + match &sent.payload {
                Payload::Token(text) => text.len(),
                Payload::Custom(value) => value.to_string().len(),
                _ => 0,
            };
        let id = EventId { entry, is_live: true, place: last.map_or(0, |last| last.place + 1), part: 0 };
        self.events.push_back((id, Arc::new(sent), size));
        self.bytes += size;
    }

    /// Drops the oldest events, sparing those that the run will wait for a reader to take.
    fn shed(&mut self) {
        while self.bytes > FEED_BYTES
            && !self.must_wait()
            && let Some((id, _, size)) = self.events.pop_front()
        {
            (self.dropped, self.bytes) = (id, self.bytes - size);
        }
    }
}

/// While this is held, a run waits for a reader rather than drop events that none has taken.
pub(crate) struct Interest(Arc<Feed>);

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.send_if_modified(|recent| (recent.readers -= 1, false).1);
    }
}

impl Feeds {
    /// A reader's interest in a thread's feed, if its modes have anything that only a feed holds.
    pub(crate) fn interest(&self, thread: &str, modes: &Modes) -> Option<Interest> {
        let feed = modes.are_live().then(|| self.of(thread))?;
        feed.send_if_modified(|recent| (recent.readers += 1, false).1);
        Some(Interest(feed))
    }

    pub(super) fn of(&self, thread: &str) -> Arc<Feed> {
        let mut feeds = self.0.lock();
        match feeds.get(thread) {
            Some(feed) => feed.clone(),
            None => feeds.entry(thread.into()).or_default().clone(),
        }
    }

    pub(crate) fn forget(&self, thread: &str) {
        self.0.lock().remove(thread);
    }

    pub(crate) fn running(&self) -> usize {
        self.0.lock().values().map(|feed| feed.borrow().running).sum()
    }

    /// Drops the feeds that nobody uses and that have nothing to keep.
    pub(crate) fn sweep(&self) {
        let mut kept = 0;
        self.0.lock().retain(|_, feed| {
            let recent = feed.borrow();
            if Arc::strong_count(feed) > 1 || recent.running > 0 {
                return true;
            }
            let is_fresh = recent.bytes > 0 && recent.stopped_at.is_some_and(|at| at.elapsed() < KEPT_FOR);
            kept += if is_fresh { recent.bytes } else { 0 };
            is_fresh && kept <= IDLE_BYTES
        });
    }
}

impl Observer for Feeds {
    fn notice<'a>(&'a self, thread: &'a str, after: u64, notice: Notice) -> BoxFuture<'a, ()> {
        const PAUSE: Duration = Duration::from_millis(5);
        let feed = self.of(thread);
        let can_wait = matches!(notice, Notice::Sent(_));
        feed.send_modify(|recent| recent.take(after, notice));
        Box::pin(async move {
            while can_wait && feed.borrow().must_wait() {
                tokio::time::sleep(PAUSE).await;
                feed.send_modify(|recent| recent.waited += PAUSE);
            }
            // A node that sends without ever waiting would keep its readers from running.
            tokio::task::coop::consume_budget().await;
        })
    }
}
