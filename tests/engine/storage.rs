//! What threads cost to store and to load, when they reach the store, and what damage looks like.

use throughline::prelude::*;

use crate::harness::{Compile, Database, Expect, Fault, Job, JobUpdate, Probe, chain, fails, nest, on_stores, single};

/// Runs `update` for `steps` steps.
fn repeating(steps: i64, update: fn(i64) -> JobUpdate) -> StateGraph<Job> {
    single(async move |job: Arc<Job>| Ok(update(job.total).add_total(1)))
        .add_conditional_edges("only", ["only", END], move |job| if job.total < steps { "only" } else { END })
        .step_limit(u64::MAX)
}

fn letters(seed: i64, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed.cast_unsigned());
    (0..length).map(|_| random.lowercase()).collect()
}

async fn bytes_to_load(store: &Memory) -> usize {
    let storage = Storage::from(store.clone());
    storage.checkpointer().load("t", None).await.unwrap().unwrap().entries.iter().map(|entry| entry.body.len()).sum()
}

#[tokio::test]
async fn five_hundred_appends_of_a_kibibyte_fit_in_a_megabyte_of_sqlite() {
    let database = Database::sqlite();
    let storage = database.open().await;
    let thread = repeating(500, |step| Job::update().push_log(letters(step, 1024))).on(storage.clone());
    let live = thread.invoke(Job::update()).await.done();
    assert!(live.log.len() == 500 && thread.state().await.unwrap().values == live);
    storage.close().await;

    let Database::Sqlite(folder) = &database else { unreachable!() };
    let bytes: u64 = folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!((512_000..1_000_000).contains(&bytes), "{bytes} bytes");
}

#[tokio::test]
async fn a_large_constant_field_is_stored_once() {
    let probe = Probe::new(Memory::new(), Fault::None);
    repeating(100, |_| Job::update()).on(probe.clone()).invoke(Job::update().note(letters(0, 1_000_000))).await.done();
    assert!(probe.bytes() < 1_030_000, "{} bytes", probe.bytes());
}

#[tokio::test]
async fn a_load_costs_a_few_times_the_live_state_however_long_the_log() {
    let replacing = || repeating(200, |step| Job::update().note(step.to_string() + &"x".repeat(100_000)));
    let nested = nest(
        "child",
        replacing()
            .add_node("last", async || Ok(()))
            .add_conditional_edges("only", ["last", END], |job| if job.total == 200 { "last" } else { END })
            .interrupt_before("last"),
    );
    for (graph, durability) in
        [(replacing(), Durability::EachStep), (replacing(), Durability::AtExit), (nested, Durability::EachStep)]
    {
        let store = Memory::new();
        let probe = Probe::new(store.clone(), Fault::None);
        graph.on(probe.clone()).invoke(Job::update()).durability(durability).await.unwrap();
        let (loaded, written) = (bytes_to_load(&store).await, probe.bytes());
        assert!(loaded < 500_000 && written < 2 * 200 * 100_000, "{durability:?} loads {loaded} bytes of {written}");
    }

    let store = Memory::new();
    let thread =
        chain(&["a"]).add_node("forget", async || Ok(Job::update().overwrite_log(vec![]))).add_edge("a", "forget");
    let thread = thread.on(store.clone());
    for _ in 0..500 {
        thread.invoke(Job::update()).await.done();
    }
    assert!(bytes_to_load(&store).await < 12_000, "many short runs take snapshots too");
}

#[tokio::test]
async fn a_state_that_grows_in_small_steps_loads_from_few_rows() {
    let store = Memory::new();
    let probe = Probe::new(store.clone(), Fault::None);
    let thread = repeating(8_000, |step| Job::update().push_log(letters(step, 200))).on(probe.clone());
    let live = thread.invoke(Job::update()).await.done();
    assert_eq!(thread.state().await.unwrap().values, live);

    let rows = Storage::from(store).checkpointer().load("t", None).await.unwrap().unwrap().entries.len();
    assert!(rows < 4_500 && probe.bytes() < 5 * 8_000 * 200, "{rows} rows, of {} bytes written", probe.bytes());
}

