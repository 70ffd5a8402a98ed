//! One HTTP connection. It is bare hyper, since the clients share the machine with the server.

use std::net::SocketAddr;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{CONTENT_TYPE, HOST};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use throughline::Result;
use tokio::net::TcpStream;

pub(crate) struct Client {
    host: String,
    sender: SendRequest<String>,
}

impl Client {
    pub(crate) async fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self { host: address.to_string(), sender })
    }

    /// Returns once the headers have come. `route` is a method, a space and a path.
    pub(crate) async fn open(&mut self, route: &str, body: &str) -> Result<Incoming> {
        let (method, path) = route.split_once(' ').ok_or("a route needs a method")?;
        let request = hyper::Request::builder().method(method).uri(path).header(HOST, &self.host);
        self.sender.ready().await?;
        let response = self.sender.send_request(request.header(CONTENT_TYPE, "application/json").body(body.into())?);
        match response.await?.into_parts() {
            (head, body) if head.status.is_success() => Ok(body),
            (head, body) => Err(format!("{route}: {} {:?}", head.status, body.collect().await?.to_bytes()).into()),
        }
    }

    /// The whole answer. A run that failed is an error, though its status is 200.
    pub(crate) async fn text(&mut self, route: &str, body: &str) -> Result<String> {
        let text = String::from_utf8(self.open(route, body).await?.collect().await?.to_bytes().into())?;
        match text.find("event: error").or_else(|| text.find("\"__error__\"")) {
            Some(at) => Err(format!("{route}: {}", &text[at..]).into()),
            None => Ok(text),
        }
    }

    pub(crate) async fn json(&mut self, route: &str, body: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(route, body).await?)?)
    }
}
