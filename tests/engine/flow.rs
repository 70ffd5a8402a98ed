//! Edges, routers, gotos, joins, fan-outs and the step limit.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use throughline::prelude::*;

use crate::harness::{Compile, Effects, Expect, Job, chain, fails, mark, marks, single};

async fn log_of<D: Send + Sync + 'static>(graph: StateGraph<Job, D>) -> Result<Vec<String>, throughline::Error> {
    Ok(graph.compile()?.invoke(Job::update()).await?.log)
}

#[tokio::test]
async fn a_goto_replaces_the_edges() {
    let graph =
        marks(&["edge", "jump"]).add_node("a", async || Ok(Command::goto("jump").with(Job::update().push_log("a"))));
    assert_eq!(log_of(graph.add_sequence([START, "a", "edge"]).may_goto("a", ["jump"])).await.unwrap(), ["a", "jump"]);
}

#[tokio::test]
async fn a_route_to_an_undeclared_node_is_an_error_that_names_it() {
    let routed = chain(&["a", "b"]).add_conditional_edges("a", [END], |_| "b");
    fails(log_of(routed).await, ErrorKind::InvalidRoute, &["node `a`", "`b`"]);
    fails(log_of(single(async || Ok(Command::goto("typo")))).await, ErrorKind::InvalidRoute, &["`only`", "`typo`"]);
    fails(log_of(single(async || Ok(Command::goto_parent("x")))).await, ErrorKind::InvalidRoute, &["no parent"]);

    let sending = |route: Route| {
        chain(&["a"])
            .add_worker("w", async |_: u8| Ok(()))
            .add_conditional_edges("a", ["w", "a"], move |_| route.clone())
    };
    fails(log_of(sending(dispatch("w", 'x').into())).await, ErrorKind::InvalidRoute, &["`char`", "takes `u8`"]);
    fails(log_of(sending("w".into())).await, ErrorKind::InvalidRoute, &["needs a `u8`"]);
    fails(log_of(sending(dispatch("a", 1).into())).await, ErrorKind::InvalidRoute, &["no worker"]);
}

#[tokio::test]
async fn a_run_that_ends_with_a_join_waiting_names_the_missing_source() {
    let graph = || marks(&["a", "b", "both"]).add_conditional_edges(START, ["a", "b"], |_| "a");
    let stuck = log_of(graph().add_join(["a", "b"], "both")).await;
    fails(stuck, ErrorKind::StuckJoin, &["node `both`", "waited for `b`", "deferred"]);
    assert_eq!(log_of(graph().add_edge("a", "both").add_edge("b", "both").defer("both")).await.unwrap(), ["a", "both"]);
}

fn fan(items: usize) -> StateGraph<Job> {
    marks(&["after"])
        .add_worker("work", async |item: usize| Ok(Job::update().push_log(item.to_string())))
        .fan_out(START, "work", move |_| 0..items)
        .add_edge("work", "after")
}

