//! `/threads`

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use throughline_core::{Keep, Metadata};

use super::body::Body;
use super::listing::check_length;
use super::params::Params;
use super::state::StateUpdate;
use super::{DONE, Done, Reply, Unsupported};
use crate::drafts::Draft;
use crate::threads::{Found, check_metadata};
use crate::wire::{Shown, new_id};
use crate::{ApiError, App, Caller};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct NewThread {
    thread_id: Option<String>,
    metadata: Metadata,
    if_exists: Option<IfExists>,
    /// Edits to apply in order, to the graph that `metadata.graph_id` names.
    supersteps: Vec<Superstep>,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

#[derive(Deserialize, JsonSchema)]
struct Superstep {
    /// Exactly one.
    updates: Vec<StateUpdate>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum IfExists {
    Raise,
    DoNothing,
}

impl IfExists {
    pub(super) fn allow(choice: Option<Self>, what: &str, id: &str) -> Result<(), ApiError> {
        let exists = || ApiError::conflict(format!("the {what} `{}` exists already", id.escape_debug()));
        if choice == Some(Self::DoNothing) { Ok(()) } else { Err(exists()) }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Relabel {
    /// Keys to set. The others stay.
    metadata: Metadata,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Prune {
    thread_ids: Vec<String>,
    strategy: Option<Pruning>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Pruning {
    Delete,
    KeepLatest,
}

pub(super) async fn create(State(app): State<App>, caller: Caller, Body(new): Body<NewThread>) -> Reply<Shown> {
    check_length(&new.supersteps, "`supersteps`")?;
    if new.supersteps.iter().any(|step| step.updates.len() != 1) {
        return Err(ApiError::invalid("this server takes exactly one update in each of the `supersteps`"));
    }
    let id = new.thread_id.clone().unwrap_or_else(new_id);
    let (mut found, is_new) = match new.thread_id {
        Some(_) => app.ensure_thread(&caller, &id, new.metadata).await?,
        None => (app.new_thread(&caller, &id, new.metadata).await?, true),
    };
    if !is_new {
        IfExists::allow(new.if_exists, "thread", &id)?;
    }
    for update in new.supersteps.into_iter().flat_map(|step| step.updates).filter(|_| is_new) {
        if let Err(error) = update.apply(&app, &id, &found).await {
            return app.delete_thread(&id).await.and(Err(error));
        }
        found = app.thread(&caller, &id).await?;
    }
    app.show_thread(&id, found).await.map(Json)
}

pub(super) async fn get(State(app): State<App>, caller: Caller, params: Params) -> Reply<Shown> {
    app.show_thread(params.thread(), app.thread(&caller, params.thread()).await?).await.map(Json)
}

pub(super) async fn update(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(change): Body<Relabel>,
) -> Reply<Shown> {
    let (id, added) = (params.thread(), caller.claim(change.metadata));
    let found = app.thread(&caller, id).await?;
    check_metadata(&found.metadata().clone().into_iter().chain(added.clone()).collect())?;
    if let Found::Draft(_) = found {
        let extend =
            |old: Draft| Some(Draft { metadata: old.metadata.into_iter().chain(added.clone()).collect(), ..old });
        app.drafts().change(id, extend).await?;
    }
    // A draft's first run may have begun meanwhile.
    if found.survey().is_some() || app.survey(id).await?.is_some() {
        app.storage.thread(id).set_metadata(added).await?;
    }
    get(State(app), caller, params).await
}

pub(super) async fn delete(State(app): State<App>, caller: Caller, params: Params) -> Done {
    app.thread(&caller, params.thread()).await?;
    app.delete_thread(params.thread()).await.and(DONE)
}

pub(super) async fn copy(State(app): State<App>, caller: Caller, params: Params) -> Reply<Shown> {
    let id = new_id();
    match app.thread(&caller, params.thread()).await? {
        Found::Draft(draft) => _ = app.new_thread(&caller, &id, draft.metadata).await?,
        Found::Stored(survey) => app.graph(&survey.graph)?.copy(params.thread(), &id).await?,
    }
    app.show_thread(&id, app.thread(&caller, &id).await?).await.map(Json)
}

pub(super) async fn prune(State(app): State<App>, caller: Caller, Body(prune): Body<Prune>) -> Reply {
    check_length(&prune.thread_ids, "`thread_ids`")?;
    let mut count = 0;
    for id in prune.thread_ids {
        match (app.thread(&caller, &id).await, &prune.strategy) {
            (Err(error), _) if error.is_missing() => continue,
            (Err(error), _) => return Err(error),
            (Ok(Found::Draft(_)), Some(Pruning::KeepLatest)) => {}
            (Ok(_), Some(Pruning::KeepLatest)) => app.storage.thread(id).prune(Keep::Last(1)).await?,
            (Ok(_), _) => app.delete_thread(&id).await?,
        }
        count += 1;
    }
    Ok(Json(json!({ "pruned_count": count })))
}
