//! Finding items by namespace, by filter and by meaning.

use futures_util::future::BoxFuture;
use serde_json::Value;
use throughline::storage::Scan;
use throughline::{Error, ErrorKind, Timestamp};

use super::embedding::Meaning;
use super::filter::Filter;
use super::namespace::Prefix;
use super::{Item, Namespace, PAGE, Record, Store, field};

/// The future that [`Store::search`] returns.
#[must_use = "nothing is searched until this is awaited"]
pub struct Search {
    store: Store,
    prefix: Prefix,
    exact: bool,
    filters: Vec<Value>,
    query: String,
    offset: usize,
    limit: usize,
}

impl Store {
    /// Finds items in the namespace `prefix` and those below it: the first 10, in order of namespace and then key.
    pub fn search(&self, prefix: impl Into<Namespace>) -> Search {
        let (store, prefix) = (self.clone(), self.scope.join(prefix));
        Search { store, prefix, exact: false, filters: Vec::new(), query: String::new(), offset: 0, limit: 10 }
    }
}

impl Search {
    /// Leaves out the namespaces below the one that was given.
    pub fn exact(self) -> Self {
        Self { exact: true, ..self }
    }

    /// Keeps the items whose values fit, as in `{"kind": "note", "author": {"age": {"$gte": 18}}}`.
    ///
    /// The operators are `$eq`, `$ne`, `$gt`, `$gte`, `$lt` and `$lte`. Keys are literal, and a missing field counts as
    /// null. Several filters must all fit.
    pub fn filter(mut self, filter: Value) -> Self {
        self.filters.push(filter);
        self
    }

    /// Orders the items by how close they are in meaning to `text`, and scores them. Blank text changes nothing.
    ///
    /// It reads every item under the prefix. Those with no text to embed are left out. One whose vectors are missing,
    /// or are another embedder's, fails the search with `Mismatch`, until [`Store::reindex`] has run.
    pub fn query(self, text: impl Into<String>) -> Self {
        Self { query: text.into(), ..self }
    }

    /// Passes over this many results.
    pub fn offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// Returns at most this many results.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    async fn run(mut self) -> Result<Vec<Item>, Error> {
        let filter = Filter::All(self.filters.drain(..).map(Filter::parse).collect::<Result<_, _>>()?);
        let own_items = self.prefix.row("")?;
        let scan = self.store.rows.scan(if self.exact { &own_items } else { self.prefix.as_str() });
        let mut candidates = Candidates { scan, filter, now: Timestamp::now() };
        let mut items = match self.query.trim() {
            "" => self.first(&mut candidates).await?,
            query => self.closest(&mut candidates, &Meaning::of(query, self.store.embedder()?).await?).await?,
        };
        self.store.refresh(&mut items).await?;
        Ok(items)
    }

    fn end(&self) -> usize {
        self.offset.saturating_add(self.limit)
    }

    async fn first(&self, candidates: &mut Candidates) -> Result<Vec<Item>, Error> {
        let (mut items, mut seen, mut size) = (Vec::new(), 0, self.end().min(PAGE as usize) as u32);
        while seen < self.end()
            && let Some(page) = candidates.next(size).await?
        {
            let (skip, take) = (self.offset.saturating_sub(seen), self.limit - items.len());
            (seen, size) = (seen + page.len(), PAGE.min(size * 4));
            let wanted = page.into_iter().skip(skip).take(take);
            items.extend(wanted.map(|(row, record)| record.into_item(&self.store.scope, &row, None)));
        }
        Ok(items)
    }

    async fn closest(&self, candidates: &mut Candidates, meaning: &Meaning<'_>) -> Result<Vec<Item>, Error> {
        let mut best = Vec::new();
        // The sort is stable, so equal scores stay in order of key, and pages agree.
        let cull = |best: &mut Vec<(f32, String, Record)>| {
            best.sort_by(|a, b| b.0.total_cmp(&a.0));
            best.truncate(self.end());
        };
        while let Some(page) = candidates.next(PAGE).await? {
            for (row, record) in page {
                if let Some(score) = self.score(&row, &record, meaning)? {
                    best.push((score, row, Record { embedding: None, ..record }));
                }
            }
            if best.len() / 2 > self.end() {
                cull(&mut best);
            }
        }
        cull(&mut best);
        let item = |(score, row, record): (f32, String, Record)| record.into_item(&self.store.scope, &row, Some(score));
        Ok(best.into_iter().skip(self.offset).map(item).collect())
    }

    fn score(&self, row: &str, record: &Record, meaning: &Meaning<'_>) -> Result<Option<f32>, Error> {
        let score = match &record.embedding {
            Some(embedding) => meaning.score(embedding),
            None if self.store.texts(record)?.is_empty() => return Ok(None),
            None => Err("was put without an embedder".into()),
        };
        score.map(Some).map_err(|why| {
            let (namespace, key) = self.store.scope.locate(row);
            Error::new(ErrorKind::Mismatch, format!("the item {key:?} in {namespace:?} {why}: run `Store::reindex`"))
        })
    }
}

impl IntoFuture for Search {
    type Output = Result<Vec<Item>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

struct Candidates {
    scan: Scan<Record>,
    filter: Filter,
    now: Timestamp,
}

impl Candidates {
    /// Those of the next `rows` rows that are live and fit the filter, unless there are no more rows.
    async fn next(&mut self, rows: u32) -> Result<Option<Vec<(String, Record)>>, Error> {
        let mut page = self.scan.page(rows).await?;
        let any = !page.is_empty();
        page.retain(|(_, record)| record.is_live(self.now) && self.filter.matches(&record.value));
        Ok(any.then_some(page))
    }
}

impl Store {
    /// What a stored item should have vectors for: the fields that its writer chose, or else this view's.
    pub(super) fn texts(&self, record: &Record) -> Result<Vec<String>, Error> {
        field::texts(&record.value, record.fields.as_deref().or(self.fields.as_deref()))
    }
}