#[tokio::test]
async fn a_step_is_one_commit_and_a_fan_out_shares_them() {
    let probe = Probe::new(Memory::new(), Fault::None);
    let thread = chain(&["a", "b", "c"]).interrupt_before("c").on(probe.clone());
    let pause = thread.invoke(Job::update()).await.paused();
    thread.resume(Decision::approve(pause.id())).await.done();
    assert_eq!(probe.appends(), 5, "the input, three steps and the approval");

    let database = Database::sqlite();
    let probe = Probe::new(database.open().await, Fault::None);
    let graph = crate::harness::marks(&[]).add_worker("work", async |_: u32| Ok(Job::update().add_total(1)));
    assert_eq!(
        graph.fan_out(START, "work", |_| 0..1_000_u32).on(probe.clone()).invoke(Job::update()).await.done().total,
        1_000
    );
    assert!(probe.appends() < 500, "{} commits", probe.appends());
}

on_stores!([memory, sqlite, postgres]: lax_modes_commit_less_and_store_the_same);
on_stores!([sqlite, postgres]: damage_is_an_error_that_names_the_entry);

async fn lax_modes_commit_less_and_store_the_same(database: Database) {
    for (durability, most) in [(Durability::EachStep, 301), (Durability::WriteBehind, 300), (Durability::AtExit, 2)] {
        // Write-behind saves no commit with a store that keeps up.
        let probe = Probe::new(database.open().await, Fault::Lags);
        let graph = repeating(300, |step| Job::update().push_log(step.to_string())).compile().unwrap();
        let thread =
            graph.with_checkpointer(probe.clone()).with_durability(durability).thread(format!("{durability:?}"));
        let live = thread.invoke(Job::update()).await.done();
        assert!(probe.appends() <= most, "{durability:?} made {} commits", probe.appends());
        assert_eq!(
            (thread.state().await.unwrap().values, thread.history().limit(999).await.unwrap().len()),
            (live, 301)
        );
    }
}

#[tokio::test]
async fn write_behind_reaches_the_store_while_the_run_goes_on_and_at_exit_does_not() {
    for (durability, stored) in [(Durability::WriteBehind, 2), (Durability::AtExit, 0)] {
        let graph = chain(&["a", "b"]).add_node("hangs", std::future::pending::<Result<()>>).add_edge("b", "hangs");
        let thread = graph.in_memory();
        let run = thread.start(Job::update()).durability(durability).await.unwrap();
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        assert_eq!(thread.state().await.unwrap().values.log.len(), stored);
        thread.cancel().await.unwrap();
        run.await.unwrap();
        assert_eq!(thread.state().await.unwrap().values.log, ["a", "b"]);
    }
}

async fn damage_is_an_error_that_names_the_entry(database: Database) {
    let sequence = if matches!(database, Database::Sqlite(_)) { "id % 4294967296" } else { "sequence" };
    let first = format!("(SELECT body FROM throughline_log WHERE {sequence} = 1)");
    let newer = if matches!(database, Database::Sqlite(_)) { "x'02'" } else { "'\\x02'" };
    let thread = chain(&["a", "b", "c"]).on(database.open().await);
    for (change, entry, kind, words) in [
        (
            "UPDATE throughline_log SET body = substr(body, 1, 60)",
            2,
            ErrorKind::Corrupt,
            "entry 2 of the log is damaged",
        ),
        (&format!("UPDATE throughline_log SET body = {first}"), 3, ErrorKind::Corrupt, "entry 3 of the log is damaged"),
        (&format!("UPDATE throughline_log SET body = {newer}"), 4, ErrorKind::NewerFormat, "format version 2"),
        ("DELETE FROM throughline_log", 1, ErrorKind::Corrupt, "before entry 2"),
        ("DELETE FROM throughline_log", 3, ErrorKind::Corrupt, "entry 3 of the log is missing"),
        ("DELETE FROM throughline_log", 4, ErrorKind::Corrupt, "entry 4 of the log is missing"),
    ] {
        thread.invoke(Job::update()).await.done();
        database.execute(&format!("{change} WHERE {sequence} = {entry}")).await;
        fails(thread.state().await, kind, &[words]);
        fails(thread.invoke(Job::update()).await, kind, &[words]);
        thread.delete().await.unwrap();
    }
}
