//! Workers, and input on a busy thread.

use std::time::Duration;

use throughline::prelude::*;

use crate::harness::{
    Compile, Database, Effects, Expect, Fault, Job, JobUpdate, Probe, chain, eventually, explain, fails, mark, marks,
    on_stores, until_status, waits, with_effects,
};

on_stores!([memory, sqlite, postgres]: workers_share_what_is_due_and_run_each_thing_once, queued_inputs_run_in_turn);

async fn workers_share_what_is_due_and_run_each_thing_once(database: Database) {
    const GO: Signal<()> = Signal::new("go");
    let node = async |job: Arc<Job>, ctx: Ctx, effects: Arc<Effects>| {
        match job.note.as_str() {
            "timer" => ctx.sleep("nap", Duration::from_millis(1_500)).await?,
            "signal" => ctx.receive(&GO).await?,
            _ => {}
        }
        Ok(Job::update().add_total(effects.record(ctx.thread().unwrap()) as i64))
    };
    let (effects, storage) = (Effects::default(), database.open().await);
    let graph = with_effects(&effects, node)
        .gate("only", Gate::before().when(|job: &Job| job.note == "gate"))
        .compile()
        .unwrap();
    let mut threads = Vec::new();
    for (number, kind) in ["timer", "signal", "gate", "crash"].into_iter().cycle().take(24).enumerate() {
        let thread = graph.clone().with_checkpointer(storage.clone()).thread(format!("{kind}{number}"));
        if kind == "crash" {
            // It loads the thread, and claims it.
            let dying =
                graph.clone().with_checkpointer(Probe::new(storage.clone(), Fault::Dies { call: 1, applied: true }));
            fails(dying.thread(thread.id()).invoke(Job::update()).await, ErrorKind::Storage, &[]);
        } else {
            let (pause, outsider) =
                (thread.invoke(Job::update().note(kind)).await.paused(), storage.thread(thread.id()));
            if kind == "signal" {
                outsider.signal(&GO, ()).await.unwrap();
            } else if kind == "gate" {
                outsider.decide(Decision::approve(pause.id()).by("ops")).await.unwrap();
                fails(outsider.decide(Decision::reject(pause.id(), "no")).await, ErrorKind::AlreadyDecided, &[]);
            }
        }
        threads.push(thread);
    }
    assert_eq!(effects.all(), [""; 0]);

    let mut workers = Vec::new();
    for _ in 0..3 {
        workers
            .push(Worker::new().graph(&graph.clone().with_checkpointer(database.open().await)).start().await.unwrap());
    }
    for thread in &threads {
        until_status(thread, Status::Done).await;
        assert_eq!(thread.inspect().await.unwrap().values["total"], 1);
    }
    futures_util::future::join_all(workers.into_iter().map(throughline::WorkerHandle::shutdown)).await;
    assert_eq!((effects.all().len(), storage.threads(&Query::new().due()).await.unwrap()), (24, vec![]));
}

#[tokio::test]
async fn a_worker_keeps_to_its_concurrency_and_hands_over_on_shutdown() {
    let (effects, storage) = (Effects::default(), Storage::from(Memory::new()));
    let graph =
        with_effects(&effects, waits).add_node("after", mark).add_edge("only", "after").interrupt_before("only");
    let graph = graph.compile().unwrap().with_checkpointer(storage.clone());
    for id in ["a", "b", "c", "d", "e"] {
        let pause = graph.thread(id).invoke(Job::update()).await.paused();
        graph.thread(id).decide(Decision::approve(pause.id())).await.unwrap();
    }
    let worker = Worker::new().graph(&graph).concurrency(2).start().await.unwrap();
    eventually(async || effects.count("started") == 2).await;
    tokio::join!(worker.shutdown(), async { effects.record("go") });
    assert_eq!((effects.count("started"), effects.count("stopped")), (2, 2));
    assert_eq!(storage.threads(&Query::new().due().status(Status::Stopped)).await.unwrap().len(), 5);

    let _worker = Worker::new().graph(&graph).start().await.unwrap();
    eventually(async || storage.threads(&Query::new().status(Status::Done)).await.unwrap().len() == 5).await;
    assert_eq!(effects.count("started"), 5);
}

