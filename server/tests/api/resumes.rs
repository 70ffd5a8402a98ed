//! A resume is a decision.

use futures_util::future::join_all;
use serde_json::Value::Null;
use serde_json::{Value, json};
use throughline::{Gate, Memory, Ruling, State, Storage};
use throughline_server::Server;

use crate::graphs::{self, Job};
use crate::harness::{Api, labelled, run};

const WAIT: &str = "POST /threads/t/runs/wait";

fn resume(graph: &str, value: Value) -> Value {
    json!({ "assistant_id": graph, "command": { "resume": value } })
}

fn id(values: &Value) -> &str {
    values["__interrupt__"][0]["id"].as_str().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn many_at_once_spend_it_once_and_it_is_recorded() {
    let storage = Storage::from(Memory::new());
    let api = Api::serving(graphs::server(storage.clone()).unwrap()).await;
    assert_eq!(api.wait("t", labelled("orders", "tea")).await["__interrupt__"][0]["value"], "Ship tea?");

    let answers = join_all((0..20).map(|_| api.call(WAIT, resume("orders", json!("yes"))))).await;
    let mut statuses: Vec<_> = answers.iter().map(|(status, _)| *status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [&[200][..], &[409; 19]].concat());
    assert_eq!(api.get("/threads/t").await["values"]["log"], json!(["shipped tea"]));
    let moments = storage.thread("t").history().timeline().await.unwrap().moments;
    let decisions: Vec<_> =
        moments.iter().flat_map(|it| &it.activity.decisions).map(|it| (&it.ruling, it.by.as_deref())).collect();
    assert_eq!(decisions, [(&Ruling::Approved, Some("local"))]);
}

#[tokio::test]
async fn one_that_names_an_interrupt_or_a_checkpoint_is_held_to_it() {
    let api = Api::start().await;
    let first = api.wait("t", run("strict", json!({ "left": 3 }), Null)).await;
    let at = |state: Value| json!({ "assistant_id": "strict", "command": { "resume": true }, "checkpoint": state["checkpoint"] });
    let at_first = at(api.get("/threads/t/state").await);

    api.refuses(WAIT, resume("strict", json!("yes")), 422, "only named decisions").await;
    api.refuses(WAIT, json!({ "assistant_id": "strict" }), 422, "only named decisions").await;
    assert_eq!(api.wait("t", resume("strict", json!({ id(&first): "yes" }))).await["left"], 2);
    api.refuses(WAIT, resume("strict", json!({ id(&first): "yes" })), 409, "not waiting").await;
    api.refuses(WAIT, at_first, 409, "moved on").await;
    assert_eq!(api.wait("t", at(api.get("/threads/t/state").await)).await["left"], 1);
}

#[tokio::test]
async fn a_bare_one_is_never_kept_for_later() {
    let api = Api::start().await;
    api.create("t", labelled("jobs", "hold")).await;
    api.refuses(WAIT, resume("jobs", json!("yes")), 409, "never kept").await;
    api.refuses(WAIT, json!({ "assistant_id": "jobs" }), 409, "busy").await;
    api.refuses(WAIT, json!({ "assistant_id": "jobs", "command": { "resume": 1 }, "after_seconds": 1 }), 422, "later")
        .await;
}

#[tokio::test]
async fn a_no_rejects_and_what_cannot_be_read_changes_nothing() {
    let api = Api::start().await;
    let paused = api.wait("t", labelled("orders", "tea")).await;
    for unread in [json!("maybe"), json!(0), json!({ "approved": true, "but": "half" })] {
        api.refuses(WAIT, resume("orders", unread), 422, "a gate reads").await;
    }
    api.refuses(WAIT, resume("orders", Null), 422, "no `resume`").await;
    assert_eq!(api.get("/threads/t/state").await["interrupts"][0]["id"], id(&paused));
    assert_eq!(api.wait("t", resume("orders", json!(false))).await["log"], json!([]));
    api.refuses(WAIT, json!({ "assistant_id": "orders" }), 409, "nothing to carry on").await;

    api.wait("t", labelled("orders", "tea")).await;
    let edit =
        |verdict| json!({ "assistant_id": "orders", "command": { "resume": verdict, "update": { "label": "rice" } } });
    api.refuses(WAIT, edit("no"), 422, "`update`").await;
    assert_eq!(api.wait("t", edit("yes")).await["log"], json!(["shipped rice"]));
}

#[tokio::test]
async fn new_input_or_a_replay_never_approves() {
    let api = Api::start().await;
    let old = api.wait("t", labelled("orders", "tea")).await;
    let checkpoint = api.get("/threads/t/state").await["checkpoint"].take();
    let new = api.wait("t", labelled("orders", "rice")).await;
    assert_eq!((&new["__interrupt__"][0]["value"], &new["log"]), (&json!("Ship rice?"), &json!([])));
    api.refuses(WAIT, resume("orders", json!({ id(&old): true })), 409, "not waiting").await;

    let replayed = api.wait("t", json!({ "assistant_id": "orders", "checkpoint": checkpoint })).await;
    assert_eq!((&replayed["__interrupt__"][0]["value"], &replayed["log"]), (&json!("Ship tea?"), &json!([])));
    assert_eq!(api.wait("t", json!({ "assistant_id": "orders" })).await["log"], json!(["shipped tea"]));
}

#[tokio::test]
async fn questions_take_answers_of_their_type() {
    let api = Api::start().await;
    api.wait("t", labelled("questions", "")).await;
    assert_eq!(api.wait("t", resume("questions", json!("many"))).await["__error__"]["error"], "InvalidAnswer");
    assert_eq!(api.wait("t", resume("questions", json!(3))).await["log"], json!(["3"]));

    let two = api.wait("t", labelled("questions", "two")).await;
    api.refuses(WAIT, resume("questions", json!(1)), 422, "several").await;
    let both = json!({ id(&two): 4, two["__interrupt__"][1]["id"].as_str().unwrap(): 2 });
    assert_eq!(api.wait("t", resume("questions", both)).await["log"], json!(["3", "42"]));
}

#[tokio::test]
async fn nothing_skips_a_doubt() {
    let api = Api::start().await;
    assert_eq!(api.wait("t", labelled("questions", "doubt")).await["__interrupt__"][0]["value"]["in_doubt"], "pay");
    for strategy in ["enqueue", "reject", "interrupt", "rollback"] {
        api.refuses(WAIT, run("questions", json!({}), json!({ "multitask_strategy": strategy })), 409, "in doubt")
            .await;
    }
    api.refuses(WAIT, resume("questions", json!("yes")), 422, "in doubt").await;
    assert_eq!(
        api.wait("t", resume("questions", json!({ "type": "happened", "value": 9 }))).await["log"],
        json!(["9"])
    );
}

#[tokio::test]
async fn signals_and_topics_wake_a_thread() {
    let api = Api::start().await;
    assert_eq!(api.wait("t", labelled("questions", "signal")).await["__interrupt__"][0]["value"]["signal"], "number");
    api.refuses(WAIT, resume("questions", json!(1)), 409, "signal").await;
    api.ok("POST /threads/t/signals/number", json!({ "message": 5 })).await;
    api.until("/threads/t", "/values/log", json!(["5"])).await;
    api.wait("t", labelled("questions", "topic")).await;
    assert_eq!(api.ok("POST /topics/numbers", json!({ "message": 6 })).await["reached"], json!(["t"]));
    api.until("/threads/t", "/values/log", json!(["5", "6"])).await;
}

#[tokio::test]
async fn a_server_with_no_graphs_lists_and_decides_the_librarys_threads() {
    let storage = Storage::from(Memory::new());
    let thread = graphs::shipping("orders", Gate::before()).unwrap().with_checkpointer(storage.clone()).thread("t");
    thread.invoke(Job::update().label("tea")).await.unwrap();
    let api = Api::serving(Server::new(storage)).await;

    let found =
        api.ok("POST /threads/search", json!({ "status": "interrupted", "metadata": { "graph_id": "orders" } })).await;
    assert_eq!(found[0]["values"]["label"], "tea");
    let approval = json!({ "decisions": [{ "type": "approve", "id": api.get("/threads/t/pause").await["id"] }] });
    assert_eq!(api.ok("POST /threads/t/decisions", approval.clone()).await, Null);
    api.refuses("POST /threads/t/decisions", approval, 409, "decided already").await;
    thread.recover().await.unwrap();
    assert_eq!(api.get("/threads/t/state").await["values"]["log"], json!(["shipped tea"]));
}

#[tokio::test]
async fn a_checkpoint_in_the_config_holds_a_resume_to_it_too() {
    let api = Api::start().await;
    let first = api.wait("t", run("orders", json!({ "left": 12 }), Null)).await;
    let mut stale = resume("orders", json!(true));
    stale["config"] = json!({ "configurable": api.get("/threads/t/state").await["checkpoint"] });
    api.ok("POST /threads/t/decisions", json!({ "decisions": [{ "type": "approve", "id": id(&first) }] })).await;
    api.until("/threads/t", "/status", json!("interrupted")).await;
    api.refuses(WAIT, stale, 409, "moved on").await;

    for _ in 0..11 {
        api.wait("t", resume("orders", json!(true))).await;
    }
    let history = api.ok("POST /threads/t/history", json!({ "limit": 100 })).await;
    let ids = history.as_array().unwrap().iter().map(|state| state["checkpoint"]["checkpoint_id"].as_str().unwrap());
    assert!(ids.rev().is_sorted(), "`useStream` compares them as text");
}

#[tokio::test]
async fn unread_signals_have_a_limit() {
    let storage = Storage::from(Memory::new());
    let api = Api::serving(graphs::server(storage.clone()).unwrap()).await;
    api.wait("t", labelled("orders", "tea")).await;
    for _ in 0..999 {
        storage.thread("t").signal(&throughline::Signal::new("unread"), 0).await.unwrap();
    }
    api.ok("POST /threads/t/signals/unread", Null).await;
    api.refuses("POST /threads/t/signals/unread", Null, 429, "1000").await;
}
