//! Sleeps, deadlines and retries that outlast the process. Stored times are on the wall clock, so these really wait.

use std::time::{Duration, SystemTime};

use throughline::prelude::*;
use tokio::time::sleep;

use crate::harness::{
    Compile, Database, Effects, Expect, Fault, Job, JobUpdate, Probe, chain, eventually, explain, fails, mark, nest,
    on_stores, single, until_due, with_effects,
};

const SOON: Duration = Duration::from_millis(30);
const DAY: Duration = Duration::from_hours(24);

on_stores!([memory, sqlite, postgres]: a_long_sleep_pauses_the_thread_until_it_is_due, a_gate_that_nobody_decides_times_out);

async fn a_long_sleep_pauses_the_thread_until_it_is_due(database: Database) {
    let node = async |job: Arc<Job>, ctx: Ctx| {
        ctx.sleep("blink", Duration::from_millis(1)).await?;
        ctx.sleep("nap", Duration::from_millis(job.total.unsigned_abs())).await?;
        Ok(Job::update().push_log("woke"))
    };
    let storage = database.open().await;
    let graph = single(node).compile().unwrap().with_checkpointer(storage.clone());
    let (sleeper, began) = (graph.thread("for a day"), SystemTime::now());
    let pause = sleeper.invoke(Job::update().add_total(86_400_000)).await.paused();
    assert!(SystemTime::from(pause.timers()[0].until) >= began + DAY - SOON && pause.timers()[0].key == "nap");
    assert_eq!(sleeper.recover().await.paused(), pause, "a recovery neither wakes it nor restarts its wait");

    graph.thread("t").invoke(Job::update().add_total(2_000)).await.paused();
    until_due(&storage).await;
    assert_eq!(single(node).on(database.open().await).recover().await.done().log, ["woke"]);
    assert_eq!(storage.threads(&Query::new().due()).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_run_without_a_thread_sleeps_in_place() {
    let (graph, began) =
        (single(async |_: Arc<Job>, ctx: Ctx| ctx.sleep("nap", DAY).await), tokio::time::Instant::now());
    graph.compile().unwrap().invoke(Job::update()).await.unwrap();
    assert!(began.elapsed() > DAY - Duration::from_secs(60), "the paused clock moved by {:?}", began.elapsed());
}

async fn a_gate_that_nobody_decides_times_out(database: Database) {
    let storage = database.open().await;
    let thread = nest("child", chain(&["a"]).gate("a", Gate::before().deadline(SOON))).on(storage.clone());
    let pause = thread.invoke(Job::update()).await.paused();
    until_due(&storage).await;
    fails(thread.resume(Decision::approve(pause.id())).await, ErrorKind::Expired, &["deadline"]);
    let outcome = thread.recover().await.unwrap();
    assert!(
        matches!(&outcome, Outcome::TimedOut(job, timeout) if job.log.is_empty() && timeout.gate.as_deref() == Some("a"))
    );
    assert_eq!(storage.threads(&Query::new().status(Status::TimedOut)).await.unwrap().len(), 1);

    let routed =
        |within| chain(&["a"]).add_node("late", explain).gate("a", Gate::before().deadline(within).on_timeout("late"));
    routed(SOON).on(storage.clone()).invoke(Job::update()).await.paused();
    until_due(&storage).await;
    assert_eq!(routed(SOON).on(storage.clone()).recover().await.done().log, ["a timed out"]);

    let thread = routed(DAY).on(storage);
    let pause = thread.invoke(Job::update().overwrite_log(vec![])).await.paused();
    assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["a"]);
}

#[tokio::test]
async fn a_question_that_nobody_answers_gives_none() {
    let node = async |_: Arc<Job>, ctx: Ctx| {
        let answer = ctx.ask_within::<String>("colour", "Which?", Duration::from_millis(500)).await?;
        Ok(Job::update().note(answer.unwrap_or("unanswered".into())))
    };
    let storage = Storage::from(Memory::new());
    let thread = single(node).on(storage.clone());
    let pause = thread.invoke(Job::update()).await.paused();
    until_due(&storage).await;
    fails(thread.resume(Decision::answer(pause.id(), "red")).await, ErrorKind::Expired, &[]);
    assert_eq!(thread.recover().await.done().note, "unanswered");
}

#[tokio::test(start_paused = true)]
async fn a_runs_deadline_drops_its_tasks_unless_the_graph_routes_it() {
    let slow = async |_: Arc<Job>, ctx: Ctx| {
        tokio::time::sleep(2 * DAY).await;
        Ok(Job::update().push_log(ctx.node()))
    };
    let graph =
        || chain(&["a"]).add_node("slow", slow).add_node("b", mark).add_sequence(["a", "slow", "b"]).deadline(DAY);
    let outcome = graph().in_memory().invoke(Job::update()).await.unwrap();
    assert!(
        matches!(&outcome, Outcome::TimedOut(job, timeout) if job.log == ["a"] && timeout.gate.is_none()),
        "{outcome:?}"
    );
    fails(graph().compile().unwrap().invoke(Job::update()).await, ErrorKind::Expired, &["deadline"]);
    assert_eq!(graph().in_memory().invoke(Job::update()).deadline(3 * DAY).await.done().log, ["a", "slow", "b"]);

    let routed = graph().add_node("late", explain).on_timeout("late");
    assert_eq!(routed.in_memory().invoke(Job::update()).await.done().log, ["a", "slow", "Some(Overdue)"]);
    let handled =
        nest("child", graph()).add_node("late", explain).on_error("child", ["late"], |_, _| Ok(Command::goto("late")));
    assert_eq!(handled.in_memory().invoke(Job::update()).await.done().log, ["child timed out"]);
}

#[tokio::test]
async fn a_runs_deadline_wakes_it_from_a_pause_and_keeps_what_had_finished() {
    let asks = async |_: Arc<Job>, ctx: Ctx| ctx.ask::<()>("sure", ()).await;
    let graph =
        chain(&["sibling"]).add_node("asks", asks).add_edge(START, "asks").add_node("late", explain).on_timeout("late");
    let storage = Storage::from(Memory::new());
    let thread = graph.deadline(Duration::from_millis(500)).on(storage.clone());
    let pause = thread.invoke(Job::update()).await.paused();
    until_due(&storage).await;
    fails(thread.resume(Decision::answer(pause.id(), ())).await, ErrorKind::Expired, &[]);
    let live = thread.recover().await.done();
    assert_eq!((live.log.join(" "), &thread.state().await.unwrap().values), ("sibling Some(Overdue)".into(), &live));
}

async fn always_fails(_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>) -> Result<JobUpdate> {
    effects.record(ctx.attempt().to_string());
    Err("broken".into())
}

#[tokio::test(start_paused = true)]
async fn a_retry_count_and_its_wait_survive_a_restart() {
    let (effects, store) = (Effects::default(), Memory::new());
    let graph = |wait| {
        with_effects(&effects, always_fails).policy("only", Policy::new().retry(Retry::attempts(4).backoff(wait, wait)))
    };
    let wait = Duration::from_secs(50);
    fails(
        graph(wait).on(Probe::new(store.clone(), Fault::DiesAfterAppends(3))).invoke(Job::update()).await,
        ErrorKind::Storage,
        &[],
    );
    let (thread, began) = (graph(wait).on(store), tokio::time::Instant::now());
    fails(thread.recover().await, ErrorKind::Failed, &["broken"]);
    assert_eq!(effects.all().concat(), "12334", "only the attempt that was never recorded is made again");
    assert!(began.elapsed() > wait + wait / 2, "the paused clock moved by {:?}", began.elapsed());
    fails(thread.retry().await, ErrorKind::Failed, &["broken"]);
    assert_eq!(effects.all().concat(), "123341234");

    let thread = graph(DAY).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    assert_eq!((pause.timers()[0].key.as_str(), thread.retry().await.paused().id()), ("retry", pause.id()));
}

#[tokio::test]
async fn a_cancelled_or_doubting_thread_does_not_wake() {
    let storage = Storage::from(Memory::new());
    let graph = chain(&["a"]).gate("a", Gate::before().deadline(Duration::from_millis(500))).compile().unwrap();
    let graph = graph.with_checkpointer(storage.clone());
    let pause = graph.thread("cancelled").invoke(Job::update()).await.paused();
    assert!(graph.thread("cancelled").cancel().await.unwrap());
    fails(graph.thread("cancelled").resume(Decision::approve(pause.id())).await, ErrorKind::Stale, &["cancelled"]);

    let doubtful =
        async |_: Arc<Job>, ctx: Ctx| ctx.step("pay", async |_| Err::<(), _>("lost".into())).at_most_once().await;
    let doubting = single(doubtful).deadline(Duration::from_millis(500)).on(storage.clone());
    let doubt = doubting.invoke(Job::update()).await.paused();

    graph.thread("witness").invoke(Job::update()).await.paused();
    eventually(async || !storage.threads(&Query::new().due()).await.unwrap().is_empty()).await;
    assert_eq!(
        storage.threads(&Query::new().due()).await.unwrap().into_iter().map(|it| it.id).collect::<Vec<_>>(),
        ["witness"]
    );
    assert_eq!(doubting.resume(Decision::happened(doubt.id(), ())).await.unwrap().status(), Status::TimedOut);
}

#[tokio::test]
async fn a_fork_of_an_old_run_does_not_inherit_its_deadline() {
    let thread = chain(&["a"]).deadline(Duration::from_secs(2)).in_memory();
    thread.invoke(Job::update()).await.done();
    sleep(Duration::from_millis(2_100)).await;
    let start = thread.history().await.unwrap().pop().unwrap();
    thread.fork(start.id, "fork").await.unwrap().recover().await.done();
}

#[tokio::test]
async fn a_gate_that_times_out_to_itself_meets_the_step_limit() {
    let gate = Gate::before().deadline(Duration::from_millis(1)).on_timeout("a");
    let graph = chain(&["a"]).gate("a", gate).step_limit(3).compile().unwrap().with_checkpointer(Memory::new());
    let thread = graph.thread("t");
    _ = thread.invoke(Job::update()).await;
    for _ in 0..10 {
        sleep(Duration::from_millis(5)).await;
        _ = thread.recover().await;
    }
    assert_eq!(thread.status().await.unwrap(), Status::Failed);
}
