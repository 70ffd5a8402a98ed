//! One entry of a log: a fixed header, and then its records as JSON Lines, which may be encrypted.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Record;
use super::line::{self, Line};
use crate::error::error;
use crate::storage::{Cipher, Entry};
use crate::{BoxError, Error, Timestamp, limits};

pub(crate) const FORMAT: u8 = 1;
const PLAIN: u8 = 0;
const XCHACHA20_POLY1305: u8 = 1;

const VERSION: usize = 0;
const CHECKSUM: Range<usize> = 1..5;
const CODEC: usize = 5;
const KEY: Range<usize> = 6..10;
const SEQUENCE: Range<usize> = 10..18;
const TIME: Range<usize> = 18..26;
const RUN: Range<usize> = 26..34;
const HEADER: usize = 34;

/// An entry in the clear. Messages outside a log use the same form, with a sequence of 0.
#[derive(Clone)]
pub(crate) struct Page {
    pub(crate) sequence: u64,
    pub(crate) time: Timestamp,
    pub(crate) run: u64,
    /// Starts with room for the header, so that sealing copies nothing.
    bytes: Vec<u8>,
}

impl Page {
    pub(crate) fn blank() -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.extend_from_slice(&[0; HEADER]);
        Self { sequence: 0, time: Timestamp::default(), run: 0, bytes }
    }

    pub(crate) fn holding(message: &impl Serialize) -> Self {
        let mut page = Self { time: Timestamp::now(), ..Self::blank() };
        page.push(message);
        page
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn truncate(&mut self, length: usize) {
        self.bytes.truncate(length);
    }

    pub(crate) fn push(&mut self, record: &(impl Serialize + ?Sized)) {
        line::serialize(record, &mut self.bytes);
        self.bytes.push(b'\n');
    }

    pub(super) fn push_record(&mut self, record: &Record) {
        record.write(&mut self.bytes);
        self.bytes.push(b'\n');
    }

    pub(crate) fn push_snapshot(&mut self, snapshot: &super::Image) {
        #[derive(Serialize)]
        struct Snapshot<'a> {
            snapshot: &'a super::Image,
        }
        self.push(&Snapshot { snapshot });
    }

    pub(crate) fn starts_with_snapshot(&self) -> bool {
        self.bytes[HEADER..].starts_with(b"{\"snapshot\":")
    }

    /// This entry with a snapshot of what came before it, so that all earlier ones can go.
    pub(crate) fn after_snapshot(&self, before: &super::Image) -> Self {
        let mut page = Self { bytes: Self::blank().bytes, ..*self };
        page.push_snapshot(before);
        page.bytes.extend_from_slice(&self.bytes[HEADER..]);
        page
    }

    pub(crate) fn records<'a, T: Deserialize<'a>>(&'a self) -> Result<impl Iterator<Item = Result<T, Error>>, Error> {
        let text = std::str::from_utf8(&self.bytes[HEADER..]).map_err(|cause| damaged(self.sequence, cause))?;
        let records = serde_json::Deserializer::from_str(text).into_iter();
        Ok(records.map(|record| record.map_err(|cause| damaged(self.sequence, cause))))
    }

    /// The one record of a page from [`holding`](Self::holding).
    pub(crate) fn message<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        self.records()?.next().unwrap_or_else(|| Err(damaged(self.sequence, "it is empty")))
    }

    /// `owner` is the thread or the key under which the bytes are stored. Encrypted bytes open under no other.
    pub(crate) fn seal(self, owner: &str, cipher: &Cipher) -> Result<Entry, Error> {
        let Self { sequence, time, run, mut bytes } = self;
        limits::check("the size in bytes of one commit", bytes.len(), limits::ENTRY_BYTES)?;
        let key = cipher.current_key();
        bytes[VERSION] = FORMAT;
        bytes[CODEC] = if key.is_some() { XCHACHA20_POLY1305 } else { PLAIN };
        bytes[KEY].copy_from_slice(&key.unwrap_or(0).to_le_bytes());
        bytes[SEQUENCE].copy_from_slice(&sequence.to_le_bytes());
        bytes[TIME].copy_from_slice(&time.as_millis().to_le_bytes());
        bytes[RUN].copy_from_slice(&run.to_le_bytes());
        if key.is_some() {
            let sealed = cipher.encrypt(&bytes[HEADER..], &context(&bytes, owner))?;
            bytes.splice(HEADER.., sealed);
        }
        let checksum = checksum(&bytes);
        bytes[CHECKSUM].copy_from_slice(&checksum);
        Ok(Entry { sequence, body: bytes })
    }

    /// Opens what was sealed outside any log.
    pub(crate) fn open_message(body: Vec<u8>, owner: &str, cipher: &Cipher) -> Result<Self, Error> {
        Self::open(Entry { sequence: 0, body }, owner, cipher)
    }

    pub(crate) fn open(
        Entry { sequence, body: mut bytes }: Entry,
        owner: &str,
        cipher: &Cipher,
    ) -> Result<Self, Error> {
        if let Some(version) = bytes.first().filter(|&&version| version > FORMAT) {
            let problem = format!("{} has format version {version}, and this build reads {FORMAT}", name(sequence));
            return Err(error!(NewerFormat, "{problem}: upgrade Throughline"));
        }
        let whole = bytes.len() >= HEADER && bytes[VERSION] == FORMAT && bytes[CHECKSUM] == checksum(&bytes);
        if !whole || bytes[SEQUENCE] != sequence.to_le_bytes() {
            return Err(damaged(sequence, "its checksum or its place in the log is wrong"));
        }
        match (key_of(&bytes), bytes[CODEC]) {
            (Some(key), _) => {
                let plain = cipher.decrypt(key, &bytes[HEADER..], &context(&bytes, owner));
                bytes.splice(HEADER.., plain.map_err(|why| error!(Encrypted, "{} {why}", name(sequence)))?);
            }
            (None, PLAIN) => {}
            (None, codec) => {
                return Err(error!(NewerFormat, "{} uses codec {codec}: upgrade Throughline", name(sequence)));
            }
        }
        let word =
            |range: Range<usize>| u64::from_le_bytes(bytes[range].try_into().expect("the range has eight bytes"));
        Ok(Self { sequence, time: Timestamp::from_millis(word(TIME).cast_signed()), run: word(RUN), bytes })
    }
}

/// The id of the key that sealed bytes are encrypted with.
pub(crate) fn key_of(sealed: &[u8]) -> Option<u32> {
    let key = sealed.get(KEY).filter(|_| sealed[CODEC] == XCHACHA20_POLY1305)?;
    key.try_into().ok().map(u32::from_le_bytes)
}

/// What the cipher authenticates besides the records.
fn context(bytes: &[u8], owner: &str) -> Vec<u8> {
    [&bytes[..CHECKSUM.start], &bytes[CHECKSUM.end..HEADER], owner.as_bytes()].concat()
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(&bytes[CHECKSUM.end..]).to_le_bytes()
}

pub(crate) fn damaged(sequence: u64, cause: impl Into<BoxError>) -> Error {
    let place = if sequence == 0 { "" } else { " of the log" };
    error!(Corrupt, "{}{place} is damaged", name(sequence)).caused_by(cause)
}

fn name(sequence: u64) -> String {
    if sequence == 0 { "a stored message or value".into() } else { format!("entry {sequence}") }
}
