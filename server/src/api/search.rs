//! Finding threads among the engine's and the drafts. Only those that could be on the page are loaded.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use throughline_core::{Metadata, Query, Status, ThreadInfo, Timestamp};

use super::body::Body;
use super::listing::{Order, Paging, cannot_sort, check_length, check_page, has_all, has_values, select_shown};
use super::{Reply, Unsupported};
use crate::drafts::Draft;
use crate::threads::{Found, TEMPORARY, resting_status};
use crate::wire::Shown;
use crate::{ApiError, App, Caller};

/// How many rows a search reads at first, beyond its page.
const FIRST_ROWS: u32 = 50;
/// How many threads a count loads at once.
const AT_ONCE: usize = 16;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ThreadSearch {
    metadata: Metadata,
    /// Fields that the state must have, with exactly these values.
    values: Metadata,
    ids: Option<Vec<String>>,
    status: Option<ThreadStatus>,
    /// Paths such as `values.messages[-1].content` to give under `extracted`, by name.
    extract: BTreeMap<String, String>,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ThreadStatus {
    Idle,
    Busy,
    Interrupted,
    Error,
}

impl ThreadStatus {
    fn name(self) -> &'static str {
        ["idle", "busy", "interrupted", "error"][self as usize]
    }

    /// What to ask the engine for. Most threads are idle, so for those it is asked for all.
    fn stored_as(self) -> &'static [Option<Status>] {
        match self {
            Self::Idle => &[None],
            Self::Busy => &[Some(Status::Running), Some(Status::Crashed), Some(Status::Stopped), Some(Status::Paused)],
            Self::Interrupted => &[Some(Status::Paused)],
            Self::Error => &[Some(Status::Failed)],
        }
    }
}

/// A thread's row, or one made up for a draft.
struct Candidate {
    info: ThreadInfo,
    draft: Option<Draft>,
}

impl Candidate {
    fn of_draft(id: String, draft: Draft) -> Self {
        let (metadata, at) = (draft.metadata.clone(), draft.created_at);
        let info = ThreadInfo::new(id, String::new(), Status::Done, metadata, (at, at));
        Self { info, draft: Some(draft) }
    }

    /// Its status, unless only its log can tell whether it will go on by itself.
    fn status(&self) -> Option<&'static str> {
        (!matches!(self.info.status, Status::Paused | Status::Stopped)).then(|| resting_status(self.info.status))
    }
}

impl ThreadSearch {
    fn query(&self, caller: &Caller) -> Query {
        let mut query = Query::new();
        query.metadata.clone_from(&self.metadata);
        // The engine knows a thread's graph, so the metadata need not.
        if let Some(graph) = self.metadata.get("graph_id").and_then(Value::as_str) {
            query.metadata.remove("graph_id");
            query = query.graph(graph);
        }
        caller.narrow(query)
    }

    fn admits(&self, candidate: &Candidate) -> bool {
        candidate.info.metadata.get(TEMPORARY).is_none_or(|mark| *mark != true)
            && self.status.zip(candidate.status()).is_none_or(|(wanted, status)| wanted.name() == status)
    }

    /// Whether a row that is admitted may yet not match.
    fn must_load(&self, candidate: &Candidate) -> bool {
        !self.values.is_empty() || (self.status.is_some() && candidate.status().is_none())
    }

    /// The thread, if it matches.
    fn sift(&self, thread: Shown) -> Option<Shown> {
        let thread = if self.values.is_empty() { thread } else { thread.into_value().into() };
        let matches = self.status.is_none_or(|status| thread.rest["status"] == status.name())
            && has_all(&thread.rest["values"], &self.values)
            && has_all(&thread.rest["metadata"], &self.metadata);
        matches.then_some(thread)
    }

