//! The engine's data in the shapes that LangGraph's clients read and write.

mod dialect;
pub(crate) mod drawing;
mod message;
pub(crate) mod state;

pub(crate) use dialect::{Aliases, Dialect, Namer};
use throughline_core::Timestamp;
use uuid::Uuid;

/// RFC 3339 with a fixed width, so that times sort as text.
pub(crate) fn time(at: Timestamp) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(at.as_millis()).unwrap_or_default())
}

/// A UUID that is the same wherever and whenever it is made from these parts.
pub(crate) fn derived_id(parts: &[&str]) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, parts.join("\0").as_bytes()).to_string()
}

pub(crate) fn new_id() -> String {
    Uuid::now_v7().to_string()
}
