//! Usage, and the budgets that limit it.

use std::time::Duration;

use throughline::prelude::*;
use throughline::{Cost, Limit, Usage};

use crate::harness::{Compile, Database, Expect, Job, JobUpdate, asks, chain, fails, mark, nest, on_stores, single};

on_stores!([memory, sqlite, postgres]: usage_outlasts_a_restart_and_an_undo);

/// A recorded call of a model that reads 10 tokens, writes 5 and costs a cent.
async fn call(ctx: &Ctx, model: &str) -> Result<()> {
    ctx.step(model, async |step| {
        let permit = step.permit_model_call(model, model != "unpriced").await?;
        tokio::time::sleep(Duration::from_millis(1)).await;
        let mut usage = Usage::model_call(10, 5);
        usage.cost = Cost::dollars(0.01);
        Ok(permit.record(model, usage).await?)
    })
    .await
}

async fn calls(_: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    call(&ctx, "small").await.map(|()| Job::update().add_total(1))
}

async fn report(_: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    let Some(Cause::OverBudget(overrun)) = ctx.cause() else { return Err("no overrun".into()) };
    Ok(Job::update().push_log(format!("{overrun} in {:?}", overrun.subgraph)))
}

/// Calls a model on every step, a hundred times.
fn spender() -> StateGraph<Job> {
    single(calls).add_conditional_edges("only", ["only", END], |job| if job.total < 100 { "only" } else { END })
}

