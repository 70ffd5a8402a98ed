//! Recorded steps, and at-most-once steps in doubt.

use std::time::Duration;

use throughline::prelude::*;

use crate::harness::{Compile, Effects, Expect, Fault, Job, JobUpdate, Probe, fails, single, with_effects};

#[tokio::test]
async fn a_recorded_step_is_not_repeated_and_a_failed_one_keeps_its_key() {
    let node = async |_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>| {
        let first = ctx.step("first", async |_| Ok(effects.record("first"))).await?;
        let flaky = ctx.step("flaky", async |step| match effects.record(step.key()) {
            1 => Err("try again".into()),
            calls => Ok(calls),
        });
        Ok(Job::update().push_log(format!("{first} {}", flaky.await?)))
    };
    let effects = Effects::default();
    let thread = with_effects(&effects, node).in_memory();
    fails(thread.invoke(Job::update()).await, ErrorKind::Failed, &["try again"]);
    assert_eq!(thread.retry().await.done().log, ["1 2"]);
}

#[tokio::test]
async fn no_idempotency_key_recurs() {
    let node = async |_: Arc<Job>, ctx: Ctx| {
        let outer = ctx.step("a", async |step| Ok([step.key(), step.step("b", async |step| Ok(step.key())).await?]));
        let lookalike = ctx.step("a/b", async |step| Ok(step.key()));
        Ok(Job::update().extend_log(outer.await?).push_log(lookalike.await?).add_total(1))
    };
    let again = |job: &Job| if job.total % 2 == 1 { "only" } else { END };
    let thread = single(node).add_conditional_edges("only", ["only", END], again).in_memory();
    thread.invoke(Job::update()).await.done();
    let start = thread.history().await.unwrap().pop().unwrap().id;
    let mut keys = thread.invoke(Job::update()).await.done().log;
    keys.extend(thread.fork(start, "fork").await.unwrap().recover().await.done().log);
    thread.roll_back(start).await.unwrap();
    keys.extend(thread.recover().await.done().log);
    thread.delete().await.unwrap();
    keys.extend(thread.invoke(Job::update()).await.done().log);
    assert_eq!(keys.iter().collect::<std::collections::HashSet<_>>().len(), 30);
}

#[tokio::test]
async fn a_key_is_used_once_and_a_context_ends_with_its_task() {
    let twice = async |_: Arc<Job>, ctx: Ctx| {
        ctx.step("same", async |_| Ok(())).await?;
        ctx.step("same", async |_| Ok(())).await
    };
    fails(single(twice).in_memory().invoke(Job::update()).await, ErrorKind::InvalidInput, &["`same` is used twice"]);

    let (leak, mut leaked) = tokio::sync::mpsc::unbounded_channel();
    let leaking = async move |_: Arc<Job>, ctx: Ctx| Ok(leak.send(ctx)?);
    single(leaking).compile().unwrap().invoke(Job::update()).await.unwrap();
    let ctx = leaked.recv().await.unwrap();
    assert!(ctx.step("late", async |_| Ok(())).await.unwrap_err().to_string().contains("outlived its task"));
}

/// Charges once. The job's note says how the first try goes.
async fn charge(job: Arc<Job>, ctx: Ctx, effects: Arc<Effects>) -> Result<JobUpdate> {
    let pay = async |_| match (job.note.as_str(), effects.record("charge")) {
        ("hangs" | "abandoned", 1) => std::future::pending().await,
        ("errs" | "swallowed", 1) => Err("connection reset".into()),
        ("declined", 1) => Err(did_not_happen("card declined")),
        ("panics", 1) => panic!("bug"),
        _ => Ok("receipt".to_string()),
    };
    let step = ctx.step("pay", pay).at_most_once();
    let receipt = match job.note.as_str() {
        "swallowed" => step.await.unwrap_or_default(),
        "abandoned" => tokio::select! { biased; paid = step => paid?, () = tokio::task::yield_now() => String::new() },
        _ => step.await?,
    };
    Ok(Job::update().push_log(receipt))
}

