//! A server of the test's own, and a small client for it.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use throughline::{Memory, Storage};
use throughline_server::Server;
use tokio::net::TcpListener;

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) url: String,
    client: reqwest::Client,
    headers: Vec<(&'static str, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) data: Value,
}

pub(crate) fn server() -> Server {
    crate::graphs::server(Storage::from(Memory::new())).unwrap()
}

impl Api {
    pub(crate) async fn start() -> Self {
        Self::serving(server()).await
    }

    pub(crate) async fn serving(server: Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let api = Self::at(&listener);
        tokio::spawn(server.serve_on(listener, std::future::pending()));
        api
    }

    pub(crate) fn at(listener: &TcpListener) -> Self {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        Self { url: format!("http://{}", listener.local_addr().unwrap()), client, headers: Vec::new() }
    }

    pub(crate) fn with(&self, header: &'static str, value: &str) -> Self {
        Self { headers: [&self.headers[..], &[(header, value.into())]].concat(), ..self.clone() }
    }

    /// `route` is a method and a path.
    pub(crate) fn request(&self, route: &str, body: &Value) -> RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        let request = self.client.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.url));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        if body.is_null() { request } else { request.json(body) }
    }

    pub(crate) async fn call(&self, route: &str, body: Value) -> (u16, Value) {
        let response = self.request(route, &body).send().await.unwrap();
        (response.status().as_u16(), serde_json::from_slice(&response.bytes().await.unwrap()).unwrap_or_default())
    }

    pub(crate) async fn ok(&self, route: &str, body: Value) -> Value {
        let (status, answer) = self.call(route, body).await;
        assert!(status < 300, "{route}: {status} {answer}");
        answer
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null).await
    }

    /// Checks the status, and that the message has `words`.
    pub(crate) async fn refuses(&self, route: &str, body: Value, status: u16, words: &str) {
        let (found, answer) = self.call(route, body.clone()).await;
        let says = answer["detail"].as_str().is_some_and(|detail| detail.contains(words));
        assert!(found == status && says, "{route} {body:.200}: {found} {answer}");
    }

    pub(crate) async fn wait(&self, thread: &str, body: Value) -> Value {
        self.ok(&format!("POST /threads/{thread}/runs/wait"), body).await
    }

    /// Starts a run in the background, and gives its path.
    pub(crate) async fn create(&self, thread: &str, body: Value) -> String {
        let run = self.ok(&format!("POST /threads/{thread}/runs"), body).await;
        format!("/threads/{thread}/runs/{}", run["run_id"].as_str().unwrap())
    }

    pub(crate) async fn release(&self, label: &str) {
        self.ok("PUT /store/items", json!({ "namespace": ["release"], "key": label, "value": {} })).await;
    }

    pub(crate) async fn until(&self, path: &str, pointer: &str, wanted: Value) {
        let seen = async {
            while self.get(path).await.pointer(pointer) != Some(&wanted) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let seen = tokio::time::timeout(Duration::from_secs(60), seen).await;
        assert!(seen.is_ok(), "{path}{pointer} is not {wanted}: {}", self.get(path).await);
    }

    pub(crate) async fn open(&self, route: &str, body: Value) -> Events {
        let response = self.request(route, &body).send().await.unwrap();
        assert_eq!(response.status(), 200, "{route}");
        let run = response.headers().get("content-location").map_or("", |it| it.to_str().unwrap()).into();
        Events { run, response, buffer: Vec::new() }
    }
}

/// A run's body, with more fields from `rest`.
pub(crate) fn run(graph: &str, input: Value, rest: Value) -> Value {
    let mut body = json!({ "assistant_id": graph, "input": input, "if_not_exists": "create" });
    body.as_object_mut().unwrap().extend(rest.as_object().cloned().unwrap_or_default());
    body
}

pub(crate) fn labelled(graph: &str, label: &str) -> Value {
    run(graph, json!({ "label": label }), Value::Null)
}

pub(crate) struct Events {
    pub(crate) run: String,
    response: Response,
    buffer: Vec<u8>,
}

impl Events {
    pub(crate) async fn next(&mut self) -> Option<Event> {
        let mut searched = 0;
        loop {
            let Some(end) = self.buffer[searched..].windows(2).position(|pair| pair == b"\n\n") else {
                searched = self.buffer.len().saturating_sub(1);
                self.buffer.extend(self.response.chunk().await.unwrap()?);
                continue;
            };
            let frame =
                String::from_utf8(self.buffer.drain(..std::mem::take(&mut searched) + end + 2).collect()).unwrap();
            let field = |name: &str| frame.lines().find_map(|line| line.strip_prefix(name)).map(String::from);
            if let Some(name) = field("event: ") {
                let data = serde_json::from_str(&field("data: ").unwrap()).unwrap();
                return Some(Event { id: field("id: ").unwrap_or_default(), name, data });
            }
        }
    }

    pub(crate) async fn rest(mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}
