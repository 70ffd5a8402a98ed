//! Bringing what is stored under the newest key. It is safe beside live runs.

use super::retention::until_undisturbed;
use super::{StoredThread, unknown};
use crate::error::error;
use crate::log::page::key_of;
use crate::run::Halt;
use crate::storage::{Loaded, Rewrite};
use crate::{Error, Query, Storage};

impl StoredThread {
    /// Rewrites all of the thread that is not under the storage's newest key, what is in the clear included.
    ///
    /// Messages that wait for a run that is under way, or has crashed, are that run's to take. If one of them needs an
    /// older key, the error is `Encrypted`: call this again once the run has moved on.
    pub async fn reencrypt(&self) -> Result<(), Error> {
        self.named(async {
            until_undisturbed(|| self.reencrypt_log()).await?;
            until_undisturbed(|| self.reencrypt_inbox()).await
        })
        .await
    }

    async fn reencrypt_log(&self) -> Result<(), Error> {
        let (storage, mut until) = (self.storage()?, None);
        while until != Some(0) {
            let Loaded { mut entries, .. } = self.load(until).await?.ok_or_else(unknown)?;
            until = Some(entries.first().map_or(0, |first| first.sequence - 1));
            entries.retain(|entry| key_of(&entry.body) != storage.cipher.current_key());
            if !entries.is_empty() {
                let rewrite =
                    Rewrite { put: self.seal(self.pages(entries.clone())?)?, expect: entries, drop_before: 0 };
                storage.call(|store| store.rewrite(&self.id, &rewrite)).await?;
            }
        }
        Ok(())
    }

    /// A message cannot be rewritten, so it is moved into the log.
    async fn reencrypt_inbox(&self) -> Result<(), Error> {
        let storage = self.storage()?;
        let letters = storage.call(|store| store.inbox(&self.id)).await?;
        let keys = letters.iter().map(|letter| key_of(&letter.body));
        let Some(old) = keys.filter(|&key| key != storage.cipher.current_key()).max() else { return Ok(()) };
        let opened = self.open().await?;
        if opened.is_at_rest() {
            return self.let_go(self.take_mail(opened).await?, Ok(Halt::Waiting)).await.map(drop);
        }
        let waits =
            |key| error!(Encrypted, "a message under key {key} waits for its run: keep that key, and try again");
        old.map_or(Ok(()), |key| Err(waits(key)))
    }
}

impl Storage {
    /// [Re-encrypts](StoredThread::reencrypt) every thread, all [`Rows`](crate::Rows), and the messages that are yet
    /// to start a thread. If some fail, the rest are still done, and the first error returned.
    pub async fn reencrypt(&self) -> Result<(), Error> {
        let reencrypt = async |thread: StoredThread, _| thread.reencrypt().await.map(|()| true);
        self.for_each(Query::new(), reencrypt).await.and(self.reencrypt_spaces().await)
    }
}
