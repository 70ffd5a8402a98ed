//! The checks that every [`Checkpointer`] must pass.
//!
//! ```
//! # #[tokio::main] async fn main() {
//! let store = throughline::Memory::new();
//! throughline::checkpoint::conformance::run(store.clone(), store).await;
//! # }
//! ```

mod inbox;
mod leases;
mod listing;
mod log;
mod rewrite;
mod table;

use std::sync::Arc;
use std::time::Duration;

use throughline_core::storage::{Append, Checkpointer, Fence, Head, Loaded, StoreError, Then};
use throughline_core::{Query, Status};

/// Runs the suite, and panics at the first failure. Call it from a multi-threaded tokio test.
///
/// `store` and `rival` are two separately opened handles on one empty database, standing for two processes.
pub async fn run(store: impl Checkpointer, rival: impl Checkpointer) {
    let stores = Stores { store: Arc::new(store), rival: Arc::new(rival) };
    listing::run(&stores).await;
    log::run(&stores).await;
    leases::run(&stores).await;
    inbox::run(&stores).await;
    rewrite::run(&stores).await;
    table::run(&stores).await;
}

struct Stores {
    store: Store,
    rival: Store,
}

type Store = Arc<dyn Checkpointer>;

const HOLD: Then = Then::Hold(Duration::from_secs(600));
/// A hold whose lease has run out by the time it is written.
const CRASH: Then = Then::Hold(Duration::ZERO);
const DONE: Then = Then::Release { status: Status::Done, wake_at: None };

/// One owner's view of one thread.
#[derive(Clone)]
struct Writer {
    store: Store,
    thread: String,
    fence: Fence,
    head: Head,
}

impl Stores {
    /// Alternates between the two handles.
    fn nth(&self, index: usize) -> &Store {
        if index.is_multiple_of(2) { &self.store } else { &self.rival }
    }

    /// Makes a thread with one entry.
    async fn create(&self, thread: &str, then: Then) -> Writer {
        let mut writer = Writer::new(&self.store, thread);
        writer.write(b"first", then).await.expect("a first entry creates its thread");
        writer
    }

    async fn load(&self, thread: &str) -> Loaded {
        self.rival.load(thread, None).await.expect("a load succeeds").expect("the thread exists")
    }

    async fn ids(&self, query: Query) -> Vec<String> {
        self.rival.list(&query).await.expect("a listing succeeds").into_iter().map(|thread| thread.id).collect()
    }

    async fn is_due(&self, thread: &str) -> bool {
        self.ids(Query::new().due().limit(10_000)).await.iter().any(|id| id == thread)
    }
}

impl Writer {
    fn new(store: &Store, thread: &str) -> Self {
        Self { store: store.clone(), thread: thread.into(), fence: Fence::random(), head: Head::default() }
    }

    /// Another owner who has seen the same head.
    fn rival(&self, store: &Store) -> Self {
        Self { head: self.head, ..Self::new(store, &self.thread) }
    }

    fn draft(&self, body: &[u8], then: Then) -> Append {
        Append {
            thread: self.thread.as_str().into(),
            graph: "graph".into(),
            after: self.head,
            fence: self.fence,
            body: body.into(),
            snapshot: self.head.is_new(),
            metadata: None,
            consume: None,
            shape: None,
            sent: throughline_core::Timestamp::now(),
            then,
        }
    }

    async fn send(&mut self, append: Append) -> Result<(), StoreError> {
        self.store.append(&append).await.map(|()| self.head = append.head())
    }

    async fn write(&mut self, body: &[u8], then: Then) -> Result<(), StoreError> {
        self.send(self.draft(body, then)).await
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, StoreError>, rule: &str) {
    assert!(matches!(result, Err(StoreError::Refused)), "{rule}, but the store said {result:?}");
}

/// Runs each future as a task of its own.
async fn together<T: Send + 'static>(
    futures: impl Iterator<Item = impl Future<Output = T> + Send + 'static>,
) -> Vec<T> {
    futures.collect::<tokio::task::JoinSet<_>>().join_all().await
}
