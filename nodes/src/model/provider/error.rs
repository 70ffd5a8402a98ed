//! Provider failures, worded for a person and free of keys.

use genai::webc;
use serde_json::Value;

use super::ProviderModel;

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
}

impl ProviderModel {
    pub(super) fn server(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub(super) fn explain(&self, error: genai::Error) -> ProviderError {
        match error {
            genai::Error::WebModelCall { webc_error, .. } => match webc_error {
                webc::Error::ResponseFailedStatus { status, body, .. } => self.refused(status.as_u16(), &body),
                webc::Error::Reqwest(error) => ProviderError::Unreachable {
                    server: self.server(),
                    cause: self.excerpt(&chain(&error.without_url())),
                },
                other => self.unreadable(&other.to_string()),
            },
            genai::Error::ChatResponseGeneration { response_body, .. } => self.unreadable(&response_body.to_string()),
            other => ProviderError::Setup(self.excerpt(&other.to_string())),
        }
    }

    pub(super) fn unreadable(&self, body: &str) -> ProviderError {
        ProviderError::Unreadable { server: self.server(), detail: self.excerpt(body) }
    }

    pub(super) fn ask_for_key(&self) -> String {
        self.key_variable.as_ref().map_or("needs a key".into(), |variable| format!("needs a key: set {variable}"))
    }

    fn refused(&self, status: u16, body: &str) -> ProviderError {
        // A 401's body is left out whole: it often quotes part of the key, which no search for the key would find.
        let detail = match (status, &self.key, &self.key_variable) {
            (401, None, _) => format!("it {}", self.ask_for_key()),
            (401, _, Some(variable)) => format!("it refused the key in {variable}"),
            (401, ..) => "it refused the key".into(),
            (300..=399, ..) => "a redirect, which is not followed; use the final address".into(),
            _ => self.excerpt(body),
        };
        ProviderError::Status { server: self.server(), status, detail }
    }

    /// One short line of what a server said, without the key or the values in the URL's query.
    fn excerpt(&self, body: &str) -> String {
        let json = serde_json::from_str::<Value>(body).unwrap_or_default();
        let message = ["/error/message", "/error", "/message"].into_iter().find_map(|at| json.pointer(at)?.as_str());
        let secrets = self.key.iter().cloned().chain(self.url.query_pairs().map(|(_, value)| value.into_owned()));
        let text = secrets
            .filter(|secret| !secret.is_empty())
            .fold(message.unwrap_or(body).to_owned(), |text, secret| text.replace(&secret, "[redacted]"));
        let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let line: String = words.collect::<Vec<_>>().join(" ").chars().take(MAX_DETAIL_CHARS).collect();
        if line.is_empty() { "no message".into() } else { line }
    }
}

/// An error and its causes on one line: reqwest's own text says only that sending failed.
pub(super) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
