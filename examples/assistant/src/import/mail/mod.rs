//! Splits an mbox into its emails, one in memory at a time. An `.eml` file is one email.
//!
//! `mail_parser`'s own splitter has no limit on size, and cuts an email at any line that starts with "From ".

mod message;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use throughline::Result;

use super::Reader;
use super::lines::{Lines, MAX_BYTES, TOO_LARGE};

#[derive(Default)]
struct Raw {
    line: usize,
    /// The time on its "From " line.
    delivered: Option<Timestamp>,
    bytes: Vec<u8>,
}

pub(super) fn read(mut lines: Lines, reader: &mut Reader) -> Result<()> {
    let is_mbox = lines.peek().is_some_and(|line| line.starts_with(b"From "));
    let mut raw = Raw { line: lines.number(), ..Raw::default() };
    while let Some(line) = lines.peek() {
        if !(is_mbox && line.starts_with(b"From ")) {
            let quotes = line.iter().take_while(|byte| **byte == b'>').count();
            let escaped = is_mbox && line[quotes..].starts_with(b"From ");
            raw.push(&line[escaped.into()..]);
            lines.advance()?;
            continue;
        }
        let (line, number) = (line.to_vec(), lines.number());
        lines.advance()?;
        // Not every program escapes a "From " in the text.
        let delivered = delivered(&String::from_utf8_lossy(&line));
        if delivered.is_some() || (!is_prose(&line) && lines.peek().is_some_and(is_header)) {
            std::mem::replace(&mut raw, Raw { line: number, delivered, ..Raw::default() }).finish(reader)?;
        } else {
            raw.push(&line);
        }
    }
    raw.finish(reader)
}

pub(super) fn is_header(line: &[u8]) -> bool {
    let name = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte)).count();
    name > 0 && line.get(name) == Some(&b':') && !line[name..].starts_with(b"://")
}

/// A line that starts an email has a date, in some form, or else a sender at most.
fn is_prose(line: &[u8]) -> bool {
    !line.iter().any(u8::is_ascii_digit) && String::from_utf8_lossy(line).split_whitespace().count() > 2
}

/// Reads "From SENDER Wed Mar 10 14:30:00 2027". Gmail puts "+0000" before the year.
fn delivered(line: &str) -> Option<Timestamp> {
    let words: Vec<_> = line.split_whitespace().skip(3).filter(|word| !word.starts_with(['+', '-'])).take(4).collect();
    TimeZone::UTC.to_timestamp(DateTime::strptime("%b %d %H:%M:%S %Y", words.join(" ")).ok()?).ok()
}

impl Raw {
    fn push(&mut self, line: &[u8]) {
        if self.bytes.len() <= MAX_BYTES {
            self.bytes.extend(line);
        }
    }

    fn finish(self, reader: &mut Reader) -> Result<()> {
        match self.bytes.trim_ascii_start() {
            [] => {}
            _ if self.bytes.len() > MAX_BYTES => reader.unreadable(self.line, "email", TOO_LARGE),
            bytes => match message::item(bytes, self.delivered, reader) {
                Ok(Some(item)) => reader.found(item)?,
                Ok(None) => {}
                Err(cause) => reader.unreadable(self.line, "email", cause),
            },
        }
        Ok(())
    }
}
