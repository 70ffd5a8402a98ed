//! Reading a request's path and query.

use axum::extract::{FromRequestParts, Query, RawPathParams};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::ApiError;

/// The named parts of the path, and the query.
pub(super) struct Params {
    path: Vec<(String, String)>,
    query: Vec<(String, String)>,
}

impl<S: Send + Sync> FromRequestParts<S> for Params {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path =
            RawPathParams::from_request_parts(parts, state).await.map_err(|it| ApiError::invalid(it.body_text()))?;
        let Query(query) = Query::try_from_uri(&parts.uri).map_err(|it| ApiError::invalid(it.body_text()))?;
        Ok(Self { path: path.iter().map(|(name, value)| (name.into(), value.into())).collect(), query })
    }
}

impl Params {
    /// A part of the path that only some of a handler's routes have.
    pub(super) fn find(&self, name: &str) -> Option<&str> {
        self.path.iter().rfind(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn path(&self, name: &str) -> &str {
        self.find(name).expect("the route has this part")
    }

    /// A stateless run's thread has the run's id.
    pub(super) fn thread(&self) -> &str {
        self.find("thread").unwrap_or_else(|| self.path("run"))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    /// Python sends `None` as an empty value.
    pub(super) fn one<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, ApiError> {
        self.text(name).filter(|text| !text.is_empty()).map(|text| read(name, text)).transpose()
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, ApiError> {
        match self.text(name).map(str::to_lowercase).as_deref() {
            Some("1" | "true") => Ok(true),
            None | Some("" | "0" | "false") => Ok(false),
            Some(_) => Err(ApiError::invalid(format!("`{name}` must be true or false"))),
        }
    }

    /// Clients repeat the name, or join the items with commas, or send JSON.
    pub(super) fn list<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>, ApiError> {
        let items = self.query.iter().filter(|(found, _)| found == name).flat_map(|(_, value)| value.split(','));
        let items = items.map(|item| item.trim_matches(['[', ']', '"', ' '])).filter(|item| !item.is_empty());
        items.map(|item| read(name, item)).collect()
    }
}

fn read<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, ApiError> {
    let read = T::deserialize(Value::from(text)).or_else(|why| serde_json::from_str(text).map_err(|_| why));
    read.map_err(|why| ApiError::invalid(format!("`{name}`: {why}")))
}
