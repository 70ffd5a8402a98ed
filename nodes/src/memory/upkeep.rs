//! Refreshing, sweeping and re-embedding. Each changes a row only as it finds it, so all are safe beside writers.

use std::collections::BTreeMap;

use throughline::{Error, Timestamp};

use super::embedding::{Meaning, embed_each};
use super::{Item, Namespace, PAGE, Record, Store};

impl Store {
    /// Deletes the expired items in this view, and returns how many. It reads every item.
    pub async fn sweep(&self) -> Result<usize, Error> {
        let now = Timestamp::now();
        self.delete_where(|record| !record.is_live(now)).await
    }

    /// Deletes the items in the namespace `prefix` and all below it, a page at a time, and returns how many.
    pub async fn clear(&self, prefix: impl Into<Namespace>) -> Result<usize, Error> {
        self.scoped(prefix).delete_where(|_| true).await
    }

    async fn delete_where(&self, is_doomed: impl Fn(&Record) -> bool) -> Result<usize, Error> {
        let (mut scan, mut count) = (self.rows.scan(self.scope.as_str()), 0);
        while let page = scan.page(PAGE).await?
            && !page.is_empty()
        {
            let rows: Vec<_> = page.iter().filter(|row| is_doomed(&row.1)).map(|row| row.0.as_str()).collect();
            let deleted = self.rows.update_all(&rows, |_, row| row.take_if(|record| is_doomed(record)).is_some());
            count += deleted.await?.into_iter().filter(|deleted| *deleted).count();
        }
        Ok(count)
    }

    /// Embeds the items in this view whose vectors are missing or are another embedder's, and returns how many.
    ///
    /// Their values and times stay as they are. If it fails part-way, another call does the rest.
    pub async fn reindex(&self) -> Result<usize, Error> {
        let embedder = self.embedder()?;
        // Only a call tells the embedder's dimension.
        let sample = Meaning::of("sample", embedder).await?;
        let (mut scan, mut count, now) = (self.rows.scan(self.scope.as_str()), 0, Timestamp::now());
        while let mut page = scan.page(PAGE).await?
            && !page.is_empty()
        {
            page.retain(|(_, it)| it.is_live(now) && !it.embedding.as_ref().is_some_and(|it| sample.is_comparable(it)));
            let texts = page.iter().map(|(_, record)| self.texts(record)).collect::<Result<_, _>>()?;
            let fresh: BTreeMap<_, _> = (page.iter().zip(embed_each(Some(embedder), texts).await?))
                .filter(|((_, seen), embedding)| seen.embedding.is_some() || embedding.is_some())
                .map(|((row, seen), embedding)| (row.as_str(), (seen, embedding)))
                .collect();
            let attach = |row: &str, stored: &mut Option<Record>| {
                let (seen, embedding) = &fresh[row];
                let same = stored.as_mut().filter(|it| it.value == seen.value && it.fields == seen.fields);
                same.map(|record| record.embedding.clone_from(embedding))
            };
            count +=
                self.rows.update_all(&Vec::from_iter(fresh.keys().copied()), attach).await?.iter().flatten().count();
        }
        Ok(count)
    }

    /// Restarts the time to live of items that were just read, if this view does that.
    pub(super) async fn refresh(&self, items: &mut [Item]) -> Result<(), Error> {
        let mortal: Vec<_> = items.iter_mut().filter(|item| self.refreshes && item.expires_at.is_some()).collect();
        let rows = mortal.iter().map(|item| self.scope.join(&item.namespace).row(&item.key));
        let (rows, now) = (rows.collect::<Result<Vec<_>, _>>()?, Timestamp::now());
        let renew = |_: &str, stored: &mut Option<Record>| {
            let expiry = stored.as_mut().filter(|record| record.is_live(now))?.expiry.as_mut()?;
            *expiry = expiry.renewed(now);
            Some(expiry.at())
        };
        let renewed = self.rows.update_all(&Vec::from_iter(rows.iter().map(String::as_str)), renew).await?;
        mortal.into_iter().zip(renewed).for_each(|(item, at)| item.expires_at = at.or(item.expires_at));
        Ok(())
    }
}
