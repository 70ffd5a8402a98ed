//! Text that has been streamed, and whose step or task has not finished.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::PartialText;
use crate::log::Path;

#[derive(Default)]
pub(crate) struct Drafts(Mutex<BTreeMap<Path, PartialText>>);

impl Drafts {
    pub(crate) fn extend(&self, path: Path, text: &str, blank: impl FnOnce() -> PartialText) {
        self.0.lock().entry(path).or_insert_with(blank).text += text;
    }

    /// Drops the text at `path` and beneath it, and says whether there was any.
    pub(crate) fn discard(&self, path: &Path) -> bool {
        self.0.lock().extract_if(path.subtree(), |_, _| true).count() > 0
    }

    pub(super) fn take(&self) -> Vec<PartialText> {
        std::mem::take(&mut *self.0.lock()).into_values().collect()
    }
}
