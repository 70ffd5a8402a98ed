//! Cancels where they meet doubts, routes, failures and new input.

use std::time::Duration;

use throughline::prelude::*;
use tokio::time::{sleep, timeout};

use crate::harness::{
    Compile, Effects, Expect, Job, JobUpdate, WORD, asks, chain, fails, hear, mark, marks, nest, single, until_status,
    waits, with_effects,
};

/// Its first charge hangs.
async fn charge(_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>) -> Result<()> {
    let work = async |_| {
        if effects.record("charge") == 1 {
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    ctx.step("charge", work).at_most_once().await
}

#[tokio::test]
async fn a_cancel_outlasts_the_doubt_that_it_causes() {
    let (effects, storage) = (Effects::default(), Storage::from(Memory::new()));
    let thread = with_effects(&effects, charge).on(storage.clone());
    let run = thread.start(Job::update()).await.unwrap();
    effects.wait_for("charge").await;
    assert!(thread.cancel().await.unwrap());
    let pause = run.await.paused();
    assert!(thread.cancel().await.unwrap());
    thread.decide(Decision::did_not_happen(&pause.doubts()[0].id)).await.unwrap();
    assert_eq!(storage.threads(&Query::new().due()).await.unwrap(), []);
    assert_eq!((effects.count("charge"), thread.status().await.unwrap()), (1, Status::Cancelled));
}

#[tokio::test]
async fn a_copy_shows_the_key_that_its_doubt_was_sent_under() {
    let effects = Effects::default();
    let thread = with_effects(&effects, charge).policy("only", Policy::new().timeout(Duration::from_millis(20)));
    let thread = thread.in_memory();
    let sent = thread.invoke(Job::update()).await.paused().doubts()[0].idempotency_key.clone();
    let copy = thread.copy("copy").await.unwrap().state().await.unwrap();
    assert_eq!(copy.pause.unwrap().doubts()[0].idempotency_key, sent);
}

#[tokio::test]
async fn a_routed_cancel_drops_the_siblings_of_its_target() {
    let graph = marks(&["pay", "notify"]).add_edge(START, "pay").add_edge(START, "notify");
    let thread = graph.interrupt_before("pay").on_cancel("notify").in_memory();
    thread.invoke(Job::update()).await.paused();
    assert!(thread.cancel().await.unwrap());
    assert_eq!(thread.recover().await.done().log, ["notify"]);
}

#[tokio::test]
async fn a_routed_cancel_does_not_retry_a_failed_node() {
    async fn book(_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>) -> Result<JobUpdate> {
        ctx.step("quote", async |_| Ok(())).await?;
        if effects.record("book") == 1 { Err("down".into()) } else { Ok(Job::update().push_log("booked")) }
    }
    let thread = with_effects(&Effects::default(), book).add_node("undo", mark).on_cancel("undo").in_memory();
    thread.invoke(Job::update()).await.unwrap_err();
    assert!(thread.cancel().await.unwrap());
    assert_eq!(thread.recover().await.done().log, ["undo"]);
}

#[tokio::test]
async fn a_hung_node_can_be_cancelled_in_a_graph_that_routes_cancels() {
    let effects = Effects::default();
    let thread = with_effects(&effects, waits).add_node("undo", mark).on_cancel("undo").in_memory();
    let run = thread.start(Job::update()).await.unwrap();
    effects.wait_for("started").await;
    assert!(thread.cancel().await.unwrap() && thread.cancel().await.unwrap());
    assert_eq!(run.await.done().log, ["undo"]);
}

#[tokio::test]
async fn a_second_rollback_does_not_bring_back_the_first_run() {
    let thread = chain(&["a"]).interrupt_before("a").in_memory();
    let send = |text: &str| thread.invoke(Job::update().push_log(text)).if_busy(IfBusy::RollBack);
    send("one").await.paused();
    assert_eq!(send("two").await.paused().state().log, ["two"]);
    assert_eq!(send("three").await.paused().state().log, ["three"]);
}

#[tokio::test(start_paused = true)]
async fn input_rolls_back_a_run_that_ends_while_it_waits() {
    let effects = Effects::default();
    let thread = with_effects(&effects, waits).add_node("undo", mark).on_cancel("undo").in_memory();
    let _run = thread.start(Job::update().push_log("one")).await.unwrap();
    effects.wait_for("started").await;
    let second = tokio::spawn(thread.invoke(Job::update().push_log("two")).if_busy(IfBusy::RollBack).into_future());
    sleep(Duration::from_millis(50)).await;
    effects.record("go");
    assert_eq!(second.await.unwrap().done().log, ["two", "only"]);
}

#[tokio::test]
async fn a_signal_is_not_swallowed_by_a_cancelled_run() {
    let thread = single(hear).in_memory();
    thread.invoke(Job::update()).await.paused();
    thread.cancel().await.unwrap();
    thread.signal(&WORD, "paid".into()).await.unwrap();
    assert_eq!(thread.invoke(Job::update()).supersede().await.done().log, ["paid"]);
}

#[tokio::test(start_paused = true)]
async fn a_drained_subgraph_is_taken_up_beside_a_waiting_sibling() {
    let effects = Effects::default();
    let child = with_effects(&effects, waits).add_node("last", async |_: Arc<Job>, _: Ctx, effects: Arc<Effects>| {
        effects.record("last");
        Ok(())
    });
    let graph = nest("child", child.add_edge("only", "last"));
    let thread = graph.add_node("asks", asks).add_edge(START, "asks").in_memory();
    let run = thread.start(Job::update()).await.unwrap();
    effects.wait_for("started").await;
    assert!(thread.drain().await.unwrap());
    sleep(Duration::from_millis(50)).await;
    effects.record("go");
    run.await.unwrap();
    thread.recover().await.paused();
    assert_eq!(effects.count("last"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_future_was_dropped_can_still_be_compensated() {
    let effects = Effects::default();
    let thread = with_effects(&effects, waits).add_node("undo", mark).on_cancel("undo").in_memory();
    _ = timeout(Duration::from_millis(50), thread.invoke(Job::update()).into_future()).await;
    until_status(&thread, Status::Cancelled).await;
    thread.cancel().await.unwrap();
    effects.record("go");
    assert_eq!(thread.recover().await.done().log, ["undo"]);
}

/// `only` fails or hangs, and `undo` waits for the effect `go` and is followed by `notify`.
fn compensating(effects: &Effects) -> StateGraph<Job, Effects> {
    let work = async |job: Arc<Job>, ctx: Ctx| match job.note.as_str() {
        "fails" => Err("down".into()),
        "pauses" => hear(job, ctx).await,
        _ => mark(job, ctx).await,
    };
    let graph = with_effects(effects, work).add_node("undo", waits).add_node("notify", mark).add_edge("undo", "notify");
    graph.on_error("only", ["undo"], |_, _| Ok(Command::goto("undo"))).on_cancel("undo").on_timeout("undo")
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_cleaning_up_is_not_sent_there_again_or_cut_short() {
    let effects = Effects::default();
    let thread = compensating(&effects).deadline(Duration::from_secs(60)).in_memory();
    let run = thread.start(Job::update().note("fails")).await.unwrap();
    effects.wait_for("started").await;
    let interrupt = || thread.invoke(Job::update().note("")).if_busy(IfBusy::Interrupt).into_future();
    let inputs = [tokio::spawn(interrupt()), tokio::spawn(interrupt())];
    tokio::time::advance(Duration::from_secs(120)).await;
    sleep(Duration::from_secs(1)).await;
    effects.record("go");
    assert_eq!(run.await.done().log, ["undo", "notify"]);
    futures_util::future::try_join_all(inputs).await.unwrap();
    assert_eq!(thread.state().await.unwrap().values.log[..3], ["undo", "notify", "only"]);
}

#[tokio::test]
async fn new_input_does_not_skip_a_paused_runs_cleaning_up() {
    for cancelled_first in [false, true] {
        let effects = Effects::default();
        effects.record("go");
        let thread = compensating(&effects).in_memory();
        thread.invoke(Job::update().note("pauses")).await.paused();
        if cancelled_first {
            thread.cancel().await.unwrap();
            fails(thread.invoke(Job::update()).supersede().await, ErrorKind::Unfinished, &["clean up"]);
        }
        let next = thread.invoke(Job::update().note("")).if_busy(IfBusy::Interrupt);
        assert_eq!(next.await.done().log, ["undo", "notify", "only"]);
    }
}

#[tokio::test]
async fn a_cancel_is_routed_past_a_conflict() {
    let note = async || Ok(Job::update().note("mine").push_log("lost"));
    let thread = single(note)
        .add_node("twin", note)
        .add_edge(START, "twin")
        .add_node("undo", mark)
        .on_cancel("undo")
        .in_memory();
    fails(thread.invoke(Job::update()).await, ErrorKind::Conflict, &[]);
    thread.cancel().await.unwrap();
    let live = thread.recover().await.done();
    assert_eq!((live.log.concat(), &thread.state().await.unwrap().values), ("undo".into(), &live));
}

#[tokio::test(start_paused = true)]
async fn mail_does_not_wake_a_drained_run() {
    let (effects, storage) = (Effects::default(), Storage::from(Memory::new()));
    let thread = with_effects(&effects, waits).add_node("hear", hear).add_edge(START, "hear").on(storage.clone());
    let run = thread.start(Job::update()).await.unwrap();
    effects.wait_for("started").await;
    thread.signal(&WORD, "early".into()).await.unwrap();
    thread.drain().await.unwrap();
    sleep(Duration::from_millis(50)).await;
    effects.record("go");
    assert_eq!(run.await.unwrap().status(), Status::Stopped);
    assert_eq!(storage.threads(&Query::new().due()).await.unwrap(), []);
    assert_eq!(thread.recover().await.done().log, ["early", "only"]);
}

#[tokio::test]
async fn a_rollback_to_a_listener_finds_the_signal_that_is_kept() {
    let thread = single(hear).in_memory();
    thread.invoke(Job::update()).await.paused();
    thread.signal(&WORD, "kept".into()).await.unwrap();
    thread.roll_back(thread.history().await.unwrap()[0].id).await.unwrap();
    assert_eq!(thread.recover().await.done().log, ["kept"]);
}
