//! The bytes of one entry: a fixed header, and then its records as JSON Lines.

use std::ops::Range;

use super::Record;
use crate::error::error;
use crate::storage::Entry;
use crate::{Error, Timestamp};

const FORMAT: u8 = 1;
const PLAIN_JSON: u8 = 0;

const VERSION: usize = 0;
const CHECKSUM: Range<usize> = 1..5;
const CODEC: usize = 5;
// Bytes 6..10 hold the id of the key that the codec used. Plain JSON has none.
const SEQUENCE: Range<usize> = 10..18;
const TIME: Range<usize> = 18..26;
const RUN: Range<usize> = 26..34;
const HEADER: usize = 34;

/// An empty entry, with room for its header.
pub(crate) fn blank() -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    bytes.resize(HEADER, 0);
    bytes
}

pub(crate) fn push(bytes: &mut Vec<u8>, record: &impl serde::Serialize) {
    serde_json::to_writer(&mut *bytes, record).expect("records hold only strings, numbers and JSON");
    bytes.push(b'\n');
}

pub(crate) fn seal(bytes: &mut [u8], sequence: u64, run: u64) {
    bytes[VERSION] = FORMAT;
    bytes[CODEC] = PLAIN_JSON;
    bytes[SEQUENCE].copy_from_slice(&sequence.to_le_bytes());
    bytes[TIME].copy_from_slice(&Timestamp::now().as_millis().to_le_bytes());
    bytes[RUN].copy_from_slice(&run.to_le_bytes());
    let checksum = checksum(bytes);
    bytes[CHECKSUM].copy_from_slice(&checksum);
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(&bytes[CHECKSUM.end..]).to_le_bytes()
}

/// Checks an entry, and returns its time and its records.
pub(crate) fn open(entry: &Entry) -> Result<(Timestamp, impl Iterator<Item = Result<Record, Error>>), Error> {
    let Entry { sequence, body } = entry;
    if let Some(version) = body.first().filter(|&&version| version > FORMAT) {
        let problem = format!("entry {sequence} has format version {version}, and this build reads {FORMAT}");
        return Err(error!(NewerFormat, "{problem}: upgrade Throughline"));
    }
    let whole = body.len() >= HEADER && body[VERSION] == FORMAT && body[CHECKSUM] == checksum(body);
    if !whole || body[SEQUENCE] != sequence.to_le_bytes() {
        return Err(damaged(*sequence, "its checksum or its place in the log is wrong"));
    }
    if body[CODEC] != PLAIN_JSON {
        return Err(error!(NewerFormat, "entry {sequence} uses codec {}: upgrade Throughline", body[CODEC]));
    }
    let time = i64::from_le_bytes(body[TIME].try_into().expect("the range has eight bytes"));
    let text = std::str::from_utf8(&body[HEADER..]).map_err(|cause| damaged(*sequence, cause))?;
    let records = serde_json::Deserializer::from_str(text).into_iter();
    Ok((Timestamp::from_millis(time), records.map(|record| record.map_err(|cause| damaged(*sequence, cause)))))
}

pub(crate) fn damaged(sequence: u64, cause: impl Into<crate::BoxError>) -> Error {
    error!(Corrupt, "entry {sequence} of the log is damaged").caused_by(cause)
}
