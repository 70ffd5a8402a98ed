//! Addresses inside a run.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

/// Where a task, a recorded step, a question or a subgraph sits, such as `3.0/write/2.1/`.
///
/// Segments alternate between `step.task` and keys. Each ends in a slash, so what lies beneath is a prefix range.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Path(SmolStr);

impl Path {
    pub(crate) const ROOT: Self = Self(SmolStr::new_inline(""));

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn task(&self, step: u64, index: usize) -> Self {
        Self(format_smolstr!("{}{step}.{index}/", self.0))
    }

    pub(crate) fn key(&self, key: &str) -> Self {
        Self(format_smolstr!("{}{}/", self.0, key.replace('%', "%25").replace('/', "%2F")))
    }

    /// Whether `other` is this path or lies beneath it.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(self.as_str())
    }

    /// This path and all beneath it.
    pub(crate) fn subtree(&self) -> (Bound<Self>, Bound<Self>) {
        // `0` is the character after the slash.
        let end = self.0.strip_suffix('/').map(|stem| Self(format_smolstr!("{stem}0")));
        (Bound::Included(self.clone()), end.map_or(Bound::Unbounded, Bound::Excluded))
    }

    pub(crate) fn remove_beneath<T>(&self, map: &mut BTreeMap<Self, T>) {
        map.extract_if((Bound::Excluded(self.clone()), self.subtree().1), |_, _| true).for_each(drop);
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}
