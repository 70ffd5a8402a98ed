//! The ids of events.

use std::fmt;
use std::str::FromStr;

use crate::ApiError;

/// Orders a thread's events, as numbers and as text. What is sent live comes after the last entry written before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EventId {
    pub(super) entry: u64,
    pub(super) is_live: bool,
    /// The place in the entry, or among what was sent since.
    pub(super) place: u64,
    /// Tells apart the events of one happening. It does not depend on which modes were asked for.
    pub(super) part: u64,
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}-{}-{:08}-{:011}", self.entry, u8::from(self.is_live), self.place, self.part)
    }
}

impl FromStr for EventId {
    type Err = ApiError;

    fn from_str(text: &str) -> Result<Self, ApiError> {
        match text.split('-').map(str::parse).collect::<Result<Vec<u64>, _>>().as_deref() {
            Ok(&[entry, lane, place, part]) => Ok(Self { entry, is_live: lane > 0, place, part }),
            _ => Err(ApiError::invalid(format!("`{}` is not the id of an event", text.escape_debug()))),
        }
    }
}
