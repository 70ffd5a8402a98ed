//! Shows how costs grow with size.
//!
//! Usage: `cargo bench -q --bench scale -- fanout|chain SIZE none|memory`, or `-- paused SIZE sqlite|POSTGRES_URL`.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use throughline::prelude::*;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Tally {
    #[state(append)]
    items: Vec<usize>,
}

async fn one_run(shape: &str, size: usize, stored: bool) -> Result<()> {
    let began = Instant::now();
    let graph = StateGraph::<Tally>::new(shape).step_limit(u64::MAX);
    let graph = if shape == "fanout" {
        graph.add_worker("work", async |item: usize| Ok(Tally::update().push_items(item))).fan_out(
            START,
            "work",
            move |_| 0..size,
        )
    } else {
        let names = (0..size).map(|node| node.to_string());
        let graph = graph.add_sequence([START.into()].into_iter().chain(names));
        (0..size).fold(graph, |graph, node| {
            graph.add_node(node.to_string(), async move || Ok(Tally::update().push_items(node)))
        })
    };
    let (graph, built) = (graph.compile()?, began.elapsed());
    let tally = match stored {
        true => graph
            .with_checkpointer(Memory::new())
            .thread("t")
            .invoke(Tally::update())
            .await?
            .done()
            .ok_or("it paused")?,
        false => graph.invoke(Tally::update()).await?,
    };
    let ran = began.elapsed() - built;
    assert!(tally.items.into_iter().eq(0..size));
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).map_or("unknown", str::trim);
    println!("{shape} of {size}: built in {built:.1?}, ran in {ran:.1?}, peak memory {peak}");
    Ok(())
}

/// The median time of an operation on randomly chosen threads, none of them twice.
async fn median<F: Future<Output = Result<()>>>(ids: &[String], operation: impl Fn(String) -> F) -> Result<Duration> {
    let mut times = Vec::new();
    for id in ids {
        let began = Instant::now();
        operation(id.clone()).await?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2])
}

async fn paused(size: usize, store: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("scale.db");
    let storage = checkpoint::open(if store == "sqlite" { file.as_path() } else { store.as_ref() }).await?;
    let gate = Gate::before().deadline(Duration::from_hours(48));
    let graph =
        StateGraph::<Tally>::new("paused").add_node("ship", async || Ok(())).add_edge(START, "ship").gate("ship", gate);
    let graph = graph.compile()?.with_checkpointer(storage.clone());
    let worker = Worker::new().graph(&graph).start().await?;
    let id = |number: usize| format!("{:016x}", fastrand::Rng::with_seed(number as u64).u64(..));
    let starts = stream::iter(0..size).map(|number| graph.thread(id(number)).invoke(Tally::update()).into_future());
    starts.buffer_unordered(256).try_for_each(async |_| Ok(())).await?;

    worker.shutdown().await;

    let ids: Vec<_> = fastrand::Rng::with_seed(1).choose_multiple(0..size, 301).into_iter().map(id).collect();
    let page = async |after: Option<String>| {
        let query = after.into_iter().fold(Query::new().status(Status::Paused), Query::after);
        Ok(storage.threads(&query).await.map(drop)?)
    };
    let poll = async |_| Ok(storage.threads(&Query::new().graph("paused").due()).await.map(drop)?);
    let resume = async |id: String| {
        let thread = graph.thread(id);
        let pause = thread.state().await?.pause.ok_or("no pause")?;
        thread.resume(Decision::approve(pause.id())).await?.done().map(drop).ok_or("it did not finish".into())
    };
    let first = median(&ids, |_| page(None)).await?;
    let (page, poll, resume) =
        (median(&ids, |after| page(Some(after))).await?, median(&ids, poll).await?, median(&ids, resume).await?);
    let [resume, first, page, poll] = [resume, first, page, poll].map(|time| time.as_micros());
    println!("{size} paused, in microseconds: resume {resume}, first page {first}, any page {page}, poll {poll}");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["paused", size, store] => paused(size.parse()?, store).await,
        [shape @ ("fanout" | "chain"), size, store] => one_run(shape, size.parse()?, store == "memory").await,
        _ => {
            eprintln!("usage: cargo bench -q --bench scale -- fanout|chain|paused SIZE STORE");
            Ok(())
        }
    }
}
