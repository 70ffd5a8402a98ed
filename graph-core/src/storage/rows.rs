//! Typed values by key, for what belongs to no one thread.

use std::collections::{BTreeMap, HashSet};
use std::marker::PhantomData;

use serde::Serialize;

use super::space::{Cursor, Space};
use super::{Fence, RowWrite, Storage};
use crate::error::error;
use crate::json::Json;
use crate::limits::check_name;
use crate::log::Page;
use crate::{Error, Storable};

/// Keeps applications' spaces apart from the engine's own.
pub(super) const SPACES: &str = "rows/";

/// The longest key of a row. With its space's name, it fits an entry of a Postgres index.
pub const ROW_KEY_BYTES: usize = 2048;

/// Values of one type by key, in a named space of a [`Storage`]. Clones share the same rows.
///
/// Values are JSON, sealed as log entries are: with a checksum, and encrypted if the storage has a keyring. Names and
/// keys stay in the clear. A key has 1 to [`ROW_KEY_BYTES`] bytes and no NUL. Every write is atomic and durable.
///
/// ```
/// # use throughline::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// let visits = Storage::from(Memory::new()).rows::<u32>("visits");
/// visits.put("docs/intro", &1).await?;
/// visits.update("docs/intro", |count| *count.get_or_insert(0) += 1).await?;
/// assert_eq!(visits.scan("docs/").page(10).await?, [("docs/intro".to_owned(), 2)]);
/// # Ok(()) }
/// ```
pub struct Rows<T> {
    space: Space,
    values: PhantomData<fn() -> T>,
}

impl Storage {
    /// The rows of the space `name`, which has 1 to 512 bytes and no NUL. Names that start with `throughline` are taken.
    pub fn rows<T: Storable>(&self, name: &str) -> Rows<T> {
        Rows { space: self.space(format!("{SPACES}{name}")), values: PhantomData }
    }
}

impl<T: Storable> Rows<T> {
    /// The value of a key. A stored field that `T` lacks is a `Mismatch`, because the next write would drop it.
    pub async fn get(&self, key: &str) -> Result<Option<T>, Error> {
        self.check(key)?;
        self.space.get(&[key]).await?.remove(key).map(|sealed| self.read(key, sealed)).transpose()
    }

    /// Sets a key's value, whatever was there.
    pub async fn put(&self, key: &str, value: &T) -> Result<(), Error> {
        self.write([(key, Some(value))]).await
    }

    /// Sets a key's value unless it has one, and says whether it did. Of several who race, one does.
    pub async fn insert(&self, key: &str, value: &T) -> Result<bool, Error> {
        let insert = |row: &mut Option<T>| {
            let is_new = row.is_none();
            row.get_or_insert_with(|| value.clone());
            is_new
        };
        self.update(key, insert).await
    }

    /// Removes a key, if it is there.
    pub async fn remove(&self, key: &str) -> Result<(), Error> {
        self.write([(key, None)]).await
    }