#[tokio::test]
async fn a_worker_leaves_a_thread_of_a_newer_version_to_one_that_knows_it() {
    let store = Memory::new();
    let graph = || chain(&["a"]).interrupt_before("a");
    let old = graph().compile().unwrap().with_checkpointer(store.clone());
    let new = graph().migration(1, |_| Ok(())).compile().unwrap().with_checkpointer(store);
    for thread in [new.thread("new"), old.thread("old")] {
        thread.decide(Decision::approve(thread.invoke(Job::update()).await.paused().id())).await.unwrap();
    }
    let worker = Worker::new().graph(&old).concurrency(1).start().await.unwrap();
    until_status(&old.thread("old"), Status::Done).await;
    worker.shutdown().await;
    assert_eq!(new.thread("new").recover().await.done().log, ["a"]);
}

async fn queued_inputs_run_in_turn(database: Database) {
    let effects = Effects::default();
    let graph = || with_effects(&effects, waits).gate("only", Gate::before().when(|job: &Job| job.note == "gated"));
    let (here, there) = (graph().on(database.open().await), graph().on(database.open().await));
    let say = |word: &str| there.start(Job::update().push_log(word).note(word)).if_busy(IfBusy::Enqueue).key(word);
    let first = here.start(Job::update().push_log("first")).await.unwrap();
    let (gated, repeat, last) = (say("gated").await.unwrap(), say("gated").await.unwrap(), say("last").await.unwrap());
    effects.record("go");
    first.await.done();
    fails(here.invoke(Job::update()).await, ErrorKind::Busy, &[]);

    let pause = gated.await.paused();
    assert_eq!((repeat.await.paused().id(), there.state().await.unwrap().queued), (pause.id(), 1));
    here.resume(Decision::approve(pause.id())).await.done();
    assert_eq!(last.await.done().log, ["first", "only", "gated", "only", "last", "only"]);

    let pause = here.invoke(Job::update().note("gated")).await.paused();
    drop(say("for a worker").await.unwrap());
    let _worker = Worker::new()
        .graph(&graph().compile().unwrap().with_checkpointer(database.open().await))
        .start()
        .await
        .unwrap();
    // The worker may be reading the inbox just now.
    eventually(async || here.decide(Decision::reject(pause.id(), "no")).await.is_ok()).await;
    eventually(async || {
        here.state().await.is_ok_and(|it| it.status == Status::Done && it.values.note == "for a worker")
    })
    .await;
}

/// Runs `a`, and then hangs if the note says so.
fn hanging(effects: &Effects) -> StateGraph<Job, Effects> {
    async fn hang(job: Arc<Job>, ctx: Ctx, effects: Arc<Effects>) -> Result<JobUpdate> {
        if job.note == "hang" { waits(job, ctx, effects).await } else { Ok(Job::update()) }
    }
    chain(&["a"]).with_deps(effects.clone()).add_node("hang", hang).add_edge("a", "hang")
}

#[tokio::test]
async fn new_input_can_interrupt_a_run_or_roll_it_back() {
    for (if_busy, earlier_run, expected) in [
        (IfBusy::Interrupt, true, "zero a one a two a"),
        (IfBusy::RollBack, true, "zero a two a"),
        (IfBusy::RollBack, false, "two a"),
    ] {
        let effects = Effects::default();
        let thread = hanging(&effects).in_memory();
        if earlier_run {
            thread.invoke(Job::update().push_log("zero")).await.done();
        }
        let first = thread.start(Job::update().push_log("one").note("hang")).await.unwrap();
        effects.wait_for("started").await;
        let log = thread.invoke(Job::update().push_log("two").note("")).if_busy(if_busy).await.done().log;
        assert_eq!((log.join(" "), first.await.unwrap().status()), (expected.into(), Status::Cancelled));
        assert_eq!(thread.state().await.unwrap().values.log, log);
    }
}

