//! Listing the namespaces that have items.

use futures_util::future::BoxFuture;
use throughline::{Error, Timestamp};

use super::Store;

/// Rows in one read. The rest of a large namespace is jumped over.
const STRIDE: u32 = 16;

/// One place in a pattern of labels.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Label {
    /// This very text, even if it is `*`.
    Is(String),
    /// Any one label.
    Any,
}

impl<T: Into<String>> From<T> for Label {
    fn from(text: T) -> Self {
        Self::Is(text.into())
    }
}

impl Label {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Is(text) => Some(text),
            Self::Any => None,
        }
    }
}

/// The future that [`Store::namespaces`] returns.
#[must_use = "nothing is listed until this is awaited"]
pub struct Namespaces {
    store: Store,
    prefix: Vec<Label>,
    suffix: Vec<Label>,
    max_depth: usize,
    offset: usize,
    limit: usize,
}

impl Store {
    /// Lists the namespaces that have an item: the first 100, in order.
    pub fn namespaces(&self) -> Namespaces {
        let (prefix, suffix) = Default::default();
        Namespaces { store: self.clone(), prefix, suffix, max_depth: usize::MAX, offset: 0, limit: 100 }
    }
}

impl Namespaces {
    /// Keeps those that start with these labels.
    pub fn prefix(self, labels: impl IntoIterator<Item = impl Into<Label>>) -> Self {
        Self { prefix: labels.into_iter().map(Into::into).collect(), ..self }
    }

    /// Keeps those that end with these labels.
    pub fn suffix(self, labels: impl IntoIterator<Item = impl Into<Label>>) -> Self {
        Self { suffix: labels.into_iter().map(Into::into).collect(), ..self }
    }

    /// Cuts those that were kept to this many labels, and lists each result once.
    pub fn max_depth(self, max_depth: usize) -> Self {
        Self { max_depth, ..self }
    }

    /// Passes over this many results.
    pub fn offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// Returns at most this many results.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    fn keeps(&self, labels: &[String]) -> bool {
        let fit = |pattern: &[Label], labels: &[String]| {
            pattern.iter().zip(labels).all(|(wanted, label)| wanted.text().is_none_or(|text| text == label))
        };
        labels.len() >= self.prefix.len().max(self.suffix.len())
            && fit(&self.prefix, labels)
            && fit(&self.suffix, &labels[labels.len() - self.suffix.len()..])
    }

    async fn run(self) -> Result<Vec<Vec<String>>, Error> {
        let (Store { rows, scope, .. }, now) = (&self.store, Timestamp::now());
        let fixed: Vec<_> = self.prefix.iter().map_while(Label::text).collect();
        let (mut scan, mut past) = (rows.scan(scope.join(&fixed[..]).as_str()), String::new());
        let (mut found, end) = (Vec::new(), self.offset.saturating_add(self.limit));
        while found.len() < end
            && let page = scan.page(STRIDE).await?
            && !page.is_empty()
        {
            for (row, record) in page {
                if row <= past {
                    continue;
                }
                let (mut labels, _) = scope.locate(&row);
                if !self.keeps(&labels) {
                    past = scope.join(labels).past_items();
                } else if record.is_live(now) {
                    labels.truncate(self.max_depth);
                    let listed = scope.join(&labels);
                    past = if labels.len() == self.max_depth { listed.past_all() } else { listed.past_items() };
                    found.push(labels);
                    if self.max_depth == 0 {
                        return Ok(self.cut(found));
                    }
                }
            }
            scan = scan.after(&past);
        }
        Ok(self.cut(found))
    }

    fn cut(&self, found: Vec<Vec<String>>) -> Vec<Vec<String>> {
        found.into_iter().skip(self.offset).take(self.limit).collect()
    }
}

impl IntoFuture for Namespaces {
    type Output = Result<Vec<Vec<String>>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
