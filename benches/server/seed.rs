//! Databases with small and large things in them.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use throughline::prelude::*;

use crate::client::Client;
use crate::graphs::{self, Job};
use crate::process::Process;

/// The threads of the database `threads`: each one's id, its graph, and how many runs it has had.
pub(crate) const THREADS: [(&str, &str, u32); 6] = [
    ("small", "jobs", 10),
    ("3000-runs", "jobs", 3_000),
    ("100000-steps", "jobs", 1),
    ("5MB-at-once", "jobs", 1),
    ("5MB-grown", "jobs", 1),
    ("1000-turns", "chat", 1_000),
];

/// The other databases, by how many threads they have. One in ten is paused.
pub(crate) const CROWDS: [&str; 2] = ["1000", "100000"];

/// The input of a run that takes one step.
pub(crate) fn small_input(graph: &str) -> Value {
    match graph {
        "chat" => json!({ "tokens": 20, "messages": [{ "role": "user", "content": "Tell me more about that." }] }),
        _ => json!({ "left": 1, "adds": 0, "gated": false }),
    }
}

async fn thread(address: SocketAddr, (id, graph, runs): (&str, &str, u32)) -> Result<()> {
    let input = match id {
        "100000-steps" => json!({ "left": 100_000 }),
        "5MB-at-once" => json!({ "left": 1, "adds": 50_000 }),
        "5MB-grown" => json!({ "left": 5_000, "adds": 10 }),
        _ => small_input(graph),
    };
    let run = json!({ "assistant_id": graph, "input": input, "if_not_exists": "create" }).to_string();
    let mut client = Client::connect(address).await?;
    for _ in 0..runs {
        client.text(&format!("POST /threads/{id}/runs/wait"), &run).await?;
    }
    Ok(())
}

async fn crowd(file: &Path, size: u64) -> Result<()> {
    let storage = checkpoint::open(file).await?;
    let graph = graphs::jobs()?.with_checkpointer(storage.clone());
    let start = |number: u64| {
        let thread = graph.thread(format!("{:016x}", fastrand::Rng::with_seed(number).u64(..)));
        let input = Job::update().left(2).adds(1).gated(number.is_multiple_of(10));
        thread.invoke(input).metadata("team", number % 100).into_future()
    };
    stream::iter(0..size).map(start).buffer_unordered(256).try_for_each(async |_| Ok(())).await?;
    storage.close().await;
    Ok(())
}

pub(crate) async fn write(folder: &Path) -> Result<()> {
    std::fs::create_dir(folder)?;
    let server = Process::start(folder.join("threads"))?;
    try_join_all(THREADS.map(|it| thread(server.address, it))).await?;
    drop(server);
    // This folds the write-ahead log into the file.
    checkpoint::open(folder.join("threads")).await?.close().await;
    for size in CROWDS {
        crowd(&folder.join(size), size.parse()?).await?;
    }
    Ok(())
}

/// A copy to work on, since many of the things that are timed write.
pub(crate) fn copy(folder: &Path, database: &str, into: &Path) -> Result<PathBuf> {
    let copy = into.join(database);
    std::fs::copy(folder.join(database), &copy)?;
    std::fs::File::open(&copy)?.sync_all()?;
    Ok(copy)
}
