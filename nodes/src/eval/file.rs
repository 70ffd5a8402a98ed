//! Reading data sets, recordings and baselines.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::printable;

const MAX_BYTES: u64 = 1 << 30;

/// Why a data set, a recording or a baseline cannot be read or written. It names the file and the line.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);

impl FileError {
    pub(super) fn new(problem: impl Display) -> Self {
        Self(printable(&problem.to_string()))
    }

    pub(super) fn on_line(line: usize, problem: impl Display) -> Self {
        Self::new(format_args!("line {line}: {problem}"))
    }

    pub(super) fn of(path: &Path, problem: impl Display) -> Self {
        Self::new(format_args!("{}: {problem}", path.display()))
    }
}

/// The file's bytes, which are UTF-8 if it began with a byte order mark.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, FileError> {
    let read = || -> io::Result<_> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        let too_large = || io::Error::other("it is larger than the limit of 1 GiB");
        if file.metadata()?.len() > MAX_BYTES {
            return Err(too_large());
        }
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        if text.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
    };
    read().map_err(|error| FileError::of(path, error))
}

/// The lines that are not blank, each with its number and its line end.
pub(super) fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let end = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    (1..).zip(bytes.split_inclusive(move |byte| *byte == end)).filter(|(_, line)| !line.trim_ascii().is_empty())
}

/// Words an error in one line of JSON, without serde's "at line 1".
pub(super) fn in_line(error: &serde_json::Error) -> String {
    error.to_string().replace(&format!(" at line {} column ", error.line()), " at column ")
}
