//! A server that writes what it is told to, in the pieces that it is told to, and a run that streams from it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use throughline::EventKind;
use throughline::prelude::*;
use throughline_nodes::*;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

pub(crate) const KEY: &str = "sk-test-0123456789";

#[derive(Clone)]
pub(crate) struct Canned {
    status: u16,
    headers: String,
    body: String,
    chunk_bytes: usize,
    then: Then,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Then {
    End,
    HangUp,
    Stall,
}

impl Canned {
    pub(crate) fn new(status: u16, media: &str, body: impl ToString) -> Self {
        let (headers, body) = (format!("content-type: {media}\r\n"), body.to_string());
        Self { status, headers, body, chunk_bytes: usize::MAX, then: Then::End }
    }

    pub(crate) fn json(status: u16, body: &Value) -> Self {
        Self::new(status, "application/json", body)
    }

    pub(crate) fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub(crate) fn byte_by_byte(self) -> Self {
        Self { chunk_bytes: 1, ..self }
    }

    pub(crate) fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }

    async fn write(self, socket: &mut TcpStream) -> std::io::Result<()> {
        let Self { status, headers, .. } = self;
        let head = format!("HTTP/1.1 {status} X\r\n{headers}transfer-encoding: chunked\r\nconnection: close\r\n\r\n");
        let mut bytes = head.into_bytes();
        for chunk in self.body.as_bytes().chunks(self.chunk_bytes) {
            bytes.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        socket.write_all(&bytes).await?;
        match self.then {
            Then::End => socket.write_all(b"0\r\n\r\n").await,
            Then::HangUp => Ok(()),
            Then::Stall => socket.read(&mut [0]).await.map(drop),
        }
    }
}

pub(crate) struct Server {
    url: String,
    requests: Arc<Mutex<Vec<Value>>>,
    /// Told when an exchange is over, which for one that stalls is when the client hangs up.
    pub(crate) finished: Arc<Notify>,
}

impl Server {
    /// Gives these answers in order, and the last one for ever.
    pub(crate) async fn start(answers: impl IntoIterator<Item = Canned>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, requests: Arc::default(), finished: Arc::default() };
        let (requests, finished, answers) = (server.requests.clone(), server.finished.clone(), Vec::from_iter(answers));
        tokio::spawn(async move {
            for answer in answers.iter().chain(answers.last().into_iter().cycle()) {
                let mut socket = listener.accept().await.unwrap().0;
                let request = read_request(&mut socket).await;
                requests.lock().push(request);
                // A client may hang up as soon as it has read enough.
                answer.clone().write(&mut socket).await.ok();
                finished.notify_one();
            }
        });
        server
    }

    pub(crate) fn model(&self, dialect: &str) -> ProviderModel {
        ProviderModel::at(&self.url, &format!("{dialect}::test")).unwrap().with_key(KEY)
    }

    pub(crate) fn requests(&self) -> Vec<Value> {
        self.requests.lock().clone()
    }
}

async fn read_request(socket: &mut TcpStream) -> Value {
    let (mut reader, mut head) = (BufReader::new(socket), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(reader.read_line(&mut head).await.unwrap(), 0);
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    reader.read_exact(&mut body).await.unwrap();
    serde_json::from_slice(&body).unwrap()
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Asked {
    answer: Option<Result<Response, String>>,
}

pub(crate) fn question() -> Request {
    Request::ask("Be brief.", "Rain?")
}

pub(crate) fn asking(model: ProviderModel, request: Request) -> Graph<Asked> {
    let ask = move |_: Arc<Asked>, ctx: Ctx| {
        let (model, request) = (model.clone(), request.clone());
        async move {
            let answer = call_model(&ctx, "ask", &model, request).await.map_err(|error| format!("{error} {error:?}"));
            Ok(Asked::update().answer(Some(answer)))
        }
    };
    StateGraph::<Asked>::new("ask").add_node("ask", ask).add_edge(START, "ask").compile().unwrap()
}

/// The answer, and the pieces of text that a reader is left with.
pub(crate) async fn streamed(model: ProviderModel, request: Request) -> (Result<Response, String>, Vec<String>) {
    let (mut events, mut shown) = (asking(model, request).stream(Asked::default()), Vec::new());
    loop {
        match events.next().await.unwrap().unwrap().kind {
            EventKind::Token(text) => shown.push(text),
            EventKind::TokensRetracted => shown.clear(),
            EventKind::Finished(outcome) => return (outcome.state().answer.clone().unwrap(), shown),
            _ => {}
        }
    }
}
