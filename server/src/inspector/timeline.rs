//! A thread's checkpoints: a page of short rows, and one in full.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::{Query as Params, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use throughline_core::{CheckpointId, History, Moment};

use super::thread::visible;
use crate::{ApiError, App, Caller};

const ROWS_A_PAGE: usize = 50;

/// A thread's history, up to but not including a checkpoint.
#[derive(Deserialize)]
pub(super) struct Past {
    id: String,
    before: Option<CheckpointId>,
}

impl Past {
    pub(super) async fn history(self, app: &App, caller: &Caller) -> Result<History, ApiError> {
        Ok(visible(app, caller, self.id).await?.history().before(self.before))
    }
}

pub(super) async fn page(
    State(app): State<App>,
    caller: Caller,
    Params(past): Params<Past>,
) -> Result<Json<Value>, ApiError> {
    let timeline = past.history(&app, &caller).await?.limit(ROWS_A_PAGE).timeline().await?;
    let rows: Vec<_> = timeline.moments.iter().map(row).collect();
    Ok(Json(json!({ "rows": rows, "older": timeline.older, "latest": timeline.latest })))
}

pub(super) async fn step(
    State(app): State<App>,
    caller: Caller,
    Params(past): Params<Past>,
) -> Result<Json<Moment>, ApiError> {
    let moment = past.history(&app, &caller).await?.limit(1).timeline().await?.moments.pop();
    moment.map(Json).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "that step has been pruned"))
}

/// It names the fields that changed and has none of their values, so a page is small whatever the state.
fn row(Moment { checkpoint, duration_ms, changes, activity, .. }: &Moment) -> Value {
    let fields: BTreeSet<_> = changes.iter().filter_map(|delta| delta.path.split('/').nth(1)).collect();
    let mut rulings: Vec<_> = activity.decisions.iter().map(|made| json!(made.ruling)["ruling"].take()).collect();
    rulings.dedup();
    json!({
        "id": checkpoint.id, "time": checkpoint.time, "kind": checkpoint.kind, "run": checkpoint.run,
        "step": checkpoint.step, "ran": checkpoint.ran, "next": BTreeSet::from_iter(&checkpoint.next),
        "duration_ms": duration_ms, "usage": activity.usage, "fields": fields, "rulings": rulings,
        "failed": !activity.errors.is_empty(),
    })
}
