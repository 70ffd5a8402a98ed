//! The HTTP node and tools, against servers on loopback.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::prelude::*;
use throughline_nodes::*;
use wiremock::matchers::{any, path};
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::shelf::*;

#[derive(State, Clone, Debug, Default, Serialize, Deserialize)]
struct Call {
    text: String,
    response: Option<HttpResponse>,
}

async fn server(routes: impl IntoIterator<Item = (&'static str, ResponseTemplate)>) -> MockServer {
    let server = MockServer::builder().start().await;
    for (route, response) in routes {
        Mock::given(path(route)).respond_with(response).mount(&server).await;
    }
    server
}

fn status(status: u16) -> ResponseTemplate {
    ResponseTemplate::new(status)
}

fn redirect(code: u16, to: &str) -> ResponseTemplate {
    status(code).insert_header("location", to)
}

async fn seen(server: &MockServer) -> Vec<wiremock::Request> {
    server.received_requests().await.unwrap()
}

/// A thread whose one node sends the request, and tries twice.
fn calling(http: &Http, request: impl Fn(&Call) -> HttpRequest + Send + Sync + 'static) -> Thread<Call> {
    let retry = Retry::attempts(2).backoff(Duration::ZERO, Duration::ZERO);
    let graph = StateGraph::<Call>::new("calls")
        .add_node("call", http.node(request, |response| Ok(Call::update().response(Some(response)))))
        .add_edge(START, "call")
        .policy("call", Policy::new().retry(retry));
    graph.compile().unwrap().with_checkpointer(Memory::new()).thread("t")
}

async fn send(http: &Http, request: HttpRequest) -> Result<HttpResponse, HttpError> {
    match calling(http, move |_| request.clone()).invoke(Call::default()).await {
        Ok(outcome) => Ok(outcome.done().expect("the call is in doubt").response.unwrap()),
        Err(error) => Err(error.find::<HttpError>().unwrap().clone()),
    }
}

async fn get(http: &Http, url: &str) -> Result<Value, String> {
    http.tools()[0].call_unrecorded("key", &json!({ "url": url })).await.map_err(|error| error.to_string())
}

#[tokio::test]
async fn the_states_text_stays_text_in_a_request() {
    let api = MockServer::builder().start().await;
    Mock::given(any()).respond_with(status(201).set_body_json(json!({ "id": 7 }))).mount(&api).await;
    let (http, url) = (Http::new([api.uri()]).unwrap(), format!("{}/orders/", api.uri()));
    let post = move |call: &Call| HttpRequest::post(&url).segment(&call.text).query("q", &call.text).json(&call.text);
    let thread = calling(&http, post);

    let call = thread.invoke(Call::update().text("../%2e?b=c&d#")).await.unwrap().done().unwrap();
    assert_eq!(call.response.unwrap().json::<Value>().unwrap()["id"], 7);
    let request = seen(&api).await.remove(0);
    assert_eq!(request.url.path(), "/orders/..%2F%252e%3Fb=c&d%23");
    assert_eq!(Vec::from_iter(request.url.query_pairs()), [("q".into(), "../%2e?b=c&d#".into())]);
    assert_eq!(request.body_json::<String>().unwrap(), "../%2e?b=c&d#");

    for segment in ["", "..", ".\n."] {
        let refused = send(&http, HttpRequest::new("delete", api.uri()).segment(segment)).await;
        std::assert_matches!(refused, Err(HttpError::Invalid(_)));
    }
}

#[tokio::test]
async fn a_recorded_response_is_not_fetched_again_and_keeps_its_bytes() {
    let latin =
        status(200).set_body_raw(*b"caf\xe9", "text/plain; charset=ISO-8859-1").insert_header("set-cookie", "a");
    let api = server([("/", latin)]).await;
    let (http, url) = (Http::new([api.uri()]).unwrap(), api.uri());
    let node = async move |_: Arc<Call>, ctx: Ctx| {
        let response = http.send(&ctx, "fetch", HttpRequest::get(&url)).await?;
        Ok(Call::update().text(ctx.ask::<String>("title", ()).await?).response(Some(response)))
    };
    let graph = StateGraph::<Call>::new("calls").add_node("call", node).add_edge(START, "call").compile().unwrap();
    let thread = graph.with_checkpointer(Memory::new()).thread("t");

    let paused = thread.invoke(Call::default()).await.unwrap().paused().unwrap();
    let response = thread.resume(Decision::answer(paused.id(), "x")).await.unwrap().done().unwrap().response.unwrap();
    assert_eq!((response.bytes(), &*response.text()), (&b"caf\xe9"[..], "café"));
    assert_eq!((response.header("Set-Cookie"), seen(&api).await.len()), (None, 1));
}

#[tokio::test]
async fn a_change_that_may_have_happened_waits_for_a_person() {
    let slow = status(200).set_delay(Duration::from_secs(600));
    let api =
        server([("/gateway", status(502)), ("/slow", slow), ("/big", status(200).set_body_string("12345"))]).await;
    let http = Http::new([api.uri()]).unwrap().with_max_body_bytes(4);
    let hasty = http.clone().with_timeout(Duration::from_millis(200));
    for (http, route, problem) in [(&http, "gateway", "502"), (&hasty, "slow", "200ms"), (&http, "big", "4 bytes")] {
        let request = HttpRequest::post(api.uri()).segment(route);
        let thread = calling(http, move |_| request.clone());
        let paused = thread.invoke(Call::default()).await.unwrap().paused().unwrap();
        let doubt = &paused.doubts()[0];
        assert!(doubt.problem.as_ref().unwrap().contains(problem), "{doubt:?}");

        let given = HttpResponse::new(201, "made");
        let call = thread.resume(Decision::happened(paused.id(), &given)).await.unwrap().done().unwrap();
        assert_eq!(call.response, Some(given));
        let sent = seen(&api).await.into_iter().filter(|it| it.headers["idempotency-key"] == doubt.idempotency_key);
        assert!(route == "slow" || sent.count() == 1);
    }
}

#[tokio::test]
async fn a_change_that_was_refused_or_is_idempotent_is_retried_under_one_key() {
    for code in [429, 503] {
        let api = server([("/", status(code).set_body_string("try\nlater"))]).await;
        let http = Http::new([api.uri()]).unwrap();
        let http = if code == 503 { http.idempotent() } else { http };
        let error = send(&http, HttpRequest::post(api.uri())).await.unwrap_err();
        assert_eq!(error.to_string(), format!("{} answered {code}: try later", api.uri()));
        let [first, second] = &seen(&api).await[..] else { panic!("it was not sent twice") };
        assert_eq!(first.headers["idempotency-key"], second.headers["idempotency-key"]);

        assert_eq!(send(&http, HttpRequest::post(api.uri()).accept_status(code)).await.unwrap().status(), code);
        assert_ne!(seen(&api).await[2].headers["idempotency-key"], first.headers["idempotency-key"]);
    }
}

#[tokio::test]
async fn a_change_that_made_no_connection_is_in_no_doubt() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let error = send(&Http::new([&url]).unwrap(), HttpRequest::post(&url).query("key", "hunter2")).await.unwrap_err();
    assert!(matches!(error, HttpError::Unreachable { .. }) && !format!("{error:?}").contains("hunter2"), "{error:?}");
}

