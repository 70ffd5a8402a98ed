//! Memory that threads share: JSON values by namespace and key, which can be filtered and searched by meaning.

mod embedding;
mod field;
mod filter;
mod item;
mod listing;
mod namespace;
mod search;
mod tools;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use throughline::storage::to_value;
use throughline::{Error, ErrorKind, Rows, Storage, Timestamp};

pub use self::item::Item;
use self::item::{Expiry, Record};
pub use self::listing::{Label, Namespaces};
pub use self::namespace::Namespace;
use self::namespace::Prefix;
pub use self::search::Search;
use crate::Embedder;

/// How many rows one call reads when all must be seen.
const PAGE: u32 = 256;

/// JSON values by namespace and key, kept in a [`Storage`] and shared by all its threads and processes.
///
/// A store is a cheap view. Its `with_` methods return another view of the same items, so a setting can hold for a
/// whole program or for one call.
///
/// ```
/// use serde_json::json;
/// use throughline_nodes::Store;
///
/// # #[tokio::main] async fn main() -> throughline_core::Result<()> {
/// let store = Store::new(throughline_core::Memory::new());
/// store.put(["users", "42"], "drink", json!({"text": "Likes tea", "cups": 3})).await?;
/// let found = store.search(["users"]).filter(json!({"cups": {"$gt": 2}})).await?;
/// assert_eq!(found[0].value["text"], "Likes tea");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Store {
    rows: Rows<Record>,
    scope: Prefix,
    embedder: Option<Arc<dyn Embedder>>,
    fields: Option<Vec<String>>,
    ttl: Option<Duration>,
    refreshes: bool,
}

impl Store {
    /// The store in `storage`. Its items do not expire, and it cannot search by meaning until it has an embedder.
    pub fn new(storage: impl Into<Storage>) -> Self {
        let rows = storage.into().rows("throughline.memory");
        Self { rows, scope: Prefix::default(), embedder: None, fields: None, ttl: None, refreshes: false }
    }

    /// A view that reaches only what is under `prefix`. The namespaces that it takes and returns leave that prefix out.
    #[must_use]
    pub fn scoped(&self, prefix: impl Into<Namespace>) -> Self {
        Self { scope: self.scope.join(prefix), ..self.clone() }
    }

    /// A view that embeds what it puts, and can [search by meaning](Search::query).
    #[must_use]
    pub fn with_embedder(&self, embedder: impl Embedder) -> Self {
        Self { embedder: Some(Arc::new(embedder)), ..self.clone() }
    }

    /// A view that embeds these parts of what it puts, each on its own: `text`, `author.name`, `pages[0]`, `pages[-1]`,
    /// `pages[*].text`, `titles.*`, or `$`, which is the whole value and the default. With `[]` it embeds nothing.
    #[must_use]
    pub fn with_fields<'a>(&self, paths: impl IntoIterator<Item = &'a str>) -> Self {
        Self { fields: Some(paths.into_iter().map(Into::into).collect()), ..self.clone() }
    }

    /// A view whose items expire this long after they are put, or with `None`, never.
    ///
    /// No read sees an expired item. [`sweep`](Self::sweep) frees its space.
    #[must_use]
    pub fn with_ttl(&self, ttl: impl Into<Option<Duration>>) -> Self {
        Self { ttl: ttl.into(), ..self.clone() }
    }

    /// A view whose gets and searches restart the time to live of each item that they return.
    #[must_use]
    pub fn with_refresh(&self) -> Self {
        Self { refreshes: true, ..self.clone() }
    }

    /// Sets an item, with this view's time to live and fields. If embedding fails, nothing is written.
    pub async fn put(&self, namespace: impl Into<Namespace>, key: &str, value: impl Serialize) -> Result<(), Error> {
        self.put_all(namespace, [(key, value)]).await
    }

    /// Sets several items in one commit, embedding them in batches. A key's last mention wins.
    pub fn put_all(
        &self,
        namespace: impl Into<Namespace>,
        items: impl IntoIterator<Item = (impl AsRef<str>, impl Serialize)>,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        let prefix = self.scope.join(namespace);
        let values = items.into_iter().map(|(key, value)| Ok((prefix.row(key.as_ref())?, to_value(&value)?)));
        let values: Result<_, Error> = values.collect();
        async { self.write(values?).await }
    }

    async fn write(&self, values: BTreeMap<String, Value>) -> Result<(), Error> {
        let texts: Result<Vec<_>, _> =
            values.values().map(|value| field::texts(value, self.fields.as_deref())).collect();
        let embeddings = embedding::embed_each(self.embedder.as_deref(), texts?).await?;
        let now = Timestamp::now();
        let expiry = self.ttl.map(|ttl| Expiry::new(ttl, now));
        let record = |((row, value), embedding)| {
            (row, Record { value, created_at: now, updated_at: now, expiry, fields: self.fields.clone(), embedding })
        };
        let records: BTreeMap<String, Record> = values.into_iter().zip(embeddings).map(record).collect();
        let replace = |row: &str, stored: &mut Option<Record>| {
            let mut record = records[row].clone();
            if let Some(old) = stored.as_ref().filter(|old| old.is_live(now)) {
                (record.created_at, record.updated_at) = (old.created_at, now.max(old.updated_at));
            }
            *stored = Some(record);
        };
        self.rows.update_all(&Vec::from_iter(records.keys().map(String::as_str)), replace).await.map(drop)
    }

    /// The item with this key in this very namespace.
    pub async fn get(&self, namespace: impl Into<Namespace>, key: &str) -> Result<Option<Item>, Error> {
        let row = self.scope.join(namespace).row(key)?;
        let record = self.rows.get(&row).await?.filter(|record| record.is_live(Timestamp::now()));
        let mut found = record.map(|record| record.into_item(&self.scope, &row, None));
        self.refresh(found.as_mut_slice()).await?;
        Ok(found)
    }

    /// Deletes an item, if it is there.
    pub async fn delete(&self, namespace: impl Into<Namespace>, key: &str) -> Result<(), Error> {
        self.rows.remove(&self.scope.join(namespace).row(key)?).await
    }

    /// Deletes several items in one commit.
    pub fn delete_all(
        &self,
        namespace: impl Into<Namespace>,
        keys: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        let prefix = self.scope.join(namespace);
        let rows: Result<Vec<_>, Error> = keys.into_iter().map(|key| Ok((prefix.row(key.as_ref())?, None))).collect();
        async { self.rows.write(rows?).await }
    }

    fn embedder(&self) -> Result<&dyn Embedder, Error> {
        self.embedder.as_deref().ok_or_else(|| invalid("this store has no embedder: give it one with `with_embedder`"))
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let embedder = self.embedder.as_deref().map(Embedder::name);
        f.debug_struct("Store").field("embedder", &embedder).field("ttl", &self.ttl).finish_non_exhaustive()
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
