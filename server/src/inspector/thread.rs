//! One thread: how it stands, its state, and forking or continuing it.

use axum::Json;
use axum::extract::{Query as Params, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use throughline_core::service::{Survey, Ticket};
use throughline_core::{CheckpointId, Metadata, StoredThread, ThreadState};

use crate::run::Note;
use crate::served::{Order, Submission};
use crate::threads::{Found, check_id};
use crate::wire::{Shown, new_id};
use crate::{ApiError, App, Caller};

#[derive(Deserialize)]
pub(super) struct At {
    id: String,
    at: Option<CheckpointId>,
}

/// The page asks for this again and again, so it leaves out the state, which can be large.
pub(super) async fn standing(
    State(app): State<App>,
    caller: Caller,
    Params(At { id, .. }): Params<At>,
) -> Result<Json<Value>, ApiError> {
    let Survey { state, graph, entry, .. } = survey(&app, &caller, &id).await?;
    let ThreadState { status, next, pause, error, rejection, parent, run, step, usage, .. } = state;
    Ok(Json(json!({
        "graph": graph, "entry": entry, "status": status, "next": next, "pause": pause, "error": error, "rejection": rejection,
        "parent": parent, "run": run, "step": step, "usage": usage.thread,
    })))
}

pub(super) async fn state(
    State(app): State<App>,
    caller: Caller,
    Params(At { id, at }): Params<At>,
) -> Result<Response, ApiError> {
    if let Some(checkpoint) = at {
        return Ok(Json(visible(&app, &caller, id).await?.inspect_at(checkpoint).await?).into_response());
    }
    let survey = survey(&app, &caller, &id).await?;
    let mut rest = json!(survey.state);
    rest.as_object_mut().and_then(|fields| fields.remove("values"));
    Ok(Json(Shown::new(rest, survey.values()?)).into_response())
}

#[derive(Deserialize)]
pub(super) struct Fork {
    id: String,
    at: CheckpointId,
    into: String,
}

pub(super) async fn fork(
    State(app): State<App>,
    caller: Caller,
    Json(Fork { id, at, into }): Json<Fork>,
) -> Result<StatusCode, ApiError> {
    let (thread, _) = app.inspect(&caller, &id).await?;
    check_id(&into)?;
    if app.drafts().get(&into).await?.is_some() {
        return Err(ApiError::conflict("a thread with that id exists"));
    }
    thread.fork(at, into).await?;
    Ok(StatusCode::CREATED)
}

/// Takes up a run that has stopped or failed. A client's run with no input would also approve a gate that had just
/// come up, and this never does.
pub(super) async fn carry_on(
    State(app): State<App>,
    caller: Caller,
    Json(At { id, .. }): Json<At>,
) -> Result<StatusCode, ApiError> {
    let graph = survey(&app, &caller, &id).await?.graph;
    let assistant = app.assistant(&caller, &graph).await?.id;
    let ticket = Ticket::new(new_id(), &Note { assistant, ..Note::default() })?;
    let submission = Submission { thread: id, order: Order::CarryOn, ticket, metadata: Metadata::new() };
    app.graph(&graph)?.submit(&app.worker, submission).await?;
    Ok(StatusCode::ACCEPTED)
}

async fn survey(app: &App, caller: &Caller, id: &str) -> Result<Survey, ApiError> {
    match app.thread(caller, id).await? {
        Found::Stored(survey) => Ok(*survey),
        Found::Draft(_) => Err(ApiError::not_found("thread", id)),
    }
}

/// The thread, if it is the caller's. Telling that takes a load, which those who see everything are spared.
pub(super) async fn visible(app: &App, caller: &Caller, id: String) -> Result<StoredThread, ApiError> {
    Ok(if caller.owner().is_some() { app.inspect(caller, &id).await?.0 } else { app.storage.thread(id) })
}
