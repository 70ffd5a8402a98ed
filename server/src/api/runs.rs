//! Runs in the background, and cancelling.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_LOCATION;
use axum::response::{IntoResponse, Response};
use futures_util::future::try_join_all;
use heck::ToSnakeCase;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use throughline_core::{Query, Status};

use super::body::{Body, Raw};
use super::listing::{Paging, check_length};
use super::params::Params;
use super::{DONE, Done, Reply, parse};
use crate::run::{Place, Run, RunRequest};
use crate::wire::new_id;
use crate::{ApiError, App, Caller};

/// Clients take ids from a location without decoding them, so what ids often hold and a path allows stays as it is.
const IN_A_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':').remove(b'@').remove(b'+').remove(b'=');

#[derive(Deserialize, JsonSchema)]
pub(super) struct Selection {
    thread_id: Option<String>,
    run_ids: Option<Vec<String>>,
    status: Option<Unended>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Unended {
    Pending,
    Running,
    All,
}

/// Clients put their own base before it, so it is the same wherever the router is mounted.
pub(super) fn path_of(run: &Run) -> String {
    format!("{}/runs/{}", path_of_thread(&run.thread), utf8_percent_encode(run.id(), IN_A_PATH))
}

pub(super) fn path_of_thread(thread: &str) -> String {
    format!("/threads/{}", utf8_percent_encode(thread, IN_A_PATH))
}

pub(super) async fn create(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(request): Body<RunRequest>,
) -> Result<Response, ApiError> {
    let run = app.start(&caller, params.find("thread"), &request, &new_id()).await?;
    Ok(([(CONTENT_LOCATION, path_of(&run))], Json(run.show())).into_response())
}

/// All are checked before any starts.
pub(super) async fn batch(State(app): State<App>, caller: Caller, Raw(batch): Raw) -> Reply {
    let batch: Vec<serde_json::Map<String, Value>> = parse(batch)?;
    check_length(&batch, "runs in the batch")?;
    let mut requests = Vec::new();
    for fields in batch {
        // JavaScript's client does not rename these, as it does those of a single run.
        let request: RunRequest = parse(fields.into_iter().map(|(key, value)| (key.to_snake_case(), value)).collect())?;
        app.launch(&caller, &request).await?.check_for_later()?;
        requests.push((request, new_id()));
    }
    let runs = try_join_all(requests.iter().map(|(request, id)| app.start(&caller, None, request, id))).await?;
    Ok(Json(runs.iter().map(Run::show).collect()))
}

pub(super) async fn list(State(app): State<App>, caller: Caller, params: Params) -> Result<Response, ApiError> {
    let (limit, offset) = (params.one("limit")?.unwrap_or(10), params.one("offset")?.unwrap_or(0));
    let (runs, status) = (app.runs(&caller, params.thread()).await?, params.one::<String>("status")?);
    let mut runs: Vec<_> =
        runs.iter().filter(|run| status.as_ref().is_none_or(|status| run.status() == status)).collect();
    runs.sort_by_key(|run| run.ticket.issued_at);
    let paging = Paging { limit, offset, select: params.list("select")?, ..Paging::default() };
    paging.respond_in_order(runs.into_iter().rev(), Run::show)
}

pub(super) async fn get(State(app): State<App>, caller: Caller, params: Params) -> Reply {
    Ok(Json(app.run(&caller, params.thread(), params.path("run")).await?.show()))
}

pub(super) async fn delete(State(app): State<App>, caller: Caller, params: Params) -> Done {
    let run = app.run(&caller, params.thread(), params.path("run")).await?;
    match run.place {
        _ if run.ticket.closed.is_none() => Err(ApiError::conflict("the run has not ended: cancel it first")),
        Place::Agenda(_) => app.agenda().forget_run(&run.thread, run.id()).await.and(DONE),
        Place::Log(_) => app
            .storage
            .thread(run.thread.clone())
            .discard_ticket(run.id())
            .await
            .map_or_else(|it| Err(it.into()), |()| DONE),
    }
}

pub(super) async fn cancel(State(app): State<App>, caller: Caller, params: Params) -> Done {
    let run = app.run(&caller, params.thread(), params.path("run")).await?;
    app.cancel(&caller, run, params.one("action")?.unwrap_or_default(), params.flag("wait")?).await.and(DONE)
}

pub(super) async fn cancel_many(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(chosen): Body<Selection>,
) -> Done {
    let action = params.one("action")?.unwrap_or_default();
    let threads = match &chosen {
        Selection { thread_id: Some(thread), .. } => vec![thread.clone()],
        Selection { status: Some(_), run_ids: None, .. } => unended_threads(&app, &caller).await?,
        _ => return Err(ApiError::invalid("give a `status`, or a `thread_id` with its `run_ids`")),
    };
    for thread in threads {
        let mut runs = match app.runs(&caller, &thread).await {
            Err(error) if error.is_missing() && chosen.thread_id.is_none() => continue,
            runs => runs?,
        };
        if let Some(unknown) = chosen.run_ids.iter().flatten().find(|id| runs.iter().all(|run| run.id() != *id)) {
            return Err(ApiError::not_found("run", unknown));
        }
        runs.retain(|run| chosen.run_ids.as_ref().is_none_or(|ids| ids.iter().any(|id| id == run.id())));
        runs.retain(|run| {
            matches!(
                (run.status(), chosen.status.unwrap_or(Unended::All)),
                ("pending", Unended::Pending | Unended::All) | ("running", Unended::Running | Unended::All)
            )
        });
        // The queued go first, or they would start in the place of the one that is running.
        runs.sort_by_key(|run| run.ticket.entry);
        for run in runs {
            app.cancel(&caller, run, action, false).await?;
        }
    }
    DONE
}

async fn unended_threads(app: &App, caller: &Caller) -> Result<Vec<String>, ApiError> {
    let mut threads: std::collections::BTreeSet<_> = app.agenda().threads().await?.into_iter().collect();
    let by_status =
        [Status::Running, Status::Crashed, Status::Stopped, Status::Paused].map(|it| Query::new().status(it));
    for query in by_status.into_iter().chain([Query::new().due()]) {
        let found = app.storage.threads(&caller.narrow(query.limit(u32::MAX))).await?;
        threads.extend(found.into_iter().map(|info| info.id));
    }
    Ok(threads.into_iter().collect())
}
