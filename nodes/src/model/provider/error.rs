//! Provider failures, worded for a person and free of keys.

use std::time::Duration;

use genai::webc;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::ProviderModel;
use super::retry::{self, Failure, MAX_WAIT};
use crate::secrets::Secrets;

const MAX_DETAIL_CHARS: usize = 300;

/// Why a call to a [`ProviderModel`] failed.
///
/// It keeps no source error, since those quote the request and whatever the server echoed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProviderError {
    /// The name, the URL or the key cannot be used.
    #[error("{0}")]
    Setup(String),
    /// No answer came.
    #[error("cannot reach the model server at {server}: {cause}")]
    Unreachable {
        /// The scheme, host and port.
        server: String,
        /// What the network said.
        cause: String,
    },
    /// The server answered with an HTTP error.
    #[error("the model server at {server} answered {status}: {detail}")]
    Status {
        /// The scheme, host and port.
        server: String,
        /// The HTTP status.
        status: u16,
        /// The server's message, or advice.
        detail: String,
    },
    /// The answer was not a model's reply.
    #[error("the model server at {server} sent something that is not a reply: {detail}")]
    Unreadable {
        /// The scheme, host and port.
        server: String,
        /// The start of what it sent.
        detail: String,
    },
    /// The reply began, but was never finished.
    #[error("the model server at {server} broke off its reply: {cause}")]
    Interrupted {
        /// The scheme, host and port.
        server: String,
        /// What the server or the network said.
        cause: String,
    },
    /// The server was silent for too long.
    #[error("the model server at {server} sent nothing for {after:?}")]
    TimedOut {
        /// The scheme, host and port.
        server: String,
        /// The limit, which [`ProviderModel::with_timeout`] sets.
        after: Duration,
    },
}

impl ProviderModel {
    pub(super) fn server(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub(super) fn explain(&self, error: genai::Error) -> Failure {
        match error {
            genai::Error::WebModelCall { webc_error, .. } => match webc_error {
                webc::Error::ResponseFailedStatus { status, headers, body } => {
                    self.refused(status.as_u16(), &headers, &body)
                }
                webc::Error::Reqwest(error) => self.disconnected(error),
                other => self.unreadable(&other.to_string()),
            },
            genai::Error::ChatResponseGeneration { response_body, .. } => self.unreadable(&response_body.to_string()),
            genai::Error::StreamParse { serde_error, .. } => self.unreadable(&serde_error.to_string()),
            other => Failure::lasting(ProviderError::Setup(self.excerpt(&other.to_string()))),
        }
    }

    /// Gives up on a server that says nothing.
    pub(super) async fn patiently<T>(&self, answer: impl Future<Output = T>) -> Result<T, Failure> {
        let timed_out = |_| Failure::passing(ProviderError::TimedOut { server: self.server(), after: self.timeout });
        tokio::time::timeout(self.timeout, answer).await.map_err(timed_out)
    }

    pub(super) fn disconnected(&self, error: reqwest::Error) -> Failure {
        let (unsent, begun) = (error.is_builder(), error.is_body() || error.is_decode());
        let cause = self.excerpt(&chain(&error.without_url()));
        match (unsent, begun) {
            (true, _) => Failure::lasting(ProviderError::Setup(format!("the key cannot be sent: {cause}"))),
            (_, true) => self.interrupted(&cause),
            _ => Failure::passing(ProviderError::Unreachable { server: self.server(), cause }),
        }
    }

    /// `cause` may be an error that the server sent in place of the rest.
    pub(super) fn interrupted(&self, cause: &str) -> Failure {
        let error = ProviderError::Interrupted { server: self.server(), cause: self.excerpt(cause) };
        Failure::judged(error, retry::status_in(cause).unwrap_or(500), cause)
    }

    /// `body` may be an error that a gateway reports with status 200.
    pub(super) fn unreadable(&self, body: &str) -> Failure {
        let error = ProviderError::Unreadable { server: self.server(), detail: self.excerpt(body) };
        Failure::judged(error, retry::status_in(body).unwrap_or(200), body)
    }

    pub(super) fn ask_for_key(&self) -> String {
        self.key_variable.as_ref().map_or("needs a key".into(), |variable| format!("needs a key: set {variable}"))
    }

    pub(super) fn refused(&self, status: u16, headers: &HeaderMap, body: &str) -> Failure {
        // A 401's body is left out whole: it often quotes part of the key, which no search for the key would find.
        let mut detail = match (status, &self.key, &self.key_variable) {
            (401, None, _) => format!("it {}", self.ask_for_key()),
            (401, _, Some(variable)) => format!("it refused the key in {variable}"),
            (401, ..) => "it refused the key".into(),
            (300..=399, ..) => "a redirect, which is not followed; use the final address".into(),
            _ => self.excerpt(body),
        };
        let wait = retry::wait_in_headers(headers).or_else(|| retry::wait_in_body(body));
        if let Some(wait) = wait.filter(|wait| *wait > MAX_WAIT) {
            detail += &format!(" (it asks for a wait of {} seconds)", wait.as_secs());
        }
        let judged = Failure::judged(ProviderError::Status { server: self.server(), status, detail }, status, body);
        Failure { wait, may_pass: retry::verdict_in(headers).unwrap_or(judged.may_pass), ..judged }
    }

    /// One short line of what a server said, without the key or the values in the URL's query.
    fn excerpt(&self, body: &str) -> String {
        let json = serde_json::from_str::<Value>(body).unwrap_or_default();
        let places = ["/error/message", "/0/error/message", "/error", "/message"];
        let message = places.into_iter().find_map(|at| json.pointer(at)?.as_str());
        let mut secrets = Secrets::default();
        secrets.add(self.key.as_deref().unwrap_or_default());
        self.url.query_pairs().for_each(|(_, value)| secrets.add(&value));
        let line: String = secrets.excerpt(message.unwrap_or(body)).chars().take(MAX_DETAIL_CHARS).collect();
        if line.is_empty() { "no message".into() } else { line }
    }
}

/// An error and its causes on one line: reqwest's own text says only that sending failed.
pub(super) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
