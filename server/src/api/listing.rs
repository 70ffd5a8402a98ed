//! Sorting, paging and trimming lists.

use std::cmp::Ordering;

use axum::Json;
use axum::response::{AppendHeaders, IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use throughline_core::Metadata;

use crate::ApiError;
use crate::wire::Shown;

const PAGE_LIMIT: usize = 1_000;
const OFFSET_LIMIT: usize = 1_000_000;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Paging {
    /// At most 1,000.
    pub(super) limit: usize,
    pub(super) offset: usize,
    pub(super) sort_by: Option<String>,
    pub(super) sort_order: Order,
    /// The fields to give. The default is all.
    pub(super) select: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Order {
    Asc,
    Desc,
}

impl Order {
    pub(super) fn apply(self, ascending: Ordering) -> Ordering {
        if self == Self::Asc { ascending } else { ascending.reverse() }
    }
}

impl Default for Paging {
    fn default() -> Self {
        Self { limit: 10, offset: 0, sort_by: None, sort_order: Order::Desc, select: Vec::new() }
    }
}

impl Paging {
    /// The page of `items`, by default the newest first.
    pub(super) fn respond(&self, mut items: Vec<Value>) -> Result<Response, ApiError> {
        let key = self.sort_by.as_deref().unwrap_or("created_at");
        if items.first().is_some_and(|first| first.get(key).is_none()) {
            return Err(cannot_sort(key));
        }
        // Equal keys keep their order of age.
        if self.sort_order == Order::Desc {
            items.reverse();
        }
        items.sort_by(|a, b| self.sort_order.apply(a[key].as_str().cmp(&b[key].as_str())));
        self.respond_in_order(items.into_iter(), |item| item)
    }

    /// The page of `items`, of which only those on it are shown.
    pub(super) fn respond_in_order<T>(
        &self,
        items: impl ExactSizeIterator<Item = T>,
        show: impl Fn(T) -> Value,
    ) -> Result<Response, ApiError> {
        let end = check_page(self.limit, self.offset)?;
        let next = (items.len() > end).then(|| ("x-pagination-next", end.to_string()));
        let page = items.take(end).skip(self.offset).map(|item| select(show(item), &self.select));
        Ok((AppendHeaders(next), Json(page.collect::<Result<Value, _>>()?)).into_response())
    }
}

pub(super) fn cannot_sort(key: &str) -> ApiError {
    ApiError::invalid(format!("this list cannot be sorted by `{}`", key.escape_debug()))
}

/// Where the page ends.
pub(super) fn check_page(limit: usize, offset: usize) -> Result<usize, ApiError> {
    if limit > PAGE_LIMIT || offset > OFFSET_LIMIT {
        return Err(ApiError::invalid(format!("`limit` can be {PAGE_LIMIT} at most, and `offset` {OFFSET_LIMIT}")));
    }
    Ok(offset + limit)
}

/// A list in a request can be as long as a page.
pub(super) fn check_length<T>(list: &[T], what: &str) -> Result<(), ApiError> {
    if list.len() > PAGE_LIMIT { Err(ApiError::invalid(format!("there are too many {what}"))) } else { Ok(()) }
}

/// Keeps the named fields, or all if none is named. `values.x` names a field of a field.
pub(super) fn select(item: Value, fields: &[String]) -> Result<Value, ApiError> {
    let mut kept = Value::Object(Default::default());
    for field in fields {
        let unknown = || ApiError::invalid(format!("there is no field `{}` to select", field.escape_debug()));
        match field.split_once('.') {
            Some(("values", inner)) if item["values"].is_object() => {
                kept["values"][inner] = item["values"][inner].clone()
            }
            _ => kept[field] = item.get(field).ok_or_else(unknown)?.clone(),
        }
    }
    Ok(if fields.is_empty() { item } else { kept })
}

/// Whether a selection has any of `values`, which are dear to build.
pub(super) fn has_values(fields: &[String]) -> bool {
    fields.is_empty() || fields.iter().any(|field| field.split('.').next() == Some("values"))
}

/// Like [`select`], where `values` are parsed only if a field of theirs is named.
pub(super) fn select_shown(shown: Shown, fields: &[String]) -> Result<Shown, ApiError> {
    let is_whole = |field: &String| field == "values";
    if fields.is_empty() {
        Ok(shown)
    } else if shown.values.is_none() || fields.iter().any(|field| field.starts_with("values.")) {
        select(shown.into_value(), fields).map(Shown::from)
    } else {
        let others: Vec<_> = fields.iter().filter(|field| !is_whole(field)).cloned().collect();
        let rest = if others.is_empty() { Value::Object(Default::default()) } else { select(shown.rest, &others)? };
        Ok(Shown { rest, values: shown.values.filter(|_| fields.iter().any(is_whole)) })
    }
}

/// Whether an object has each of these keys with exactly this value.
pub(super) fn has_all(object: &Value, wanted: &Metadata) -> bool {
    wanted.iter().all(|(key, value)| object.get(key) == Some(value))
}
