//! Why a call failed, and whether the server may have acted on it.

use throughline::{BoxError, did_not_happen};

/// Why an HTTP call failed. It names a server by scheme, host and port only, and holds no secret header.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HttpError {
    /// A host, a URL, a header or a body cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The request, or a redirect, leads to a host that is not listed.
    #[error("{server} is not a listed host; the list is {listed}")]
    NotListed {
        /// Where it leads.
        server: String,
        /// The hosts that are listed.
        listed: String,
    },
    /// No connection was made.
    #[error("cannot reach {server}: {cause}")]
    Unreachable {
        /// The server.
        server: String,
        /// What the network said.
        cause: String,
    },
    /// The time ran out or the connection broke before the whole response had come.
    #[error("{server} may have acted on the request, but gave no whole answer: {cause}")]
    Unanswered {
        /// The server.
        server: String,
        /// What went wrong.
        cause: String,
    },
    /// The request succeeded, but its body is past the limit.
    #[error("{server} answered {status}, with a body of more than {limit} bytes")]
    TooLarge {
        /// The server.
        server: String,
        /// The HTTP status.
        status: u16,
        /// The limit.
        limit: usize,
    },
    /// The server answered with an error, or with a redirect that cannot be followed.
    #[error("{server} answered {status}: {detail}")]
    Status {
        /// The server.
        server: String,
        /// The HTTP status.
        status: u16,
        /// The start of the body.
        detail: String,
    },
}

impl HttpError {
    /// Whether the server may have acted. Even a 502 or a 503 can come from a gateway that passed the request on.
    pub fn may_have_happened(&self) -> bool {
        matches!(self, Self::Unanswered { .. } | Self::TooLarge { .. } | Self::Status { status: 500.., .. })
    }

    pub(super) fn for_step(self) -> BoxError {
        if self.may_have_happened() { self.into() } else { did_not_happen(self) }
    }
}
