//! Splits an mbox into its emails, one in memory at a time. An `.eml` file is one email.
//!
//! `mail_parser`'s own splitter has no limit on size, and cuts an email at any line that starts with "From ".

mod date;
mod message;
mod text;

use jiff::Timestamp;
use throughline::Result;

use self::date::Dated;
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
    let is_mbox = lines.peek().is_some_and(|line| line.starts_with(b"From ") && !is_header(line));
    let first = lines.number();
    let mut raw = Raw { line: first, ..Raw::default() };
    while let Some(line) = lines.peek() {
        if !(is_mbox && line.starts_with(b"From ")) {
            let quotes = line.iter().take_while(|byte| **byte == b'>').count();
            let escaped = is_mbox && line[quotes..].starts_with(b"From ");
            raw.push(&line[escaped.into()..]);
            lines.advance()?;
            continue;
        }
        let (mut held, number) = (line.to_vec(), lines.number());
        let line = String::from_utf8_lossy(line).into_owned();
        lines.advance()?;
        while let Some(blank) = lines.peek().filter(|next| next.trim_ascii().is_empty() && held.len() < MAX_BYTES) {
            held.extend(blank);
            lines.advance()?;
        }
        // Not every program escapes a "From " in the text. Some repeat the line, escaped, above the headers.
        let has_headers = lines.peek().is_some_and(|next| is_header(next) || next.starts_with(b">From "));
        let delivered = delivered(&line);
        if number == first || (has_headers && (delivered.is_some() || starts_undated(&line, &raw))) {
            std::mem::replace(&mut raw, Raw { line: number, delivered, ..Raw::default() }).finish(reader)?;
        } else {
            raw.push(&held);
        }
    }
    raw.finish(reader)
}

pub(super) fn is_header(line: &[u8]) -> bool {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let name = line.iter().take_while(|byte| byte.is_ascii_graphic() && **byte != b':').count();
    let rest = line[name..].trim_ascii_start();
    name > 0 && rest.starts_with(b":") && !rest.starts_with(b"://")
}

/// Reads "From SENDER Wed Mar 10 14:30:00 2027", which is in UTC unless it says otherwise. Prose seldom has seconds.
fn delivered(line: &str) -> Option<Timestamp> {
    Dated::parse(line).filter(|_| line.matches(':').count() >= 2).map(|it| it.instant)
}

/// Whether a "From " line with no date that can be read starts an email.
fn starts_undated(line: &str, last: &Raw) -> bool {
    let words: Vec<_> = line.split_whitespace().collect();
    let has_address = words.get(1).is_none_or(|sender| *sender == "-" || sender.contains('@'));
    // A lone word is a sender only in a file that leaves out dates.
    has_address || line.matches(':').count() >= 2 || (last.delivered.is_none() && words.len() == 2)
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
