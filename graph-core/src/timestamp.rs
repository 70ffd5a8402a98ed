//! Points in time, as they are stored.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch. It converts into a [`SystemTime`], and from there into any date library's type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The time on this machine's clock.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The time after `duration`, rounded up so that no wait is cut short. It stops at the end of the year 9999.
    pub(crate) fn after(self, duration: Duration) -> Self {
        const LAST: i64 = 253_402_300_799_999;
        let part = duration.subsec_nanos().div_ceil(1_000_000);
        Self(
            self.0
                .saturating_add_unsigned(duration.as_secs().saturating_mul(1_000).saturating_add(part.into()))
                .min(LAST),
        )
    }

    /// The time since `earlier`, or zero.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    /// From milliseconds since the Unix epoch.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the Unix epoch.
    pub const fn as_millis(self) -> i64 {
        self.0
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        let distance = Duration::from_millis(time.0.unsigned_abs());
        if time.0 < 0 { Self::UNIX_EPOCH - distance } else { Self::UNIX_EPOCH + distance }
    }
}

impl From<SystemTime> for Timestamp {
    /// A time before the epoch becomes the epoch.
    fn from(time: SystemTime) -> Self {
        Self(
            time.duration_since(SystemTime::UNIX_EPOCH)
                .map_or(0, |since| since.as_millis().try_into().unwrap_or(i64::MAX)),
        )
    }
}
