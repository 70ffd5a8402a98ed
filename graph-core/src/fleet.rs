//! The seam through which a [`Worker`](crate::Worker) takes its work from a scheduler, such as Temporal.
//!
//! It is for those who connect a new scheduler. The store stays the only record of what is due, so a scheduler may
//! lose, delay or repeat any message: whatever is still due is sent again.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use crate::run::Errand;
use crate::{Error, Storage, Timestamp};

/// A scheduler that shares out work among processes. Give one to [`Worker::fleet`](crate::Worker::fleet).
#[async_trait]
pub trait Fleet: Send + Sync + 'static {
    /// Connects for the threads of `graph` in `storage`. A process that is silent for `lease` counts as dead.
    async fn connect(&self, graph: &str, storage: &Storage, lease: Duration) -> Result<Arc<dyn Link>, Error>;
}

/// One graph's connection to a [`Fleet`].
#[async_trait]
pub trait Link: Send + Sync + 'static {
    /// Has some process [advance](Station::advance) the thread, and returns without waiting for that.
    async fn wake(&self, thread: &str) -> Result<(), Error>;

    /// Has a process on the errand's queue [perform](Station::perform) it, unless one is about to or is doing so.
    async fn place(&self, errand: &Errand) -> Result<(), Error>;

    /// Gives `station` this process's share of the work, until it [stops](Station::stopped).
    async fn serve(&self, station: Arc<dyn Station>);
}

/// What a worker does for a fleet, on one graph. After an error, try again later and in any process.
#[async_trait]
pub trait Station: Send + Sync + 'static {
    /// Runs the thread to its next pause or its end, if it is due and nobody else runs it.
    async fn advance(&self, thread: &str) -> Result<Advanced, Error>;

    /// Runs a task of a placed node, if its thread still wants that.
    async fn perform(&self, errand: &Errand) -> Result<(), Error>;

    /// Cancels the thread's run, if it has one. A repeat with the same `key` does nothing.
    async fn cancel(&self, thread: &str, key: &str) -> Result<(), Error>;

    /// How many threads the worker runs at once.
    fn concurrency(&self) -> usize;

    /// Completes when the worker is told to shut down.
    async fn stopped(&self);
}

/// How [`Station::advance`] left a thread.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Advanced {
    /// All that made the thread due before this time has been seen.
    pub as_of: Timestamp,
    /// When to advance it again, unless it is woken first. `None` if it has no run that is yet to end.
    pub again_in: Option<Duration>,
}
