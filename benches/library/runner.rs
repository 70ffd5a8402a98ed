//! A graph on one of the stores.

use std::fmt;
use std::time::Duration;

use tempfile::TempDir;
use throughline::prelude::*;
use throughline::{Events, Input};

use crate::suite::timed;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Store {
    None,
    Memory,
    Sqlite,
    Postgres,
}

impl Store {
    pub(crate) const IN_MEMORY: [Self; 2] = [Self::None, Self::Memory];

    pub(crate) fn databases() -> impl Iterator<Item = Self> {
        [Self::Sqlite].into_iter().chain(std::env::var_os("BENCH_POSTGRES").map(|_| Self::Postgres))
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::IN_MEMORY.into_iter().chain(Self::databases())
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["none", "memory", "sqlite", "postgres"][*self as usize])
    }
}

pub(crate) struct Runner<S: State> {
    pub(crate) graph: Graph<S>,
    pub(crate) storage: Option<Storage>,
    _folder: TempDir,
}

impl<S: State> Runner<S> {
    pub(crate) async fn new(graph: StateGraph<S>, store: Store) -> Result<Self> {
        let folder = tempfile::tempdir_in(std::env::var_os("BENCH_DIR").map_or_else(std::env::temp_dir, Into::into))?;
        let storage = match store {
            Store::None => None,
            Store::Memory => Some(Memory::new().into()),
            Store::Sqlite => Some(checkpoint::open(folder.path().join("bench.db")).await?),
            Store::Postgres => Some(checkpoint::open(std::env::var("BENCH_POSTGRES")?).await?),
        };
        let graph = storage.iter().cloned().fold(graph.step_limit(u64::MAX).compile()?, Graph::with_checkpointer);
        Ok(Self { graph, storage, _folder: folder })
    }

    pub(crate) fn new_thread(&self) -> Thread<S> {
        self.graph.thread(format!("{:016x}", fastrand::u64(..)))
    }

    /// Times a run to its end, on a new thread if there is a store.
    pub(crate) async fn invoke(&self, input: impl Into<Input<S>>) -> Result<(Duration, S)> {
        if self.storage.is_none() {
            return Ok(timed(self.graph.invoke(input)).await?);
        }
        let thread = self.new_thread();
        let (took, outcome) = timed(thread.invoke(input)).await?;
        thread.delete().await?;
        Ok((took, finished(outcome)?))
    }

    /// Like `invoke`, for a reader of every event.
    pub(crate) async fn stream(&self, input: impl Into<Input<S>>) -> Result<(Duration, S)> {
        self.watch(input, |events| events, |_| ()).await
    }

    /// Like `stream`, with a choice of events and a look at each.
    pub(crate) async fn watch(
        &self,
        input: impl Into<Input<S>>,
        choose: fn(Events<S>) -> Events<S>,
        mut see: impl FnMut(EventKind<S>),
    ) -> Result<(Duration, S)> {
        let thread = self.storage.is_some().then(|| self.new_thread());
        let mut events = choose(match &thread {
            Some(thread) => thread.invoke(input).stream(),
            None => self.graph.stream(input),
        });
        let ended = timed(async {
            loop {
                match events.next().await.ok_or("the stream ended early")??.kind {
                    EventKind::Finished(outcome) => return finished(outcome),
                    kind => see(kind),
                }
            }
        });
        let ended = ended.await?;
        if let Some(thread) = thread {
            thread.delete().await?;
        }
        Ok(ended)
    }
}

pub(crate) fn finished<S>(outcome: Outcome<S>) -> Result<S> {
    Ok(outcome.done().ok_or("the run did not finish")?)
}
