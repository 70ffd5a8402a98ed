//! A graph's drawing, and a run's path through it.

use axum::Json;
use axum::extract::{Query as Params, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use throughline_core::{Query, Shape};

use super::layout::{self, Drawing};
use super::path::Path;
use super::timeline::Past;
use crate::{ApiError, App, Caller};

/// Of nodes and edges together. Laying out takes more than linear time.
const LARGEST_DRAWING: usize = 500;
/// A path is read again as its run goes on, so it must not cost more the longer that is.
const LONGEST_PATH: usize = 2_000;

#[derive(Deserialize)]
pub(super) struct Named {
    graph: String,
}

pub(super) async fn drawing(
    State(app): State<App>,
    caller: Caller,
    Params(Named { graph }): Params<Named>,
) -> Result<Json<Drawing>, ApiError> {
    let has_thread = async || app.storage.threads(&caller.narrow(Query::new().graph(&graph).limit(1))).await;
    if app.shape(&graph).is_none() && has_thread().await?.is_empty() {
        return Err(ApiError::not_found("graph", &graph));
    }
    let shape = shape(&app, &graph).await?;
    if layout::size(&shape) > LARGEST_DRAWING {
        return Err(ApiError::invalid(format!("a graph of over {LARGEST_DRAWING} nodes and edges is not drawn")));
    }
    let drawn = tokio::task::spawn_blocking(move || layout::draw(&shape)).await;
    drawn.map(Json).map_err(|_| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "the graph could not be laid out"))
}

pub(super) async fn path(
    State(app): State<App>,
    caller: Caller,
    Params(past): Params<Past>,
) -> Result<Json<Value>, ApiError> {
    let trail = past.history(&app, &caller).await?.limit(LONGEST_PATH).trail().await?;
    let path = Path::of(&trail, &shape(&app, &trail.graph).await?);
    let steps = trail.hops.iter().filter(|hop| hop.subgraph.is_empty()).count();
    Ok(Json(json!({ "path": path, "run": trail.run, "only_last": (!trail.is_whole).then_some(steps) })))
}

async fn shape(app: &App, graph: &str) -> Result<Shape, ApiError> {
    match app.shape(graph) {
        Some(served) => Ok(served.clone()),
        None => app.storage.shape(graph).await?.ok_or_else(|| ApiError::not_found("stored shape of the graph", graph)),
    }
}
