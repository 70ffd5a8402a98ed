//! Searches and histories that take more than one read.

use std::time::Duration;

use serde_json::{Value, json};
use throughline::prelude::*;

use crate::graphs::Job;
use crate::harness::{Api, labelled, run};

fn sleeper() -> Graph<Job> {
    let sleep = async |_: Arc<Job>, ctx: Ctx| ctx.sleep("night", Duration::from_hours(8)).await;
    StateGraph::<Job>::new("sleeper").add_node("sleep", sleep).add_edge(START, "sleep").compile().unwrap()
}

fn each(page: &Value, pointer: &str) -> Vec<Value> {
    page.as_array().unwrap().iter().map(|item| item.pointer(pointer).unwrap().clone()).collect()
}

#[tokio::test]
async fn a_search_finds_the_few_that_match_among_many() {
    let api = Api::start().await;
    for nth in 0..300 {
        api.wait(&format!("{nth:03}"), labelled("jobs", if nth % 70 == 0 { "rare" } else { "common" })).await;
        if nth % 100 == 0 {
            api.ok("POST /threads", json!({ "metadata": { "kind": "draft" } })).await;
            api.ok("POST /runs/wait", labelled("jobs", "rare")).await;
        }
    }
    let rare = json!({ "values": { "label": "rare" }, "offset": 1, "limit": 9 });
    assert_eq!(each(&api.ok("POST /threads/search", rare.clone()).await, "/thread_id"), ["210", "140", "070", "000"]);
    assert_eq!(api.ok("POST /threads/count", rare).await, 5);
    assert_eq!(api.ok("POST /threads/count", Value::Null).await, 303);

    for _ in 0..80 {
        api.ok("POST /threads", Value::Null).await;
    }
    assert_eq!(api.ok("POST /threads/count", Value::Null).await, 383);
    let drafts = api.ok("POST /threads/search", json!({ "metadata": { "kind": "draft" } })).await;
    assert_eq!(each(&drafts, "/values"), [json!({}), json!({}), json!({})]);
    let page = async |offset, limit| {
        api.ok("POST /threads/search", json!({ "offset": offset, "limit": limit, "select": ["thread_id"] })).await
    };
    let all = page(0, 1_000).await;
    assert_eq!(all.as_array().unwrap().len(), 383);
    for offset in [0, 75, 200] {
        assert_eq!(page(offset, 10).await.as_array().unwrap(), &all.as_array().unwrap()[offset..offset + 10]);
    }
}

#[tokio::test]
async fn a_filtered_history_is_the_whole_one_filtered() {
    let api = Api::start().await;
    for left in [3, 300, 70, 2] {
        api.wait("t", run("jobs", json!({ "label": "x".repeat(40), "left": left }), Value::Null)).await;
    }
    let history = async |query| api.ok("POST /threads/t/history", query).await.as_array().unwrap().clone();
    let all = history(json!({ "limit": 1_000 })).await;
    assert_eq!((all.len(), &history(json!({ "limit": 5 })).await[..]), (379, &all[..5]));
    let inputs: Vec<_> = all.iter().filter(|state| state["metadata"]["source"] == "input").cloned().collect();
    assert_eq!(history(json!({ "metadata": { "source": "input" } })).await, inputs);
    let middle = json!({ "metadata": { "source": "input" }, "before": inputs[0]["checkpoint"], "limit": 2 });
    assert_eq!(history(middle).await, inputs[1..3]);
    assert!(history(json!({ "metadata": { "source": "fork" } })).await.is_empty());

    let path = format!("/threads/t/state/{}", all[2]["checkpoint"]["checkpoint_id"].as_str().unwrap());
    assert_eq!(api.get(&path).await, all[2]);
    assert_eq!(api.get(&format!("{path}?select=values")).await, json!({ "values": all[2]["values"] }));
    assert_eq!(
        api.get(&format!("{path}?select=next,values.left")).await,
        json!({ "next": ["work"], "values": { "left": 2 } })
    );
    assert_eq!(api.call("GET /threads/t/state/2.99", Value::Null).await.0, 404);
}

#[tokio::test]
async fn a_thread_that_sleeps_is_busy_and_one_at_a_gate_is_not() {
    let storage = Storage::from(Memory::new());
    let api = Api::serving(crate::graphs::server(storage.clone()).unwrap().graph(&sleeper())).await;
    api.wait("gated", labelled("orders", "tea")).await;
    api.create("asleep", labelled("sleeper", "")).await;
    while storage.thread("asleep").status().await.unwrap() != Status::Paused {
        tokio::task::yield_now().await;
    }
    for (status, thread) in [("busy", "asleep"), ("interrupted", "gated")] {
        assert_eq!(each(&api.ok("POST /threads/search", json!({ "status": status })).await, "/thread_id"), [thread]);
    }
}

#[tokio::test]
async fn a_join_gives_what_its_own_run_left() {
    let (api, mut runs) = (Api::start().await, Vec::new());
    for (label, left) in [("long", 200), ("fail", 1), ("short", 1)] {
        let run = api.create("t", run("jobs", json!({ "label": label, "left": left }), Value::Null)).await;
        runs.push((api.get(&format!("{run}/join")).await, run));
        api.ok("POST /threads/t/state", json!({ "values": { "label": "edited" } })).await;
        for (outcome, run) in &runs {
            assert_eq!(&api.get(&format!("{run}/join")).await, outcome);
        }
    }
    assert_eq!((&runs[0].0["label"], &runs[1].0["__error__"]["error"]), (&json!("long"), &json!("RunFailed")));
}
