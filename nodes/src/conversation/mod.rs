//! Which part of a conversation a model is sent, and whether the conversation is getting anywhere.

mod fit;
mod size;
mod stall;
mod summary;
mod window;

#[cfg(feature = "providers")]
pub(crate) use self::fit::BYTES_IN_A_TOKEN;
pub(crate) use self::fit::{bytes_for, fit, shorten};
pub(crate) use self::size::{size, size_of_all};
pub(crate) use self::stall::stall;
pub(crate) use self::summary::{line, summary_of};
pub(crate) use self::window::{Window, seen_by};
