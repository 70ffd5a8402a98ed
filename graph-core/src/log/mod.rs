//! A thread's log: its records, their envelope, and the image that they fold into.
//!
//! Nothing here knows the user's types or runs the user's code.

mod book;
mod document;
pub(crate) mod envelope;
mod frame;
mod image;
mod path;
mod record;
pub(crate) mod replay;
mod waits;

pub(crate) use book::Book;
pub(crate) use document::Document;
pub(crate) use frame::{Frame, Hold, Standing};
pub(crate) use image::{Image, Memo};
pub(crate) use path::Path;
pub(crate) use record::{
    End, Finished, Mark, Op, Origin, Pending, Record, Ruling, Shown, Source, Step, Verdict, Write,
};
pub(crate) use waits::Target;
