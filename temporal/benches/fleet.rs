//! What a fleet gains and costs. Run it under `scripts/with-postgres scripts/with-temporal`.
//!
//! Its workers are copies of this program, with `FLEET_WORKER` set.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use throughline::WorkerHandle;
use throughline::checkpoint::Postgres;
use throughline::prelude::*;
use throughline::temporal::Temporal;

const TASKS: u32 = 48;
const TASK_TIME: Duration = Duration::from_millis(500);
const SLOTS: usize = 4;
const TURNS: u32 = 101;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Work {
    shape: String,
    steps: usize,
    #[state(append)]
    results: Vec<String>,
}

fn graph(storage: Postgres) -> Result<Graph<Work>> {
    let result =
        |bytes| Ok(Work::update().push_results((0..bytes).map(|_| fastrand::alphabetic()).collect::<String>()));
    let route = |work: &Work| match work.shape.as_str() {
        "slow" => Route::from_iter((0..TASKS).map(|task| dispatch("slow", task))),
        node => node.into(),
    };
    let graph = StateGraph::<Work>::new("bench")
        .add_node("plain", async move || result(8))
        .add_node("placed", async move || result(8))
        .add_node("chat", async move || result(1_024))
        .add_worker("slow", async move |_: u32| (tokio::time::sleep(TASK_TIME).await, result(8)).1)
        .add_conditional_edges(START, ["plain", "placed", "chat", "slow"], route)
        .add_conditional_edges("chat", ["chat", END], |it| if it.results.len() < it.steps { "chat" } else { END })
        .place("placed", "far")
        .place("slow", "far");
    Ok(graph.compile()?.with_checkpointer(storage))
}

#[tokio::main]
async fn main() -> Result<()> {
    let setting = |name| std::env::var(name).map_err(|_| format!("{name} is not set: see docs/temporal.md"));
    let postgres = Postgres::connect(&setting("THROUGHLINE_TEST_POSTGRES")?).await?;
    let temporal = Temporal::at(setting("THROUGHLINE_TEST_TEMPORAL")?);
    let bench = Bench { pool: postgres.pool().clone(), graph: graph(postgres)? };
    if std::env::var_os("FLEET_WORKER").is_some() {
        let _worker = Worker::new().graph(&bench.graph).fleet(temporal.queue("far", SLOTS)).start().await?;
        println!("ready");
        tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await??;
        std::process::exit(0);
    }
    bench.steps(1, 900).await?;
    bench.steps(64, 300).await?;
    bench.turns("in the caller", "plain", None).await?;
    let built_in = Worker::new().graph(&bench.graph).start().await?;
    bench.turns("on the built-in worker", "plain", Some(&built_in)).await?;
    built_in.shutdown().await;

    let front = Worker::new().graph(&bench.graph).fleet(temporal.without_threads()).start().await?;
    let mut workers = vec![spawn()?];
    bench.turns("through Temporal", "plain", Some(&front)).await?;
    bench.turns("through Temporal, placed", "placed", Some(&front)).await?;
    let one = bench.fan_out(&front).await?;
    workers.extend([spawn()?, spawn()?]);
    let three = bench.fan_out(&front).await?;
    println!("{TASKS} tasks of {TASK_TIME:?}: {one:.2} s on one worker, {three:.2} s on three, {:.2}x", one / three);
    let start = Instant::now();
    try_join_all((0..500).map(|_| bench.run("plain", 1, Some(&front)))).await?;
    println!("500 turns at once through Temporal: {:.0} a second", 500.0 / start.elapsed().as_secs_f64());
    // Closing a worker's input ends it.
    workers.iter_mut().try_for_each(|worker| worker.wait().map(drop))?;
    Ok(())
}

fn spawn() -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut child = command.env("FLEET_WORKER", "1").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    BufReader::new(child.stdout.as_mut().ok_or("no pipe")?).lines().next().ok_or("a worker did not start")??;
    Ok(child)
}

struct Bench {
    graph: Graph<Work>,
    pool: PgPool,
}

impl Bench {
    /// Runs a new thread to its end, and returns the seconds that took.
    async fn run(&self, shape: &str, steps: usize, worker: Option<&WorkerHandle>) -> Result<f64> {
        let (thread, start) = (self.graph.thread(fastrand::u64(..).to_string()), Instant::now());
        let call = thread.invoke(Work::update().shape(shape).steps(steps));
        let outcome = worker.into_iter().fold(call, |call, worker| call.on(worker)).await?;
        assert_eq!(outcome.done().map(|work| work.results.len()), Some(steps));
        Ok(start.elapsed().as_secs_f64())
    }

    /// How many commits that wrote, bytes of write-ahead log and bytes of tables Postgres has had.
    async fn written(&self) -> Result<[f64; 3]> {
        let totals = "SELECT txid_snapshot_xmax(txid_current_snapshot())::float8,
                             (pg_current_wal_insert_lsn() - '0/0')::float8, pg_database_size(current_database())::float8";
        Ok(sqlx::query_as::<_, (f64, f64, f64)>(totals).fetch_one(&self.pool).await?.into())
    }

    async fn cost(&self, before: [f64; 3], count: f64) -> Result<String> {
        let after = self.written().await?;
        let [commits, log, tables] = [0, 1, 2].map(|total| (after[total] - before[total]) / count);
        Ok(format!("each {commits:.2} commits, {log:.0} bytes of WAL, {tables:.0} bytes of tables"))
    }

    async fn steps(&self, threads: usize, steps: usize) -> Result<()> {
        let (before, start, count) = (self.written().await?, Instant::now(), (threads * steps) as f64);
        try_join_all((0..threads).map(|_| self.run("chat", steps, None))).await?;
        let rate = count / start.elapsed().as_secs_f64();
        println!("steps of 1 KiB, {threads} at once: {rate:.0} a second, {}", self.cost(before, count).await?);
        Ok(())
    }

    async fn turns(&self, how: &str, shape: &str, worker: Option<&WorkerHandle>) -> Result<()> {
        self.run(shape, 1, worker).await?;
        let (before, mut times) = (self.written().await?, Vec::new());
        for _ in 0..TURNS {
            times.push(self.run(shape, 1, worker).await?);
        }
        println!("a turn {how}: {:.1} ms, {}", 1e3 * median(times), self.cost(before, TURNS.into()).await?);
        Ok(())
    }

    async fn fan_out(&self, worker: &WorkerHandle) -> Result<f64> {
        let run = || self.run("slow", TASKS as usize, Some(worker));
        Ok(median(vec![run().await?, run().await?, run().await?]))
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
