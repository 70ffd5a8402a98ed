//! JSON text that is known to read back.

mod audit;
mod dropped;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(crate) use self::dropped::check_nothing_dropped;
use crate::error::{error, guard};
use crate::{Error, limits};

/// A value that can live in a state, a step's result or a task's input.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored in a thread",
    note = "add `#[derive(Clone, Serialize, Deserialize)]` to it; pass clients and pools with `with_deps` instead"
)]
pub trait Storable: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Storable for T {}

/// One JSON value, kept as text so that it is encoded once and never rebuilt as a tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Json(Box<RawValue>);

impl Json {
    /// Encodes a value that nobody will read back with its type, such as a prompt.
    pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Self, Error> {
        let encoded =
            guard("serialising", || audit::audit(value).and_then(|()| serde_json::value::to_raw_value(value)));
        let json =
            encoded?.map(Self).map_err(|cause| error!(Unstorable, "the value cannot be stored").caused_by(cause))?;
        limits::check("the value's size in bytes", json.text().len(), limits::VALUE_BYTES).map(|()| json)
    }

    /// Encodes a value and reads it back. Callers carry on with the copy, so a live run sees what a resumed one would.
    pub(crate) fn round_trip<T: Serialize + DeserializeOwned>(value: &T) -> Result<(Self, T), Error> {
        let json = Self::encode(value)?;
        let copy = guard("deserialising", || json.decode())?;
        Ok((json, copy.map_err(|cause| error!(Unstorable, "the value would not read back").caused_by(cause))?))
    }

    pub(crate) fn from_text(text: String) -> Result<Self, serde_json::Error> {
        RawValue::from_string(text).map(Self)
    }

    pub(crate) fn text(&self) -> &str {
        self.0.get()
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        decode(self.text())
    }

    pub(crate) fn to_value(&self) -> serde_json::Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

impl PartialEq for Json {
    /// Compares values, since a hash map writes its keys in a different order each time.
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text() || self.decode::<serde_json::Value>().is_ok_and(|value| value == other.to_value())
    }
}

/// Decodes stored JSON. A field that `T` does not know is an error, because the next write would drop it.
pub(crate) fn decode<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    use serde::de::Error as _;
    let reader = || serde_json::Deserializer::from_str(text);
    let mut unknown = None;
    match serde_ignored::deserialize(&mut reader(), |path| _ = unknown.get_or_insert(path.to_string())) {
        Ok(value) => {
            unknown.map_or(Ok(value), |path| Err(serde_json::Error::custom(format!("unknown field `{path}`"))))
        }
        // Tracking the path is slow, so only a failure pays for it.
        Err(error) => match serde_path_to_error::deserialize::<_, T>(&mut reader()) {
            Err(located) if located.path().iter().len() > 0 => {
                Err(serde_json::Error::custom(format!("at `{}`: {}", located.path(), located.inner())))
            }
            _ => Err(error),
        },
    }
}

/// A value whose type only the subgraph that made it knows.
#[derive(Clone)]
pub struct Dynamic {
    value: Arc<dyn std::any::Any + Send + Sync>,
    to_json: fn(&Self) -> Option<serde_json::Value>,
}

impl Dynamic {
    pub(crate) fn state<S: crate::State>(state: Arc<S>) -> Self {
        Self { value: state, to_json: |this| serde_json::to_value(this.get::<S>()?).ok() }
    }

    pub(crate) fn update<U: crate::Update>(update: U) -> Self {
        Self { value: Arc::new(update), to_json: |this| this.get().map(U::to_json) }
    }

    pub(crate) fn downcast<T: Send + Sync + 'static>(self) -> Option<Arc<T>> {
        self.value.downcast().ok()
    }

    /// The value, if it is a `T`.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.value.downcast_ref()
    }

    /// The value as JSON, or null if it has no JSON form.
    pub fn to_json(&self) -> serde_json::Value {
        (self.to_json)(self).unwrap_or_default()
    }
}

impl std::fmt::Debug for Dynamic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.to_json())
    }
}