#[tokio::test]
async fn input_can_supersede_one_pause_only() {
    let thread = chain(&["a"]).interrupt_before("a").in_memory();
    let first = thread.invoke(Job::update()).await.paused();
    let second = thread.invoke(Job::update()).supersede_pause(first.id()).await.paused();
    thread.resume(Decision::approve(second.id())).await.done();
    fails(thread.invoke(Job::update()).supersede_pause(second.id()).await, ErrorKind::Stale, &[]);
}

#[tokio::test]
async fn a_cancel_whose_reply_was_lost_counts_once() {
    let effects = Effects::default();
    let graph = hanging(&effects).add_node("b", mark).add_edge("hang", "b").add_node("undo", explain).on_cancel("undo");
    let thread = graph.on(Probe::new(Memory::new(), Fault::LosesReplies));
    let run = thread.start(Job::update().note("hang")).await.unwrap();
    effects.wait_for("started").await;
    assert!(thread.cancel().await.unwrap());
    // Time for the owner to read its inbox, and so to drop the step if it found two cancels there.
    tokio::time::sleep(Duration::from_millis(100)).await;
    effects.record("go");
    assert_eq!(run.await.done().log.join(" "), "a hang Some(Cancelled)");
}

#[tokio::test]
async fn a_routed_cancel_lets_the_step_finish_and_outlasts_a_crash() {
    let graph = |effects: &Effects| {
        hanging(effects).add_node("b", mark).add_edge("hang", "b").add_node("undo", explain).on_cancel("undo")
    };
    for crashes in [false, true] {
        let (effects, store) = (Effects::default(), Memory::new());
        let storage =
            Storage::from(Probe::new(store.clone(), if crashes { Fault::DiesAfterAppends(2) } else { Fault::None }));
        let thread = graph(&effects).on(if crashes { store.into() } else { storage.clone() });
        let run = graph(&effects).on(storage).start(Job::update().note("hang")).await.unwrap();
        effects.wait_for("started").await;
        assert!(thread.cancel().await.unwrap());
        effects.record("go");
        let log = match run.await {
            Err(_) if crashes => thread.recover().await.done().log,
            outcome => outcome.done().log,
        };
        assert_eq!(log.join(" "), if crashes { "a Some(Cancelled)" } else { "a hang Some(Cancelled)" });
    }
}

#[tokio::test]
async fn retrying_queued_input_that_failed_to_start_applies_it() {
    let effects = Effects::default();
    let route = move |job: &Job| {
        assert!(job.note != "second" || effects.record("route") > 1, "flaky");
        "a"
    };
    let thread = marks(&["a"]).add_conditional_edges(START, ["a"], route).interrupt_before("a").in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    drop(thread.start(Job::update().note("second")).if_busy(IfBusy::Enqueue).await.unwrap());
    thread.resume(Decision::approve(pause.id())).await.done();
    thread.recover().await.unwrap_err();
    assert_eq!(thread.retry().await.paused().state().note, "second");
}

#[tokio::test]
async fn a_rollback_over_input_that_failed_to_start_keeps_the_finished_run() {
    let route = |job: &Job| if job.note == "bad" { "typo" } else { "a" };
    let thread = marks(&["a"])
        .add_conditional_edges(START, ["a"], route)
        .gate("a", Gate::before().when(|job: &Job| job.log.is_empty()))
        .in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    let queued = thread.start(Job::update().note("bad")).if_busy(IfBusy::Enqueue).await.unwrap();
    thread.resume(Decision::approve(pause.id())).await.done();
    fails(queued.await, ErrorKind::Failed, &["`typo`"]);
    assert_eq!(thread.invoke(Job::update()).if_busy(IfBusy::RollBack).await.done().log, ["a", "a"]);
    assert_eq!(thread.state().await.unwrap().queued, 0);
}
