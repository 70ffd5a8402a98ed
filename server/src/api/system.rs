//! The server itself.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::json;

use super::Reply;
use crate::{ApiError, App, Caller};

pub(super) const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn health(State(app): State<App>) -> Reply {
    app.check_open()?;
    // Straight to the store, since the engine would wait out an outage.
    let read = app.storage.checkpointer().get("health", &["-"]);
    match tokio::time::timeout(std::time::Duration::from_secs(5), read).await {
        Ok(Ok(_)) => Ok(Json(json!({ "ok": true }))),
        _ => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "storage is out of reach")),
    }
}

pub(super) async fn info() -> Reply {
    let flags = json!({ "assistants": true, "crons": true, "langsmith": false, "strict_resume": true });
    Ok(Json(json!({ "server": "throughline", "version": env!("CARGO_PKG_VERSION"), "flags": flags })))
}

pub(super) async fn metrics(State(app): State<App>, caller: Caller) -> Result<impl IntoResponse, ApiError> {
    caller.require_all("read metrics")?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], app.metrics.text(app.feeds.running())))
}

pub(crate) async fn no_such_route(method: Method, uri: Uri) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, unsupported(&method, &uri))
}

pub(crate) async fn no_such_method(method: Method, uri: Uri) -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, unsupported(&method, &uri))
}

fn unsupported(method: &Method, uri: &Uri) -> String {
    format!("this server does not support {method} {}: /openapi.json lists its routes", uri.path())
}
