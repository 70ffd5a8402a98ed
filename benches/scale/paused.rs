//! Finding and resuming one of many paused threads.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use throughline::prelude::*;

use crate::graphs::Tally;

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

pub(crate) async fn time(size: usize, storage: Storage) -> Result<()> {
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
