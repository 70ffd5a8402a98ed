//! A thread's log: its records, the pages that hold them, and the image that they fold into.
//!
//! Nothing here knows the user's types or runs the user's code.

mod book;
mod document;
mod frame;
mod image;
mod line;
mod mail;
mod memo;
mod meter;
pub(crate) mod page;
mod path;
mod record;
pub(crate) mod replay;
mod ticket;
mod waits;

pub(crate) use book::{Book, LoadCost};
pub(crate) use document::Document;
pub(crate) use frame::{Frame, Hold, Standing};
pub(crate) use image::{Cancel, Image, is_default};
pub(crate) use mail::{Demand, Mail};
pub(crate) use memo::{Awaited, Memo, Wait};
pub(crate) use meter::Meter;
pub(crate) use page::Page;
pub(crate) use path::Path;
pub(crate) use record::{
    End, Finished, Mark, Op, Origin, Pending, Queued, Record, Ruling, Shown, Source, Start, Step, Verdict, Write,
    Writes,
};
pub use ticket::Ticket;
pub(crate) use waits::Target;
