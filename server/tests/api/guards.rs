//! Who gets in, what they reach, and what is refused.

use std::net::SocketAddr;

use serde_json::Value::Null;
use serde_json::json;
use throughline_server::{ApiError, Caller};
use tokio::net::TcpListener;

use crate::harness::{Api, labelled, run, server};

#[tokio::test]
async fn other_sites_are_refused_unless_listed() {
    let api = Api::serving(server().allow_host("agents.test").allow_origin("https://app.test")).await;
    for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test:80"] {
        api.with("host", host).refuses("GET /ok", Null, 403, "allow_host").await;
    }
    for origin in ["https://other.test", "null", "http://app.test", "http://localhost.other.test"] {
        api.with("origin", origin).refuses("POST /threads", json!({}), 403, "allow_origin").await;
    }
    assert_eq!(api.ok("POST /threads/count", Null).await, 0);
    for (header, value) in [("host", "Agents.test:8443"), ("host", "[::1]:1"), ("origin", "http://localhost:3000")] {
        api.with(header, value).get("/info").await;
    }
    let answer = api.with("origin", "https://app.test").request("GET /info", &Null).send().await.unwrap();
    assert_eq!(answer.headers()["access-control-allow-origin"], "https://app.test");
}

#[tokio::test]
async fn every_documented_route_needs_the_key() {
    let api = Api::serving(server().api_key("sesame")).await;
    let document = api.with("authorization", "Bearer sesame").get("/openapi.json").await;
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() > 40 && document["components"]["schemas"]["RunRequest"]["properties"]["input"].is_object());
    for (path, methods) in paths.iter().filter(|(path, _)| *path != "/ok") {
        for method in methods.as_object().unwrap().keys() {
            let route = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            api.with("x-api-key", "sesam").refuses(&route, Null, 401, "API key").await;
            assert!(api.with("x-api-key", "sesame").call(&route, Null).await.0 < 500, "{route}");
        }
    }
    assert_eq!(api.get("/ok").await, json!({ "ok": true }));
    assert!(server().api_key("").start().await.is_err());
}

#[tokio::test]
async fn an_address_beyond_loopback_needs_a_key() {
    let refused = server().serve("0.0.0.0:0").await.unwrap_err();
    assert!(refused.to_string().contains("not loopback"), "{refused}");
}

#[tokio::test]
async fn the_router_can_be_nested_and_then_must_know_its_peer() {
    // The router alone keeps the worker going.
    let router = server().start().await.unwrap().router();
    let application = axum::Router::new().route("/", axum::routing::get(async || "1")).nest("/agents", router);
    let (blind, aware) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (blind_api, api) = (Api::at(&blind), Api::at(&aware));
    tokio::spawn(axum::serve(blind, application.clone()).into_future());
    tokio::spawn(axum::serve(aware, application.into_make_service_with_connect_info::<SocketAddr>()).into_future());

    blind_api.refuses("GET /agents/info", Null, 403, "api_key").await;
    assert_eq!(api.with("host", "other.test").get("/").await, 1);
    assert_eq!(api.ok("POST /agents/threads/t/runs/wait", labelled("jobs", "a")).await["log"], json!(["a:0"]));
}

