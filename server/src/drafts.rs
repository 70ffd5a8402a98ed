//! Threads that have not run. The engine has a thread from its first run on, and until then it is a row.

use serde::{Deserialize, Serialize};
use throughline_core::storage::Scan;
use throughline_core::{Error, Metadata, Rows, Timestamp};

use crate::caller::OWNER;
use crate::threads::{TEMPORARY, check_metadata};
use crate::wire::derived_id;
use crate::{ApiError, App, Caller};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Draft {
    pub(crate) metadata: Metadata,
    pub(crate) created_at: Timestamp,
}

/// Each is kept by its id, and again by its age in everyone's list and its owner's, so that a search can stop early.
/// That of a stateless run is in a list for upkeep too.
pub(crate) struct Drafts(Rows<(String, Draft)>);

const TEMPORARIES: &str = "temporary/";

fn key(id: &str) -> String {
    format!("id/{id}")
}

fn list(owner: Option<&str>) -> String {
    format!("age/{}/", owner.map_or_else(|| "all".into(), |owner| derived_id(&[owner])))
}

impl Draft {
    pub(crate) fn new(caller: &Caller, metadata: Metadata) -> Result<Self, ApiError> {
        let metadata = caller.claim(metadata);
        check_metadata(&metadata).map(|()| Self { metadata, created_at: Timestamp::now() })
    }

    fn keys(&self, id: &str) -> Vec<String> {
        let owner = self.metadata.get(OWNER).and_then(|owner| owner.as_str());
        let place = |owner| format!("{}{:019}/{id}", list(owner), i64::MAX - self.created_at.as_millis());
        let temporary =
            self.metadata.get(TEMPORARY).filter(|mark| **mark == true).map(|_| format!("{TEMPORARIES}{id}"));
        [key(id), place(None)].into_iter().chain(owner.map(|owner| place(Some(owner)))).chain(temporary).collect()
    }
}

impl App {
    pub(crate) fn drafts(&self) -> Drafts {
        Drafts(self.storage.rows("throughline.server.drafts"))
    }
}

impl Drafts {
    pub(crate) async fn get(&self, id: &str) -> Result<Option<Draft>, Error> {
        Ok(self.0.get(&key(id)).await?.map(|(_, draft)| draft))
    }

    /// The caller's, with their ids, newest first.
    pub(crate) fn scan(&self, caller: &Caller) -> Scan<(String, Draft)> {
        self.0.scan(&list(caller.owner()))
    }

    /// Those of stateless runs, with their ids.
    pub(crate) fn temporary(&self) -> Scan<(String, Draft)> {
        self.0.scan(TEMPORARIES)
    }

    /// For an id that is known to be free.
    pub(crate) async fn put(&self, id: &str, draft: &Draft) -> Result<(), Error> {
        let row = (id.into(), draft.clone());
        self.0.write(draft.keys(id).into_iter().map(|key| (key, Some(&row)))).await
    }

    /// Says whether the id was free.
    pub(crate) async fn insert(&self, id: &str, draft: &Draft) -> Result<bool, Error> {
        self.swap(id, None, Some(draft)).await
    }

    pub(crate) async fn remove(&self, id: &str) -> Result<(), Error> {
        self.change(id, |_| None).await
    }

    /// Replaces or removes the draft, if there is one.
    pub(crate) async fn change(&self, id: &str, change: impl Fn(Draft) -> Option<Draft>) -> Result<(), Error> {
        while let Some(old) = self.get(id).await?
            && !self.swap(id, Some(&old), change(old.clone()).as_ref()).await?
        {}
        Ok(())
    }

    /// Puts `new` in the place of `old` in one commit, and says whether that was still there.
    async fn swap(&self, id: &str, old: Option<&Draft>, new: Option<&Draft>) -> Result<bool, Error> {
        let [before, after] = [old, new].map(|draft| draft.map(|it| it.keys(id)).unwrap_or_default());
        let keys: Vec<_> =
            before.iter().chain(after.iter().filter(|it| !before.contains(it))).map(String::as_str).collect();
        let mut is_current = false;
        let swap = |at: &str, row: &mut Option<(String, Draft)>| {
            if at == keys[0] {
                is_current = row.as_ref().map(|(_, found)| found) == old;
            }
            if is_current {
                *row = new.filter(|_| after.iter().any(|it| it == at)).map(|new| (id.into(), new.clone()));
            }
        };
        self.0.update_all(&keys, swap).await?;
        Ok(is_current)
    }
}
