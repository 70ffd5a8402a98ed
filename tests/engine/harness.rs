//! What the tests share: a state, stores of each kind, and ways to count calls and to crash.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use throughline::prelude::*;
use throughline::storage::{Append, Checkpointer, Fence, Letter, Loaded, Posted, Renewal, StoreError, Then};
use throughline::{Error, Name, Paused, ThreadInfo};

#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    #[state(append)]
    pub(crate) log: Vec<String>,
    #[state(add)]
    pub(crate) total: i64,
    pub(crate) note: String,
}

/// A node that logs its own name.
pub(crate) async fn mark(_: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    Ok(Job::update().push_log(ctx.node()))
}

/// A graph with these `mark` nodes, and no edges yet.
pub(crate) fn marks(nodes: &[&str]) -> StateGraph<Job> {
    nodes.iter().fold(StateGraph::new("job"), |graph, node| graph.add_node(*node, mark))
}

/// A graph that runs these `mark` nodes one after another.
pub(crate) fn chain(nodes: &[&str]) -> StateGraph<Job> {
    marks(nodes).add_sequence([START].iter().chain(nodes).copied())
}

/// A graph of one node, `only`.
pub(crate) fn single<Form: 'static>(node: impl throughline::IntoNode<Job, Arc<Job>, (), Form>) -> StateGraph<Job> {
    StateGraph::new("job").add_node("only", node).add_edge(START, "only")
}

/// A graph of one node, `only`, which is given `effects`.
pub(crate) fn with_effects<Form: 'static>(
    effects: &Effects,
    node: impl throughline::IntoNode<Job, Arc<Job>, Effects, Form>,
) -> StateGraph<Job, Effects> {
    StateGraph::new("job").with_deps(effects.clone()).add_node("only", node).add_edge(START, "only")
}

/// Wraps `child` as the only node of a parent, which takes over its log.
pub(crate) fn nest(name: &str, child: StateGraph<Job, impl Send + Sync + 'static>) -> StateGraph<Job> {
    let enter = |job: &Job| Job::update().note(&job.note).add_total(job.total);
    let leave = |child: Job| Job::update().extend_log(child.log);
    StateGraph::new("job").add_subgraph(name, child.compile().unwrap(), enter, leave).add_edge(START, name)
}

pub(crate) trait Compile<S: State>: Sized {
    fn on(self, storage: impl Into<Storage>) -> Thread<S>;

    fn in_memory(self) -> Thread<S> {
        self.on(Memory::new())
    }
}

impl<S: State, D: Send + Sync + 'static> Compile<S> for StateGraph<S, D> {
    fn on(self, storage: impl Into<Storage>) -> Thread<S> {
        self.compile().unwrap().with_checkpointer(storage).thread("t")
    }
}

/// Assertions that read as part of a call chain.
pub(crate) trait Expect<S> {
    fn done(self) -> S;
    fn paused(self) -> Paused<S>;
}

impl<S: std::fmt::Debug> Expect<S> for Result<Outcome<S>, Error> {
    #[track_caller]
    fn done(self) -> S {
        match self {
            Ok(Outcome::Done(state)) => state,
            other => panic!("expected the run to finish, but got {other:?}"),
        }
    }

    #[track_caller]
    fn paused(self) -> Paused<S> {
        match self {
            Ok(Outcome::Paused(paused)) => paused,
            other => panic!("expected the run to pause, but got {other:?}"),
        }
    }
}

/// Asserts the error's kind, and that its text has each of `words`.
#[track_caller]
pub(crate) fn fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, words: &[&str]) -> Error {
    let error = result.expect_err("expected an error");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "expected {words:?} in: {error}");
    error
}

/// What has happened outside the engine.
#[derive(Clone, Default)]
pub(crate) struct Effects(Arc<Mutex<Vec<String>>>);

impl Effects {
    /// Notes an effect, and returns how often it has now happened.
    pub(crate) fn record(&self, effect: impl Into<String>) -> usize {
        let (effect, mut all) = (effect.into(), self.0.lock().unwrap());
        all.push(effect.clone());
        all.iter().filter(|earlier| **earlier == effect).count()
    }

    pub(crate) fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn count(&self, effect: &str) -> usize {
        self.all().iter().filter(|happened| *happened == effect).count()
    }

    pub(crate) async fn wait_for(&self, effect: &str) {
        eventually(async || self.count(effect) > 0).await;
    }
}

pub(crate) async fn eventually<F: Future<Output = bool>>(condition: impl Fn() -> F) {
    for _ in 0..10_000 {
        if condition().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(3)).await;
    }
    panic!("the condition never came true");
}

/// An empty database that can be opened many times, as separate processes would.
pub(crate) enum Database {
    Memory(Memory),
    Sqlite(tempfile::TempDir),
    Postgres(String),
}

