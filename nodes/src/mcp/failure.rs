//! Which failures leave a call in doubt.

use std::io;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{ErrorCode, ErrorData};
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::remote::root_cause;

/// The codes with which a server turns a request away before it runs a tool.
const REFUSALS: [ErrorCode; 7] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
    ErrorCode::HEADER_MISMATCH,
    ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
];
const CLOSED: &str = "it closed the connection";
const ENDED: &str = "it has ended the session";
/// How the reference server, and the many modelled on it, answer for a lost session. The protocol asks for a 404.
const NO_SESSION: &str = "Bad Request: No valid session ID";
const UNAUTHORISED: &str = "it answered 401: the token is missing or was refused";

/// A request that got no result. The cause may quote the server, so hide secrets in it before showing it.
pub(super) struct Failure {
    pub(super) cause: String,
    pub(super) may_have_happened: bool,
}

impl Failure {
    fn refused(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), may_have_happened: false }
    }

    pub(super) fn unknown(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), may_have_happened: true }
    }

    pub(super) fn silence(limit: Duration) -> Self {
        Self::unknown(format!("it gave no answer in {limit:?}"))
    }

    pub(super) fn is_hang_up(&self) -> bool {
        self.cause == CLOSED
    }

    pub(super) fn is_lost_session(&self) -> bool {
        self.cause == ENDED
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => error.into(),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => Self::unknown(CLOSED),
            ServiceError::ResponseTooLarge { max_line_length } => {
                Self::unknown(format!("its answer has more than {max_line_length} bytes"))
            }
            other => Self::unknown(other.to_string()),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => error.into(),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::ConnectionClosed(_) => Self::refused(CLOSED),
            other => Self::refused(other.to_string()),
        }
    }
}

/// An internal error is no answer: it can come from halfway through a tool, or from rmcp when a stream breaks.
impl From<ErrorData> for Failure {
    fn from(error: ErrorData) -> Self {
        if error.code == ErrorCode(-32000) && error.message.starts_with(NO_SESSION) {
            return Self::refused(ENDED);
        }
        Self { may_have_happened: !REFUSALS.contains(&error.code), cause: error.message.into() }
    }
}

impl From<DynamicTransportError> for Failure {
    fn from(DynamicTransportError { error, .. }: DynamicTransportError) -> Self {
        match error.downcast::<StreamableHttpError<reqwest::Error>>() {
            Ok(error) => (*error).into(),
            // A program acts only on a whole line.
            Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => {
                Self::refused(CLOSED)
            }
            Err(error) => Self::unknown(error.to_string()),
        }
    }
}

impl From<StreamableHttpError<reqwest::Error>> for Failure {
    fn from(error: StreamableHttpError<reqwest::Error>) -> Self {
        match error {
            StreamableHttpError::Client(error) => {
                Self { may_have_happened: !error.is_connect(), cause: root_cause(&error.without_url()) }
            }
            StreamableHttpError::AuthRequired(_) => Self::refused(UNAUTHORISED),
            StreamableHttpError::InsufficientScope(_) => {
                Self::refused("it answered 403: the token does not allow this")
            }
            StreamableHttpError::SessionExpired => Self::refused(ENDED),
            StreamableHttpError::HttpStatus(it) => {
                Self { may_have_happened: it.status >= 500, cause: format!("it answered {}", it.status) }
            }
            // rmcp keeps these statuses only in its text.
            StreamableHttpError::UnexpectedServerResponse(text) => match text.strip_prefix("HTTP ") {
                // The body often quotes a part of the token, which no search for the token would find.
                Some(answer) if answer.starts_with("401") => Self::refused(UNAUTHORISED),
                Some(answer) if answer.starts_with('4') => Self::refused(format!("it answered {answer}")),
                Some(answer) if answer.starts_with('3') => Self {
                    may_have_happened: answer.starts_with("302") || answer.starts_with("303"),
                    cause: "it answered with a redirect that is not followed; use the final address".into(),
                },
                _ => Self::unknown(text),
            },
            other => Self::unknown(other.to_string()),
        }
    }
}
