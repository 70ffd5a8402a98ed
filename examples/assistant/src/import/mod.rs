//! Exported calendars and mail. One thread reads the files into items, and the ledger stores them in batches.

mod ics;
mod item;
mod ledger;
mod lines;
mod mail;
mod report;
mod source;

use std::path::PathBuf;

use jiff::ZonedDateTime;
use throughline::Result;
use tokio::sync::mpsc;

use self::item::Item;
use self::ledger::Ledger;
pub(crate) use self::ledger::horizon_note;
pub use self::report::Imported;
use self::report::Note;
use crate::schema;
use crate::tools::Desk;

/// How far the reader may run ahead. Less than a batch, so that other writers get a turn while the next one is read.
const QUEUED_ITEMS: usize = 32;

pub(crate) async fn run(desk: &Desk, paths: &[PathBuf]) -> Result<Imported> {
    let (items, mut queue) = mpsc::channel(QUEUED_ITEMS);
    let mut reader = Reader { now: desk.clock.now(), file: String::new(), items, report: Imported::default() };
    let paths = paths.to_vec();
    let reading = tokio::task::spawn_blocking(move || {
        source::read_all(&paths, &mut reader);
        reader.report
    });
    let storing = async move {
        let mut ledger = Ledger::new(&desk.db);
        while let Some(item) = queue.recv().await {
            ledger.push(item).await?;
        }
        ledger.finish().await
    };
    let (stored, report) = (storing.await, reading.await?);
    let tally = stored.map_err(|error| format!("the import stopped, and is safe to run again: {error}"))?;
    schema::analyze(&desk.db).await?;
    Ok(report.with(tally))
}

/// Where the readers of each format put what they find.
struct Reader {
    now: ZonedDateTime,
    file: String,
    items: mpsc::Sender<Item>,
    report: Imported,
}

impl Reader {
    /// Fails once the database has.
    fn found(&self, item: Item) -> Result<()> {
        self.items.blocking_send(item).map_err(|_| "the import has stopped".into())
    }

    fn unreadable(&mut self, line: usize, what: &str, cause: impl std::fmt::Display) {
        self.report.problem(&format!("{}:{line}: {what}: {cause}", self.file));
    }

    fn note(&mut self, note: Note) {
        self.report.note(note);
    }

    /// The text in `limit` characters, with a mark if there was more.
    fn shortened(&mut self, mut text: String, limit: usize) -> String {
        if text.chars().nth(limit).is_some() {
            text = text.chars().take(limit - 1).collect();
            text.push('…');
            self.note(Note::Shortened);
        }
        text
    }
}
