//! Running a task in another process.
//!
//! The thread's owner keeps the only pen. The other process, the runner, works on a copy of what the task has recorded,
//! and each of its commits is a request to the owner. The two talk through rows of the store, so the fleet carries only
//! an [`Errand`]'s ids. If either dies, the task stands as it would after a crash in one process.

mod exchange;
mod host;
mod message;
mod oversight;
mod runner;
mod uplink;

use std::sync::Arc;

pub(crate) use exchange::Exchange;
pub(crate) use host::{Host, Hosts};
pub use message::Errand;
pub(super) use message::Remote;
pub(crate) use uplink::Uplink;

/// A run's means to place tasks.
pub(crate) struct Placing {
    pub(crate) exchange: Arc<Exchange>,
    /// Set if the run is only a placed task of someone else's.
    pub(crate) uplink: Option<Uplink>,
}
