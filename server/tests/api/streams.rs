//! Events: their order, their ids, and readers who come back or fall behind.

use futures_util::future::join_all;
use serde_json::Value::Null;
use serde_json::{Value, json};
use throughline::{Memory, Storage};

use crate::graphs;
use crate::harness::{Api, Event, run};

const STREAM: &str = "POST /threads/t/runs/stream";

fn modes(modes: &[&str]) -> Value {
    json!({ "stream_mode": modes, "stream_subgraphs": true })
}

fn names(events: &[Event]) -> String {
    Vec::from_iter(events.iter().map(|event| event.name.split(':').next().unwrap())).join(" ")
}

#[tokio::test]
async fn a_reader_can_come_back_after_any_event() {
    let storage = Storage::from(Memory::new());
    let api = Api::serving(graphs::server(storage.clone()).unwrap()).await;
    let other = Api::serving(graphs::server(storage).unwrap()).await;
    let all = modes(&["values", "updates", "custom", "messages-tuple", "messages", "tasks", "checkpoints", "debug"]);
    let inputs = [
        ("jobs", json!({ "left": 3 })),
        ("nested", json!({ "left": 2 })),
        ("orders", json!({})),
        ("chat", json!({ "messages": "hi" })),
    ];
    for (graph, input) in inputs {
        let stream = api.open(&format!("POST /threads/{graph}/runs/stream"), run(graph, input, all.clone())).await;
        let (route, events) = (format!("GET {}/stream", stream.run), stream.rest().await);
        assert!(events.len() > 6 && events.is_sorted_by(|a, b| a.id < b.id), "{events:#?}");
        for (nth, event) in events.iter().enumerate() {
            assert_eq!(api.with("last-event-id", &event.id).open(&route, Null).await.rest().await, events[nth + 1..]);
        }
        let stored = |all: Vec<Event>| {
            Vec::from_iter(all.into_iter().filter(|it| !it.name.starts_with(['c', 'm']) || it.name == "checkpoints"))
        };
        assert_eq!(stored(other.open(&route, Null).await.rest().await), stored(events));
    }
}

#[tokio::test]
async fn events_come_in_the_order_of_what_happened() {
    let api = Api::start().await;
    let wanted = modes(&["values", "updates", "custom"]);
    let events = api.open(STREAM, run("nested", json!({ "left": 1 }), wanted.clone())).await.rest().await;
    assert_eq!(names(&events), "metadata values values|inner custom|inner updates|inner values|inner updates values");
    assert_eq!(events[6].data, json!({ "inner": { "log": [":1"] } }));

    let events = api.open("POST /runs/stream", run("jobs", json!({ "label": "fail" }), wanted)).await.rest().await;
    assert_eq!(names(&events), "metadata values custom error");
}

#[tokio::test]
async fn a_threads_stream_spans_its_runs() {
    let api = Api::start().await;
    api.ok("POST /threads", json!({ "thread_id": "t" })).await;
    let (mut stream, mut events) = (api.open("GET /threads/t/stream", Null).await, Vec::new());
    for _ in 0..2 {
        api.wait("t", run("jobs", json!({}), Null)).await;
    }
    while events.len() < 12 {
        events.extend(stream.next().await);
    }
    assert_eq!(names(&events), ["metadata values custom updates values metadata"; 2].join(" "));
    let answer = api.request("GET /threads/t/stream", &Null).send().await.unwrap();
    assert_eq!(answer.headers()["location"], "/threads/t/stream?stream_mode=run_modes");
    for (nth, event) in events[..11].iter().enumerate() {
        let mut again = api.with("last-event-id", &event.id).open("GET /threads/t/stream", Null).await;
        assert_eq!(again.next().await.as_ref(), events.get(nth + 1));
    }
}

#[tokio::test]
async fn a_client_that_goes_cancels_only_if_it_asked_to() {
    let api = Api::start().await;
    for (choice, status) in [("cancel", "interrupted"), ("continue", "success")] {
        let body = run("jobs", json!({ "label": format!("hold {choice}") }), json!({ "on_disconnect": choice }));
        let path = api.open(STREAM, body).await.run;
        api.release("hold continue").await;
        api.until(&path, "/status", json!(status)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_who_stalls_is_told_and_one_who_reads_misses_nothing() {
    let api = Api::start().await;
    let loud = run("jobs", json!({ "chatter": [400, 100_000] }), modes(&["custom"]));
    let stalled = api.open(STREAM, loud.clone()).await;
    let read = api.open("POST /runs/stream", loud).await.rest().await;
    assert!(read[2..].iter().map(|event| event.data[0].as_u64()).eq((0..400).map(Some)));

    api.until(&stalled.run, "/status", json!("success")).await;
    assert_eq!(stalled.rest().await.pop().unwrap().data["error"], "StreamLagged");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_streams_at_once_lose_no_event() {
    let folder = tempfile::tempdir().unwrap();
    let database = throughline_checkpoint::open(folder.path().join("runs.db").to_str().unwrap()).await.unwrap();
    let api = Api::serving(graphs::server(database).unwrap()).await;
    let body = run("jobs", json!({ "label": "hold", "left": 3 }), modes(&["values", "updates", "custom"]));
    // No run can end before the release, so all are open together.
    let streams = join_all((0..1_000).map(|_| api.open("POST /runs/stream", body.clone()))).await;
    api.release("hold").await;
    for events in join_all(streams.into_iter().map(|stream| stream.rest())).await {
        assert_eq!(names(&events), format!("metadata values{}", " custom updates values".repeat(3)));
        assert_eq!(events[10].data["log"], json!(["hold:3", "hold:2", "hold:1"]));
    }
}

#[tokio::test]
async fn a_new_thread_under_an_old_id_gets_none_of_the_old_ones_events() {
    let storage = Storage::from(Memory::new());
    let api = Api::serving(graphs::server(storage.clone()).unwrap()).await;
    let other = Api::serving(graphs::server(storage.clone()).unwrap()).await;
    let job = |left: u32| run("jobs", json!({ "left": left }), modes(&["custom"]));
    api.wait("t", job(1)).await;
    let mut tail = storage.thread("t").tail(1);
    tail.fetch().await.unwrap();

    other.ok("DELETE /threads/t", Null).await;
    let path = other.create("t", job(9)).await;
    other.get(&format!("{path}/join")).await;
    assert_eq!(names(&api.open(&format!("GET {path}/stream"), Null).await.rest().await), "metadata");
    assert_eq!(tail.fetch().await.unwrap_err().kind(), throughline::ErrorKind::UnknownThread);
}

#[tokio::test]
async fn half_a_reply_is_taken_back_by_a_server_that_sends_it_whole() {
    let storage = Storage::from(Memory::new());
    let api = Api::serving(graphs::server(storage.clone()).unwrap()).await;
    let other = Api::serving(graphs::server(storage).unwrap()).await;
    let stream = api.open(STREAM, run("chat", json!({ "messages": "hi" }), modes(&["messages-tuple"]))).await;
    let (route, first) = (format!("GET {}/stream", stream.run), stream.rest().await.remove(1));

    let rest = other.with("last-event-id", &first.id).open(&route, Null).await.rest().await;
    let messages = rest.iter().map(|event| ["type", "id", "content"].map(|key| event.data[0][key].clone()));
    let id = &first.data[0]["id"];
    assert_eq!(json!(Vec::from_iter(messages)), json!([["remove", id, ""], ["ai", id, "You said hi"]]));
}
