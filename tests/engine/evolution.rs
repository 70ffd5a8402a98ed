//! Threads that outlive the code that wrote them.

use serde::{Deserialize, Serialize};
use serde_json::json;
use throughline::prelude::*;

use crate::harness::{Compile, Expect, Job, chain, fails, mark, marks};

#[derive(State, Clone, Debug, Default, Serialize, Deserialize)]
struct Before {
    dollars: u32,
}

#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct After {
    cents: u32,
    paid: bool,
}

fn before() -> StateGraph<Before> {
    StateGraph::new("bills").add_node("pay", async || Ok(())).add_edge(START, "pay").interrupt_before("pay")
}

fn unmigrated() -> StateGraph<After> {
    let graph = StateGraph::new("bills").add_node("settle", async || Ok(After::update().paid(true)));
    graph.add_edge(START, "settle").gate("settle", Gate::before().prompt(|bill: &After| bill.cents))
}

fn migrated() -> StateGraph<After> {
    let graph = unmigrated().migration(2, |state| {
        state.insert("paid".into(), false.into());
        Ok(())
    });
    graph.migration(1, |state| {
        let dollars = state.remove("dollars").and_then(|dollars| dollars.as_u64()).filter(|&dollars| dollars > 0);
        state.insert("cents".into(), (dollars.ok_or("a bill for nothing")? * 100).into());
        Ok(())
    })
}

#[tokio::test]
async fn a_renamed_field_and_node_are_migrated_or_named_in_an_error() {
    let store = Memory::new();
    let old = before().on(store.clone());
    let shown = old.invoke(Before::update().dollars(7)).await.paused();
    let approval = || Decision::approve(shown.id());
    fails(
        unmigrated().alias("pay", "settle").on(store.clone()).resume(approval()).await,
        ErrorKind::Mismatch,
        &["`cents`"],
    );
    fails(migrated().on(store.clone()).resume(approval()).await, ErrorKind::Mismatch, &["`pay`", "`alias`"]);
    let new = migrated().alias("pay", "settle").on(store);
    assert_eq!(new.state().await.unwrap().values, After { cents: 700, paid: false });
    assert_eq!(old.state().await.unwrap().pause.as_ref(), Some(&*shown), "so far it is untouched");

    fails(new.resume(approval()).await, ErrorKind::Stale, &["migrated"]);
    let anew = new.state().await.unwrap().pause.unwrap();
    assert_eq!((anew.gates()[0].node.as_str(), &anew.gates()[0].prompt), ("settle", &json!(700)));
    assert_eq!(new.resume(Decision::approve(anew.id())).await.done(), After { cents: 700, paid: true });

    fails(old.invoke(Before::update()).await, ErrorKind::Mismatch, &["version 2"]);
    let first = new.history().await.unwrap().pop().unwrap().id;
    assert_eq!(new.state_at(first).await.unwrap().values.cents, 700);
}

#[tokio::test]
async fn a_migration_that_fails_or_would_drop_data_leaves_the_thread_untouched() {
    let store = Memory::new();
    let old = before().on(store.clone());
    let shown = old.invoke(Before::update()).await.paused();
    let failing = migrated().alias("pay", "settle").on(store.clone());
    fails(failing.recover().await, ErrorKind::Mismatch, &["version 1", "a bill for nothing"]);
    let forgetful = unmigrated().alias("pay", "settle").migration(1, |state| {
        state.extend([("cents".into(), json!(1)), ("paid".into(), json!(false))]);
        Ok(())
    });
    fails(forgetful.on(store).recover().await, ErrorKind::Mismatch, &["unknown field `dollars`"]);
    old.resume(Decision::approve(shown.id())).await.done();

    fails(before().migration(2, |_| Ok(())).compile(), ErrorKind::InvalidGraph, &["number 1 is missing"]);
    fails(before().alias("old", "absent").compile(), ErrorKind::InvalidGraph, &["`absent`"]);
}

#[tokio::test]
async fn an_update_that_is_yet_to_merge_is_not_carried_into_a_new_version() {
    let asks = async |_: Arc<Job>, ctx: Ctx| ctx.ask::<()>("sure", ()).await;
    let graph = || chain(&["done"]).add_node("asks", asks).add_edge(START, "asks");
    let store = Memory::new();
    let pause = graph().on(store.clone()).invoke(Job::update()).await.paused();
    let new = graph().migration(1, |_| Ok(())).on(store);
    fails(new.resume(Decision::answer(pause.id(), ())).await, ErrorKind::Mismatch, &["`done`", "supersede"]);
    new.invoke(Job::update()).supersede().await.paused();
}

#[tokio::test]
async fn an_alias_carries_joins_deferred_nodes_and_approvals_over() {
    let graph = |[a, b, both, last]: [&str; 4]| {
        let graph = marks(&[a, b, both, last]).add_sequence([START, a, b]).add_join([a, b], both);
        graph.add_edge(a, last).defer(last).interrupt_before(b)
    };
    let (old, new, store) = (["a", "b", "both", "last"], ["A", "B", "Both", "Last"], Memory::new());
    let pause = graph(old).on(store.clone()).invoke(Job::update()).await.paused();
    let renamed = old.into_iter().zip(new).fold(graph(new), |graph, (old, new)| graph.alias(old, new));
    assert_eq!(
        renamed.on(store.clone()).resume(Decision::approve(pause.id())).await.done().log,
        ["a", "B", "Both", "Last"]
    );
    marks(&[]).add_node("other", mark).add_edge(START, "other").on(store).invoke(Job::update()).await.done();
}
