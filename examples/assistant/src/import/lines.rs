//! A file's lines as bytes, since mail declares its charset within and a calendar may fold a line inside a character.

use std::io::{BufRead, Read};

use throughline::Result;

/// Of a line, an email or a calendar property. Well above what any mail server accepts.
pub(super) const MAX_BYTES: usize = 256 << 20;
pub(super) const TOO_LARGE: &str = "it is larger than 256 MB";

/// A cursor with one line in view.
pub(super) struct Lines<'a> {
    source: Box<dyn BufRead + 'a>,
    line: Vec<u8>,
    number: usize,
}

impl<'a> Lines<'a> {
    /// Starts at the first line that is not blank.
    pub(super) fn new(source: impl BufRead + 'a) -> Result<Self> {
        let mut lines = Self { source: Box::new(source), line: Vec::new(), number: 0 };
        lines.advance()?;
        while lines.peek().is_some_and(|line| line.trim_ascii().is_empty()) {
            lines.advance()?;
        }
        Ok(lines)
    }

    /// The line in view, with its ending, or `None` at the end of the file.
    pub(super) fn peek(&self) -> Option<&[u8]> {
        (!self.line.is_empty()).then_some(&self.line)
    }

    pub(super) fn number(&self) -> usize {
        self.number
    }

    pub(super) fn advance(&mut self) -> Result<()> {
        self.line.clear();
        self.number += 1;
        if self.source.by_ref().take(MAX_BYTES as u64).read_until(b'\n', &mut self.line)? == MAX_BYTES {
            return Err(format!("reading stopped at line {}: {TOO_LARGE}", self.number).into());
        }
        Ok(())
    }
}
