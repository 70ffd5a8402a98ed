//! Turns, keys, cancelling, leases and recovery.

use std::time::Duration;

use throughline::prelude::*;

use crate::harness::{
    Compile, Database, Effects, Expect, Fault, Job, JobUpdate, Probe, chain, eventually, fails, mark, marks, on_stores,
    single, waits, with_effects,
};

on_stores!(
    [memory, sqlite, postgres]:
    a_crash_at_any_commit_repeats_nothing_that_was_recorded,
    racing_repeats_of_a_key_find_one_run,
    a_whole_state_never_replaces_a_thread,
    another_process_can_cancel_or_drain_a_run,
    a_node_that_blocks_its_runtime_keeps_its_lease,
    lost_replies_do_no_harm,
);

#[tokio::test]
async fn an_unfinished_thread_takes_input_only_when_superseded() {
    let thread = chain(&["a", "b"]).interrupt_before("b").in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    fails(thread.invoke(Job::update()).await, ErrorKind::Unfinished, &["paused", "supersede"]);
    assert_eq!(thread.invoke(Job::update()).supersede().await.paused().state().log, ["a", "a"]);
    fails(thread.resume(Decision::approve(pause.id())).await, ErrorKind::Stale, &[]);

    let thread = single(async || Err::<(), _>("broken".into())).in_memory();
    fails(thread.invoke(Job::update()).await, ErrorKind::Failed, &[]);
    fails(thread.invoke(Job::update()).await, ErrorKind::Unfinished, &["failed"]);
}

#[tokio::test]
async fn a_thread_that_does_not_fit_is_refused_by_name_and_left_alone() {
    let store = Memory::new();
    let thread = chain(&["a", "b"]).interrupt_before("b").on(store.clone());
    let pause = thread.invoke(Job::update()).await.paused();
    let renamed = chain(&["a", "c"]).on(store.clone());
    fails(renamed.resume(Decision::approve(pause.id())).await, ErrorKind::Mismatch, &["node `b`"]);
    let other = StateGraph::<Job>::new("other").add_node("a", mark).add_edge(START, "a").on(store.clone());
    fails(other.invoke(Job::update()).supersede().await, ErrorKind::Mismatch, &["graph `job`"]);
    thread.resume(Decision::approve(pause.id())).await.done();

    let graph = chain(&["a"]).compile().unwrap().with_checkpointer(store);
    fails(graph.thread("absent").state().await, ErrorKind::UnknownThread, &["`absent`"]);
    for id in [String::new(), "nul\0".into(), "x".repeat(513)] {
        fails(graph.thread(id).invoke(Job::update()).await, ErrorKind::InvalidInput, &["1 to 512 bytes"]);
    }
}

/// Two recorded steps and then its own result. Each of the three is an effect.
async fn work(_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>) -> Result<JobUpdate> {
    for key in ["x", "y"] {
        ctx.step(key, async |_| Ok(effects.record(format!("{}.{key}", ctx.node())))).await?;
    }
    effects.record(ctx.node());
    Ok(Job::update().push_log(ctx.node()))
}

fn gated_work(effects: &Effects) -> StateGraph<Job, Effects> {
    let graph = marks(&[]).with_deps(effects.clone()).add_node("a", work).add_node("b", work);
    graph.add_sequence([START, "a", "b"]).interrupt_before("b")
}