    /// The rows that may match, from the newest `rows` of each source. If there are others, it gives the time that
    /// all of these are later than, and none of those is.
    async fn candidates(
        &self,
        app: &App,
        caller: &Caller,
        rows: Option<u32>,
    ) -> Result<(Vec<Candidate>, Option<Timestamp>), ApiError> {
        let (mut stored, mut horizon) = (Vec::new(), None);
        for status in self.status.map_or(&[None][..], ThreadStatus::stored_as) {
            let mut query = self.query(caller).limit(rows.unwrap_or(u32::MAX));
            (query.status, query.newest_first) = (*status, rows.is_some());
            // A thread that was let go is busy only if it will go on by itself.
            query.waking =
                matches!((self.status, status), (Some(ThreadStatus::Busy), Some(Status::Paused | Status::Stopped)));
            let page = app.storage.threads(&query).await?;
            horizon = horizon.max(page.get(query.limit as usize - 1).map(|last| last.updated_at));
            stored.extend(page.into_iter().map(|info| Candidate { info, draft: None }));
        }
        let drafts = self.drafts(app, caller, rows, &mut horizon).await?;
        let by_id: BTreeMap<_, _> = drafts.into_iter().chain(stored).map(|it| (it.info.id.clone(), it)).collect();
        Ok((by_id.into_values().filter(|it| self.admits(it) && Some(it.info.updated_at) > horizon).collect(), horizon))
    }

    /// Raises `horizon` if there are more than `rows`.
    async fn drafts(
        &self,
        app: &App,
        caller: &Caller,
        rows: Option<u32>,
        horizon: &mut Option<Timestamp>,
    ) -> Result<Vec<Candidate>, ApiError> {
        // A draft is idle, and has no values.
        if !self.values.is_empty() || !matches!(self.status, None | Some(ThreadStatus::Idle)) {
            return Ok(Vec::new());
        }
        let rows = rows.unwrap_or(u32::MAX);
        let page = app.drafts().scan(caller).page(rows).await?;
        *horizon = (*horizon).max(page.get(rows as usize - 1).map(|(_, (_, oldest))| oldest.created_at));
        let fitting = page.into_iter().filter(|(_, (_, it))| has_all(&json!(it.metadata), &self.metadata));
        Ok(fitting.map(|(_, (id, draft))| Candidate::of_draft(id, draft)).collect())
    }

    /// The thread, if it matches. It has its values if they are `wanted` or searched.
    async fn load(
        &self,
        app: &App,
        caller: &Caller,
        Candidate { info, draft }: Candidate,
        wanted: bool,
    ) -> Result<Option<Shown>, ApiError> {
        let found = app.survey(&info.id).await?.or(draft.map(Found::Draft)).filter(|it| caller.may_see(it.metadata()));
        let Some(found) = found else { return Ok(None) };
        let outline = found.outline(&info.id, (info.created_at, info.updated_at));
        Ok(self.sift(if wanted || !self.values.is_empty() {
            app.fill(&info.id, &found, outline)?
        } else {
            outline.into()
        }))
    }

    /// How many match, if the store can count them.
    async fn count_rows(&self, app: &App, caller: &Caller) -> Result<Option<u64>, ApiError> {
        if self.status.is_some() || !self.values.is_empty() || self.metadata.contains_key(TEMPORARY) {
            return Ok(None);
        }
        let mut horizon = None;
        let drafts = self.drafts(app, caller, Some(FIRST_ROWS), &mut horizon).await?;
        if horizon.is_some() {
            return Ok(None);
        }
        let sum = async |query| app.storage.count(&query).await.map(|counts| counts.values().sum::<u64>());
        let all = sum(self.query(caller)).await?;
        let mut count = all.saturating_sub(sum(self.query(caller).metadata(TEMPORARY, true)).await?);
        for draft in drafts.iter().filter(|it| self.admits(it)) {
            // A crash can leave a draft beside the thread that took its place.
            count += u64::from(app.survey(&draft.info.id).await?.is_none());
        }
        Ok(Some(count))
    }

    async fn by_ids(&self, app: &App, caller: &Caller, ids: &[String]) -> Result<Vec<Shown>, ApiError> {
        check_length(ids, "`ids`")?;
        let mut threads = Vec::new();
        for id in ids.iter().collect::<std::collections::BTreeSet<_>>() {
            match app.thread(caller, id).await {
                Err(error) if error.is_missing() => {}
                found => threads.extend(self.sift(app.show_thread(id, found?).await?)),
            }
        }
        Ok(threads)
    }

