//! What the tests share: a state, stores of each kind, and ways to count calls and to crash.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use throughline::prelude::*;
use throughline::{Error, Paused};

pub(crate) use crate::common::probe::{Fault, Probe};
pub(crate) use crate::common::{Database, eventually};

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

/// A node that logs why it runs.
pub(crate) async fn explain(_: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    Ok(Job::update().push_log(match ctx.cause() {
        Some(cause @ (Cause::Failed { node, .. } | Cause::TimedOut { node })) => {
            cause.to_string().replacen(&format!("`{node}`"), node, 1)
        }
        other => format!("{other:?}"),
    }))
}

/// Waits for the effect `go`, and notes when its future is dropped.
pub(crate) async fn waits(_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>) -> Result<JobUpdate> {
    struct Stopped(Arc<Effects>);
    impl Drop for Stopped {
        fn drop(&mut self) {
            self.0.record("stopped");
        }
    }
    let _stopped = Stopped(effects.clone());
    effects.record("started");
    effects.wait_for("go").await;
    Ok(Job::update().push_log(ctx.node()))
}

pub(crate) const WORD: Signal<String> = Signal::new("word");

pub(crate) async fn hear(_: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    Ok(Job::update().push_log(ctx.receive(&WORD).await?))
}

pub(crate) async fn asks(_: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    Ok(Job::update().push_log(ctx.ask::<String>("ok", "ok?").await?))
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

/// Waits until the thread `t` is due.
pub(crate) async fn until_due(storage: &Storage) {
    eventually(async || storage.threads(&Query::new().due()).await.unwrap().iter().any(|thread| thread.id == "t"))
        .await;
}

pub(crate) async fn until_status(thread: &Thread<Job>, status: Status) {
    eventually(async || thread.status().await.is_ok_and(|now| now == status)).await;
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
