//! The inspector: a page, and the routes that it reads. `assets/types.d.ts` describes what they send.

mod files;
mod graph;
mod layout;
mod link;
mod lists;
mod path;
#[cfg(test)]
mod tests;
mod thread;
mod timeline;

use axum::Router;
use axum::routing::{get, post};

use crate::App;

pub(crate) use self::files::assets;

/// The data routes. A thread's id can be any text, even `..`, so it goes in the query and not in the path.
pub(crate) fn routes() -> Router<App> {
    let api = Router::new()
        .route("/overview", get(lists::overview))
        .route("/threads", get(lists::threads))
        .route("/inbox", get(lists::inbox))
        .route("/thread", get(thread::standing))
        .route("/state", get(thread::state))
        .route("/fork", post(thread::fork))
        .route("/continue", post(thread::carry_on))
        .route("/timeline", get(timeline::page))
        .route("/step", get(timeline::step))
        .route("/drawing", get(graph::drawing))
        .route("/path", get(graph::path));
    Router::new().nest("/inspector/api", api)
}
