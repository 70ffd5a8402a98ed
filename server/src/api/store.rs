//! `/store`: the memory that threads share. A caller with an owner reaches only the namespaces under that label.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use throughline_nodes::{Item, Label, Store};

use super::body::Body;
use super::listing::check_page;
use super::params::Params;
use super::{DONE, Done, Reply, Unsupported};
use crate::wire::time;
use crate::{ApiError, App, Caller};

#[derive(Deserialize, JsonSchema)]
pub(super) struct ItemKey {
    #[serde(default)]
    namespace: Vec<String>,
    key: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct NewItem {
    #[serde(flatten)]
    at: ItemKey,
    value: Value,
    index: Option<Index>,
    /// Minutes.
    ttl: Option<f64>,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

/// The fields to embed, or `false` for none.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Index {
    Default(bool),
    Fields(Vec<String>),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ItemSearch {
    namespace_prefix: Vec<String>,
    filter: Map<String, Value>,
    query: String,
    limit: Option<usize>,
    offset: usize,
    refresh_ttl: Option<bool>,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct NamespaceSearch {
    /// `*` stands for any label.
    prefix: Vec<String>,
    suffix: Vec<String>,
    max_depth: Option<usize>,
    limit: Option<usize>,
    offset: usize,
    #[serde(flatten)]
    #[schemars(skip)]
    _rest: Unsupported,
}

fn view(app: &App, caller: &Caller, refreshes: bool) -> Store {
    let store = app.store.scoped(caller.owner().as_slice());
    if refreshes { store.with_refresh() } else { store }
}

fn show(item: Item) -> Value {
    json!({
        "namespace": item.namespace, "key": item.key, "value": item.value, "score": item.score,
        "created_at": time(item.created_at), "updated_at": time(item.updated_at),
    })
}

pub(super) async fn put(State(app): State<App>, caller: Caller, Body(item): Body<NewItem>) -> Done {
    if item.at.namespace.iter().any(|label| label.is_empty() || label.contains('.')) {
        return Err(ApiError::invalid(
            "a label of a namespace cannot be empty or have a period, or it could not be read",
        ));
    }
    let mut store = view(&app, &caller, false);
    if let Some(minutes) = item.ttl {
        store = store.with_ttl(
            Duration::try_from_secs_f64(minutes * 60.0).map_err(|why| ApiError::invalid(format!("`ttl`: {why}")))?,
        );
    }
    store = match &item.index {
        Some(Index::Default(false)) => store.with_fields([]),
        Some(Index::Fields(paths)) => store.with_fields(paths.iter().map(String::as_str)),
        Some(Index::Default(true)) | None => store,
    };
    store.put(item.at.namespace, &item.at.key, item.value).await?;
    DONE
}

/// Both clients take null for an item that is not there.
pub(super) async fn get(State(app): State<App>, caller: Caller, params: Params) -> Reply {
    let key = params.text("key").ok_or_else(|| ApiError::invalid("`key` is missing"))?;
    let namespace: Vec<_> = params.text("namespace").unwrap_or_default().split_terminator('.').collect();
    let refreshes = params.text("refresh_ttl").is_none() || params.flag("refresh_ttl")?;
    Ok(Json(view(&app, &caller, refreshes).get(&namespace[..], key).await?.map_or(Value::Null, show)))
}

pub(super) async fn delete(State(app): State<App>, caller: Caller, Body(at): Body<ItemKey>) -> Done {
    view(&app, &caller, false).delete(at.namespace, &at.key).await?;
    DONE
}

pub(super) async fn search(State(app): State<App>, caller: Caller, Body(search): Body<ItemSearch>) -> Reply {
    let ItemSearch { namespace_prefix, filter, query, offset, refresh_ttl, .. } = search;
    let limit = check_page(search.limit.unwrap_or(10), offset)? - offset;
    let found = view(&app, &caller, refresh_ttl != Some(false)).search(namespace_prefix);
    let items = found.filter(filter.into()).query(query).offset(offset).limit(limit).await?;
    Ok(Json(json!({ "items": items.into_iter().map(show).collect::<Value>() })))
}

pub(super) async fn namespaces(State(app): State<App>, caller: Caller, Body(search): Body<NamespaceSearch>) -> Reply {
    let NamespaceSearch { prefix, suffix, max_depth, offset, .. } = search;
    let limit = check_page(search.limit.unwrap_or(100), offset)? - offset;
    let pattern =
        |labels: Vec<String>| labels.into_iter().map(|label| if label == "*" { Label::Any } else { label.into() });
    let listing = view(&app, &caller, false).namespaces().prefix(pattern(prefix)).suffix(pattern(suffix));
    Ok(Json(
        json!({ "namespaces": listing.max_depth(max_depth.unwrap_or(usize::MAX)).offset(offset).limit(limit).await? }),
    ))
}
