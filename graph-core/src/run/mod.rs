//! The driver: it runs the step machine's tasks on tokio and commits its records.

mod driver;
mod journal;
mod owner;
mod parallel;
mod place;
mod task;

pub(crate) use driver::{Halt, drive};
pub use journal::Durability;
pub(crate) use journal::{Journal, Ledger};
pub(crate) use owner::{Owner, end_for, outcome};
pub(crate) use place::{Place, task_over};
