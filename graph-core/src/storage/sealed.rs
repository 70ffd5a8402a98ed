//! The spaces whose values are sealed as log entries are.

use super::space::{PAGE, Space};
use super::{RowWrite, Storage, rows, topics};
use crate::Error;
use crate::log::Page;
use crate::log::page::key_of;

/// How their names start.
const SEALED: [&str; 2] = [rows::SPACES, topics::STARTS];

impl Space {
    /// Encrypted bytes open under no other key or space, and in no thread, since a thread's id has no NUL.
    fn owner(&self, key: &str) -> String {
        format!("{}\0{key}", self.name)
    }

    pub(super) fn seal(&self, key: &str, page: Page) -> Result<Vec<u8>, Error> {
        Ok(page.seal(&self.owner(key), &self.storage.cipher)?.body)
    }

    pub(crate) fn open(&self, key: &str, body: Vec<u8>) -> Result<Page, Error> {
        Page::open_message(body, &self.owner(key), &self.storage.cipher)
            .map_err(|cause| cause.about(self.describe(key)))
    }

    pub(super) fn describe(&self, key: &str) -> String {
        let name = self.name.strip_prefix(rows::SPACES).unwrap_or(&self.name);
        format!("row `{}` of `{}`", key.escape_debug(), name.escape_debug())
    }

    async fn reencrypt(&self) -> Result<(), Error> {
        let is_old = |sealed: &[u8]| key_of(sealed) != self.storage.cipher.current_key();
        let renew = |key: &str, found: Option<Vec<u8>>| {
            let Some(old) = found.filter(|old| is_old(old)) else { return Ok((None, Ok(()))) };
            Ok(match self.open(key, old.clone()).and_then(|page| self.seal(key, page)) {
                Ok(new) => (Some(RowWrite::Swap { old, new: Some(new) }), Ok(())),
                Err(error) => (None, Err(error)),
            })
        };
        let (mut cursor, mut outcome) = (self.cursor(""), Ok(()));
        while let page = cursor.page(PAGE).await?
            && !page.is_empty()
        {
            let keys: Vec<_> = page.iter().filter(|row| is_old(&row.1)).map(|row| row.0.as_str()).collect();
            outcome = self.swap(&keys, renew).await?.into_iter().fold(outcome, Result::and);
        }
        outcome
    }
}

impl Storage {
    /// If some rows cannot be read, the rest are still done, and the first error returned.
    pub(crate) async fn reencrypt_spaces(&self) -> Result<(), Error> {
        let mut outcome = Ok(());
        for kind in SEALED {
            let mut last = kind.to_owned();
            while let Some(name) = self.call(|store| store.next_space(&last)).await?.filter(|it| it.starts_with(kind)) {
                outcome = outcome.and(self.space(name.as_str()).reencrypt().await);
                last = name;
            }
        }
        outcome
    }
}
