//! The page and its files, which are part of the binary.

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::HeaderName;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_FRAME_OPTIONS};
use axum::response::Redirect;
use axum::routing::{MethodRouter, get};

use crate::App;

/// Only the server's own files run, nothing loads from elsewhere, no string becomes markup, and no page frames this.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

macro_rules! files {
    ($($media_type:literal: $($name:literal)+;)+) => {
        [$($((concat!("/inspector/assets/", $name), $media_type, include_str!(concat!("assets/", $name))),)+)+]
    };
}

/// They hold no data, and so load without a key.
pub(crate) fn assets() -> Router<App> {
    let files = files! {
        "image/svg+xml": "logo.svg";
        "text/css; charset=utf-8": "base.css" "cards.css" "chat.css" "graph.css" "shell.css" "thread.css" "timeline.css";
        "text/javascript; charset=utf-8":
            "api.js" "card.js" "chat.js" "controls.js" "deck.js" "dom.js" "drawing.js" "editor.js" "format.js" "graph.js"
            "icons.js" "inbox.js" "json.js" "main.js" "messages.js" "parts.js" "poll.js" "prompt.js" "route.js"
            "sidebar.js" "sign-in.js" "sse.js" "standing.js" "state.js" "step.js" "thread.js" "thread-list.js"
            "timeline.js" "value.js" "waiting.js";
    };
    // Every address in the page is relative to `/inspector`, so that it works under any prefix.
    let page = Router::new()
        .route("/inspector", file("text/html; charset=utf-8", include_str!("assets/index.html")))
        .route("/", get(lead_to_page))
        .route("/inspector/", get(async || Redirect::temporary("../inspector")));
    files.into_iter().fold(page, |router, (path, media_type, text)| router.route(path, file(media_type, text)))
}

/// Nested at `/agents`, this answers an address with no final slash, against which `inspector` alone would miss.
async fn lead_to_page(OriginalUri(uri): OriginalUri) -> Redirect {
    Redirect::temporary(&match uri.path().rsplit('/').next().unwrap_or_default() {
        "" => "inspector".into(),
        last => format!("./{last}/inspector"),
    })
}

fn file(media_type: &'static str, text: &'static str) -> MethodRouter<App> {
    let headers: [(HeaderName, _); _] = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_FRAME_OPTIONS, "DENY"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
    ];
    get(async move || (headers, text))
}
