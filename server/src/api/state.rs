//! A thread's state and history.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use throughline_core::{Checkpoint, CheckpointId, Metadata, PastState, START, Survey};

use super::body::Body;
use super::listing::{check_page, has_all, select_shown};
use super::params::Params;
use super::{Reply, Unsupported};
use crate::run::Address;
use crate::threads::Found;
use crate::wire::state::{Snapshot, address};
use crate::wire::{Dialect, Shown};
use crate::{ApiError, App, Caller};

/// A page of history is read in pieces of this many states, and refused if it grows past this many bytes.
const STRIDE: usize = 50;
const HISTORY_BYTES: usize = 128 << 20;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct StateQuery {
    #[serde(flatten)]
    at: Address,
    subgraphs: bool,
    select: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct StateUpdate {
    values: Option<Map<String, Value>>,
    /// The node whose successors replace the pending tasks.
    as_node: Option<String>,
    #[serde(flatten)]
    at: Address,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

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

fn query(params: &Params) -> Result<StateQuery, ApiError> {
    let at = Address { checkpoint: None, checkpoint_id: params.find("checkpoint").map(Into::into) };
    Ok(StateQuery { at, subgraphs: params.flag("subgraphs")?, select: params.list("select")? })
}

pub(super) async fn head(app: State<App>, caller: Caller, params: Params) -> Reply<Shown> {
    let query = query(&params)?;
    find(app, caller, params, Body(query)).await
}

pub(super) async fn find(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(query): Body<StateQuery>,
) -> Reply<Shown> {
    let (thread, wanted) = (params.thread(), query.at.id()?);
    let (found, stored) = (app.thread(&caller, thread).await?, app.storage.thread(thread.to_owned()));
    if found.survey().is_none() && wanted.is_none() {
        let empty = json!({
            "values": {}, "next": [], "tasks": [], "interrupts": [], "metadata": {}, "created_at": null,
            "checkpoint": address(thread, None), "parent_checkpoint": null,
        });
        return select_shown(empty.into(), &query.select).map(Json);
    }
    let present = |found: &Found, survey: &Survey, checkpoint: Option<&Checkpoint>, previous| {
        let dialect = app.dialect(thread, found);
        let snapshot = Snapshot { thread, state: &survey.state, checkpoint, previous };
        survey.values().map(|values| Shown::new(snapshot.show(&dialect, query.subgraphs), dialect.text(values)))
    };
    let shown = if let Some(wanted) = wanted {
        let mut page = stored.history().before(just_after(wanted)).limit(2).raw_states().await?.into_iter();
        let unknown = || ApiError::not_found("checkpoint", &wanted.to_string());
        let PastState { checkpoint, state, .. } =
            page.next().filter(|it| it.checkpoint.id == wanted).ok_or_else(unknown)?;
        let (previous, dialect) = (page.next().map(|it| it.checkpoint.id), app.dialect(thread, &found));
        let snapshot = Snapshot { thread, state: &state, checkpoint: Some(&checkpoint), previous };
        Shown::new(snapshot.show(&dialect, query.subgraphs), dialect.text(state.values))
    } else if let Some((survey, (checkpoint, previous))) = found.survey().and_then(|it| Some((it, it.checkpoint()?))) {
        present(&found, survey, Some(checkpoint), Some(previous))?
    } else {
        // The checkpoint is read first: a resume that names one older than the pause it saw is refused, which is safe.
        let (newest, found) = (stored.history().limit(2).await?, app.thread(&caller, thread).await?);
        let survey = found.survey().ok_or_else(|| ApiError::not_found("thread", thread))?;
        present(&found, survey, newest.first(), newest.get(1).map(|it| it.id))?
    };
    select_shown(shown, &query.select).map(Json)
}

/// An id before which the newest checkpoint is `id`.
fn just_after(id: CheckpointId) -> CheckpointId {
    let text = id.to_string();
    let next = text
        .split_once('.')
        .and_then(|(entry, at)| format!("{entry}.{}", at.parse::<u32>().ok()?.checked_add(1)?).parse().ok());
    next.unwrap_or(id)
}

pub(super) async fn history(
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
    before = only.map(just_after).or(before);
    let (dialect, mut page, mut bytes) = (app.dialect(thread, &found), Vec::new(), 0);
    let mut has_more = found.survey().is_some();
    while has_more && page.len() < limit {
        let stride = if only.is_some() {
            1
        } else if query.metadata.is_empty() {
            STRIDE.min(limit - page.len())
        } else {
            STRIDE
        };
        // One more, for the last one's parent.
        let states =
            app.storage.thread(thread.to_owned()).history().before(before).limit(stride + 1).raw_states().await?;
        has_more = states.len() > stride && only.is_none();
        let previous: Vec<_> = states.iter().skip(1).map(|it| Some(it.checkpoint.id)).chain([None]).collect();
        for (PastState { checkpoint, state, .. }, previous) in states.into_iter().zip(previous).take(stride) {
            before = Some(checkpoint.id);
            let shown =
                Snapshot { thread, state: &state, checkpoint: Some(&checkpoint), previous }.show(&dialect, false);
            if page.len() < limit
                && only.is_none_or(|only| only == checkpoint.id)
                && has_all(&shown["metadata"], &query.metadata)
            {
                let shown = select_shown(Shown::new(shown, dialect.text(state.values)), &query.select)?;
                bytes += shown.rest.to_string().len() + shown.values.as_ref().map_or(0, |values| values.get().len());
                page.push(shown);
            }
        }
        if bytes > HISTORY_BYTES {
            return Err(ApiError::invalid(format!("this page is past {HISTORY_BYTES} bytes: lower its `limit`")));
        }
    }
    Ok(Json(page))
}

pub(super) async fn update(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(update): Body<StateUpdate>,
) -> Reply {
    let thread = params.thread();
    update.apply(&app, thread, &app.thread(&caller, thread).await?).await?;
    let head = address(thread, app.head(thread).await?);
    Ok(Json(json!({ "checkpoint": head, "configurable": head, "checkpoint_id": head["checkpoint_id"] })))
}

impl StateUpdate {
    pub(super) async fn apply(self, app: &App, thread: &str, found: &Found) -> Result<(), ApiError> {
        found.refuse_busy()?;
        let named = found
            .survey()
            .map(|survey| survey.graph.as_str())
            .or(found.metadata().get("graph_id").and_then(Value::as_str));
        let only = app.graph_names().next().filter(|_| app.graphs.len() == 1);
        let unknown = || ApiError::invalid("a thread with no run needs `metadata.graph_id` before it can be edited");
        let graph = app.graph(named.or(only).ok_or_else(unknown)?)?;
        let as_node =
            self.as_node.as_deref().map(|node| if matches!(node, "__start__" | "__input__") { START } else { node });
        if as_node.is_some_and(|node| node != START && graph.shape().nodes.iter().all(|it| it.name.as_str() != node)) {
            return Err(ApiError::invalid("`as_node` is not a node of the graph"));
        }
        let past = match self.at.id()? {
            Some(id) if app.head(thread).await? != Some(id) => {
                Some((id, app.storage.thread(thread.to_owned()).inspect_at(id).await?))
            }
            _ => None,
        };
        let dialect = Dialect::new(Some(graph), thread, found.tickets());
        let (past, state) = match past {
            Some((id, state)) => (Some(id), state.values),
            None => (None, dialect.context(|| found.values())?),
        };
        let (mut values, _) = dialect.input(self.values.unwrap_or_default(), &state)?;
        graph.check(&values)?;
        if let Some(id) = past {
            graph.roll_back(thread, id).await?;
        }
        if let Found::Draft(draft) = found {
            graph.seed(thread, &std::mem::replace(&mut values, json!({})), draft.metadata.clone()).await?;
            app.drafts().remove(thread).await?;
        }
        if found.survey().is_some() || as_node.is_some() {
            graph.edit(thread, &values, as_node).await?;
        }
        Ok(())
    }
}
