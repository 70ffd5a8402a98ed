//! One call on the wire: each hop is checked against the list, and the body is counted as it comes.

use std::time::Instant;

use reqwest::header::{HeaderMap, HeaderValue, LOCATION};
use reqwest::{Response, Url};

use super::request::Parts;
use super::{Http, HttpError, HttpRequest, HttpResponse};
use crate::remote::{self, MAX_REDIRECTS};

const IDEMPOTENCY_KEY: &str = "idempotency-key";

impl Http {
    pub(super) async fn exchange(&self, request: HttpRequest, key: &str) -> Result<HttpResponse, HttpError> {
        let mut request = request.0.map_err(HttpError::Invalid)?;
        let mut own_headers = request.credentials.headers().map_err(HttpError::Invalid)?;
        let key = HeaderValue::try_from(key).map_err(|_| HttpError::Invalid("the key cannot be a header".into()))?;
        let (start, mut redirects) = (Instant::now(), 0);
        loop {
            let host = self.hosts.admit(&request.url)?;
            let mut headers = host.headers.clone();
            headers.insert(IDEMPOTENCY_KEY, key.clone());
            headers.extend(own_headers.clone());
            let mut hop = host.client.request(request.method.clone(), request.url.clone()).headers(headers);
            if let Some(body) = &request.body {
                hop = hop.body(body.clone());
            }
            let sent = hop.timeout(self.timeout.saturating_sub(start.elapsed())).send().await;
            let response = sent.map_err(|error| self.broken(&request.url, error))?;
            let Some(next) = next_hop(&request, &response).filter(|_| redirects < MAX_REDIRECTS) else {
                return self.finish(&request, response).await;
            };
            if next.origin() != request.url.origin() {
                (own_headers, request.body) = (HeaderMap::new(), None);
            }
            (request.url, redirects) = (next, redirects + 1);
        }
    }

    async fn finish(&self, request: &Parts, response: Response) -> Result<HttpResponse, HttpError> {
        let status = response.status().as_u16();
        let failed = match status {
            301 | 307 | 308 | 400.. => true,
            // These often answer a change that was made.
            302 | 303 => request.is_read(),
            _ => false,
        };
        let read = self.read(response).await;
        if !failed || request.accepted.contains(&status) {
            return read;
        }
        let mut secrets = self.hosts.secrets.clone();
        secrets.extend(&request.credentials.secrets);
        let detail = match status {
            300..=399 => "a redirect that is not followed; use the final address".into(),
            // Its body often quotes a part of the key, which no search for the key would find.
            401 => "the credentials are missing or were refused".into(),
            _ => read.map(|it| secrets.excerpt(&it.text())).unwrap_or_default(),
        };
        let detail = if detail.is_empty() { "no message".into() } else { detail };
        Err(HttpError::Status { server: server(&request.url), status, detail })
    }

    async fn read(&self, mut response: Response) -> Result<HttpResponse, HttpError> {
        let (url, status, limit) = (response.url().clone(), response.status().as_u16(), self.max_body_bytes);
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(&url, error))? {
            if body.len() + chunk.len() > limit {
                return Err(HttpError::TooLarge { server: server(&url), status, limit });
            }
            body.extend_from_slice(&chunk);
        }
        Ok(HttpResponse::new(status, body).with_headers(response.headers()))
    }

    fn broken(&self, url: &Url, error: reqwest::Error) -> HttpError {
        let (server, error) = (server(url), error.without_url());
        if error.is_connect() || error.is_builder() {
            HttpError::Unreachable { server, cause: remote::root_cause(&error) }
        } else if error.is_timeout() {
            HttpError::Unanswered { server, cause: format!("it took more than {:?}", self.timeout) }
        } else {
            HttpError::Unanswered { server, cause: remote::root_cause(&error) }
        }
    }
}

/// A change moves only within the host for which it was approved, and only when the server says it has not acted.
fn next_hop(request: &Parts, response: &Response) -> Option<Url> {
    let location = str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?;
    let next = remote::check_url(request.url.join(location).ok()?).ok()?;
    let follows = match response.status().as_u16() {
        status if request.accepted.contains(&status) => false,
        301..=303 => request.is_read(),
        307 | 308 => request.is_read() || next.origin() == request.url.origin(),
        _ => false,
    };
    follows.then_some(next)
}

fn server(url: &Url) -> String {
    url.origin().ascii_serialization()
}
