//! Threads that outlive the code that wrote them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::prelude::*;

use crate::harness::{Compile, Expect, Job, WORD, asks, chain, fails, hear, mark, marks, nest, single};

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

#[tokio::test]
async fn older_code_leaves_a_thread_whose_subgraph_is_newer() {
    let storage = Storage::from(Memory::new());
    let newer = nest("child", single(hear).migration(1, |_| Ok(()))).on(storage.clone());
    newer.invoke(Job::update()).await.paused();
    newer.signal(&WORD, "paid".into()).await.unwrap();
    fails(nest("child", single(hear)).on(storage).recover().await, ErrorKind::Mismatch, &["version 1"]);
    assert_eq!(newer.recover().await.done().log, ["paid"]);
}

#[tokio::test]
async fn an_unknown_field_inside_a_tagged_enum_is_not_dropped() {
    macro_rules! version {
        ($state:ident, $kind:ident { $($field:ident),+ }) => {
            #[derive(Clone, Debug, Serialize, Deserialize)]
            #[serde(tag = "type")]
            enum $kind { Card { $($field: u32),+ } }
            #[derive(State, Clone, Debug, Serialize, Deserialize)]
            struct $state { method: $kind }
        };
    }
    version!(Newer, NewKind { number, limit });
    version!(Older, OldKind { number });
    let store = Memory::new();
    let newer = StateGraph::<Newer>::new("g").add_node("a", async || Ok(())).add_edge(START, "a").on(store.clone());
    newer.invoke(Newer { method: NewKind::Card { number: 1, limit: 2 } }).await.done();
    let older = StateGraph::<Older>::new("g").add_node("a", async || Ok(())).add_edge(START, "a").on(store);
    fails(older.invoke(Older::update()).await, ErrorKind::Mismatch, &["limit"]);
}

#[tokio::test]
async fn an_edit_of_a_subgraph_is_not_migrated_after_it_is_made() {
    let store = Memory::new();
    let show = async |job: Arc<Job>| Ok(Job::update().push_log(job.total.to_string()));
    let child = || single(show).interrupt_before("only");
    nest("child", child()).on(store.clone()).invoke(Job::update().add_total(1)).await.paused();
    let in_cents = child().migration(1, |state| {
        state["total"] = json!(state["total"].as_i64().unwrap() * 100);
        Ok(())
    });
    let thread = nest("child", in_cents).on(store);
    let subgraph = thread.state().await.unwrap().subgraphs.remove(0);
    let edit = async || thread.update_subgraph(&subgraph, Job::update().overwrite_total(250)).await;
    fails(edit().await, ErrorKind::Mismatch, &["`recover`"]);
    thread.recover().await.paused();
    edit().await.unwrap();
    let pause = thread.recover().await.paused();
    assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["250"]);
}

#[tokio::test]
async fn a_subgraphs_migration_leaves_every_sibling_gate_shown() {
    let store = Memory::new();
    let fan = |child: StateGraph<Job>| {
        let child = child.interrupt_before("pay").compile().unwrap();
        let graph = StateGraph::<Job>::new("job").add_subgraph_worker("w", child, |_: i64| Job::update(), |_: Job| ());
        graph.fan_out(START, "w", |_: &Job| 0..3_i64).on(store.clone())
    };
    let pause = fan(chain(&["pay"])).invoke(Job::update()).await.paused();
    let newer = fan(chain(&["pay"]).migration(1, |_| Ok(())));
    assert_eq!(newer.resume(Decision::approve(pause.id())).await.paused().gates().len(), 3);
}

/// Each copy of `value` that has one more key in one of its objects.
fn with_a_new_key(value: &Value) -> Vec<Value> {
    let put = |pointer: String, inner: &Value| {
        let grown = with_a_new_key(inner).into_iter();
        grown.map(move |grown| {
            let mut copy = value.clone();
            *copy.pointer_mut(&pointer).unwrap() = grown;
            copy
        })
    };
    match value {
        Value::Array(items) => items.iter().enumerate().flat_map(|(at, item)| put(format!("/{at}"), item)).collect(),
        Value::Object(fields) => {
            let mut own = value.clone();
            own["from_the_future"] = 1.into();
            let pointer = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
            fields.iter().flat_map(|(key, field)| put(pointer(key), field)).chain([own]).collect()
        }
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn no_unknown_key_of_a_snapshot_is_dropped() {
    /// An import ends the log with a snapshot, which is the last line but one.
    async fn imported(lines: &[String]) -> Option<Vec<String>> {
        let storage = Storage::from(Memory::new());
        let id = storage.import(&lines.join("\n")).await.ok()?.remove(0);
        Some(storage.thread(id).export().await.unwrap().lines().map(String::from).collect())
    }
    let graph = || chain(&["a", "b", "c"]).interrupt_before("b").add_node("ask", asks);
    let rejected = graph().gate("c", Gate::before().on_reject("ask")).in_memory();
    let over_budget = graph().budget(Budget::new().steps(2)).on_over_budget("ask").in_memory();
    let mut exports = Vec::new();
    for thread in [rejected, over_budget] {
        let first = thread.invoke(Job::update()).await.paused();
        let second = thread.resume(Decision::approve(first.id())).await.paused();
        if !second.gates().is_empty() {
            thread.resume(Decision::reject(second.id(), "no")).await.paused();
        }
        exports.extend([thread.export().await, thread.copy("copy").await.unwrap().export().await]);
    }
    for export in exports {
        let mut lines = imported(&[export.unwrap()]).await.unwrap();
        let at = lines.len() - 2;
        let variants = with_a_new_key(&lines[at].parse().unwrap());
        assert!(variants.len() > 5);
        for variant in variants {
            lines[at] = variant.to_string();
            let kept = imported(&lines).await.is_none_or(|again| again[again.len() - 2].contains("from_the_future"));
            assert!(kept, "{variant}");
        }
    }
}
