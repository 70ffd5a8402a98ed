//! JSON text that is known to read back.

mod audit;
mod dropped;

use std::any::TypeId;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use smallvec::SmallVec;
use smol_str::SmolStr;

pub(crate) use self::dropped::check_nothing_dropped;
use crate::error::{error, guard};
use crate::state::Items;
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
///
/// A short one needs no allocation, and a long one is shared by its clones.
#[derive(Clone, Debug)]
pub(crate) struct Json(SmolStr);

impl Json {
    /// Encodes a value that nobody will read back with its type, such as a prompt.
    pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Self, Error> {
        let mut text = Text::new();
        let write = || audit::audit(value).and_then(|()| serde_json::to_writer(&mut text, value));
        guard("serialising", write).and_then(|written| Self::written(written, &text))
    }

    fn written(written: serde_json::Result<()>, text: &Text) -> Result<Self, Error> {
        written.map_err(|cause| error!(Unstorable, "the value cannot be stored").caused_by(cause))?;
        limits::check("the value's size in bytes", text.len(), limits::VALUE_BYTES)?;
        Ok(Self(SmolStr::new(str::from_utf8(text).expect("serde_json writes UTF-8"))))
    }

    /// Encodes a value and reads it back. Callers carry on with the copy, so a live run sees what a resumed one would.
    pub(crate) fn round_trip<T: Serialize + DeserializeOwned>(value: &T) -> Result<(Self, T), Error> {
        Self::encode(value).and_then(|json| json.read_back().map(|copy| (json, copy)))
    }

    /// Encodes a value, and swaps it for what a reader would get.
    #[inline]
    pub(crate) fn store<T: Storable>(value: &mut T) -> Result<Self, Error> {
        let json = Self::encode(value)?;
        if let Some(copy) = json.read_back_unless_exact()? {
            *value = copy;
        }
        Ok(json)
    }

    /// What a reader would get, if that may differ from the `T` that was encoded.
    #[inline(always)]
    pub(crate) fn read_back_unless_exact<T: Storable>(&self) -> Result<Option<T>, Error> {
        if is_exact::<T>() { Ok(None) } else { self.read_back().map(Some) }
    }

    pub(crate) fn read_back<T: DeserializeOwned>(&self) -> Result<T, Error> {
        guard("deserialising", || self.decode())?
            .map_err(|cause| error!(Unstorable, "the value would not read back").caused_by(cause))
    }

    /// `text` has been put together from other values' text.
    pub(crate) fn joined(text: &str) -> Self {
        Self(text.into())
    }

    #[inline]
    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        decode(self.text())
    }

    pub(crate) fn to_value(&self) -> serde_json::Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

type Text = SmallVec<u8, 128>;

/// Whether every value of the type is known to read back as itself. The compiler works this out.
#[inline(always)]
fn is_exact<T: 'static>() -> bool {
    macro_rules! any_of {
        ($($ty:ty),+) => { $([TypeId::of::<$ty>(), TypeId::of::<Items<$ty>>()].contains(&TypeId::of::<T>()))||+ };
    }
    any_of!(String, bool, usize, u64, u32, i64, i32)
}

impl Default for Json {
    #[inline]
    fn default() -> Self {
        Self(SmolStr::new_static("null"))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.text()).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

/// It borrows, so it reads only from text in memory.
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get().into()))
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