#[tokio::test]
async fn only_a_listed_scheme_host_and_port_is_reached() {
    let other = server([("/", status(200))]).await;
    let api =
        server([("/", status(200)), ("/away", redirect(302, &other.uri())), ("/loop", redirect(302, "loop"))]).await;
    let (port, other_port) = (api.address().port(), other.address().port());
    let http = Http::new([format!("HTTP://LocalHost:{port}/")]).unwrap();

    assert_eq!(get(&http, &format!("http://LOCALHOST:{port}")).await.unwrap()["status"], 200);
    for (url, why) in [
        (format!("http://localhost:{other_port}"), "not a listed host"),
        (format!("http://127.0.0.1:{port}"), "not a listed host"),
        (format!("https://localhost:{port}"), "not a listed host"),
        (format!("http://localhost:{port}/away"), "not a listed host"),
        (format!("http://localhost:{port}@localhost:{other_port}"), "user name"),
        (format!("ftp://localhost:{port}"), "must start with http"),
        (format!("http://localhost:{port}/loop"), "redirect that is not followed"),
    ] {
        let error = get(&http, &url).await.unwrap_err();
        assert!(error.contains(why), "{url}: {error}");
    }
    assert_eq!((seen(&api).await.len(), seen(&other).await.len()), (1 + 1 + 11, 0));
}

#[test]
fn a_list_that_would_mislead_is_refused() {
    for hosts in
        [&["a.example/v1"][..], &["*.example"], &["me:hunter2@a.example"], &["a.example", "A.example:443"], &[]]
    {
        assert!(!Http::new(hosts).unwrap_err().to_string().contains("hunter2"));
    }
    let host = Host::new("a.example").with_header("x-key", "hunter2\n2");
    assert!(!format!("{host:?} {}", Http::new([host.clone()]).unwrap_err()).contains("hunter2"));
}

