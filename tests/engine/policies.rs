//! Retries, timeouts, error handlers, caches and panics.

use std::io;
use std::time::Duration;

use throughline::prelude::*;
use tokio::time::Instant;

use crate::harness::{Compile, Effects, Expect, Job, chain, explain, fails, mark, marks, nest, single, with_effects};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn retries_back_off_and_stop_at_their_count_or_their_predicate() {
    let node = async |job: Arc<Job>, _: Ctx, effects: Arc<Effects>| -> Result<()> {
        effects.record(&job.note);
        Err(io::Error::from(if job.note == "passing" { io::ErrorKind::TimedOut } else { io::ErrorKind::NotFound }))?
    };
    let passing =
        |error: &throughline::Error| error.find::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::TimedOut);
    let retry = Retry::attempts(4).backoff(SECOND, 60 * SECOND).when(passing);
    let effects = Effects::default();
    let graph = with_effects(&effects, node).policy("only", Policy::new().retry(retry)).compile().unwrap();

    let began = Instant::now();
    fails(graph.invoke(Job::update().note("passing")).await, ErrorKind::Failed, &["timed out"]);
    assert!((7 * SECOND..15 * SECOND).contains(&began.elapsed()), "the paused clock moved by {:?}", began.elapsed());
    fails(graph.invoke(Job::update().note("lasting")).await, ErrorKind::Failed, &["not found"]);
    assert_eq!((effects.count("passing"), effects.count("lasting")), (4, 1));
}

#[tokio::test(start_paused = true)]
async fn a_nodes_policy_overrides_the_default_setting_by_setting() {
    let node = async |_: Arc<Job>, ctx: Ctx| {
        tokio::time::sleep(if ctx.attempt() == 1 { 60 * SECOND } else { 5 * SECOND }).await;
        Ok(Job::update().add_total(ctx.attempt().into()))
    };
    let graph = || single(node).default_policy(Policy::new().retry(Retry::attempts(2)).timeout(SECOND));
    fails(graph().in_memory().invoke(Job::update()).await, ErrorKind::Timeout, &["`only`", "1s"]);
    assert_eq!(
        graph().policy("only", Policy::new().timeout(10 * SECOND)).in_memory().invoke(Job::update()).await.done().total,
        2
    );
}

async fn broken() -> Result<()> {
    Err("broken".into())
}

#[tokio::test]
async fn a_handlers_update_stands_in_for_the_nodes_streamed_or_not() {
    let graph = chain(&["healthy"]).add_node("bad", broken).add_node("next", explain).add_node("joined", mark);
    let graph = graph.add_sequence([START, "bad", "next"]).add_join(["bad", "healthy"], "joined");
    let graph = graph.on_error("bad", [], |_, error| Ok(Job::update().push_log(error.to_string()))).compile().unwrap();
    let expected = ["broken", "healthy", "joined", "bad failed: broken"];
    assert_eq!(graph.invoke(Job::update()).await.unwrap().log, expected);

    let events: Vec<_> = futures_util::StreamExt::collect(graph.stream(Job::update())).await;
    let last = &events.last().unwrap().as_ref().unwrap().kind;
    std::assert_matches!(last, EventKind::Finished(Outcome::Done(job)) if job.log == expected);
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_jump_with_a_cause_that_outlasts_a_pause_or_can_decline() {
    let graph = single(std::future::pending::<Result<()>>).add_node("unreached", mark).add_edge("only", "unreached");
    let graph =
        graph.add_node("explain", explain).interrupt_before("explain").default_policy(Policy::new().timeout(SECOND));
    let thread = graph.on_any_error(["explain"], |_, _| Ok(Command::goto("explain"))).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["only timed out"]);

    let declining = single(broken).on_error("only", [], |_, error| Err::<(), _>(error.into()));
    fails(declining.in_memory().invoke(Job::update()).await, ErrorKind::Failed, &["node `only`: broken"]);
}

#[tokio::test(start_paused = true)]
async fn a_cached_result_is_reused_for_its_key_and_lifetime() {
    let effects = Effects::default();
    let work = async |word: String, _: Ctx, effects: Arc<Effects>| {
        Ok(Job::update().push_log(format!("{word}{}", effects.record(&word))))
    };
    let graph = marks(&[]).with_deps(effects).add_worker("work", work).cache("work", 60 * SECOND, String::clone);
    let graph = graph.fan_out(START, "work", |job| [job.note.clone()]).compile().unwrap();
    for (word, wait, expected) in [("a", 0, "a1"), ("b", 0, "b1"), ("a", 59, "a1"), ("a", 2, "a2")] {
        tokio::time::advance(wait * SECOND).await;
        assert_eq!(graph.invoke(Job::update().note(word)).await.unwrap().log, [expected]);
    }
}

#[tokio::test]
async fn a_panic_fails_its_task_alone() {
    let graph =
        chain(&["healthy"]).add_node("bad", async || -> Result<()> { panic!("at {}", 7) }).add_edge(START, "bad");
    let thread = graph.in_memory();
    fails(thread.invoke(Job::update()).await, ErrorKind::Failed, &["node `bad`: it panicked: at 7"]);
    assert_eq!(thread.state().await.unwrap().next, ["bad"]);
}

#[tokio::test]
async fn another_threads_error_is_this_nodes_failure() {
    let other = chain(&["a"]).in_memory();
    let node = async move || Ok(other.recover().await.map(drop)?);
    let error = fails(single(node).in_memory().invoke(Job::update()).await, ErrorKind::Failed, &["no such thread"]);
    assert_eq!(error.find::<throughline::Error>().unwrap().kind(), ErrorKind::UnknownThread);
}

#[tokio::test]
async fn a_cached_result_does_not_overrule_a_rejection() {
    let graph =
        nest("child", chain(&["pay"]).interrupt_before("pay")).cache("child", 60 * SECOND, |job: &Job| job.total);
    let graph = graph.add_node("ship", mark).add_edge("child", "ship");
    let graph = graph.compile().unwrap().with_checkpointer(Memory::new());
    let (yes, no) = (graph.thread("yes"), graph.thread("no"));
    let (first, second) = (yes.invoke(Job::update()).await.paused(), no.invoke(Job::update()).await.paused());
    yes.resume(Decision::approve(first.id())).await.done();
    let outcome = no.resume(Decision::reject(second.id(), "fraud")).await.unwrap();
    assert_eq!(outcome.status(), Status::Rejected, "{outcome:?}");
}

#[tokio::test]
async fn an_unrelated_graphs_deadline_does_not_end_this_run_for_good() {
    let slow = single(std::future::pending::<Result<()>>).deadline(Duration::from_millis(5)).compile().unwrap();
    let thread = single(async move || Ok(slow.invoke(Job::update()).await.map(drop)?)).in_memory();
    _ = thread.invoke(Job::update()).await;
    assert_eq!(thread.status().await.unwrap(), Status::Failed);
}
