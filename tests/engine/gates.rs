//! Gates and the decisions on them.

use serde_json::json;
use throughline::Side;
use throughline::prelude::*;

use crate::harness::{
    Compile, Database, Effects, Expect, Fault, Job, JobUpdate, Probe, chain, fails, mark, marks, on_stores,
    with_effects,
};

async fn ship(job: Arc<Job>, _: Ctx, effects: Arc<Effects>) -> Result<JobUpdate> {
    if effects.record(format!("ship {}", job.note)) == 1 && job.note == "fragile" {
        return Err("dropped it".into());
    }
    Ok(Job::update().push_log("shipped"))
}

fn shipping(effects: &Effects) -> StateGraph<Job, Effects> {
    with_effects(effects, ship).gate("only", Gate::before().prompt(|job: &Job| format!("Ship {}?", job.note)))
}

on_stores!([memory, sqlite, postgres]: one_of_many_approvals_is_spent);

async fn one_of_many_approvals_is_spent(database: Database) {
    let effects = Effects::default();
    let pause = shipping(&effects).on(database.open().await).invoke(Job::update().note("x")).await.paused();
    let mut rivals = Vec::new();
    for _ in 0..8 {
        let thread = shipping(&effects).on(database.open().await);
        rivals.extend([0; 2].map(|_| thread.resume(Decision::approve(pause.id())).into_future()));
    }
    let results = rivals.into_iter().collect::<tokio::task::JoinSet<_>>().join_all().await;
    let losers: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert_eq!((losers.len(), effects.all()), (15, vec!["ship x".into()]));
    assert!(
        losers.iter().all(|error| matches!(error.kind(), ErrorKind::Busy | ErrorKind::AlreadyDecided)),
        "{losers:?}"
    );
}

#[tokio::test]
async fn a_pause_is_plain_data_and_later_nodes_read_its_approval() {
    let audit = async |_: Arc<Job>, ctx: Ctx| {
        let lines = ctx.approvals().into_iter().map(|it| format!("{} by {}", it.prompt, it.by.unwrap()));
        Ok(Job::update().extend_log(lines))
    };
    let thread = shipping(&Effects::default()).add_node("audit", audit).add_edge("only", "audit").in_memory();
    for note in ["tea", "rice"] {
        let (pause, _) = thread.invoke(Job::update().note(note).overwrite_log(vec![])).await.paused().into_parts();
        let gate = json!({"id": pause.gates()[0].id, "subgraph": [], "node": "only", "side": "before", "prompt": format!("Ship {note}?"), "deadline": null});
        assert_eq!(
            json!(pause),
            json!({"id": pause.id(), "gates": [gate], "questions": [], "doubts": [], "timers": [], "listeners": []})
        );
        assert_eq!(thread.state().await.unwrap().pause.as_ref(), Some(&pause));
        let log = thread.resume(Decision::approve(pause.id()).by("ops")).await.done().log;
        assert_eq!(log, ["shipped".into(), format!("\"Ship {note}?\" by ops")]);
    }
}

#[tokio::test]
async fn a_bad_decision_says_why_and_changes_nothing() {
    let (effects, probe) = (Effects::default(), Probe::new(Memory::new(), Fault::None));
    let thread = shipping(&effects).on(probe.clone());
    fails(thread.resume(Decision::approve("any")).await, ErrorKind::UnknownThread, &["`t`"]);
    let first = thread.invoke(Job::update()).await.paused();
    let second = thread.update_state(Job::update().note("edited")).await.unwrap().pause.unwrap();
    assert_eq!(second.gates()[0].prompt, "Ship edited?");

    let written = probe.appends();
    for (decision, kind) in [
        (Decision::approve(first.id()), ErrorKind::Stale),
        (Decision::approve(&first.gates()[0].id), ErrorKind::Stale),
        (Decision::approve("nonsense"), ErrorKind::UnknownPause),
        (Decision::approve(format!("{}0", second.id())), ErrorKind::UnknownPause),
        (Decision::answer(second.id(), true), ErrorKind::InvalidInput),
        (Decision::default(), ErrorKind::InvalidInput),
        (Decision::approve(second.id()).and(Decision::reject(second.id(), "no")), ErrorKind::AlreadyDecided),
        (Decision::approve_with(second.id(), crate::state::Every::update()), ErrorKind::Mismatch),
    ] {
        fails(thread.resume(decision).await, kind, &[]);
    }
    fails(thread.resume(Decision::approve(second.id())).key("k").await, ErrorKind::InvalidInput, &["new input"]);
    assert_eq!(thread.recover().await.paused().id(), second.id());
    assert_eq!(thread.retry().await.paused().id(), second.id());
    assert_eq!((probe.appends(), effects.all()), (written, vec![]));

    thread.resume(Decision::approve(second.id())).await.done();
    fails(thread.resume(Decision::approve(second.id())).await, ErrorKind::AlreadyDecided, &[second.id()]);
    assert_eq!(effects.all(), ["ship edited"]);
}

#[tokio::test]
async fn an_approval_from_a_deleted_thread_is_refused() {
    let thread = shipping(&Effects::default()).in_memory();
    let old = thread.invoke(Job::update()).await.paused();
    assert!(thread.delete().await.unwrap());
    thread.invoke(Job::update()).await.paused();
    fails(thread.resume(Decision::approve(old.id())).await, ErrorKind::Stale, &[]);
}

#[tokio::test]
async fn an_approval_covers_a_retry_unless_the_state_is_edited() {
    for edited in [false, true] {
        let effects = Effects::default();
        let thread = shipping(&effects).in_memory();
        let pause = thread.invoke(Job::update().note("fragile")).await.paused();
        fails(thread.resume(Decision::approve(pause.id())).await, ErrorKind::Failed, &["dropped it"]);
        if edited {
            thread.update_state(Job::update().add_total(1)).await.unwrap();
            assert_ne!(thread.retry().await.paused().id(), pause.id());
        } else {
            thread.retry().await.done();
        }
        assert_eq!(effects.count("ship fragile"), if edited { 1 } else { 2 });
    }
}