#[tokio::test]
async fn an_owner_reaches_only_their_own() {
    let header = String::from("x-user");
    let hook = async move |request: axum::http::request::Parts| {
        let name = request.headers.get(&header).ok_or_else(|| ApiError::unauthorized("who?"))?;
        Ok(Caller::user(name.to_str().unwrap()))
    };
    let api = Api::serving(server().api_key("root").auth(hook)).await;
    let (ann, bob, root) = (api.with("x-user", "ann"), api.with("x-user", "bob"), api.with("x-api-key", "root"));
    api.refuses("GET /info", Null, 401, "who?").await;

    ann.ok("POST /threads", json!({ "thread_id": "draft", "metadata": { "owner": "bob" } })).await;
    let path = ann.create("t", labelled("orders", "tea")).await;
    ann.ok("PATCH /threads/t", json!({ "metadata": { "owner": "bob" } })).await;
    ann.ok("PUT /store/items", json!({ "namespace": ["notes"], "key": "k", "value": { "a": 1 } })).await;
    let assistant = ann.ok("POST /assistants", json!({ "graph_id": "jobs" })).await["assistant_id"].take();
    let cron =
        ann.ok("POST /runs/crons", json!({ "assistant_id": "jobs", "schedule": "0 0 1 1 *" })).await["cron_id"].take();

    let on_thread =
        ["GET ", "PATCH ", "DELETE ", "POST /copy", "GET /state", "POST /state", "POST /history", "GET /stream"];
    for route in on_thread.into_iter().chain(["GET /runs", "GET /pause", "POST /signals/x", "POST /runs/crons"]) {
        bob.refuses(&route.replacen(' ', " /threads/t", 1), Null, 404, "no thread").await;
    }
    for route in ["GET ", "DELETE ", "GET /join", "GET /stream", "POST /cancel"] {
        bob.refuses(&route.replacen(' ', &format!(" {path}"), 1), Null, 404, "no thread").await;
    }
    for thread in ["t", "draft"] {
        bob.refuses(&format!("POST /threads/{thread}/runs"), labelled("orders", "x"), 404, "no thread").await;
        bob.refuses("POST /threads", json!({ "thread_id": thread, "if_exists": "do_nothing" }), 404, "no thread").await;
    }
    bob.refuses("POST /threads/t/decisions", json!({ "decisions": [] }), 404, "no thread").await;
    bob.refuses(&format!("GET /assistants/{}", assistant.as_str().unwrap()), Null, 404, "no assistant").await;
    bob.refuses(&format!("DELETE /runs/crons/{}", cron.as_str().unwrap()), Null, 404, "no cron").await;
    bob.refuses("POST /topics/numbers", Null, 403, "admin").await;
    for search in [json!({}), json!({ "metadata": { "owner": "ann" } }), json!({ "ids": ["t", "draft"] })] {
        assert_eq!(bob.ok("POST /threads/search", search.clone()).await, json!([]));
        assert_eq!(ann.ok("POST /threads/count", search).await, 2);
    }
    bob.refuses("GET /metrics", Null, 403, "admin").await;
    assert_eq!(bob.ok("POST /threads/prune", json!({ "thread_ids": ["t"] })).await["pruned_count"], 0);
    assert_eq!(bob.ok("POST /store/items/search", Null).await["items"], json!([]));
    assert_eq!(root.get("/store/items?namespace=ann.notes&key=k").await["value"]["a"], 1);

    root.ok("PATCH /threads/draft", json!({ "metadata": { "owner": "bob" } })).await;
    for (api, count) in [(ann, 1), (bob, 1), (root, 2)] {
        assert_eq!(api.ok("POST /threads/count", Null).await, count);
    }
}

#[tokio::test]
async fn what_the_server_lacks_is_an_error_that_names_it() {
    let api = Api::serving(server().ignore_config("user_id")).await;
    let lacking = [
        (json!({ "webhook": "/done" }), "webhook"),
        (json!({ "interrupt_before": ["work"] }), "interrupt_before"),
        (json!({ "stream_mode": ["values", "events"] }), "events"),
        (json!({ "multitask_strategy": "merge" }), "merge"),
        (json!({ "config": { "recursion_limit": 0 } }), "recursion_limit"),
        (json!({ "config": { "configurable": { "model": "large" } } }), "model"),
        (json!({ "input": null, "command": { "goto": "work" } }), "goto"),
        (json!({ "after_seconds": -1 }), "after_seconds"),
    ];
    for (rest, name) in lacking {
        api.refuses("POST /runs/wait", run("jobs", json!({}), rest), 422, name).await;
    }
    api.refuses("POST /runs/wait", run("jobs", json!({ "lable": "a" }), Null), 400, "`lable`").await;
    api.refuses("POST /runs/wait", run("jobs", json!({ "left": "a" }), Null), 400, "`left`").await;
    api.refuses("POST /runs/wait", run("chat", json!({ "plan": {} }), Null), 422, "`plan`").await;
    api.refuses("POST /threads", json!({ "ttl": { "ttl": 5 } }), 422, "ttl").await;
    api.refuses("POST /threads/t/commands", Null, 404, "does not support").await;
    api.refuses("PATCH /threads/t/state", Null, 405, "does not support").await;
    api.refuses("POST /threads/search", json!({ "limit": 1001 }), 422, "limit").await;
    api.refuses("POST /threads", json!({ "metadata": { "a": "x".repeat(70_000) } }), 422, "limit").await;
    api.refuses("POST /threads", json!("x".repeat(16 << 20)), 413, "limit").await;

    let context = json!({ "context": { "label": "set", "user_id": 7 } });
    assert_eq!(api.ok("POST /runs/wait", run("jobs", json!({}), context)).await["log"], json!(["set:0"]));
    let metrics = api.request("GET /metrics", &Null).send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains("throughline_runs_accepted_total{graph=\"jobs\"} 1\n"), "{metrics}");
}

#[tokio::test]
async fn a_run_is_never_less_durable_than_it_asks() {
    use throughline::prelude::*;
    let lax = StateGraph::<crate::graphs::Job>::new("lax").add_node("work", async || Ok(())).add_edge(START, "work");
    let api = Api::serving(server().graph(&lax.compile().unwrap().with_durability(Durability::WriteBehind))).await;
    let asking = |graph, durability| run(graph, json!({}), json!({ "durability": durability }));
    api.refuses("POST /runs/wait", asking("lax", "sync"), 422, "durability").await;
    for (graph, durability) in [("lax", "async"), ("jobs", "sync"), ("jobs", "exit")] {
        assert_eq!(api.ok("POST /runs/wait", asking(graph, durability)).await["left"], 0);
    }
}
