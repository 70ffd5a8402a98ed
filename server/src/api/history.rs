//! A thread's past states.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use throughline_core::{Checkpoint, CheckpointId, Metadata, Past, StoredThread};

use super::body::Body;
use super::listing::{check_page, has_all};
use super::params::Params;
use super::state::View;
use super::{Reply, Unsupported};
use crate::run::Address;
use crate::wire::Shown;
use crate::wire::state::metadata;
use crate::{ApiError, App, Caller};

/// A page of history is refused if it grows past this.
const HISTORY_BYTES: usize = 128 << 20;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct HistoryQuery {
    limit: Option<usize>,
    /// A checkpoint, its id, or a config that holds it.
    before: Value,
    metadata: Metadata,
    /// Keeps only this checkpoint.
    #[serde(flatten)]
    at: Address,
    select: Vec<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

pub(super) async fn page(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(query): Body<HistoryQuery>,
) -> Reply<Vec<Shown>> {
    let (thread, only) = (params.thread(), query.at.id()?);
    let found = app.thread(&caller, thread).await?;
    let limit = check_page(query.limit.unwrap_or(10), 0)?;
    let checkpoint = query.before.get("configurable").unwrap_or(&query.before).as_object().cloned();
    let mut before = Address { checkpoint, checkpoint_id: query.before.as_str().map(Into::into) }.id()?;
    before = only.map(CheckpointId::just_after).or(before);
    let (stored, limit) = (app.storage.thread(thread), if only.is_some() { limit.min(1) } else { limit });
    let matches = |it: &Checkpoint| {
        only.is_none_or(|only| only == it.id) && has_all(&metadata(thread, Some(it), it.step), &query.metadata)
    };
    let length = match found.survey() {
        None => return Ok(Json(Vec::new())),
        Some(_) if query.metadata.is_empty() || only.is_some() => limit,
        Some(_) => narrow(&stored, &mut before, limit, &matches).await?,
    };
    let view = View { thread, dialect: app.dialect(thread, &found), subgraphs: false, select: &query.select };
    let mut bytes = 0;
    let show = |past: Past<'_>| {
        let shown = (bytes <= HISTORY_BYTES && matches(&past.checkpoint)).then(|| view.past(&past))?;
        bytes += shown.as_ref().map_or(0, Shown::size);
        Some(shown)
    };
    let page = stored.history().before(before).limit(length).map(show).await?;
    if bytes > HISTORY_BYTES {
        return Err(ApiError::invalid(format!("this page is past {HISTORY_BYTES} bytes: lower its `limit`")));
    }
    page.into_iter().flatten().collect::<Result<_, _>>().map(Json)
}

/// Moves `before` to the first checkpoint that matches, and says how many from there hold `limit` that do.
async fn narrow(
    thread: &StoredThread,
    before: &mut Option<CheckpointId>,
    limit: usize,
    matches: &(impl Fn(&Checkpoint) -> bool + Sync),
) -> Result<usize, ApiError> {
    let (mut found, mut passed, mut cursor, mut stride) = (Vec::new(), 0, *before, 50);
    while found.len() < limit {
        let page = thread.history().before(cursor).limit(stride);
        let page = page.map(|past| (past.checkpoint.id, matches(&past.checkpoint))).await?;
        found.extend((passed..).zip(&page).filter(|(_, (_, matches))| *matches).map(|(nth, (id, _))| (nth, *id)));
        let Some(last) = page.last().filter(|_| page.len() == stride) else { break };
        // Each page is replayed from the snapshot before it, which may be far back, so they grow.
        (passed, cursor, stride) = (passed + stride, Some(last.0), stride * 8);
    }
    found.truncate(limit);
    let Some((first, last)) = found.first().zip(found.last()) else { return Ok(0) };
    *before = Some(first.1.just_after());
    Ok(last.0 - first.0 + 1)
}
