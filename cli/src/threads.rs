//! `threads`.

use clap::Args;
use throughline::{Result, Status, Storage, ThreadInfo};

use crate::output::{Output, note};
use crate::selection::{Filter, status};
use crate::text::{Table, brief, time};

#[derive(Args)]
pub(crate) struct Threads {
    /// Only threads that are running, crashed, paused, done, rejected, timed_out, failed, cancelled or stopped
    #[arg(long, value_parser = status)]
    status: Option<Status>,
    #[command(flatten)]
    filter: Filter,
    /// How many to list
    #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Only count them, by status
    #[arg(long, conflicts_with_all = ["limit", "all"])]
    count: bool,
}

impl Threads {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let query = self.filter.query(self.status);
        if self.count {
            let counts = storage.count(&query).await?;
            let rows = counts.iter().map(|(status, count)| [status.to_string(), count.to_string()]);
            return out.print(&counts, || Table::new(["STATUS", "THREADS"], rows).numbers_from(1).text());
        }
        let limit = if self.all { u32::MAX } else { self.limit };
        let mut threads = storage.threads(&query.newest_first().limit(limit.saturating_add(1))).await?;
        let more = threads.len() > limit as usize;
        threads.truncate(limit as usize);
        out.print(&threads, || match threads.is_empty() {
            true => "No threads.".into(),
            false => Table::new(["THREAD", "GRAPH", "STATUS", "WRITTEN", "METADATA"], threads.iter().map(row)).text(),
        })?;
        if more {
            note("There are more: use --limit, --all or --count.");
        }
        Ok(())
    }
}

fn row(ThreadInfo { id, graph, status, metadata, updated_at, .. }: &ThreadInfo) -> [String; 5] {
    let metadata: Vec<_> = metadata.iter().map(|(key, value)| format!("{key}={value}")).collect();
    [id.clone(), graph.clone(), status.to_string(), time(*updated_at), brief(&metadata.join(" "))]
}
