//! `/runs/crons`

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use throughline_core::{Metadata, Timestamp};

use super::body::{Body, Raw};
use super::listing::{Paging, has_all};
use super::params::Params;
use super::{DONE, Done, Reply, Unsupported, parse};
use crate::cron::Cron;
use crate::wire::new_id;
use crate::{ApiError, App, Caller};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct CronSearch {
    assistant_id: Option<String>,
    thread_id: Option<String>,
    enabled: Option<bool>,
    metadata: Metadata,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

impl CronSearch {
    async fn find(&self, app: &App, caller: &Caller) -> Result<Vec<Value>, ApiError> {
        let assistant =
            self.assistant_id.as_ref().map(|id| app.own_assistant(id).map_or_else(|| id.clone(), |own| own.id));
        let fits = |cron: &Value| {
            assistant.as_ref().is_none_or(|id| cron["assistant_id"] == *id)
                && self.thread_id.as_ref().is_none_or(|id| cron["thread_id"] == *id)
                && self.enabled.is_none_or(|enabled| cron["enabled"] == enabled)
                && has_all(&cron["metadata"], &self.metadata)
        };
        Ok(app
            .agenda()
            .crons()
            .await?
            .iter()
            .filter(|cron| is_theirs(caller, cron))
            .map(Cron::show)
            .filter(fits)
            .collect())
    }
}

fn is_theirs(caller: &Caller, cron: &Cron) -> bool {
    caller.owner().is_none_or(|owner| cron.caller.owner() == Some(owner))
}

async fn find(app: &App, caller: &Caller, id: &str) -> Result<Cron, ApiError> {
    app.agenda().cron(id).await?.filter(|cron| is_theirs(caller, cron)).ok_or_else(|| ApiError::not_found("cron", id))
}

pub(super) async fn create(State(app): State<App>, caller: Caller, params: Params, Raw(fields): Raw) -> Reply {
    let (thread, now) = (params.find("thread").map(String::from), Timestamp::now());
    if let Some(thread) = &thread {
        app.thread(&caller, thread).await?;
    }
    let (assistant, graph, next) = Default::default();
    let cron = Cron {
        id: new_id(),
        caller,
        thread,
        assistant,
        graph,
        fields: parse(fields)?,
        next,
        created_at: now,
        updated_at: now,
    };
    let cron = cron.settled(&app).await?;
    app.agenda().swap_cron(None, &cron).await?;
    Ok(Json(cron.show()))
}

pub(super) async fn update(State(app): State<App>, caller: Caller, params: Params, Raw(changes): Raw) -> Reply {
    let changes = changes.as_object().ok_or_else(|| ApiError::invalid("the body must be an object"))?;
    loop {
        let old = find(&app, &caller, params.path("id")).await?;
        let mut new = old.clone();
        new.fields.extend(changes.clone());
        let new = new.settled(&app).await?;
        if app.agenda().swap_cron(Some(&old), &new).await? {
            return Ok(Json(new.show()));
        }
    }
}

pub(super) async fn delete(State(app): State<App>, caller: Caller, params: Params) -> Done {
    app.agenda().forget_cron(&find(&app, &caller, params.path("id")).await?.id).await.and(DONE)
}

pub(super) async fn search(
    State(app): State<App>,
    caller: Caller,
    Body(search): Body<CronSearch>,
) -> Result<Response, ApiError> {
    search.paging.respond(search.find(&app, &caller).await?)
}

pub(super) async fn count(State(app): State<App>, caller: Caller, Body(search): Body<CronSearch>) -> Reply {
    Ok(Json(search.find(&app, &caller).await?.len().into()))
}