#[tokio::test]
async fn an_approval_with_an_edit_covers_only_the_gates_that_were_shown() {
    let graph = || chain(&["a"]).add_node("b", mark).add_edge(START, "b").interrupt_before("a");
    let thread = graph().gate("b", Gate::before().when(|job: &Job| job.total > 500)).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    let state = thread.resume(Decision::approve_with(pause.id(), Job::update().add_total(5))).await.done();
    assert_eq!((state.total, state.log.len()), (5, 2));

    let pause = thread.invoke(Job::update()).await.paused();
    let again = thread.resume(Decision::approve_with(pause.id(), Job::update().add_total(900))).await.paused();
    assert_eq!((again.state().log.len(), again.gates().len()), (2, 2));
}

#[tokio::test]
async fn a_fired_gate_holds_when_an_edit_falsifies_its_condition() {
    for gate in [Gate::before(), Gate::after()] {
        let thread = chain(&["a", "b"]).gate("a", gate.when(|job: &Job| job.total > 0)).in_memory();
        thread.invoke(Job::update()).await.done();
        thread.invoke(Job::update().add_total(1)).await.paused();
        assert_eq!(thread.update_state(Job::update().overwrite_total(0)).await.unwrap().status, Status::Paused);
        thread.recover().await.paused();
    }
}

#[tokio::test]
async fn an_edit_as_a_node_never_stands_in_for_an_approval() {
    let thread = chain(&["a", "b"]).interrupt_before("a").interrupt_before("b").in_memory();
    thread.invoke(Job::update()).await.paused();
    thread.update_state(Job::update().push_log("by hand")).as_node("a").await.unwrap();
    let pause = thread.recover().await.paused();
    assert_eq!(
        (pause.gates()[0].node.as_str(), pause.gates().len(), &pause.state().log),
        ("b", 1, &vec!["by hand".into()])
    );

    let thread = chain(&["a", "b", "c"]).interrupt_after("a").in_memory();
    thread.invoke(Job::update()).await.paused();
    let edited = thread.update_state(Job::update()).as_node("b").await.unwrap();
    assert_eq!((edited.next, edited.pause.unwrap().gates()[0].side), (vec!["c".into()], Side::After));
    fails(thread.update_state(Job::update()).as_node("typo").await, ErrorKind::InvalidInput, &["`typo`"]);
}

#[tokio::test]
async fn an_edit_keeps_a_gotos_target_next() {
    let graph = marks(&["edge", "jump"]).add_node("a", async || Ok(Command::goto("jump"))).may_goto("a", ["jump"]);
    let thread = graph.add_sequence([START, "a", "edge"]).interrupt_after("a").in_memory();
    thread.invoke(Job::update()).await.paused();
    let edited = thread.update_state(Job::update().note("edited")).await.unwrap();
    assert_eq!(edited.next, ["jump"]);
    assert_eq!(thread.resume(Decision::approve(edited.pause.unwrap().id())).await.done().log, ["jump"]);
}

#[tokio::test]
async fn a_rejection_ends_the_run_or_goes_where_the_gate_says() {
    let thread = chain(&["a", "b"]).interrupt_before("b").in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    let Ok(Outcome::Rejected(state, rejection)) =
        thread.resume(Decision::reject(pause.id(), "too risky").by("ops")).await
    else {
        panic!("expected a rejection")
    };
    assert_eq!((state.log, rejection.node.as_str(), rejection.by.as_deref()), (vec!["a".into()], "b", Some("ops")));
    assert_eq!(thread.update_state(Job::update().note("x")).await.unwrap().rejection, Some(rejection));
    assert_eq!(thread.retry().await.unwrap().status(), Status::Rejected);
    thread.invoke(Job::update()).await.paused();

    let refund = async |_: Arc<Job>, ctx: Ctx| match ctx.cause() {
        Some(Cause::Rejected(rejection)) => Ok(Job::update().push_log(&rejection.reason)),
        other => Err(format!("{other:?}").into()),
    };
    let thread =
        chain(&["a", "b"]).add_node("refund", refund).gate("b", Gate::before().on_reject("refund")).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    assert_eq!(thread.resume(Decision::reject(pause.id(), "no stock")).await.done().log, ["a", "no stock"]);
}

#[tokio::test]
async fn a_gate_whose_function_panics_still_holds() {
    let graph = |broken: bool| chain(&["a", "b"]).gate("a", Gate::after().prompt(move |_: &Job| assert!(!broken)));
    let store = Memory::new();
    fails(graph(true).on(store.clone()).invoke(Job::update()).await, ErrorKind::Failed, &["`a`", "prompt panicked"]);
    assert_eq!(graph(false).on(store).retry().await.paused().state().log, ["a"]);
}

#[tokio::test]
async fn a_run_without_a_thread_cannot_pause() {
    let graph = chain(&["a"]).interrupt_before("a").compile().unwrap();
    fails(graph.invoke(Job::update()).await, ErrorKind::NoCheckpointer, &["`a`", "gate"]);
    fails(graph.thread("t").invoke(Job::update()).await, ErrorKind::NoCheckpointer, &["with_checkpointer"]);
    let asking = crate::harness::single(async |_: Arc<Job>, ctx: Ctx| ctx.ask::<()>("sure", ()).await);
    fails(asking.compile().unwrap().invoke(Job::update()).await, ErrorKind::NoCheckpointer, &["`only` asks `sure`"]);
}
