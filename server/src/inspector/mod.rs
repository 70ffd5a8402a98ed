//! The inspector: a page, and the routes that it reads.

use axum::Router;

use crate::App;

/// The data routes. Each needs a key where the server has one, and can extract a [`Caller`](crate::Caller).
pub(crate) fn routes() -> Router<App> {
    Router::new()
}

/// The page and its files, which load without a key.
pub(crate) fn assets() -> Router<App> {
    Router::new()
}