fn charging(effects: &Effects) -> StateGraph<Job, Effects> {
    let policy = Policy::new().retry(Retry::attempts(5)).timeout(Duration::from_secs(5));
    with_effects(effects, charge)
        .policy("only", policy)
        .on_error("only", [], |_, _| Ok(Job::update().push_log("handled")))
}

#[tokio::test(start_paused = true)]
async fn an_at_most_once_step_without_a_result_is_in_doubt_whatever_the_node_does() {
    for how in ["hangs", "errs", "swallowed", "abandoned", "panics"] {
        let effects = Effects::default();
        let thread = charging(&effects).in_memory();
        let pause = thread.invoke(Job::update().note(how)).await.paused();
        assert_eq!((pause.doubts()[0].node.as_str(), pause.doubts()[0].key.as_str()), ("only", "pay"), "{how}");
        assert_eq!(thread.resume(Decision::happened(pause.id(), "by hand")).await.done().log, ["by hand"]);
        assert_eq!(effects.count("charge"), 1, "{how}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_that_did_not_happen_is_retried() {
    let effects = Effects::default();
    assert_eq!(charging(&effects).in_memory().invoke(Job::update().note("declined")).await.done().log, ["receipt"]);
    assert_eq!(effects.count("charge"), 2);
}

#[tokio::test]
async fn nothing_skips_a_doubt() {
    let effects = Effects::default();
    let thread = charging(&effects).in_memory();
    let pause = thread.invoke(Job::update().note("errs")).await.paused();
    assert_eq!(pause.doubts()[0].problem.as_deref(), Some("connection reset"));
    let start = thread.history().await.unwrap().pop().unwrap().id;

    thread.retry().await.paused();
    fails(thread.invoke(Job::update()).supersede().await, ErrorKind::InDoubt, &["`pay`"]);
    fails(thread.update_state(Job::update()).as_node("only").await, ErrorKind::InDoubt, &["`pay`"]);
    fails(thread.roll_back(start).await, ErrorKind::InDoubt, &["`pay`"]);
    fails(thread.resume(Decision::approve(pause.id())).await, ErrorKind::InvalidInput, &["gate"]);
    assert_eq!(thread.copy("copy").await.unwrap().recover().await.paused().doubts().len(), 1);
    let mistyped = thread.resume(Decision::happened(pause.id(), 7)).await.paused();
    assert!(mistyped.doubts()[0].problem.as_ref().unwrap().contains("wrong type"));
    assert_eq!(effects.count("charge"), 1);

    assert_eq!(thread.resume(Decision::did_not_happen(&mistyped.doubts()[0].id)).await.done().log, ["receipt"]);
    assert_eq!(effects.count("charge"), 2);
}

#[tokio::test]
async fn a_crash_or_a_cancel_after_the_intent_leaves_a_doubt_in_every_durability_mode() {
    for durability in [Durability::EachStep, Durability::WriteBehind, Durability::AtExit] {
        let (effects, store) = (Effects::default(), Memory::new());
        let dying = charging(&effects).on(Probe::new(store.clone(), Fault::DiesAfterAppends(2)));
        fails(dying.invoke(Job::update()).durability(durability).await, ErrorKind::Storage, &[]);
        assert_eq!(charging(&effects).on(store).recover().await.paused().doubts().len(), 1);
        assert_eq!(effects.count("charge"), 1);
    }

    let effects = Effects::default();
    let thread = charging(&effects).in_memory();
    let run = thread.start(Job::update().note("hangs")).await.unwrap();
    effects.wait_for("charge").await;
    thread.cancel().await.unwrap();
    assert_eq!(run.await.paused().doubts().len(), 1);
}

#[tokio::test]
async fn a_doubt_without_a_thread_is_an_error_that_keeps_the_cause() {
    let effects = Effects::default();
    let result = charging(&effects).compile().unwrap().invoke(Job::update().note("errs")).await;
    fails(result, ErrorKind::NoCheckpointer, &["`pay`", "in doubt", "connection reset"]);
    assert_eq!(effects.count("charge"), 1);
}
