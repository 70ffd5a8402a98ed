//! `/assistants`

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use throughline_core::{Metadata, Query, Timestamp};

use super::body::Body;
use super::listing::{Paging, has_all};
use super::params::Params;
use super::threads::IfExists;
use super::{DONE, Done, Reply, Unsupported};
use crate::assistants::{Assistant, Version};
use crate::threads::{check_id, check_metadata};
use crate::wire::{drawing, new_id};
use crate::{ApiError, App, Caller};

const VERSIONS_LIMIT: usize = 1_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct NewAssistant {
    assistant_id: Option<String>,
    if_exists: Option<IfExists>,
    #[serde(flatten)]
    settings: Settings,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Settings {
    graph_id: Option<String>,
    name: Option<String>,
    description: Option<String>,
    config: Option<Map<String, Value>>,
    /// Defaults for the fields of its runs' input.
    context: Option<Map<String, Value>>,
    metadata: Metadata,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

impl Settings {
    fn over(self, mut old: Version, app: &App, caller: &Caller) -> Result<Version, ApiError> {
        old.metadata.extend(self.metadata);
        let version = Version {
            graph_id: self.graph_id.unwrap_or(old.graph_id),
            name: self.name.unwrap_or(old.name),
            description: self.description.or(old.description),
            config: self.config.unwrap_or(old.config),
            context: self.context.unwrap_or(old.context),
            metadata: caller.claim(old.metadata),
            created_at: Timestamp::now(),
        };
        check_metadata(&version.metadata)?;
        app.defaults(&**app.graph(&version.graph_id)?, version.options(), false).map(|_| version)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct AssistantSearch {
    graph_id: Option<String>,
    /// Part of the name, in any case.
    name: String,
    metadata: Metadata,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

impl AssistantSearch {
    fn filter(&self, all: impl Iterator<Item = Value>) -> Vec<Value> {
        let name = self.name.to_lowercase();
        let fits = |it: &Value| {
            self.graph_id.as_ref().is_none_or(|graph| it["graph_id"] == *graph)
                && it["name"].as_str().is_some_and(|it| it.to_lowercase().contains(&name))
                && has_all(&it["metadata"], &self.metadata)
        };
        all.filter(fits).collect()
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Choice {
    version: usize,
}

pub(super) async fn create(State(app): State<App>, caller: Caller, Body(new): Body<NewAssistant>) -> Reply {
    let id = new.assistant_id.unwrap_or_else(new_id);
    check_id(&id)?;
    let version = new.settings.over(Version { name: "Untitled".into(), ..Version::default() }, &app, &caller)?;
    let assistant = Assistant { id: id.clone(), versions: vec![version], current: 1 };
    if app.own_assistant(&id).is_none() && app.assistant_rows().insert(&id, &assistant).await? {
        return Ok(Json(assistant.show()));
    }
    IfExists::allow(new.if_exists, "assistant", &id)?;
    Ok(Json(app.assistant(&caller, &id).await?.show()))
}

pub(super) async fn search(
    State(app): State<App>,
    caller: Caller,
    Body(search): Body<AssistantSearch>,
) -> Result<Response, ApiError> {
    search.paging.respond(search.filter(app.assistants(&caller).await?.iter().map(Assistant::show)))
}

pub(super) async fn count(State(app): State<App>, caller: Caller, Body(search): Body<AssistantSearch>) -> Reply {
    Ok(Json(search.filter(app.assistants(&caller).await?.iter().map(Assistant::show)).len().into()))
}

pub(super) async fn get(State(app): State<App>, caller: Caller, params: Params) -> Reply {
    Ok(Json(app.assistant(&caller, params.path("id")).await?.show()))
}

async fn stored(app: &App, caller: &Caller, id: &str) -> Result<Assistant, ApiError> {
    match app.own_assistant(id) {
        Some(_) => Err(ApiError::conflict("a graph's own assistant cannot be changed: create another")),
        None => app.assistant(caller, id).await,
    }
}

/// Replaces an assistant, unless someone has added a version since it was read with `versions` of them.
async fn replace(app: &App, versions: usize, new: Assistant) -> Reply {
    let swap = |row: &mut Option<Assistant>| {
        row.as_mut().filter(|it| it.versions.len() == versions).map(|it| *it = new.clone())
    };
    let swapped = app.assistant_rows().update(&new.id, swap).await?;
    swapped.map(|()| Json(new.show())).ok_or_else(|| ApiError::conflict("someone else has just changed the assistant"))
}

pub(super) async fn update(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(settings): Body<Settings>,
) -> Reply {
    let mut assistant = stored(&app, &caller, params.path("id")).await?;
    let versions = assistant.versions.len();
    if versions >= VERSIONS_LIMIT {
        return Err(ApiError::invalid(format!("an assistant can have {VERSIONS_LIMIT} versions at most")));
    }
    assistant.versions.push(settings.over(assistant.settings().clone(), &app, &caller)?);
    replace(&app, versions, Assistant { current: versions + 1, ..assistant }).await
}

pub(super) async fn choose(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(choice): Body<Choice>,
) -> Reply {
    let assistant = stored(&app, &caller, params.path("id")).await?;
    if !(1..=assistant.versions.len()).contains(&choice.version) {
        return Err(ApiError::not_found("version", &choice.version.to_string()));
    }
    replace(&app, assistant.versions.len(), Assistant { current: choice.version, ..assistant }).await
}

pub(super) async fn versions(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(search): Body<AssistantSearch>,
) -> Result<Response, ApiError> {
    let assistant = app.assistant(&caller, params.path("id")).await?;
    search.paging.respond(search.filter((1..=assistant.versions.len()).map(|number| assistant.show_version(number))))
}

pub(super) async fn delete(State(app): State<App>, caller: Caller, params: Params) -> Done {
    let Assistant { id, .. } = stored(&app, &caller, params.path("id")).await?;
    let query = caller.narrow(Query::new().metadata("assistant_id", id.as_str()));
    while params.flag("delete_threads")?
        && let page = app.storage.threads(&query).await?
        && !page.is_empty()
    {
        for thread in page {
            app.delete_thread(&thread.id).await?;
        }
    }
    app.assistant_rows().remove(&id).await?;
    DONE
}

async fn served<'a>(
    app: &'a App,
    caller: &Caller,
    params: &Params,
) -> Result<&'a std::sync::Arc<dyn crate::served::Served>, ApiError> {
    app.graph(&app.assistant(caller, params.path("id")).await?.settings().graph_id)
}

pub(super) async fn graph(State(app): State<App>, caller: Caller, params: Params) -> Reply {
    let depth = match params.one("xray") {
        Ok(depth) => depth.unwrap_or(0),
        Err(_) => usize::from(params.flag("xray")?) * usize::MAX,
    };
    Ok(Json(drawing::graph(served(&app, &caller, &params).await?.shape(), depth)))
}

pub(super) async fn schemas(State(app): State<App>, caller: Caller, params: Params) -> Reply {
    Ok(Json(drawing::schemas(served(&app, &caller, &params).await?)))
}

pub(super) async fn subgraphs(State(app): State<App>, caller: Caller, params: Params) -> Reply {
    Ok(Json(drawing::subgraphs(served(&app, &caller, &params).await?.shape(), params.flag("recurse")?).into()))
}

pub(super) async fn subgraph(State(app): State<App>, caller: Caller, params: Params) -> Reply {
    let (wanted, recurse) = (params.path("namespace"), params.flag("recurse")?);
    let mut found = drawing::subgraphs(served(&app, &caller, &params).await?.shape(), true);
    found.retain(|path, _| {
        path.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || (recurse && rest.starts_with('|')))
    });
    if found.is_empty() { Err(ApiError::not_found("subgraph", wanted)) } else { Ok(Json(found.into())) }
}
