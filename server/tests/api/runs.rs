//! Queues, cancels, delays and shutdown.

use futures_util::future::join_all;
use serde_json::Value::Null;
use serde_json::json;
use throughline::{Memory, START, State, StateGraph, Storage};

use crate::graphs::{self, Job};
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
async fn a_stateless_run_that_never_starts_leaves_nothing() {
    let storage = Storage::from(Memory::new());
    let (api, mut runs) = (Api::serving(graphs::server(storage.clone()).unwrap()).await, Vec::new());
    for _ in 0..3 {
        let made = api.ok("POST /runs", run("jobs", json!({}), json!({ "after_seconds": 3_600 }))).await;
        runs.push(format!("/threads/{0}/runs/{0}", made["run_id"].as_str().unwrap()));
    }
    api.ok(&format!("POST {}/cancel?reason=taken", runs[0]), Null).await;
    // The wall clock cannot be moved on, so the cancel is moved back.
    let rows = |space| storage.rows::<serde_json::Value>(space);
    let agenda = rows("throughline.server.agenda");
    for (key, mut row) in agenda.scan("run/").all().await.unwrap() {
        row.pointer_mut("/run/ticket/closed/1").into_iter().for_each(|at| *at = 0.into());
        agenda.write([(key, Some(&row))]).await.unwrap();
    }
    api.ok(&format!("POST {}/cancel", runs[1]), Null).await;

    tokio::time::pause();
    tokio::time::sleep(std::time::Duration::from_secs(70)).await;
    tokio::time::resume();
    assert_eq!(agenda.scan("run/").all().await.unwrap().len(), 2);
    assert_eq!(rows("throughline.server.drafts").scan("id/").all().await.unwrap().len(), 2);
    assert_eq!(api.call(&format!("GET {}", runs[0]), Null).await.0, 404);
    assert_eq!(api.get(&runs[1]).await.get("cancel_reason"), Some(&Null));
    assert_eq!(api.get(&runs[2]).await["status"], "pending");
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

#[tokio::test]
async fn a_recursion_limit_caps_each_run_wherever_it_waits() {
    let api = Api::serving(server().concurrency(1)).await;
    let limited =
        |input, limit: u32| run("jobs", input, json!({ "config": { "recursion_limit": limit, "callbacks": [] } }));
    assert_eq!(api.wait("t", limited(json!({ "left": 3 }), 3)).await["left"], 0);

    api.create("other", labelled("jobs", "hold")).await;
    let path = api.create("t", limited(json!({ "left": 9 }), 3)).await;
    api.release("hold").await;
    assert!(api.get(&format!("{path}/join")).await["__error__"]["message"].to_string().contains("limit of 3 steps"));
    api.wait("t", limited(Null, 2)).await;
    assert_eq!(api.get("/threads/t").await["values"]["left"], 4);
    assert_eq!(api.wait("t", run("jobs", Null, Null)).await["left"], 0);
}

#[tokio::test]
async fn a_rollback_of_a_resume_keeps_the_run_before_it() {
    let api = Api::start().await;
    let approve = json!({ "assistant_id": "orders", "command": { "resume": true, "update": { "label": "stuck" } } });
    api.wait("t", labelled("orders", "tea")).await;
    let path = api.create("t", approve.clone()).await;
    api.ok(&format!("POST {path}/cancel?action=rollback"), Null).await;
    assert_eq!(api.get("/threads/t/state").await["interrupts"][0]["value"], "Ship tea?");

    api.create("t", approve).await;
    let next = api.wait("t", run("orders", json!({}), json!({ "multitask_strategy": "rollback" }))).await;
    assert_eq!(next["__interrupt__"][0]["value"], "Ship tea?");
}

#[tokio::test]
async fn delayed_runs_give_way_to_a_later_rollback_and_do_not_pile_up() {
    let api = Api::start().await;
    let later =
        |seconds: f64| run("jobs", json!({}), json!({ "after_seconds": seconds, "multitask_strategy": "rollback" }));
    for _ in 0..110 {
        api.create("t", later(3_600.0)).await;
    }
    let path = api.create("t", later(0.01)).await;
    assert_eq!(api.get(&format!("{path}/join")).await["log"], json!([":0"]));
    assert_eq!(api.get("/threads/t/runs?status=pending").await, json!([]));
    assert_eq!(api.get("/threads/t/runs?status=interrupted&limit=1000").await.as_array().unwrap().len(), 101);
}

#[tokio::test]
async fn a_search_pages_through_threads_that_have_run_and_those_that_have_not() {
    let api = Api::start().await;
    api.create("busy", labelled("jobs", "hold")).await;
    for nth in 0..450 {
        api.ok("POST /threads", json!({ "thread_id": nth.to_string(), "metadata": { "first": nth == 0 } })).await;
        if nth % 100 == 50 {
            api.wait(&nth.to_string(), labelled("jobs", "")).await;
        }
    }
    let found = async |mut search: serde_json::Value| {
        search["select"] = json!(["thread_id"]);
        api.ok("POST /threads/search", search).await.as_array().unwrap().clone()
    };
    let all = found(json!({ "limit": 1000 })).await;
    assert_eq!(all.len(), 451);
    for offset in [0, 199, 448] {
        assert_eq!(found(json!({ "limit": 3, "offset": offset })).await, all[offset..offset + 3]);
    }
    assert_eq!(found(json!({ "metadata": { "first": true } })).await, [json!({ "thread_id": "0" })]);
    assert_eq!(found(json!({ "status": "busy" })).await, [json!({ "thread_id": "busy" })]);
}

#[tokio::test]
async fn a_queue_goes_on_past_input_that_cannot_start() {
    let gate = std::sync::Arc::new(tokio::sync::Semaphore::new(0));
    let opened = gate.clone();
    let work = move || {
        let gate = gate.clone();
        async move { Ok(gate.acquire().await.map(|_| Job::update())?) }
    };
    let route = |job: &Job| if job.label == "astray" { "nowhere" } else { "work" };
    let picky = StateGraph::<Job>::new("picky").add_node("work", work).add_conditional_edges(START, ["work"], route);
    let api = Api::serving(server().graph(&picky.compile().unwrap())).await;
    let mut runs = Vec::new();
    for label in ["first", "astray", "last"] {
        runs.push(api.create("t", labelled("picky", label)).await);
    }
    opened.add_permits(1);
    api.until(&runs[2], "/status", json!("success")).await;
    assert_eq!(api.get(&format!("{}/join", runs[1])).await["__error__"]["error"], "RunFailed");
}