fn reporting(graph: StateGraph<Job>) -> StateGraph<Job> {
    graph.add_node("report", report).on_over_budget("report")
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_limit_stops_a_loop_with_or_without_a_thread() {
    for (budget, text) in [
        (Budget::new().steps(3), "3 steps"),
        (Budget::new().model_calls(3), "3 model calls"),
        (Budget::new().tokens(31), "31 tokens"),
        (Budget::new().dollars(0.03), "$0.0300"),
        (Budget::new().running_time(Duration::from_millis(3)), "3ms of running time"),
    ] {
        let graph = reporting(spender().budget(budget)).add_node("after", mark).add_edge("report", "after");
        let graph = graph.compile().unwrap();
        let unstored = graph.invoke(Job::update()).await.unwrap();
        let stored = graph.with_checkpointer(Memory::new()).thread("t").invoke(Job::update()).await.done();
        assert_eq!(stored.log, [&format!("the run has used up its budget of {text} in []"), "after"]);
        assert_eq!((stored.total, &stored), (3, &unstored), "{text}");
    }
}

#[tokio::test]
async fn an_overrun_with_no_route_is_a_typed_failure_that_a_larger_budget_mends() {
    let storage = Storage::from(Memory::new());
    let hiding = |graph: StateGraph<Job>| {
        graph.on_any_error([], |_, _| Ok(())).default_policy(Policy::new().retry(Retry::attempts(3)))
    };
    let small = hiding(spender()).budget(Budget::new().model_calls(60)).on(storage.clone());
    let error = fails(small.invoke(Job::update()).await, ErrorKind::OverBudget, &["60 model calls"]);
    assert_eq!(error.overrun().map(|it| (it.limit, it.spent.tokens())), Some((Limit::ModelCalls(60), 900)));

    let larger = spender().budget(Budget::new().model_calls(100)).on(storage);
    assert_eq!(larger.retry().await.done().total, 100);
    assert_eq!(larger.usage().await.unwrap().run.model_calls, 100);
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_calls_cannot_slip_past_a_count() {
    let graph = StateGraph::<Job>::new("job")
        .add_worker("call", async |_: u32, ctx: Ctx| call(&ctx, "small").await.map(|()| Job::update().add_total(1)))
        .fan_out(START, "call", |_| 0..200_u32)
        .budget(Budget::new().model_calls(7));
    let thread = reporting(graph).in_memory();
    assert_eq!(thread.invoke(Job::update()).await.done().total, 7, "the finished tasks still merge");
    assert_eq!(thread.usage().await.unwrap().run.model_calls, 7);
}

#[tokio::test]
async fn a_budget_counts_subgraphs_and_each_graph_routes_only_its_own_and_those_within() {
    let calls = |limit| Budget::new().model_calls(limit);
    let (own, inner) = ("the run has used up its budget of 2 model calls in []", "in [\"child\"]");

    let outer_limit = reporting(nest("child", reporting(spender().budget(calls(5)))).budget(calls(2)));
    assert_eq!(outer_limit.in_memory().invoke(Job::update()).await.done().log, [own]);
    for graph in [
        reporting(nest("child", reporting(spender().budget(calls(2)))).budget(calls(5))),
        reporting(nest("child", spender().budget(calls(2)))),
    ] {
        let thread = graph.in_memory();
        for _ in 0..2 {
            let job = thread.invoke(Job::update()).await.done();
            assert!(job.log.last().unwrap().ends_with(inner), "{job:?}");
            assert_eq!(thread.usage().await.unwrap().run.model_calls, 2);
        }
    }
}

#[tokio::test]
async fn a_second_overrun_fails_the_run_rather_than_loop() {
    let graph = spender().budget(Budget::new().model_calls(1)).add_node("again", calls).on_over_budget("again");
    fails(graph.in_memory().invoke(Job::update()).await, ErrorKind::OverBudget, &["`again`"]);
}

#[tokio::test]
async fn a_limit_in_dollars_refuses_a_model_with_no_price() {
    let child = || single(async |_: Arc<Job>, ctx: Ctx| call(&ctx, "unpriced").await);
    let capped = nest("child", child()).thread_budget(Budget::new().dollars(5.0)).in_memory();
    fails(capped.invoke(Job::update()).await, ErrorKind::InvalidInput, &["`unpriced` needs a price"]);
    child().budget(Budget::new().tokens(100)).in_memory().invoke(Job::update()).await.done();
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_not_running_time() {
    let works = async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        Ok(())
    };
    let graph = chain(&["a"]).add_node("work", works).add_node("ask", asks).add_node("more", works);
    let graph = graph.add_node("z", mark).add_sequence(["a", "work", "ask", "more", "z"]);
    let thread = reporting(graph.budget(Budget::new().running_time(Duration::from_secs(3)))).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    tokio::time::sleep(Duration::from_hours(1)).await;

    let job = thread.resume(Decision::answer(pause.id(), "yes")).await.done();
    assert_eq!(job.log, ["a", "yes", "the run has used up its budget of 3s of running time in []"]);
    assert_eq!(thread.usage().await.unwrap().run.running_ms, 4_000);
}

async fn usage_outlasts_a_restart_and_an_undo(database: Database) {
    let restarted = async || {
        let child = single(async |job: Arc<Job>, ctx: Ctx| {
            call(&ctx, "large").await?;
            asks(job, ctx).await
        });
        let graph = nest("child", child.budget(Budget::new().model_calls(1))).add_node("only", calls);
        reporting(graph.add_edge("child", "only").thread_budget(Budget::new().model_calls(3))).on(database.open().await)
    };
    let turn = async || {
        let pause = restarted().await.invoke(Job::update()).await.paused();
        restarted().await.resume(Decision::answer(pause.id(), "yes")).await.done()
    };
    assert_eq!(turn().await.total, 1);
    assert_eq!(restarted().await.undo().await.unwrap().values, Job::default());
    assert_eq!(turn().await.log, ["yes", "the thread has used up its budget of 3 model calls in []"]);

    let thread = restarted().await;
    let usage = thread.usage().await.unwrap();
    assert_eq!((usage.run.model_calls, usage.thread.tokens(), usage.thread.cost), (1, 45, Cost::dollars(0.03)));
    let counts = |sums: std::collections::BTreeMap<&str, Usage>| {
        sums.into_iter().map(|(name, usage)| format!("{name} {}", usage.model_calls)).collect::<Vec<_>>()
    };
    assert_eq!(
        [counts(usage.by_node()), counts(usage.by_model())],
        [["child/only 2", "only 1"], ["large 2", "small 1"]]
    );
    thread.prune(Keep::Last(1)).await.unwrap();
    assert_eq!(thread.usage().await.unwrap(), usage);
    assert_eq!(thread.copy("other").await.unwrap().usage().await.unwrap().thread, Usage::default());
}

#[tokio::test]
async fn undo_takes_back_one_run_at_a_time_and_revives_no_superseded_work() {
    let graph = chain(&["a", "b"]).gate("b", Gate::before().when(|job: &Job| job.total == 2));
    let thread = graph.in_memory();
    for _ in 0..3 {
        thread.invoke(Job::update().add_total(1)).supersede().await.unwrap();
    }
    for (total, steps) in [(2, 3), (1, 2), (0, 0)] {
        let state = thread.undo().await.unwrap();
        assert_eq!((state.values.total, state.values.log.len(), state.status), (total, steps, Status::Done));
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_of_a_long_step_is_stored_with_each_call() {
    let slow = async |_: Arc<Job>, ctx: Ctx| {
        tokio::time::sleep(Duration::from_secs(5)).await;
        call(&ctx, "small").await?;
        std::future::pending::<Result<()>>().await
    };
    let thread = nest("child", single(slow)).budget(Budget::new().running_time(Duration::from_hours(1))).in_memory();
    let _run = thread.start(Job::update()).await.unwrap();
    tokio::time::sleep(Duration::from_secs(6)).await;
    assert_eq!(thread.usage().await.unwrap().run.running_ms, 5_001);
}

#[tokio::test]
async fn a_handler_answers_for_a_called_graphs_budget_and_not_for_its_own() {
    let (small, large) = (|| Budget::new().model_calls(2), || Budget::new().model_calls(50));
    let graph = |inner, outer| {
        let graph = nest("helper", spender().budget(inner)).budget(outer);
        graph.on_error("helper", [], |_, error| Ok(Job::update().push_log(error.overrun().unwrap().to_string())))
    };
    let job = graph(small(), large()).in_memory().invoke(Job::update()).await.done();
    assert_eq!(job.log, ["the graph called at `helper` has used up its budget of 2 model calls"]);
    fails(graph(large(), small()).in_memory().invoke(Job::update()).await, ErrorKind::OverBudget, &["the run has"]);
}
