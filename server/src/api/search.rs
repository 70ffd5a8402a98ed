//! Finding threads among the engine's and the drafts. Only those that could be on the page are loaded.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use throughline_core::{Metadata, Query, Status, ThreadInfo, Timestamp};

use super::body::Body;
use super::listing::{Order, Paging, cannot_sort, check_page, has_all, select_shown};
use super::{Reply, Unsupported};
use crate::drafts::Draft;
use crate::threads::{Found, TEMPORARY, resting_status};
use crate::wire::Shown;
use crate::{ApiError, App, Caller};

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
        let info =
            ThreadInfo { id, graph: String::new(), status: Status::Done, metadata, created_at: at, updated_at: at };
        Self { info, draft: Some(draft) }
    }

    /// Its status, unless only its log can tell whether it will go on by itself.
    fn status(&self) -> Option<&'static str> {
        (!matches!(self.info.status, Status::Paused | Status::Stopped)).then(|| resting_status(self.info.status))
    }
}

impl ThreadSearch {
    fn query(&self, caller: &Caller) -> Query {
        let mut query = Query::new().limit(1_000);
        query.metadata.clone_from(&self.metadata);
        // The engine knows a thread's graph, so the metadata need not.
        if let Some(graph) = self.metadata.get("graph_id").and_then(Value::as_str) {
            query.metadata.remove("graph_id");
            query = query.graph(graph);
        }
        caller.narrow(query)
    }

    fn admits(&self, candidate: &Candidate) -> bool {
        !candidate.info.metadata.contains_key(TEMPORARY)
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

    /// The rows that may match. With `enough`, they include the newest that many of those that surely do.
    async fn candidates(&self, app: &App, caller: &Caller, enough: Option<usize>) -> Result<Vec<Candidate>, ApiError> {
        let mut stored = Vec::new();
        for status in self.status.map_or(&[None][..], ThreadStatus::stored_as) {
            let mut query = self.query(caller);
            query.status = *status;
            stored.extend(self.stored(app, query, enough).await?);
        }
        let mut times: Vec<_> = stored.iter().filter(|it| !self.must_load(it)).map(|it| it.info.updated_at).collect();
        times.sort_by(|a, b| b.cmp(a));
        let since = enough.and_then(|enough| times.get(enough.saturating_sub(1)).copied());
        let drafts = self.drafts(app, caller, enough, since).await?;
        let by_id: BTreeMap<_, _> = drafts.into_iter().chain(stored).map(|it| (it.info.id.clone(), it)).collect();
        Ok(by_id.into_values().collect())
    }

    async fn stored(&self, app: &App, mut query: Query, enough: Option<usize>) -> Result<Vec<Candidate>, ApiError> {
        let (mut found, mut sure) = (Vec::new(), 0);
        if let Some(enough) = enough {
            query = query.newest_first().limit(enough.clamp(100, 10_000) as u32);
        }
        while enough.is_none_or(|enough| sure < enough)
            && let page = app.storage.threads(&query).await?
            && let Some(last) = page.last()
        {
            let is_last = page.len() < query.limit as usize;
            query = if enough.is_some() {
                query.older_than(last.updated_at, &last.id).limit(10_000)
            } else {
                query.after(&last.id)
            };
            for candidate in page.into_iter().map(|info| Candidate { info, draft: None }).filter(|it| self.admits(it)) {
                sure += usize::from(!self.must_load(&candidate));
                found.push(candidate);
            }
            if is_last {
                break;
            }
        }
        Ok(found)
    }

    /// Those that are older than `since` could not be on the page.
    async fn drafts(
        &self,
        app: &App,
        caller: &Caller,
        enough: Option<usize>,
        since: Option<Timestamp>,
    ) -> Result<Vec<Candidate>, ApiError> {
        let (mut scan, mut found) = (app.drafts().scan(caller), Vec::new());
        // A draft is idle, and has no values.
        let mut has_more = self.values.is_empty() && matches!(self.status, None | Some(ThreadStatus::Idle));
        while has_more && enough.is_none_or(|enough| found.len() < enough) {
            let page = scan.page(200).await?;
            has_more = page.last().is_some_and(|(_, (_, oldest))| Some(oldest.created_at) >= since);
            let fitting = page.into_iter().filter(|(_, (_, it))| has_all(&json!(it.metadata), &self.metadata));
            found.extend(fitting.map(|(_, (id, draft))| Candidate::of_draft(id, draft)).filter(|it| self.admits(it)));
        }
        Ok(found)
    }

    async fn load(
        &self,
        app: &App,
        caller: &Caller,
        Candidate { info, draft }: Candidate,
    ) -> Result<Option<Shown>, ApiError> {
        let found = app.survey(&info.id).await?.or(draft.map(Found::Draft)).filter(|it| caller.may_see(it.metadata()));
        let shown = found.map(|found| app.show_thread_at(&info.id, found, (info.created_at, info.updated_at)));
        Ok(shown.transpose()?.and_then(|thread| self.sift(thread)))
    }

    async fn by_ids(&self, app: &App, caller: &Caller, ids: &[String]) -> Result<Vec<Shown>, ApiError> {
        check_page(ids.len(), 0).map_err(|_| ApiError::invalid("there are too many `ids`"))?;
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
        let (mut candidates, mut to_skip) = (search.candidates(&app, &caller, is_newest.then_some(end)).await?, offset);
        candidates.sort_by(|a, b| order.apply(compare(&a.info, &b.info)));
        for candidate in candidates {
            if page.len() == limit {
                break;
            } else if to_skip > 0 && !search.must_load(&candidate) {
                to_skip -= 1;
            } else if let Some(thread) = search.load(&app, &caller, candidate).await? {
                if to_skip > 0 { to_skip -= 1 } else { page.push(thread) }
            }
        }
    }
    page.into_iter().map(|thread| search.trim(thread)).collect::<Result<_, _>>().map(Json)
}

pub(super) async fn count(State(app): State<App>, caller: Caller, Body(search): Body<ThreadSearch>) -> Reply {
    if let Some(ids) = &search.ids {
        return Ok(Json(search.by_ids(&app, &caller, ids).await?.len().into()));
    }
    let mut count = 0;
    for candidate in search.candidates(&app, &caller, None).await? {
        count += usize::from(!search.must_load(&candidate) || search.load(&app, &caller, candidate).await?.is_some());
    }
    Ok(Json(count.into()))
}
