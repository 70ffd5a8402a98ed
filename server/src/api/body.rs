//! Reading a request's JSON.

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use crate::ApiError;

/// The body as it is. An empty one is an empty object.
pub(super) struct Raw(pub(super) Value);

/// The body as a `T`.
pub(super) struct Body<T>(pub(super) T);

impl<S: Send + Sync> FromRequest<S> for Raw {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(|it| ApiError::new(it.status(), it.body_text()))?;
        let json = if bytes.is_empty() { Ok(json!({})) } else { serde_json::from_slice(&bytes) };
        json.map(Self).map_err(|why| ApiError::invalid(format!("the body is not JSON: {why}")))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        parse(Raw::from_request(request, state).await?.0).map(Self)
    }
}

/// A field that is null counts as left out.
pub(crate) fn parse<T: DeserializeOwned>(mut json: Value) -> Result<T, ApiError> {
    json.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    serde_path_to_error::deserialize(json).map_err(|why| ApiError::invalid(why.to_string()))
}

/// Clients send an option that is not wanted as null, or empty.
pub(crate) fn asks(value: &Value) -> bool {
    ![Value::Null, json!([]), json!({})].contains(value)
}

/// Flattened last into a body, it refuses every other field that asks for something.
#[derive(Clone, Default)]
pub(crate) struct Unsupported;

impl<'de> Deserialize<'de> for Unsupported {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Map::deserialize(deserializer)?.into_iter().find(|(_, value)| asks(value)) {
            Some((field, _)) => {
                Err(D::Error::custom(format!("this server does not support `{}`", field.escape_debug())))
            }
            None => Ok(Self),
        }
    }
}

/// A list, which may be given as its only item.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// By hand, since an untagged enum would not say which item it could not read.
impl<'de, T: DeserializeOwned> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            many @ Value::Array(_) => Vec::deserialize(many).map(Self::Many),
            one => T::deserialize(one).map(Self::One),
        }
        .map_err(D::Error::custom)
    }
}

impl<T> From<OneOrMany<T>> for Vec<T> {
    fn from(given: OneOrMany<T>) -> Self {
        match given {
            OneOrMany::One(one) => vec![one],
            OneOrMany::Many(many) => many,
        }
    }
}