async fn a_crash_at_any_commit_repeats_nothing_that_was_recorded(database: Database) {
    let storage = database.open().await;
    // A claim, two steps and a result for each of the two nodes.
    for lifetime in 1..8 {
        let (effects, id) = (Effects::default(), format!("t{lifetime}"));
        let graph = gated_work(&effects).compile().unwrap();
        let dying =
            graph.clone().with_checkpointer(Probe::new(storage.clone(), Fault::DiesAfterAppends(lifetime))).thread(&id);
        let died = async {
            let pause = dying.invoke(Job::update()).await?.paused().unwrap();
            dying.resume(Decision::approve(pause.id())).await
        };
        fails(died.await, ErrorKind::Storage, &["the process died"]);

        let thread = graph.with_checkpointer(storage.clone()).thread(&id);
        assert_eq!(thread.status().await.unwrap(), if lifetime == 4 { Status::Paused } else { Status::Crashed });
        let mut outcome = thread.recover().await;
        if lifetime <= 4 {
            assert_eq!(effects.count("b.x"), 0, "a recovery is no approval");
            outcome = thread.resume(Decision::approve(outcome.paused().id())).await;
        }
        assert_eq!(outcome.done().log, ["a", "b"]);
        let mut expected = vec!["a.x", "a.y", "a", "b.x", "b.y", "b"];
        if let Some(unrecorded) = [0, 1, 2, 6, 3, 4, 5].get(lifetime - 1).copied().filter(|&at| at < 6) {
            expected.insert(unrecorded, expected[unrecorded]);
        }
        assert_eq!(effects.all(), expected, "dying after {lifetime} commits");
    }
}

async fn lost_replies_do_no_harm(database: Database) {
    let effects = Effects::default();
    let thread = gated_work(&effects).on(Probe::new(database.open().await, Fault::LosesReplies));
    let pause = thread.invoke(Job::update()).await.paused();
    assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["a", "b"]);
    assert_eq!(effects.all().len(), 6);
}

async fn a_whole_state_never_replaces_a_thread(database: Database) {
    let thread = single(mark).compile().unwrap().with_checkpointer(database.open().await).thread("t");
    let first = thread.invoke(Job { total: 1, ..Job::default() }).key("first").await.done();
    assert_eq!(thread.invoke(Job::default()).key("first").await.done(), first);
    fails(thread.invoke(Job::default()).key("second").await, ErrorKind::ThreadExists, &["pass an update"]);
    assert_eq!(thread.state().await.unwrap().values, first);
}

async fn racing_repeats_of_a_key_find_one_run(database: Database) {
    let mut starts = tokio::task::JoinSet::new();
    for _ in 0..6 {
        let thread = chain(&["a"]).on(database.open().await);
        starts.spawn(thread.start(Job::update()).key("first").into_future());
    }
    let handles: Vec<_> = starts.join_all().await.into_iter().map(Result::unwrap).collect();
    assert_eq!(handles.iter().filter(|handle| !handle.is_duplicate()).count(), 1);
    for handle in handles {
        assert_eq!(handle.await.done().log, ["a"]);
    }
    let thread = chain(&["a"]).on(database.open().await);
    assert_eq!(thread.invoke(Job::update()).key("second").await.done().log, ["a", "a"]);
    assert_eq!(thread.invoke(Job::update()).key("first").await.done().log, ["a"], "an old key finds its own run");
}

#[tokio::test]
async fn a_repeated_key_takes_up_a_run_whose_owner_died() {
    let store = Memory::new();
    let dying = chain(&["a", "b"]).on(Probe::new(store.clone(), Fault::DiesAfterAppends(2)));
    fails(dying.invoke(Job::update()).key("k").await, ErrorKind::Storage, &[]);
    assert_eq!(chain(&["a", "b"]).on(store).invoke(Job::update()).key("k").await.done().log, ["a", "b"]);
}