#[tokio::test]
async fn a_fan_out_over_no_items_carries_on() {
    assert_eq!(log_of(fan(0)).await.unwrap(), ["after"]);
    let routed = marks(&["after"]).add_worker("work", async |_: u8| Ok(())).fan_out(START, "work", |_| [0_u8; 0]);
    assert_eq!(log_of(routed.add_conditional_edges("work", ["after"], |_| "after")).await.unwrap(), ["after"]);
    assert_eq!(log_of(fan(3)).await.unwrap(), ["0", "1", "2", "after"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wide_fan_out_and_a_long_chain_run_and_reload() {
    let thread = fan(100_000).in_memory();
    let live = thread.invoke(Job::update()).await.done();
    assert!(live.log[..100_000].iter().map(|item| item.parse::<usize>().unwrap()).eq(0..100_000));
    assert!(thread.state().await.unwrap().values == live);

    let names: Vec<_> = (0..10_000).map(|node| format!("n{node}")).collect();
    let thread = chain(&names.iter().map(String::as_str).collect::<Vec<_>>()).step_limit(10_000).in_memory();
    assert!(thread.invoke(Job::update()).await.done().log == names);
    assert!(thread.state().await.unwrap().values.log == names);
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_keeps_to_its_concurrency_and_merges_in_order() {
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    let work = async |item: u64| {
        MOST.fetch_max(RUNNING.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(Duration::from_secs(10 - item)).await;
        RUNNING.fetch_sub(1, SeqCst);
        Ok(Job::update().push_log(item.to_string()))
    };
    let graph = marks(&[]).add_worker("work", work).fan_out(START, "work", |_| 0..10_u64);
    assert_eq!(log_of(graph.policy("work", Policy::new().concurrency(3))).await.unwrap().concat(), "0123456789");
    assert_eq!(MOST.load(SeqCst), 3);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn parallel_tasks_that_never_yield_run_on_every_worker_thread() {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    let work = async |_: u8| {
        ARRIVED.fetch_add(1, SeqCst);
        let met = (0..20_000).any(|_| {
            std::thread::sleep(Duration::from_millis(1));
            ARRIVED.load(SeqCst) == 3
        });
        Ok(Job::update().push_log(met.to_string()))
    };
    assert_eq!(
        log_of(marks(&[]).add_worker("work", work).fan_out(START, "work", |_| 0..3_u8)).await.unwrap(),
        ["true"; 3]
    );
}

#[tokio::test(start_paused = true)]
async fn siblings_of_a_failed_task_finish_and_are_not_run_again() {
    let effects = Effects::default();
    async fn node(_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>) -> Result<crate::harness::JobUpdate> {
        match (ctx.node(), effects.record(ctx.node())) {
            ("flaky", 1) => return Err("broken".into()),
            ("slow", _) => tokio::time::sleep(Duration::from_secs(60)).await,
            _ => {}
        }
        Ok(Job::update().push_log(ctx.node()))
    }
    let graph = marks(&[]).with_deps(effects.clone()).add_node("flaky", node).add_node("slow", node);
    let thread = graph.add_edge(START, "flaky").add_edge(START, "slow").in_memory();

    let error = fails(thread.invoke(Job::update()).await, ErrorKind::Failed, &["thread `t`: node `flaky`: broken"]);
    assert_eq!((error.thread(), error.node()), (Some("t"), Some("flaky")));
    let failed = thread.state().await.unwrap();
    assert_eq!(
        (failed.status, failed.next, failed.error.unwrap()),
        (Status::Failed, vec!["flaky".into()], "node `flaky`: broken".into())
    );
    fails(thread.recover().await, ErrorKind::Failed, &["`retry`"]);
    assert_eq!(thread.retry().await.done().log, ["flaky", "slow"]);
    assert_eq!((effects.count("flaky"), effects.count("slow")), (2, 1));
}

#[tokio::test]
async fn a_retry_routes_again_after_a_router_failed() {
    let (effects, routes) = (Effects::default(), AtomicUsize::new(0));
    let graph = crate::harness::with_effects(&effects, async |_: Arc<Job>, _: Ctx, effects: Arc<Effects>| {
        Ok(Job::update().add_total(effects.record("ran") as i64))
    });
    let router = move |_: &Job| if routes.fetch_add(1, SeqCst) == 0 { panic!("no route") } else { "next" };
    let thread = graph.add_node("next", mark).add_conditional_edges("only", ["next"], router).in_memory();
    fails(thread.invoke(Job::update()).await, ErrorKind::Failed, &["node `only`: its router panicked: no route"]);
    let state = thread.retry().await.done();
    assert_eq!((state.total, state.log, effects.count("ran")), (1, vec!["next".into()], 1));
}

#[tokio::test]
async fn the_step_limit_counts_across_resumes_and_names_the_loop() {
    let cycle = || chain(&["a", "b"]).add_conditional_edges("b", ["a", END], |_| "a");
    fails(log_of(cycle()).await, ErrorKind::StepLimit, &["1000 steps", "the loop through `a`, `b`"]);

    let thread = cycle().interrupt_before("b").step_limit(4).in_memory();
    let first = thread.invoke(Job::update()).await.paused();
    let second = thread.resume(Decision::approve(first.id())).await.paused();
    fails(thread.resume(Decision::approve(second.id())).await, ErrorKind::StepLimit, &["4 steps"]);
    assert_eq!(thread.invoke(Job::update()).supersede().await.paused().state().log.len(), 5);
}

/// Panics if it is cloned.
#[derive(Default, Serialize, Deserialize)]
struct Heavy(u8);

impl Clone for Heavy {
    fn clone(&self) -> Self {
        panic!("the state was cloned")
    }
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Large {
    heavy: Heavy,
    #[state(add)]
    count: u32,
}

#[tokio::test(flavor = "multi_thread")]
async fn no_step_clones_the_state() {
    let add = async |_: Arc<Large>| {
        tokio::task::yield_now().await;
        Ok(Large::update().add_count(1))
    };
    let again = |large: &Large| if large.count < 200 { vec!["a", "b"] } else { vec![] };
    let graph = StateGraph::<Large>::new("large").add_node("a", add).add_node("b", add).add_edge(START, "a");
    let graph = graph.add_conditional_edges("a", ["a", "b", END], again).compile().unwrap();
    assert_eq!(graph.invoke(Large::update()).await.unwrap().count, 201);
    let outcome = graph.with_checkpointer(Memory::new()).thread("t").invoke(Large::update()).await.unwrap();
    assert_eq!(outcome.state().count, 201);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_that_has_turned_slow_is_spread_over_the_cores_again() {
    let (together, running) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let seen = together.clone();
    let work = async move |blocks: bool| {
        if blocks {
            seen.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(Duration::from_millis(50));
            running.fetch_sub(1, SeqCst);
        }
        Ok(Job::update().add_total(1))
    };
    let graph = StateGraph::<Job>::new("job").add_worker("work", work);
    let graph = graph.fan_out(START, "work", |job| [job.note == "slow"; 12]).compile().unwrap();
    for note in ["quick", "quick", "quick", "slow"] {
        assert_eq!(graph.invoke(Job::update().note(note)).await.unwrap().total, 12);
    }
    assert_eq!(together.load(SeqCst), 2);
}

#[tokio::test]
async fn odd_names_and_null_inputs_read_back() {
    const ODD: &str = "a \"worker\" \\ é";
    let graph = StateGraph::<Job>::new("job").add_worker(ODD, async |(): ()| Ok(Job::update().add_total(1)));
    let thread = graph.fan_out(START, ODD, |_| [(); 2]).interrupt_before(ODD).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    assert_eq!(thread.state().await.unwrap().next, [ODD; 2]);
    assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().total, 2);
    assert_eq!(thread.state().await.unwrap().values.total, 2);
}