    /// Sets the keys that are given a value and removes those given `None`, in one commit. A key's last mention wins.
    pub fn write<'a, K: Into<String>>(
        &'a self,
        changes: impl IntoIterator<Item = (K, Option<&'a T>)>,
    ) -> impl Future<Output = Result<(), Error>> + Send + 'a {
        let write = |(key, value): (K, Option<&T>)| {
            let key = key.into();
            self.check(&key)?;
            let sealed = value.map(|value| self.seal(&key, &Json::round_trip(value)?.0)).transpose()?;
            Ok((key, sealed.map_or(RowWrite::Remove, RowWrite::Put)))
        };
        let writes: Result<BTreeMap<_, _>, Error> = changes.into_iter().map(write).collect();
        async { self.space.write(writes?).await }
    }

    /// Changes a row in place, where `None` is no row, and returns what `change` did. No other write is ever lost.
    ///
    /// `change` runs again if someone else wrote the row meanwhile, so it should do nothing else. If it leaves the row
    /// as it was, nothing is written.
    pub async fn update<R>(&self, key: &str, mut change: impl FnMut(&mut Option<T>) -> R) -> Result<R, Error> {
        Ok(self.update_all(&[key], |_, row| change(row)).await?.remove(0))
    }

    /// [Updates](Self::update) several distinct keys in one commit, and returns the results in their order.
    ///
    /// Only a write to a row that `change` alters makes it start again.
    pub async fn update_all<R>(
        &self,
        keys: &[&str],
        mut change: impl FnMut(&str, &mut Option<T>) -> R,
    ) -> Result<Vec<R>, Error> {
        keys.iter().try_for_each(|key| self.check(key))?;
        if keys.iter().collect::<HashSet<_>>().len() < keys.len() {
            return Err(error!(InvalidInput, "an update names one key twice"));
        }
        let decide = |key: &str, old: Option<Vec<u8>>| {
            let before = old.clone().map(|old| self.space.open(key, old)?.message::<Json>()).transpose()?;
            let mut row = before.as_ref().map(|json| self.decode(key, json)).transpose()?;
            let result = change(key, &mut row);
            let after = row.map(|row| Json::round_trip(&row)).transpose()?.map(|(json, _)| json);
            if after.as_ref().map(Json::text) == before.as_ref().map(Json::text) {
                return Ok((None, result));
            }
            let new = after.map(|json| self.seal(key, &json)).transpose()?;
            let write = match old {
                Some(old) => Some(RowWrite::Swap { old, new }),
                None => new.map(RowWrite::Insert),
            };
            Ok((write, result))
        };
        self.space.swap(keys, decide).await
    }

    /// Walks the rows whose keys start with `prefix`, in byte order.
    pub fn scan(&self, prefix: &str) -> Scan<T> {
        Scan { rows: self.clone(), cursor: self.check_bound(prefix).map(|()| self.space.cursor(prefix)) }
    }

    fn check(&self, key: &str) -> Result<(), Error> {
        if key.is_empty() { Err(error!(InvalidInput, "a row's key cannot be empty")) } else { self.check_bound(key) }
    }

    fn check_bound(&self, key: &str) -> Result<(), Error> {
        if key.len() > ROW_KEY_BYTES || key.contains('\0') {
            return Err(error!(InvalidInput, "a row's key must have at most {ROW_KEY_BYTES} bytes and no NUL"));
        }
        check_name("the name of a space", &self.space.name[SPACES.len()..])
    }

    pub(crate) fn seal(&self, key: &str, json: &Json) -> Result<Vec<u8>, Error> {
        let mut page = Page::holding(json);
        // No two writes have the same bytes, so a writer can tell its own, and a value that came back is not mistaken
        // for one that never left.
        page.run = Fence::random().0.cast_unsigned();
        self.space.seal(key, page)
    }

    fn read(&self, key: &str, sealed: Vec<u8>) -> Result<T, Error> {
        self.decode(key, &self.space.open(key, sealed)?.message()?)
    }

    fn decode(&self, key: &str, json: &Json) -> Result<T, Error> {
        let misfit = |cause| error!(Mismatch, "{} does not fit its type", self.space.describe(key)).caused_by(cause);
        json.decode().map_err(misfit)
    }
}

impl<T> Clone for Rows<T> {
    fn clone(&self) -> Self {
        Self { space: self.space.clone(), values: PhantomData }
    }
}

impl<T> std::fmt::Debug for Rows<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Rows").field(&&self.space.name[SPACES.len()..]).finish()
    }
}

/// A walk through [`Rows`]. Each page is a read of its own: a row that is there throughout is seen exactly once.
#[must_use = "call `page` or `all`"]
pub struct Scan<T> {
    rows: Rows<T>,
    cursor: Result<Cursor, Error>,
}

impl<T: Storable> Scan<T> {
    /// Passes over the rows up to and including `key`.
    pub fn after(self, key: &str) -> Self {
        let Self { rows, cursor } = self;
        let mut cursor = rows.check_bound(key).and(cursor);
        cursor.iter_mut().for_each(|cursor| cursor.skip_past(key));
        Self { rows, cursor }
    }

    /// The next rows, with their keys. There are fewer than `limit` only at the end.
    pub async fn page(&mut self, limit: u32) -> Result<Vec<(String, T)>, Error> {
        let page = self.cursor.as_mut().map_err(|error| error.clone())?.page(limit).await?;
        Self::read(&self.rows, page)
    }

    /// All the rows that are left.
    pub async fn all(self) -> Result<Vec<(String, T)>, Error> {
        Self::read(&self.rows, self.cursor?.all().await?)
    }

    fn read(rows: &Rows<T>, page: Vec<(String, Vec<u8>)>) -> Result<Vec<(String, T)>, Error> {
        page.into_iter().map(|(key, sealed)| rows.read(&key, sealed).map(|value| (key, value))).collect()
    }
}

/// A value as the JSON that would be stored. Unlike [`serde_json::to_value`], it refuses NaN, which would become null.
pub fn to_value(value: &impl Serialize) -> Result<serde_json::Value, Error> {
    Json::encode(value)?.read_back()
}
