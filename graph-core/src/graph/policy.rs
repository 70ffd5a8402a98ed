//! How a node's tasks are retried, timed and limited.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::{Error, ErrorKind, Name};

/// Settings for a node's tasks. What a node's own policy leaves unset comes from the graph's default policy.
///
/// ```
/// # use throughline::prelude::*;
/// # use std::time::Duration;
/// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
/// # struct Page { tries: u32 }
/// # #[tokio::main] async fn main() -> Result<()> {
/// async fn fetch(_: Arc<Page>, ctx: Ctx) -> Result<PageUpdate> {
///     if ctx.attempt() < 3 { Err("unavailable".into()) } else { Ok(Page::update().tries(ctx.attempt())) }
/// }
///
/// let retry = Retry::attempts(3).backoff(Duration::from_millis(1), Duration::from_secs(1));
/// let graph = StateGraph::<Page>::new("pages")
///     .add_node("fetch", fetch)
///     .add_edge(START, "fetch")
///     .policy("fetch", Policy::new().retry(retry).timeout(Duration::from_secs(30)))
///     .compile()?;
/// assert_eq!(graph.invoke(Page::default()).await?.tries, 3);
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
#[must_use = "pass the policy to `StateGraph::policy`"]
pub struct Policy {
    pub(crate) retry: Option<Retry>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) concurrency: Option<usize>,
    pub(crate) queue: Option<Name>,
}

impl Policy {
    /// One attempt, no timeout and no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs a failed task again. Its recorded steps are not repeated, and a step in doubt stops the retries.
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry: Some(retry), ..self }
    }

    /// Fails an attempt that takes longer. The node's future is dropped, so it cannot stop code that blocks.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Runs at most this many of the node's tasks at once in a step.
    pub fn concurrency(self, tasks: usize) -> Self {
        Self { concurrency: Some(tasks), ..self }
    }

    pub(super) fn or(self, default: &Self) -> Self {
        Self {
            retry: self.retry.or_else(|| default.retry.clone()),
            timeout: self.timeout.or(default.timeout),
            concurrency: self.concurrency.or(default.concurrency),
            queue: self.queue.or_else(|| default.queue.clone()),
        }
    }
}

type Predicate = Arc<dyn Fn(&Error) -> bool + Send + Sync>;

/// When and how often to run a failed task again.
#[derive(Clone)]
#[must_use = "pass it to `Policy::retry`"]
pub struct Retry {
    delays: ExponentialBuilder,
    pub(crate) when: Predicate,
}

impl Retry {
    /// Up to `attempts` in all, after any error, panic or timeout of the node.
    ///
    /// The wait starts at half a second and doubles up to a minute. Jitter adds up to as much again.
    pub fn attempts(attempts: u32) -> Self {
        let delays = ExponentialBuilder::new().with_jitter().with_max_times(attempts.saturating_sub(1) as usize);
        let when = Arc::new(|error: &Error| {
            matches!(error.kind(), ErrorKind::Failed | ErrorKind::Timeout | ErrorKind::Storage)
        });
        Self { delays, when }.backoff(Duration::from_millis(500), Duration::from_secs(60))
    }

    /// Sets the first wait and the longest.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { delays: self.delays.with_min_delay(first).with_max_delay(longest), ..self }
    }

    /// Retries only the errors that `predicate` accepts. [`Error::find`] reaches the node's own error.
    pub fn when(self, predicate: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        Self { when: Arc::new(predicate), ..self }
    }

    pub(crate) fn delays(&self) -> impl Iterator<Item = Duration> + use<> {
        self.delays.build()
    }
}
