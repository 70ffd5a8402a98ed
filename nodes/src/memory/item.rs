//! An item, as it is read and as it is stored.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use throughline::Timestamp;

use super::embedding::Embedding;
use super::namespace::Prefix;

/// A value in a [`Store`](super::Store), with its place and its times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// Its labels, without those that the store is [scoped](super::Store::scoped) to.
    pub namespace: Vec<String>,
    /// Its key in that namespace.
    pub key: String,
    /// What was put.
    pub value: Value,
    /// When it was first put, or put again after it had been deleted or had expired.
    pub created_at: Timestamp,
    /// When it was last put.
    pub updated_at: Timestamp,
    /// When it expires, if it has a time to live.
    pub expires_at: Option<Timestamp>,
    /// In a search by meaning, the cosine similarity of its closest field to the query, from -1 to 1.
    pub score: Option<f32>,
}

impl Item {
    /// The value as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        T::deserialize(&self.value)
    }
}

/// An item's row. Its vectors are in it, so that they can never be those of another value.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) value: Value,
    pub(super) created_at: Timestamp,
    pub(super) updated_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) expiry: Option<Expiry>,
    /// The paths to embed, if the writer chose any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) fields: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) embedding: Option<Embedding>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Expiry {
    /// Milliseconds.
    ttl: i64,
    at: Timestamp,
}

impl Expiry {
    pub(super) fn new(ttl: Duration, now: Timestamp) -> Self {
        const A_THOUSAND_YEARS: u128 = 1000 * 365 * 86_400_000;
        let ttl = ttl.as_millis().min(A_THOUSAND_YEARS) as i64;
        Self { ttl, at: now }.renewed(now)
    }

    /// Never earlier than it was, whatever another machine's clock said.
    pub(super) fn renewed(self, now: Timestamp) -> Self {
        Self { at: self.at.max(Timestamp::from_millis(now.as_millis() + self.ttl)), ..self }
    }

    pub(super) fn at(self) -> Timestamp {
        self.at
    }
}

impl Record {
    pub(super) fn is_live(&self, now: Timestamp) -> bool {
        self.expiry.is_none_or(|expiry| expiry.at > now)
    }

    pub(super) fn into_item(self, scope: &Prefix, row: &str, score: Option<f32>) -> Item {
        let (Self { value, created_at, updated_at, expiry, .. }, (namespace, key)) = (self, scope.locate(row));
        Item { namespace, key, value, created_at, updated_at, expires_at: expiry.map(Expiry::at), score }
    }
}
