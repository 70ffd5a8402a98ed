//! What an import did, and how it is told.

use std::collections::BTreeMap;
use std::fmt;

use super::item::Kind;
use crate::text::one_line;

/// A cause may quote a value of any length.
const MAX_PROBLEM_CHARS: usize = 1000;

/// What an import did. It displays as a summary for the person.
#[derive(Debug, Default)]
pub struct Imported {
    tally: Tally,
    notes: BTreeMap<Note, usize>,
    problems: Vec<String>,
}

/// How many rows of each kind met each fate.
#[derive(Debug, Default)]
pub(super) struct Tally(BTreeMap<(Fate, Kind), usize>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    Added,
    Updated,
    Removed,
    /// The file has a change to a row that the person has changed or deleted.
    Kept,
    Known,
}

/// Something that was left out on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Note {
    Horizon(i16),
    RepeatingTask,
    Cancelled,
    Answer,
    Journal,
    Junk,
    Undated,
    Zoneless,
    Garbled,
    Shortened,
    OtherFile,
}

impl Imported {
    /// Each file or item that could not be read, with its place and the cause.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    pub(super) fn with(self, tally: Tally) -> Self {
        Self { tally, ..self }
    }

    pub(super) fn problem(&mut self, text: &str) {
        self.problems.push(one_line(text).chars().take(MAX_PROBLEM_CHARS).collect());
    }

    pub(super) fn note(&mut self, note: Note) {
        *self.notes.entry(note).or_default() += 1;
    }
}

impl Tally {
    pub(super) fn count(&mut self, fate: Fate, kind: Kind, rows: usize) {
        *self.0.entry((fate, kind)).or_default() += rows;
    }

    /// Such as "2 events, 1 task and 3 emails".
    fn in_words(&self, fate: Fate) -> Option<String> {
        let rows = |kind: Kind| self.0.get(&(fate, kind)).filter(|rows| **rows > 0).map(|n| counted(*n, kind.noun()));
        let mut kinds: Vec<_> = Kind::ALL.into_iter().filter_map(rows).collect();
        let last = kinds.pop()?;
        Some(if kinds.is_empty() { last } else { format!("{} and {last}", kinds.join(", ")) })
    }
}

impl fmt::Display for Imported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Added {}.", self.tally.in_words(Fate::Added).as_deref().unwrap_or("nothing"))?;
        for (fate, lead, rest) in [
            (Fate::Updated, "Updated", ""),
            (Fate::Removed, "Removed", " that the calendar has cancelled"),
            (Fate::Kept, "Kept your own changes to", ""),
            (Fate::Known, "Skipped", " imported before"),
        ] {
            if let Some(rows) = self.tally.in_words(fate) {
                write!(f, "\n{lead} {rows}{rest}.")?;
            }
        }
        for (note, count) in &self.notes {
            write!(f, "\n{}.", note.in_words(*count))?;
        }
        match self.problems.len() {
            0 => Ok(()),
            count => write!(f, "\nCould not read {}.", counted(count, "item")),
        }
    }
}

impl Note {
    fn in_words(self, count: usize) -> String {
        let these = |noun| counted(count, noun);
        match self {
            Self::Horizon(year) => format!(
                "Listed {} only to the end of {year}. An import in a later year lists more",
                these("repeating event")
            ),
            Self::RepeatingTask => format!("Took only the current due date of {}", these("repeating task")),
            Self::Cancelled => format!("Left out {}", these("cancelled item")),
            Self::Answer => format!("Left out {} to an invitation", these("answer")),
            Self::Journal => format!("Left out {}", these("journal note")),
            Self::Junk => format!("Left out {} in spam or trash", these("email")),
            Self::Undated => format!("Gave the present time to {} with no date that could be read", these("email")),
            Self::Zoneless => format!("Took the time of {} for UTC, for want of a known zone", these("email")),
            Self::Garbled => format!("Lost some characters of {} with a missing or wrong charset", these("email")),
            Self::Shortened => format!("Shortened {}", these("very long text")),
            Self::OtherFile => format!("Passed over {} not named .ics, .eml or .mbox", these("file")),
        }
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