async fn another_process_can_cancel_or_drain_a_run(database: Database) {
    for cancel in [true, false] {
        let (effects, storage) = (Effects::default(), database.open().await.with_lease(Duration::from_secs(1)));
        let graph = || with_effects(&effects, waits).add_node("after", mark).add_edge("only", "after");
        let (here, there) = (graph().on(storage.clone()), graph().on(database.open().await));
        let run = here.start(Job::update()).await.unwrap();
        effects.wait_for("started").await;
        assert_eq!(there.status().await.unwrap(), Status::Running);
        fails(there.invoke(Job::update()).supersede().await, ErrorKind::Busy, &[]);
        fails(there.update_state(Job::update()).await, ErrorKind::Busy, &[]);
        fails(there.delete().await, ErrorKind::Busy, &[]);

        if cancel {
            assert!(there.cancel().await.unwrap());
            assert_eq!(run.await.unwrap(), Outcome::Cancelled(Job::default()));
            effects.record("go");
        } else {
            assert!(there.drain().await.unwrap());
            // Long enough for several heartbeats, one of which brings the request.
            tokio::time::sleep(Duration::from_secs(2)).await;
            effects.record("go");
            assert!(matches!(run.await.unwrap(), Outcome::Stopped(job) if job.log == ["only"]));
        }
        assert_eq!(storage.threads(&Query::new().due()).await.unwrap(), [], "nobody revives it unasked");
        assert_eq!(there.recover().await.done().log, ["only", "after"]);
        assert!(!there.cancel().await.unwrap() && there.delete().await.unwrap());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_a_run_stops_its_tasks_and_then_releases_the_thread() {
    let effects = Effects::default();
    let graph = with_effects(&effects, waits).add_node("twin", waits).add_node("quick", mark);
    let thread = graph.add_edge(START, "twin").add_edge(START, "quick").in_memory();
    let underway = eventually(async || effects.count("started") == 2 && thread.state().await.unwrap().next.len() == 2);
    tokio::select! {
        outcome = thread.invoke(Job::update()) => panic!("the run ended by itself: {outcome:?}"),
        () = underway => {}
    }
    eventually(async || thread.status().await.unwrap() == Status::Cancelled).await;
    assert_eq!(effects.count("stopped"), 2);
    effects.record("go");
    assert_eq!(thread.recover().await.done().log, ["only", "quick", "twin"]);
}

#[tokio::test]
async fn a_loop_that_never_waits_can_be_cancelled() {
    let thread = chain(&["a"]).add_conditional_edges("a", ["a", END], |_| "a").step_limit(u64::MAX).in_memory();
    let run = thread.start(Job::update()).await.unwrap();
    eventually(async || thread.state().await.unwrap().step > 0).await;
    thread.cancel().await.unwrap();
    let outcome = run.await.unwrap();
    assert_eq!((outcome.status(), outcome.state()), (Status::Cancelled, &thread.state().await.unwrap().values));
}

async fn a_node_that_blocks_its_runtime_keeps_its_lease(database: Database) {
    const LEASE: Duration = Duration::from_secs(1);
    let (effects, database) = (Effects::default(), Arc::new(database));
    let blocks = async |_: Arc<Job>, _: Ctx, effects: Arc<Effects>| {
        effects.record("started");
        while effects.count("go") == 0 {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    };
    let (graph, shared) = (with_effects(&effects, blocks), database.clone());
    let owner = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { graph.on(shared.open().await.with_lease(LEASE)).invoke(Job::update()).await })
    });
    effects.wait_for("started").await;
    tokio::time::sleep(2 * LEASE).await;
    let rival = single(mark).on(database.open().await).recover().await;
    effects.record("go");
    fails(rival, ErrorKind::Busy, &[]);
    owner.await.unwrap().done();
}

#[tokio::test]
async fn an_owner_that_was_replaced_writes_and_starts_nothing_more() {
    let (effects, store) = (Effects::default(), Memory::new());
    let graph = with_effects(&effects, waits).add_node("after", work).add_edge("only", "after");
    let stale =
        graph.on(Probe::new(store.clone(), Fault::DiesAfterAppends(usize::MAX))).start(Job::update()).await.unwrap();
    effects.wait_for("started").await;
    let successor = chain(&["only"]).on(store);
    successor.recover().await.done();
    effects.record("go");
    fails(stale.await, ErrorKind::LeaseLost, &[]);
    assert_eq!((successor.state().await.unwrap().values.log.len(), effects.count("after.x")), (1, 0));
}

#[tokio::test]
async fn a_node_reads_its_threads_metadata() {
    let greet = async |_: Arc<Job>, ctx: Ctx| Ok(Job::update().push_log(ctx.metadata()["owner"].to_string()));
    let thread = crate::harness::nest("inner", crate::harness::single(greet)).in_memory();
    assert_eq!(thread.invoke(Job::update()).metadata("owner", 7).await.done().log, ["7"]);
}
