//! The driver: it runs the step machine's tasks on tokio and commits its records.

mod account;
mod drafts;
mod driver;
mod ending;
mod flight;
mod interrupts;
mod journal;
mod owner;
mod parallel;
mod place;
mod placed;
mod task;

pub(crate) use account::{Account, Budgets};
pub(crate) use driver::{Halt, drive};
pub(crate) use ending::{end_for, outcome};
pub use journal::Durability;
pub(crate) use journal::{Journal, Ledger};
pub(crate) use owner::Owner;
pub(crate) use parallel::Pace;
pub(crate) use place::{Place, task_over};
pub use placed::Errand;
pub(crate) use placed::{Exchange, Hosts, Uplink};

/// A span that nobody wants still costs a fifth of a bare step once some crate turns on tracing's `log` feature.
#[inline]
fn is_traced() -> bool {
    tracing::level_filters::LevelFilter::current() >= tracing::Level::INFO
}
