//! HTTP calls as recorded steps, nodes and tools, to listed hosts only.

mod error;
mod exchange;
mod host;
mod request;
mod response;
mod tools;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use throughline::{Command, Ctx, Node, Result, State};

pub use self::error::HttpError;
pub use self::host::Host;
use self::host::Hosts;
pub use self::request::HttpRequest;
pub use self::response::HttpResponse;
use crate::remote;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 8 << 20;

/// A client that reaches only the hosts it was given, redirects included. Clones share their connections.
///
/// `GET`, `HEAD` and `OPTIONS` are reads. Any other method is a change, which runs at most once unless the client is
/// [`idempotent`](Self::idempotent). Every request carries its step's key in `Idempotency-Key`.
#[derive(Clone)]
pub struct Http {
    hosts: Arc<Hosts>,
    timeout: Duration,
    max_body_bytes: usize,
    max_result_bytes: usize,
    idempotent: bool,
}

impl Http {
    /// A client for these hosts, each a [`Host`] or its address.
    pub fn new(hosts: impl IntoIterator<Item = impl Into<Host>>) -> Result<Self, HttpError> {
        Ok(Self {
            hosts: Arc::new(Hosts::new(hosts.into_iter().map(Into::into)).map_err(HttpError::Invalid)?),
            timeout: TIMEOUT,
            max_body_bytes: MAX_BODY_BYTES,
            max_result_bytes: remote::MAX_RESULT_BYTES,
            idempotent: false,
        })
    }

    /// Limits a whole call, with its redirects and its body. The default is 30 seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Refuses a body that is longer once it is decompressed. The default is 8 MiB.
    #[must_use]
    pub fn with_max_body_bytes(self, max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..self }
    }

    /// Limits how much of a body the tools show to a model. The default is 100,000 bytes.
    #[must_use]
    pub fn with_max_result_bytes(self, max_result_bytes: usize) -> Self {
        Self { max_result_bytes, ..self }
    }

    /// Promises that every listed host honours `Idempotency-Key`, so that a change may be sent again unasked.
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }

    /// Sends a request as the step `key`, and records the response. Its own failures are [`HttpError`]s.
    ///
    /// A change that [may have happened](HttpError::may_have_happened) pauses the thread in doubt. To say that it did,
    /// give [`Decision::happened`](throughline::Decision::happened) an [`HttpResponse`].
    pub async fn send(&self, ctx: &Ctx, key: &str, request: HttpRequest) -> Result<HttpResponse> {
        let once = !request.is_read() && !self.idempotent;
        let step =
            ctx.step(key, |step| async move { self.exchange(request, &step.key()).await.map_err(HttpError::for_step) });
        if once { step.at_most_once().await } else { step.await }
    }

    /// A node that makes a request from the state, [`send`](Self::send)s it, and makes an update from the response.
    pub fn node<S, Make, Read, R>(&self, request: Make, update: Read) -> impl Node<S> + use<S, Make, Read, R>
    where
        S: State,
        Make: Fn(&S) -> HttpRequest + Send + Sync + 'static,
        Read: Fn(HttpResponse) -> Result<R> + Send + Sync + 'static,
        R: Into<Command<S>>,
    {
        HttpNode { http: self.clone(), request, update: move |response| update(response).map(Into::into) }
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").field("hosts", &self.hosts.to_string()).finish_non_exhaustive()
    }
}

struct HttpNode<Make, Read> {
    http: Http,
    request: Make,
    update: Read,
}

impl<S: State, Make, Read> Node<S> for HttpNode<Make, Read>
where
    Make: Fn(&S) -> HttpRequest + Send + Sync + 'static,
    Read: Fn(HttpResponse) -> Result<Command<S>> + Send + Sync + 'static,
{
    async fn run(&self, state: Arc<S>, ctx: Ctx) -> Result<Command<S>> {
        (self.update)(self.http.send(&ctx, "http", (self.request)(&state)).await?)
    }
}
