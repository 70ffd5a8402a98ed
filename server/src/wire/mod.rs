//! The engine's data in the shapes that LangGraph's clients read and write.

mod dialect;
pub(crate) mod drawing;
pub(crate) mod message;
mod shown;
pub(crate) mod state;

pub(crate) use dialect::{Dialect, Namer};
pub(crate) use shown::Shown;
use throughline_core::{PauseId, Timestamp};
use uuid::Uuid;

/// RFC 3339 with a fixed width, so that times sort as text.
pub(crate) fn time(at: Timestamp) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(at.as_millis()).unwrap_or_default())
}

/// A UUID that is the same wherever and whenever it is made from these parts.
pub(crate) fn derived_id(parts: &[&str]) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, parts.join("\0").as_bytes()).to_string()
}

/// A pause's id as 32 hex digits, since a LangGraph graph that passes an interrupt on knows an id by that form.
pub(crate) fn interrupt_id(pause: &PauseId) -> String {
    pause.bits().map_or_else(|| pause.to_string(), |bits| format!("{bits:032x}"))
}

/// Undoes [`interrupt_id`], and leaves any other id as it is.
pub(crate) fn pause_id(interrupt: &str) -> PauseId {
    let bits = u128::from_str_radix(interrupt, 16).ok().filter(|_| interrupt.len() == 32);
    bits.map_or_else(|| interrupt.to_owned().into(), PauseId::from_bits)
}

pub(crate) fn new_id() -> String {
    Uuid::now_v7().to_string()
}