#[tokio::test]
async fn headers_stay_with_their_host() {
    let other = server([("/", status(200))]).await;
    let api = server([("/", redirect(307, "/away")), ("/away", redirect(307, &other.uri()))]).await;
    let http = Http::new([Host::new(&api.uri()).with_header("x-key", "hunter2\n"), other.uri().into()]).unwrap();

    send(&http, HttpRequest::get(api.uri()).header("X-Own", "replaced").header("x-own", "hunter3")).await.unwrap();
    let near = seen(&api).await.remove(1).headers;
    assert!(near["x-key"] == "hunter2" && near["x-own"] == "hunter3");
    assert!(!format!("{:?}", seen(&other).await[0].headers).contains("hunter"));
}

#[tokio::test]
async fn a_change_is_redirected_only_within_its_host() {
    let other = server([("/", status(200))]).await;
    let routes = [("/", status(201)), ("/near", redirect(308, "/")), ("/made", redirect(303, "/"))];
    let api = server(routes.into_iter().chain([("/away", redirect(307, &other.uri()))])).await;
    let http = Http::new([api.uri(), other.uri()]).unwrap();
    let post = |route| send(&http, HttpRequest::post(api.uri()).segment(route).json(&1));

    assert_eq!(post("near").await.unwrap().status(), 201);
    assert_eq!(seen(&api).await[1].body, b"1");
    assert_eq!(post("made").await.unwrap().header("location"), Some("/"));
    std::assert_matches!(post("away").await, Err(HttpError::Status { status: 307, .. }));
    assert!(seen(&other).await.is_empty());
}

#[tokio::test]
async fn the_cap_counts_decompressed_bytes() {
    let mut zeros = GzEncoder::new(Vec::new(), Compression::fast());
    zeros.write_all(&[b'0'; 100_000]).unwrap();
    let packed = status(200).set_body_bytes(zeros.finish().unwrap()).insert_header("content-encoding", "gzip");
    let api = server([("/", packed)]).await;
    let http = |limit| Http::new([api.uri()]).unwrap().with_max_body_bytes(limit);

    assert_eq!(send(&http(100_000), HttpRequest::get(api.uri())).await.unwrap().bytes().len(), 100_000);
    std::assert_matches!(send(&http(99_999), HttpRequest::get(api.uri())).await, Err(HttpError::TooLarge { .. }));
}

#[tokio::test]
async fn a_model_is_shown_no_secret_no_binary_and_no_flood() {
    let api = server([
        ("/echo", status(200).set_body_json(json!({ "got": "hunter2 v1" }))),
        ("/error", status(400).set_body_string("bad key hunter2")),
        ("/image", status(200).set_body_raw(*b"\x89PNG\0", "image/png")),
        ("/long", status(200).set_body_string("é".repeat(100))),
    ])
    .await;
    let host = Host::new(&api.uri()).with_token("hunter2").with_public_header("x-version", "v1");
    let http = Http::new([host]).unwrap().with_max_result_bytes(51);
    let fetch = async |route| get(&http, &format!("{}/{route}", api.uri())).await;

    assert_eq!(fetch("echo").await.unwrap()["body"], json!({ "got": "[redacted] v1" }));
    assert!(fetch("error").await.unwrap_err().ends_with("400: bad key [redacted]"));
    assert_eq!(fetch("image").await.unwrap()["body"], json!({ "not_shown": "5 bytes that are not text" }));
    assert_eq!(fetch("long").await.unwrap()["body"]["start"], "é".repeat(25));
    assert_eq!(seen(&api).await[0].headers["authorization"], "Bearer hunter2");
}

#[tokio::test]
async fn an_agent_reads_freely_and_asks_before_it_sends() {
    let (api, other) = (server([("/", status(200))]).await, server([]).await);
    let put = |url| invoke_tool("http_send", json!({ "method": "put", "url": url, "body": { "n": 1 } }));
    let model = script([vec![invoke_tool("http_get", json!({ "url": api.uri() })), put(other.uri()), put(api.uri())]]);
    let thread = thread(&Agent::new(model, Toolbox::new(Http::new([api.uri()]).unwrap().tools()).unwrap()));

    let paused = pause(&thread).await;
    assert_eq!(asked(&paused).question, format!(r#"PUT {}/ with application/json {{"n":1}}?"#, api.uri()));
    assert_eq!(seen(&api).await.len(), 1);
    thread.resume(Decision::approve(paused.id())).await.unwrap().done().unwrap();
    let sent = seen(&api).await.remove(1);
    assert_eq!((sent.method.as_str(), sent.body_json::<Value>().unwrap()), ("PUT", json!({ "n": 1 })));
    assert!(sent.headers.contains_key("idempotency-key") && seen(&other).await.is_empty());
}
