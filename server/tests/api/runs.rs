//! Queues, cancels, delays and shutdown.

use futures_util::future::join_all;
use serde_json::Value::Null;
use serde_json::json;
use throughline::{Memory, Storage};

use crate::graphs;
use crate::harness::{Api, labelled, run, server};

#[tokio::test]
async fn a_queue_goes_on_past_a_cancel_and_a_failure() {
    let api = Api::start().await;
    let mut runs = Vec::new();
    for label in ["hold", "dropped", "fail", "nap", "last"] {
        runs.push(api.create("t", labelled("jobs", label)).await);
    }
    api.ok("PATCH /threads/t", json!({ "metadata": { "team": "blue" } })).await;
    api.ok(&format!("POST {}/cancel?wait=1", runs[1]), Null).await;
    assert_eq!(api.get(&format!("{}/join", runs[1])).await["log"], json!([]));
    assert_eq!(api.get(&runs[0]).await["status"], "running");
    api.refuses(&format!("DELETE {}", runs[0]), Null, 409, "cancel it first").await;
    api.ok(&format!("POST {}/cancel", runs[0]), Null).await;

    assert_eq!(api.get(&format!("{}/join", runs[4])).await["log"], json!(["nap:0", "last:0"]));
    assert_eq!(api.get(&format!("{}/join", runs[3])).await["log"], json!(["nap:0"]));
    assert!(api.get(&format!("{}/join", runs[2])).await["__error__"]["message"].to_string().contains("out of paper"));
    api.refuses(&format!("POST {}/cancel", runs[4]), Null, 409, "ended already").await;
    api.ok(&format!("DELETE {}", runs[3]), Null).await;
    let statuses = ["success", "error", "interrupted", "interrupted"].map(|status| json!({ "status": status }));
    assert_eq!(api.get("/threads/t/runs?select=status").await, json!(statuses));
    assert_eq!(api.ok("POST /threads/count", json!({ "metadata": { "team": "blue" } })).await, 1);
}

#[tokio::test]
async fn a_queue_has_a_limit() {
    let api = Api::start().await;
    for _ in 0..=100 {
        api.create("t", labelled("jobs", "hold")).await;
    }
    api.refuses("POST /threads/t/runs", labelled("jobs", "more"), 429, "100").await;
    api.ok("POST /runs/cancel", json!({ "status": "all" })).await;
    api.until("/threads/t", "/status", json!("idle")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn rivals_for_one_thread_all_run_once() {
    let api = Api::start().await;
    let ends = join_all((0..40).map(async |nth| (nth, api.wait("t", labelled("jobs", &nth.to_string())).await))).await;
    for (nth, values) in ends {
        assert_eq!(values["log"].as_array().unwrap().last().unwrap(), &json!(format!("{nth}:0")));
    }
    assert_eq!(api.get("/threads/t").await["values"]["log"].as_array().unwrap().len(), 40);
}

#[tokio::test]
async fn a_cancel_can_roll_back() {
    let api = Api::start().await;
    api.wait("t", labelled("jobs", "kept")).await;
    let path = api.create("t", run("jobs", json!({ "label": "hold", "left": 2 }), Null)).await;
    api.until("/threads/t", "/values/left", json!(1)).await;
    api.ok(&format!("POST {path}/cancel?action=rollback"), Null).await;
    assert_eq!(api.get("/threads/t").await["values"]["log"], json!(["kept:0"]));
}

#[tokio::test]
async fn runs_past_the_concurrency_wait_on_disk() {
    let api = Api::serving(server().concurrency(1)).await;
    api.create("first", labelled("jobs", "hold")).await;
    let second = api.create("second", labelled("jobs", "b")).await;
    let rival = run("jobs", json!({}), json!({ "multitask_strategy": "reject" }));
    api.refuses("POST /threads/second/runs", rival, 409, "busy").await;
    api.refuses("POST /threads/second/state", json!({ "values": { "label": "c" } }), 409, "busy").await;
    assert_eq!(api.get("/threads/second").await["values"]["log"], json!([]));
    api.release("hold").await;
    assert_eq!(api.get(&format!("{second}/join")).await["log"], json!(["b:0"]));
}

#[tokio::test]
async fn a_delayed_run_can_be_cancelled_or_refused() {
    let api = Api::start().await;
    let later = |seconds: f64| {
        run("jobs", json!({ "label": "a" }), json!({ "after_seconds": seconds, "multitask_strategy": "reject" }))
    };
    let distant = api.create("t", later(3_600.0)).await;
    assert_eq!(api.get(&distant).await["status"], "pending");
    api.ok(&format!("POST {distant}/cancel"), Null).await;
    assert_eq!(api.get(&distant).await["status"], "interrupted");

    api.create("t", labelled("jobs", "hold")).await;
    let refused = api.create("t", later(0.01)).await;
    assert!(api.get(&format!("{refused}/join")).await["__error__"]["message"].to_string().contains("busy"));
    assert_eq!(api.get(&refused).await["status"], "error");
}

#[tokio::test]
async fn a_shutdown_finishes_the_step_and_hands_the_run_over() {
    let storage = Storage::from(Memory::new());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (old, (stop, stopped)) = (Api::at(&listener), tokio::sync::oneshot::channel());
    let serving =
        tokio::spawn(graphs::server(storage.clone()).unwrap().serve_on(listener, async { _ = stopped.await }));
    let path = old.create("t", run("jobs", json!({ "left": 900 }), Null)).await;
    stop.send(()).unwrap();
    serving.await.unwrap().unwrap();
    assert_ne!(storage.thread("t").status().await.unwrap(), throughline::Status::Running);

    let new = Api::serving(graphs::server(storage).unwrap()).await;
    assert_eq!(new.get(&format!("{path}/join")).await["log"].as_array().unwrap().len(), 900);
    assert_eq!(new.get(&path).await["status"], "success");
}