impl Database {
    pub(crate) fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub(crate) async fn postgres() -> Self {
        let url = std::env::var("THROUGHLINE_TEST_POSTGRES").expect("scripts/test sets THROUGHLINE_TEST_POSTGRES");
        let name = format!("test_{}", Fence::random().0.unsigned_abs());
        let mut admin = PgConnection::connect(&url).await.unwrap();
        sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut admin).await.unwrap();
        Self::Postgres(format!("{}/{name}", url.rsplit_once('/').unwrap().0))
    }

    pub(crate) fn location(&self) -> String {
        match self {
            Self::Memory(_) => ":memory:".into(),
            Self::Sqlite(folder) => folder.path().join("threads.db").display().to_string(),
            Self::Postgres(url) => url.clone(),
        }
    }

    pub(crate) async fn open(&self) -> Storage {
        match self {
            Self::Memory(memory) => memory.clone().into(),
            _ => checkpoint::open(self.location()).await.unwrap(),
        }
    }

    /// Runs SQL behind the engine's back.
    pub(crate) async fn execute(&self, sql: &str) {
        let (location, sql) = (self.location(), AssertSqlSafe(sql));
        match self {
            Self::Postgres(_) => {
                _ = sqlx::raw_sql(sql).execute(&mut PgConnection::connect(&location).await.unwrap()).await.unwrap()
            }
            _ => {
                let mut connection =
                    sqlx::SqliteConnection::connect(&format!("sqlite:{location}?mode=rwc")).await.unwrap();
                sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
                connection.close().await.unwrap();
            }
        }
    }
}

/// Turns each `async fn name(Database)` into a test on each kind of store that is listed.
macro_rules! on_stores {
    ($stores:tt: $($test:ident),+ $(,)?) => {$(
        mod $test {
            crate::harness::on_stores!(@each $test $stores);
        }
    )+};
    (@each $test:ident [$($store:ident),+]) => {$(crate::harness::on_stores!(@one $test $store);)+};
    (@one $test:ident memory) => {
        #[tokio::test(flavor = "multi_thread")]
        async fn memory() {
            super::$test(crate::harness::Database::Memory(throughline::Memory::new())).await;
        }
    };
    (@one $test:ident sqlite) => {
        #[tokio::test(flavor = "multi_thread")]
        async fn sqlite() {
            super::$test(crate::harness::Database::sqlite()).await;
        }
    };
    (@one $test:ident postgres) => {
        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs Postgres: run scripts/test"]
        async fn postgres() {
            super::$test(crate::harness::Database::postgres().await).await;
        }
    };
}
pub(crate) use on_stores;

/// Stands between the engine and a store: it counts appends and their bytes, and can play a process that dies.
#[derive(Clone)]
pub(crate) struct Probe {
    inner: Storage,
    /// The process dies rather than make an append past this many. Its leases have always just expired.
    lifetime: Option<usize>,
    /// Each append is applied and then reported lost, once.
    loses_replies: bool,
    appends: Arc<AtomicUsize>,
    bytes: Arc<AtomicUsize>,
}

impl Probe {
    pub(crate) fn new(inner: impl Into<Storage>) -> Self {
        Self {
            inner: inner.into(),
            lifetime: None,
            loses_replies: false,
            appends: Arc::default(),
            bytes: Arc::default(),
        }
    }

    pub(crate) fn dying_after(inner: impl Into<Storage>, appends: usize) -> Self {
        Self { lifetime: Some(appends), ..Self::new(inner) }
    }

    pub(crate) fn losing_replies(inner: impl Into<Storage>) -> Self {
        Self { loses_replies: true, ..Self::new(inner) }
    }

    pub(crate) fn appends(&self) -> usize {
        self.appends.load(Ordering::SeqCst)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Ordering::SeqCst)
    }
}

#[async_trait::async_trait]
impl Checkpointer for Probe {
    async fn append(&self, append: &Append) -> Result<(), StoreError> {
        let (earlier, mut append) = (self.appends.fetch_add(1, Ordering::SeqCst), append.clone());
        if let Some(lifetime) = self.lifetime {
            if earlier >= lifetime {
                return Err(StoreError::Fatal("the process died".into()));
            }
            if let Then::Hold(lease) = &mut append.then {
                *lease = Duration::ZERO;
            }
        }
        self.bytes.fetch_add(append.body.len(), Ordering::SeqCst);
        self.inner.checkpointer().append(&append).await?;
        if self.loses_replies && earlier.is_multiple_of(2) { Err(StoreError::Transient("lost".into())) } else { Ok(()) }
    }

    async fn renew(&self, leases: &[(Name, Fence)], lease: Duration) -> Result<Vec<Renewal>, StoreError> {
        self.inner.checkpointer().renew(leases, if self.lifetime.is_some() { Duration::ZERO } else { lease }).await
    }

    async fn load(&self, thread: &str, until: Option<u64>) -> Result<Option<Loaded>, StoreError> {
        self.inner.checkpointer().load(thread, until).await
    }

    async fn post(&self, thread: &str, key: Option<&str>, body: &[u8]) -> Result<Posted, StoreError> {
        self.inner.checkpointer().post(thread, key, body).await
    }

    async fn inbox(&self, thread: &str) -> Result<Vec<Letter>, StoreError> {
        self.inner.checkpointer().inbox(thread).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<ThreadInfo>, StoreError> {
        self.inner.checkpointer().list(query).await
    }

    async fn delete(&self, thread: &str) -> Result<bool, StoreError> {
        self.inner.checkpointer().delete(thread).await
    }
}
