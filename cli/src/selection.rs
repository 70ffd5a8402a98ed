//! Choosing threads, and going through many of them.

use std::collections::HashSet;
use std::ops::ControlFlow;

use clap::Args;
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;
use throughline::service::Survey;
use throughline::{Error, ErrorKind, Query, Result, Status, Storage, StoredThread};

use crate::output::complain;
use crate::text::counted;

const PAGE: u32 = 1_000;
/// Enough to keep a store's connections busy.
const AT_ONCE: usize = 8;
/// How many threads share a read.
const BATCH: usize = 64;

#[derive(Args)]
pub(crate) struct Filter {
    /// Only threads of this graph
    #[arg(long, value_name = "NAME")]
    graph: Option<String>,
    /// Only threads with this metadata: KEY=TEXT, or KEY:=JSON
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    meta: Vec<(String, Value)>,
}

impl Filter {
    pub(crate) fn query(&self, status: Option<Status>) -> Query {
        let mut query = Query::new();
        (query.graph, query.status) = (self.graph.clone(), status);
        query.metadata.extend(self.meta.iter().cloned());
        query
    }
}

fn pair(text: &str) -> Result<(String, Value)> {
    let (key, value) = text.split_once('=').ok_or("write KEY=TEXT or KEY:=JSON")?;
    Ok(match key.strip_suffix(':') {
        Some(key) => (key.into(), serde_json::from_str(value)?),
        None => (key.into(), value.into()),
    })
}

pub(crate) fn status(name: &str) -> Result<Status> {
    Ok(name.to_lowercase().replace('-', "_").parse()?)
}

/// Threads by their ids or by filters. With neither, it is all of them.
#[derive(Args)]
pub(crate) struct Selection {
    /// The threads' ids [default: every thread that passes the filters]
    #[arg(value_name = "THREAD", conflicts_with_all = ["graph", "meta", "status"])]
    threads: Vec<String>,
    /// Only threads with this status
    #[arg(long, value_parser = status)]
    status: Option<Status>,
    #[command(flatten)]
    filter: Filter,
}

/// How many threads a pass had to leave out.
#[must_use = "a pass that left threads out must not end in success"]
pub(crate) struct Failures(usize);

impl Failures {
    pub(crate) fn check(self) -> Result<()> {
        if self.0 == 0 {
            Ok(())
        } else {
            Err(format!("{} failed, and the rest were done", counted(self.0, "thread")).into())
        }
    }
}

impl Selection {
    pub(crate) fn paused(filter: Filter) -> Self {
        Self { threads: Vec::new(), status: Some(Status::Paused), filter }
    }

    /// Does `work` on each thread, with a progress bar, and gives `take` the results in order.
    ///
    /// A thread that cannot be read is reported and passed over, so that it does not hide the rest.
    pub(crate) async fn each<T>(
        &self,
        storage: &Storage,
        work: impl AsyncFn(StoredThread) -> Result<T, Error>,
        take: impl FnMut(String, T) -> Result<ControlFlow<()>>,
    ) -> Result<Failures> {
        self.in_batches(storage, 1, async |ids| vec![work(storage.thread(&ids[0])).await], take).await
    }

    /// Like [`each`](Self::each), for work that only reads how each thread stands.
    pub(crate) async fn survey<T>(
        &self,
        storage: &Storage,
        read: impl Fn(Survey) -> T,
        take: impl FnMut(String, T) -> Result<ControlFlow<()>>,
    ) -> Result<Failures> {
        self.in_batches(storage, BATCH, async |ids| storage.survey_each(ids, &read).await, take).await
    }

    async fn in_batches<T>(
        &self,
        storage: &Storage,
        size: usize,
        work: impl AsyncFn(&[String]) -> Vec<Result<T, Error>>,
        mut take: impl FnMut(String, T) -> Result<ControlFlow<()>>,
    ) -> Result<Failures> {
        let (mut query, mut failures) = (self.filter.query(self.status).limit(PAGE), 0);
        let (mut named, listed) = (self.check_names(storage).await?, self.threads.is_empty());
        let total = if listed { storage.count(&query).await?.values().sum() } else { named.len() as u64 };
        let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} threads, {eta} left")?;
        let bar = ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear);
        loop {
            let ids: Vec<_> = match listed {
                true => storage.threads(&query).await?.into_iter().map(|thread| thread.id).collect(),
                false => std::mem::take(&mut named),
            };
            let Some(last) = ids.last() else { return Ok(Failures(failures)) };
            query = query.after(last);
            let batches = stream::iter(ids.chunks(size)).map(async |ids| work(ids).await.into_iter().zip(ids.to_vec()));
            let mut results = batches.buffered(AT_ONCE).flat_map(stream::iter);
            while let Some((result, id)) = results.next().await {
                bar.inc(1);
                match result {
                    Ok(value) => {
                        if take(id, value)?.is_break() {
                            return Ok(Failures(failures));
                        }
                    }
                    // It was deleted after it was listed.
                    Err(error) if listed && error.kind() == ErrorKind::UnknownThread => {}
                    // Every other thread would fail in the same way.
                    Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Encrypted) => {
                        return Err(error.into());
                    }
                    Err(error) => {
                        failures += 1;
                        bar.suspend(|| complain(&error));
                    }
                }
            }
        }
    }

    /// The ids that were given, each once. A mistyped one stops the command before it has done anything.
    async fn check_names(&self, storage: &Storage) -> Result<Vec<String>> {
        let mut seen = HashSet::new();
        let ids: Vec<_> = self.threads.iter().filter(|id| seen.insert(*id)).cloned().collect();
        for id in &ids {
            storage.thread(id).status().await?;
        }
        Ok(ids)
    }
}
