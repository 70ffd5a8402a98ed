//! Records as lines of JSON.
//!
//! Nearly all records are plain tasks and steps. Those are written as arrays of their leading fields, which serde reads
//! as it does the objects, and their values are copied in as they are.

use serde::Serialize;

use super::{Finished, Op, Pending, Record, Source, Step, Write};
use crate::Name;

pub(super) trait Line {
    fn write(&self, out: &mut Vec<u8>);
}

#[inline]
pub(super) fn serialize(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("records hold only strings, numbers and JSON");
}

impl Line for Record {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Task { index, result: Finished { writes, goto: None, handoff, handled: None }, path }
                if handoff.is_empty() =>
            {
                out.extend_from_slice(br#"{"task":["#);
                serialize(index, out);
                out.extend_from_slice(b",[");
                writes.write(out);
                out.push(b']');
                if !path.is_root() {
                    then(path, out);
                }
            }
            Self::Step(Step {
                next,
                results,
                path,
                source,
                writes,
                discard: false,
                deadline: None,
                mark,
                unmark,
                handoff,
            }) if mark.is_empty() && unmark.is_empty() && handoff.is_empty() => {
                let supplied = *source != Source::Tasks || !writes.is_empty();
                out.extend_from_slice(br#"{"step":["#);
                next.write(out);
                out.push(b',');
                results.write(out);
                if supplied || !path.is_root() {
                    then(path, out);
                }
                if supplied {
                    then(source, out);
                    out.push(b',');
                    writes.write(out);
                }
            }
            record => return serialize(record, out),
        }
        out.extend_from_slice(b"]}");
    }
}

fn then(value: &impl Serialize, out: &mut Vec<u8>) {
    out.push(b',');
    serialize(value, out);
}

impl<T: Line> Line for [T] {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        for (position, item) in self.iter().enumerate() {
            if position > 0 {
                out.push(b',');
            }
            item.write(out);
        }
        out.push(b']');
    }
}

impl Line for Write {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let Self(field, op, value) = self;
        out.push(b'[');
        field.write(out);
        match op {
            Op::Set => out.extend_from_slice(br#","set","#),
            Op::Add => out.extend_from_slice(br#","add","#),
            Op::Append => out.extend_from_slice(br#","append","#),
            op => {
                then(op, out);
                out.push(b',');
            }
        }
        // One reservation, since growing by doubling would copy a large value.
        out.reserve(value.text().len() + 64);
        out.extend_from_slice(value.text().as_bytes());
        out.push(b']');
    }
}

impl Line for Pending {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let Self { node, input, cause: None } = self else { return serialize(self, out) };
        out.push(b'[');
        node.write(out);
        if let Some(input) = input {
            out.push(b',');
            out.extend_from_slice(input.text().as_bytes());
        }
        out.push(b']');
    }
}

impl Line for Name {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let name = self.as_bytes();
        if name.iter().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            return serialize(self, out);
        }
        out.push(b'"');
        out.extend_from_slice(name);
        out.push(b'"');
    }
}
