//! Errors as clients see them.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use throughline_core::{Error, ErrorKind};

/// A refusal: a status, and a message that the client is shown.
#[derive(Clone, Debug)]
pub struct ApiError {
    status: StatusCode,
    kind: Option<ErrorKind>,
    message: String,
}

impl ApiError {
    /// An error with any status.
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, kind: None, message: message.into() }
    }

    /// 401: the caller is not known.
    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    /// 403: the caller may not do this.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    /// Also for what is someone else's, so that its existence does not show.
    pub(crate) fn not_found(what: &str, id: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no {what} `{}`", id.escape_debug()))
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
    }

    /// Whether the same request may do better later, or on another server.
    pub(crate) fn is_passing(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let status = match error.kind() {
            InvalidInput | Unstorable | LimitExceeded => StatusCode::BAD_REQUEST,
            UnknownThread | UnknownPause | UnknownCheckpoint => StatusCode::NOT_FOUND,
            Busy | Unfinished | Stale | AlreadyDecided | Expired | InDoubt | ThreadExists | Mismatch => {
                StatusCode::CONFLICT
            }
            // A router or a reducer has failed on the input. Clients would send it again after a 500.
            Failed | InvalidRoute => StatusCode::UNPROCESSABLE_ENTITY,
            Storage | LeaseLost => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if status.is_server_error() {
            tracing::error!(%error, "a request failed");
        }
        // A driver's message can name hosts and users.
        let message = if error.kind() == Storage { "storage failed".to_owned() } else { error.to_string() };
        Self { status, kind: Some(error.kind()), message }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let kind = self.kind.map(|kind| format!("{kind:?}"));
        (self.status, Json(json!({ "detail": self.message, "kind": kind }))).into_response()
    }
}

impl std::fmt::Display for ApiError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}
