//! A thread's state.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use throughline_core::service::Survey;
use throughline_core::{Checkpoint, CheckpointId, Error, Past, START, ThreadState};

use super::body::Body;
use super::listing::{has_values, select_shown};
use super::params::Params;
use super::{Reply, Unsupported};
use crate::run::Address;
use crate::threads::Found;
use crate::wire::state::{Snapshot, address};
use crate::wire::{Dialect, Shown};
use crate::{ApiError, App, Caller};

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
    let (found, stored) = (app.thread(&caller, thread).await?, app.storage.thread(thread));
    if found.survey().is_none() && wanted.is_none() {
        let empty = json!({
            "values": {}, "next": [], "tasks": [], "interrupts": [], "metadata": {}, "created_at": null,
            "checkpoint": address(thread, None), "parent_checkpoint": null,
        });
        return select_shown(empty.into(), &query.select).map(Json);
    }
    let view = |found: &Found| View {
        thread,
        dialect: app.dialect(thread, found),
        subgraphs: query.subgraphs,
        select: &query.select,
    };
    let shown = if wanted == Some(CheckpointId::ORIGIN) {
        view(&found).origin(&stored.inspect_at(CheckpointId::ORIGIN).await?)
    } else if let Some(wanted) = wanted {
        let (view, page) = (view(&found), stored.history().before(wanted.just_after()).limit(1));
        let shown = page.map(|past| (past.checkpoint.id == wanted).then(|| view.past(&past))).await?.pop().flatten();
        shown.ok_or_else(|| ApiError::not_found("checkpoint", &wanted.to_string()))?
    } else if let Some(survey) = found.survey()
        && let Some((checkpoint, previous)) = survey.checkpoint()
        && let Some(parent) = checkpoint.follows(Some(previous))
        && stored.has_kept(parent).await?
    {
        view(&found).present(survey, Some(checkpoint), Some(parent))
    } else {
        // The checkpoint is read first: a resume that names one older than the pause it saw is refused, which is safe.
        let newest = stored.history().limit(2).map(|past| (past.checkpoint, past.follows)).await?;
        let (found, newest) = (app.thread(&caller, thread).await?, newest.first());
        let survey = found.survey().ok_or_else(|| ApiError::not_found("thread", thread))?;
        view(&found).present(survey, newest.map(|it| &it.0), newest.and_then(|it| it.1))
    };
    shown.map(Json)
}

/// How a request wants its states shown.
pub(super) struct View<'a> {
    pub(super) thread: &'a str,
    pub(super) dialect: Dialect,
    pub(super) subgraphs: bool,
    pub(super) select: &'a [String],
}

impl View<'_> {
    fn present(
        &self,
        survey: &Survey,
        checkpoint: Option<&Checkpoint>,
        parent: Option<CheckpointId>,
    ) -> Result<Shown, ApiError> {
        self.show(Snapshot { thread: self.thread, state: &survey.state, checkpoint, parent }, || survey.values())
    }

    pub(super) fn past(&self, past: &Past<'_>) -> Result<Shown, ApiError> {
        let (checkpoint, parent) = (Some(&past.checkpoint), past.follows);
        self.show(Snapshot { thread: self.thread, state: &past.state(), checkpoint, parent }, || past.values())
    }

    fn origin(&self, state: &ThreadState<Value>) -> Result<Shown, ApiError> {
        let mut shown =
            Snapshot { thread: self.thread, state, checkpoint: None, parent: None }.show(&self.dialect, false);
        shown["checkpoint"] = address(self.thread, Some(CheckpointId::ORIGIN));
        (shown["metadata"]["source"], shown["metadata"]["step"]) = ("input".into(), (-1).into());
        shown["values"] = self.dialect.values(state.values.clone());
        select_shown(shown.into(), self.select)
    }

    fn show(
        &self,
        snapshot: Snapshot<'_, ()>,
        values: impl FnOnce() -> Result<Box<RawValue>, Error>,
    ) -> Result<Shown, ApiError> {
        let values = has_values(self.select).then(values).transpose()?.map(|values| self.dialect.text(values));
        select_shown(Shown { rest: snapshot.show(&self.dialect, self.subgraphs), values }, self.select)
    }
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
                Some((id, app.storage.thread(thread).inspect_at(id).await?))
            }
            _ => None,
        };
        let dialect = Dialect::new(Some(graph), thread);
        let (past, state) = match past {
            Some((id, state)) => (Some(id), state.values),
            None => (None, dialect.context(|| found.values())?),
        };
        let mut values = dialect.input(self.values.unwrap_or_default(), &state)?;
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
