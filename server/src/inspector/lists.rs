//! What spans threads: their counts, their list, and the inbox.

use axum::Json;
use axum::extract::{Query as Params, State};
use serde::Deserialize;
use serde_json::{Value, json};
use throughline_core::{Metadata, Pause, Query, Status, ThreadInfo, Timestamp};

use crate::served::Served;
use crate::{ApiError, App, Caller};

const THREADS_A_PAGE: u32 = 50;
const WAITING_A_PAGE: usize = 25;
/// A paused thread may wait only for a time, which it takes a load to tell. This bounds the loads of one request.
const LOADS_A_PAGE: u32 = 200;

pub(super) async fn overview(State(app): State<App>, caller: Caller) -> Result<Json<Value>, ApiError> {
    let counts = app.storage.count(&caller.narrow(Query::new())).await?;
    let paused = caller.narrow(Query::new().status(Status::Paused).newest_first().limit(1));
    let last_pause = app.storage.threads(&paused).await?.pop().map(|thread| thread.updated_at);
    let graphs: Vec<_> = app.graphs.values().map(|graph| describe(&**graph)).collect();
    Ok(Json(json!({ "caller": caller.name(), "graphs": graphs, "counts": counts, "last_pause": last_pause })))
}

fn describe(graph: &(dyn Served + 'static)) -> Value {
    // An agent's plan is its own, and its messages come by way of the chat.
    let editable = graph.is_chat().then(|| {
        let fields: Metadata = graph.initial().and_then(|state| serde_json::from_value(state).ok()).unwrap_or_default();
        fields.into_keys().filter(|field| field != "messages" && !graph.is_internal(field)).collect::<Vec<_>>()
    });
    json!({ "name": graph.shape().name, "chats": graph.is_chat(), "editable": editable })
}

/// `time` and `id` are those of the last thread of the page before.
#[derive(Deserialize)]
pub(super) struct Page {
    status: Option<Status>,
    time: Option<Timestamp>,
    id: Option<String>,
}

impl Page {
    async fn threads(self, app: &App, caller: &Caller, limit: u32) -> Result<Vec<ThreadInfo>, ApiError> {
        let mut query = Query::new().newest_first().limit(limit);
        (query.status, query.older_than) = (self.status, self.time.zip(self.id));
        Ok(app.storage.threads(&caller.narrow(query)).await?)
    }
}

pub(super) async fn threads(
    State(app): State<App>,
    caller: Caller,
    Params(page): Params<Page>,
) -> Result<Json<Value>, ApiError> {
    let found = page.threads(&app, &caller, THREADS_A_PAGE + 1).await?;
    let row =
        |it: &ThreadInfo| json!({ "id": it.id, "graph": it.graph, "status": it.status, "updated_at": it.updated_at });
    let threads: Vec<_> = found.iter().take(THREADS_A_PAGE as usize).map(row).collect();
    let older = (found.len() > threads.len()).then(|| cursor(&found[threads.len() - 1]));
    Ok(Json(json!({ "threads": threads, "older": older })))
}

pub(super) async fn inbox(
    State(app): State<App>,
    caller: Caller,
    Params(page): Params<Page>,
) -> Result<Json<Value>, ApiError> {
    let paused = Page { status: Some(Status::Paused), ..page }.threads(&app, &caller, LOADS_A_PAGE + 1).await?;
    let (mut waiting, mut unreadable, mut older) = (Vec::new(), Vec::new(), None);
    for (index, thread) in paused.iter().enumerate() {
        if waiting.len() == WAITING_A_PAGE || index == LOADS_A_PAGE as usize {
            older = Some(cursor(&paused[index - 1]));
            break;
        }
        // One thread that is damaged, or sealed with another key, must not hide the rest.
        match app.inspect(&caller, &thread.id).await {
            Ok((_, state)) => waiting.extend(state.pause.filter(needs_a_person).map(
                |pause| json!({ "thread": thread.id, "graph": thread.graph, "since": thread.updated_at, "pause": pause }),
            )),
            Err(error) => unreadable.push(error.to_string()),
        }
    }
    Ok(Json(json!({ "waiting": waiting, "unreadable": unreadable, "older": older })))
}

fn needs_a_person(pause: &Pause) -> bool {
    !(pause.gates().is_empty() && pause.questions().is_empty() && pause.doubts().is_empty())
}

fn cursor(last: &ThreadInfo) -> Value {
    json!({ "time": last.updated_at.as_millis().to_string(), "id": last.id })
}
