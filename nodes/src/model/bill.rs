//! What a call used, also when middleware turned its reply down.

use throughline::{BoxError, Result, Usage};

use super::Response;

/// A failure that came after a reply had been paid for.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
struct Paid {
    #[source]
    error: BoxError,
    usage: Usage,
}

/// Takes what a call used apart from how it came out. A plain failure used nothing that is known.
pub(super) fn split(answered: Result<Response>) -> (Result<Response>, Usage) {
    match answered.map_err(|error| error.downcast::<Paid>()) {
        Ok(response @ Response { usage, .. }) => (Ok(response), usage),
        Err(Ok(paid)) => (Err(paid.error), paid.usage),
        Err(Err(error)) => (Err(error), Usage::default()),
    }
}

/// The reverse of [`split`].
pub(super) fn join(answered: Result<Response>, usage: Usage) -> Result<Response> {
    match answered {
        Ok(response) => Ok(Response { usage, ..response }),
        Err(error) if usage == Usage::default() => Err(error),
        Err(error) => Err(Paid { error, usage }.into()),
    }
}
