//! One space of the keyed table, as bytes, with calls that are retried.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{RACES, RowWrite, Storage};
use crate::error::error;
use crate::{Error, ErrorKind, Name};

/// How many rows one call reads when all are wanted.
pub(super) const PAGE: u32 = 256;

#[derive(Clone)]
pub(crate) struct Space {
    pub(super) storage: Storage,
    pub(super) name: Name,
}

impl Storage {
    pub(crate) fn space(&self, name: impl Into<Name>) -> Space {
        Space { storage: self.clone(), name: name.into() }
    }
}

impl Space {
    pub(crate) async fn get(&self, keys: &[&str]) -> Result<HashMap<String, Vec<u8>>, Error> {
        if keys.is_empty() {
            return Ok(HashMap::new());
        }
        Ok(self.storage.call(|store| store.get(&self.name, keys)).await?.into_iter().collect())
    }

    pub(crate) async fn put(&self, key: &str, value: Vec<u8>) -> Result<(), Error> {
        self.write([(key.into(), RowWrite::Put(value))].into()).await
    }

    pub(crate) async fn remove(&self, key: &str) -> Result<(), Error> {
        self.write([(key.into(), RowWrite::Remove)].into()).await
    }

    /// A condition that fails is `Busy`.
    pub(crate) async fn write(&self, writes: BTreeMap<String, RowWrite>) -> Result<(), Error> {
        if writes.is_empty() {
            return Ok(());
        }
        let (writes, attempts) = (Vec::from_iter(writes), AtomicU32::new(0));
        let written = self.storage.call(|store| {
            attempts.fetch_add(1, Relaxed);
            store.write(&self.name, &writes)
        });
        match written.await {
            Err(error) if error.kind() == ErrorKind::Busy && attempts.load(Relaxed) > 1 => self.confirm(&writes).await,
            written => written,
        }
    }

    /// A repeat may be refused because of its own first attempt. Working the change out again would make it twice.
    async fn confirm(&self, writes: &[(String, RowWrite)]) -> Result<(), Error> {
        let found = self.get(&writes.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>()).await?;
        match writes.iter().all(|(key, write)| write.outcome() == found.get(key).map(Vec::as_slice)) {
            true => Ok(()),
            false => Err(error!(Storage, "storage was out of reach, and a write may or may not have been made")),
        }
    }

    /// Reads the keys, and writes what `decide` makes of each, again from the start if someone else wrote meanwhile.
    /// The keys are distinct.
    pub(super) async fn swap<R>(
        &self,
        keys: &[&str],
        mut decide: impl FnMut(&str, Option<Vec<u8>>) -> Result<(Option<RowWrite>, R), Error>,
    ) -> Result<Vec<R>, Error> {
        for _ in 0..RACES {
            let (mut found, mut writes, mut results) = (self.get(keys).await?, BTreeMap::new(), Vec::new());
            for &key in keys {
                let (write, result) = decide(key, found.remove(key))?;
                writes.extend(write.map(|write| (key.to_owned(), write)));
                results.push(result);
            }
            match self.write(writes).await {
                Err(error) if error.kind() == ErrorKind::Busy => {}
                written => return written.map(|()| results),
            }
        }
        Err(error!(Busy, "others changed the same rows {RACES} times over, so nothing was written"))
    }

    pub(crate) fn cursor(&self, prefix: &str) -> Cursor {
        Cursor { space: self.clone(), from: Some(prefix.into()), until: end_of(prefix) }
    }
}

/// A place among the keys that have some prefix.
pub(crate) struct Cursor {
    space: Space,
    /// `None` once the last row has been read.
    from: Option<String>,
    until: Option<String>,
}

impl Cursor {
    pub(super) fn skip_past(&mut self, key: &str) {
        // No key has a NUL, so none lies between these two.
        self.from = self.from.take().map(|from| from.max(format!("{key}\u{1}")));
    }

    pub(crate) async fn page(&mut self, limit: u32) -> Result<Vec<(String, Vec<u8>)>, Error> {
        let Self { space, from, until } = &*self;
        let Some(from) = from.as_deref().filter(|from| until.as_deref().is_none_or(|until| *from < until)) else {
            return Ok(Vec::new());
        };
        // A long walk of a store in memory would otherwise never give way.
        tokio::task::coop::consume_budget().await;
        let page = space.storage.call(|store| store.scan(&space.name, from, until.as_deref(), limit)).await?;
        if page.len() < limit as usize {
            self.from = None;
        } else if let Some((last, _)) = page.last() {
            self.skip_past(last);
        }
        Ok(page)
    }

    pub(super) async fn all(mut self) -> Result<Vec<(String, Vec<u8>)>, Error> {
        let mut all = Vec::new();
        while let page = self.page(PAGE).await?
            && !page.is_empty()
        {
            all.extend(page);
        }
        Ok(all)
    }
}

/// The least text that is greater than all that start with `prefix`. UTF-8's byte order is that of its characters.
fn end_of(prefix: &str) -> Option<String> {
    let mut end = prefix.trim_end_matches(char::MAX).to_owned();
    let next = (end.pop()?..=char::MAX).nth(1)?;
    end.push(next);
    Some(end)
}
