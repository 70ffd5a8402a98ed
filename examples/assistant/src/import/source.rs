//! Finds the files, and tells each one's format by its first line.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressStyle};
use throughline::Result;
use walkdir::WalkDir;

use super::lines::Lines;
use super::report::Note;
use super::{Reader, ics, mail};

const PROGRESS: &str = "Importing {wide_bar} {bytes} of {total_bytes}, {eta} left";

/// The first bytes of exports that need another step, and that step.
const SIGNATURES: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "it is a zip archive: unpack it first"),
    (b"\x1f\x8b", "it is a gzip archive: unpack it first"),
    (b"!BDN", "it is an Outlook .pst file: convert it to mbox first"),
    (b"\xd0\xcf\x11\xe0", "it is an Office file, such as Outlook's .msg: save the message as .eml"),
];

pub(super) fn read_all(paths: &[PathBuf], reader: &mut Reader) {
    let files: Vec<_> = paths.iter().flat_map(|path| files_in(path, reader)).collect();
    let bytes = files.iter().filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum();
    let style = ProgressStyle::with_template(PROGRESS).unwrap_or_else(|_| ProgressStyle::default_bar());
    let progress = ProgressBar::new(bytes).with_style(style);
    for file in files {
        if reader.items.is_closed() {
            break;
        }
        reader.file = file.display().to_string();
        if let Err(error) = read(&file, &progress, reader) {
            reader.report.problem(&format!("{}: {error}", file.display()));
        }
    }
    progress.finish_and_clear();
}

/// A file that is named is always read. In a folder, such as Apple Mail's `Inbox.mbox`, its name decides.
fn files_in(path: &Path, reader: &mut Reader) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }
    let mut files = Vec::new();
    let walk = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => match entry.file_name().to_string_lossy().to_lowercase().rsplit('.').next() {
                Some("ics" | "eml" | "mbox") => files.push(entry.into_path()),
                // Apple's own index of the files beside it.
                Some("table_of_contents" | "plist") => {}
                _ => reader.note(Note::OtherFile),
            },
            Err(error) => reader.report.problem(&error.to_string()),
        }
    }
    if files.is_empty() {
        reader.report.problem(&format!("{}: it holds no .ics, .eml or mbox file", path.display()));
    }
    files
}

fn read(path: &Path, progress: &ProgressBar, reader: &mut Reader) -> Result<()> {
    let file = progress.wrap_read(File::open(path)?);
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let lines = Lines::new(BufReader::with_capacity(1 << 16, text))?;
    let Some(first) = lines.peek() else {
        // That is how Apple Mail exports a mailbox with no mail. Any other empty file is an export that failed.
        return if path.ends_with("mbox") { Ok(()) } else { Err("it is empty".into()) };
    };
    if let Some((_, advice)) = SIGNATURES.iter().find(|(signature, _)| first.starts_with(signature)) {
        return Err((*advice).into());
    }
    match first.trim_ascii() {
        line if line.contains(&0) => Err("it is not UTF-8 text: save it as UTF-8".into()),
        line if line.contains(&b'\r') => Err("its lines end in a bare CR: save it with LF or CRLF".into()),
        line if line.eq_ignore_ascii_case(b"BEGIN:VCALENDAR") => ics::read(lines, reader),
        _ if first.starts_with(b"From ") || mail::is_header(first) => mail::read(lines, reader),
        _ => Err("it does not start as a calendar (BEGIN:VCALENDAR), an mbox (From) or an email does".into()),
    }
}
