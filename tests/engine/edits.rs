//! Edits where they meet rejections, dispatched tasks and subgraphs.

use serde_json::json;
use throughline::prelude::*;

use crate::harness::{
    Compile, Effects, Expect, Job, JobUpdate, chain, fails, hear, nest, single, until_due, with_effects,
};

#[tokio::test]
async fn an_edit_does_not_undo_a_recorded_rejection() {
    let thread = chain(&["pay"]).interrupt_before("pay").in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    thread.decide(Decision::reject(pause.id(), "fraud")).await.unwrap();
    thread.update_state(Job::update().note("seen")).await.unwrap();
    assert_eq!(thread.recover().await.unwrap().status(), Status::Rejected);
}

#[tokio::test]
async fn an_edit_does_not_hide_a_subgraphs_gate_behind_a_waiting_sibling() {
    let graph = nest("child", chain(&["pay"]).interrupt_before("pay"));
    let thread = graph.add_node("hear", hear).add_edge(START, "hear").in_memory();
    assert_eq!(thread.invoke(Job::update()).await.paused().gates().len(), 1);
    thread.update_state(Job::update().note("edited")).await.unwrap();
    assert_eq!(thread.retry().await.paused().gates().len(), 1, "nothing can show the gate again");
}

#[tokio::test]
async fn an_approval_after_an_edit_covers_only_the_dispatches_that_it_showed() {
    let pay = async |invoice: String| Ok(Job::update().push_log(format!("paid {invoice}")));
    let invoices = |job: &Job| job.note.split(',').map(String::from).collect::<Vec<_>>();
    let graph = StateGraph::<Job>::new("job").add_worker("pay", pay).fan_out(START, "pay", invoices);
    let thread = graph.gate("pay", Gate::before().prompt(invoices)).in_memory();
    thread.invoke(Job::update().note("good,fraud")).await.paused();
    fails(thread.update_state(Job::update().note("good")).await, ErrorKind::InvalidInput, &["`as_node`"]);
    let pause = thread.update_state(Job::update().note("good")).as_node(START).await.unwrap().pause.unwrap();
    assert_eq!(pause.gates()[0].prompt, json!(["good"]));
    assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["paid good"]);
}

#[tokio::test]
async fn an_approval_after_an_edit_does_not_run_a_subgraph_on_the_old_state() {
    async fn pay(job: Arc<Job>, _: Ctx, effects: Arc<Effects>) -> Result<JobUpdate> {
        if effects.record("try") == 1 { Err("down".into()) } else { Ok(Job::update().push_log(job.total.to_string())) }
    }
    let graph = nest("pay", with_effects(&Effects::default(), pay));
    let thread = graph.gate("pay", Gate::before().prompt(|job: &Job| job.total)).in_memory();
    let pause = thread.invoke(Job::update().add_total(900)).await.paused();
    thread.resume(Decision::approve(pause.id())).await.unwrap_err();
    let edit = || thread.update_state(Job::update().overwrite_total(100));
    fails(edit().await, ErrorKind::InvalidInput, &["`as_node`"]);
    let pause = edit().as_node(START).await.unwrap().pause.unwrap();
    assert_eq!(pause.gates()[0].prompt, 100);
    assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["100"]);
}

#[tokio::test]
async fn an_edit_does_not_set_off_a_gate_over_inputs_that_it_left_unchanged() {
    let pay = async |amount: i64, ctx: Ctx| ctx.ask::<()>("sure", amount).await;
    let graph = StateGraph::<Job>::new("job").add_worker("pay", pay).fan_out(START, "pay", |job| [job.total, 1]);
    let thread = graph.gate("pay", Gate::before().when(|job: &Job| job.total > 500)).in_memory();
    let pause = thread.invoke(Job::update().add_total(100)).await.paused();
    assert_ne!(pause.questions()[0].task, pause.questions()[1].task);
    fails(thread.update_state(Job::update().add_total(800)).await, ErrorKind::InvalidInput, &["`as_node`"]);
}

#[tokio::test]
async fn an_edit_does_not_revive_an_expired_gate() {
    let storage = Storage::from(Memory::new());
    let thread = chain(&["ship"])
        .gate("ship", Gate::before().deadline(std::time::Duration::from_millis(20)))
        .on(storage.clone());
    thread.invoke(Job::update()).await.paused();
    until_due(&storage).await;
    assert_eq!(thread.update_state(Job::update()).await.unwrap().status, Status::TimedOut);
}

#[tokio::test]
async fn an_edit_as_a_node_does_not_undo_a_subgraphs_rejection() {
    let thread = nest("child", chain(&["pay"]).interrupt_before("pay")).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    thread.decide(Decision::reject(pause.id(), "no")).await.unwrap();
    fails(thread.update_state(Job::update()).as_node("child").await, ErrorKind::Unfinished, &["rejected"]);
    assert_eq!(thread.recover().await.unwrap().status(), Status::Rejected);
}

#[tokio::test]
async fn an_edit_leaves_a_failed_task_runnable_beside_a_waiting_one() {
    let picky =
        async |job: Arc<Job>| if job.note.is_empty() { Err("no note".into()) } else { Ok(Job::update().add_total(1)) };
    let thread = single(picky).add_node("hear", hear).add_edge(START, "hear").in_memory();
    fails(thread.invoke(Job::update()).await, ErrorKind::Failed, &[]);
    thread.update_state(Job::update().note("fixed")).await.unwrap();
    thread.retry().await.paused();
    assert_eq!(thread.state().await.unwrap().next, ["hear"]);
}
