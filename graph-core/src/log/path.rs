//! Addresses inside a run.

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

/// Where a task, a recorded step, a question or a subgraph sits, such as `3.0/write/2.1/`.
///
/// Segments alternate between `step.task` and keys. Each ends in a slash, so what lies beneath is a prefix range.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Path(SmolStr);

impl From<&str> for Path {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl Path {
    pub(crate) const ROOT: Self = Self(SmolStr::new_inline(""));

    #[inline]
    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn task(&self, step: u64, index: usize) -> Self {
        Self(format_smolstr!("{}{step}.{index}/", self.0))
    }

    pub(crate) fn key(&self, key: &str) -> Self {
        Self(format_smolstr!("{}{}/", self.0, key.replace('%', "%25").replace('/', "%2F")))
    }

    /// A key of the engine's own. Users' keys have their `%` escaped, so none is equal to it.
    pub(crate) fn own_key(&self, kind: &str, key: &str) -> Self {
        Self(format_smolstr!("{}%{kind}:{}", self.0, Self::ROOT.key(key).0))
    }

    /// This path and all beneath it.
    pub(crate) fn subtree(&self) -> (Bound<Self>, Bound<Self>) {
        // `0` is the character after the slash.
        let end = self.0.strip_suffix('/').map(|stem| Self(format_smolstr!("{stem}0")));
        (Bound::Included(self.clone()), end.map_or(Bound::Unbounded, Bound::Excluded))
    }

    pub(crate) fn beneath(&self) -> (Bound<Self>, Bound<Self>) {
        (Bound::Excluded(self.clone()), self.subtree().1)
    }

    /// All but the last segment.
    pub(crate) fn parent(&self) -> &str {
        self.0.strip_suffix('/').and_then(|stem| stem.rfind('/')).map_or("", |end| &self.0[..=end])
    }

    /// The root, and each longer prefix up to this path itself.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> {
        [Self::ROOT].into_iter().chain(self.0.match_indices('/').map(|(end, _)| Self(self.0[..=end].into())))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}