    fn trim(&self, thread: Shown) -> Result<Shown, ApiError> {
        if self.extract.is_empty() {
            return select_shown(thread, &self.paging.select);
        }
        let thread = thread.into_value();
        let extracted: Value = self.extract.iter().map(|(name, path)| (name, follow(&thread, path).clone())).collect();
        let mut thread = select_shown(thread.into(), &self.paging.select)?;
        thread.rest["extracted"] = extracted;
        Ok(thread)
    }
}

fn follow<'a>(value: &'a Value, path: &str) -> &'a Value {
    path.split(['.', '[']).fold(value, |value, part| match (value, part.trim_end_matches(']').parse::<isize>()) {
        (Value::Array(items), Ok(back @ ..0)) => &value[items.len().wrapping_add_signed(back)],
        (Value::Array(_), Ok(index)) => &value[index.unsigned_abs()],
        _ => &value[part],
    })
}

pub(super) async fn search(
    State(app): State<App>,
    caller: Caller,
    Body(search): Body<ThreadSearch>,
) -> Reply<Vec<Shown>> {
    let Paging { limit, offset, sort_order: order, .. } = search.paging;
    let (end, key) = (check_page(limit, offset)?, search.paging.sort_by.as_deref().unwrap_or("updated_at"));
    let compare: fn(&ThreadInfo, &ThreadInfo) -> _ = match key {
        "updated_at" | "state_updated_at" => |a, b| a.updated_at.cmp(&b.updated_at).then(b.id.cmp(&a.id)),
        "created_at" => |a, b| a.created_at.cmp(&b.created_at),
        "thread_id" => |a, b| a.id.cmp(&b.id),
        "status" => |a, b| resting_status(a.status).cmp(resting_status(b.status)),
        _ => return Err(cannot_sort(key)),
    };
    let mut page = Vec::new();
    if let Some(ids) = &search.ids {
        page = search.by_ids(&app, &caller, ids).await?;
        page.sort_by(|a, b| order.apply(a.rest[key].as_str().cmp(&b.rest[key].as_str())));
        page = page.into_iter().take(end).skip(offset).collect();
    } else {
        let is_newest = key.ends_with("updated_at") && order == Order::Desc;
        let wants_values = has_values(&search.paging.select) || !search.extract.is_empty();
        let (mut rows, mut to_skip, mut reached) = (is_newest.then_some(end as u32 + FIRST_ROWS), offset, None);
        while page.len() < limit {
            let (mut candidates, horizon) = search.candidates(&app, &caller, rows).await?;
            candidates.retain(|it| reached.is_none_or(|reached| it.info.updated_at <= reached));
            candidates.sort_by(|a, b| order.apply(compare(&a.info, &b.info)));
            for candidate in candidates {
                if page.len() == limit {
                    break;
                } else if to_skip > 0 && !search.must_load(&candidate) {
                    to_skip -= 1;
                } else if let Some(thread) = search.load(&app, &caller, candidate, wants_values).await? {
                    if to_skip > 0 { to_skip -= 1 } else { page.push(thread) }
                }
            }
            let Some(horizon) = horizon else { break };
            // Each round looks at every row in the store, so there must be few rounds.
            (rows, reached) = (rows.map(|rows| rows.saturating_mul(16)), Some(reached.unwrap_or(horizon).min(horizon)));
        }
    }
    page.into_iter().map(|thread| search.trim(thread)).collect::<Result<_, _>>().map(Json)
}

pub(super) async fn count(State(app): State<App>, caller: Caller, Body(search): Body<ThreadSearch>) -> Reply {
    if let Some(ids) = &search.ids {
        return Ok(Json(search.by_ids(&app, &caller, ids).await?.len().into()));
    }
    if let Some(count) = search.count_rows(&app, &caller).await? {
        return Ok(Json(count.into()));
    }
    let (candidates, _) = search.candidates(&app, &caller, None).await?;
    let (mut unsure, sure): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|it| search.must_load(it));
    let mut count = sure.len();
    while !unsure.is_empty() {
        let some = unsure.split_off(unsure.len().saturating_sub(AT_ONCE));
        count += try_join_all(some.into_iter().map(|it| search.load(&app, &caller, it, false)))
            .await?
            .iter()
            .flatten()
            .count();
    }
    Ok(Json(count.into()))
}
