//! What a request did to the calendar and the tasks, against what it should have.

use std::collections::BTreeMap;
use std::fmt;

use jiff::civil::{Date, DateTime};
use serde::Deserialize;
use throughline::Result;

use super::Request;
use crate::sql::Sql;
use crate::text::mentions;
use crate::tools::Desk;

/// A case's database, and what was in it at the start.
pub(super) struct Sample {
    desk: Desk,
    before: Rows,
}

/// By table and id.
type Rows = BTreeMap<(&'static str, i64), Row>;

/// An event, which has a span, or a task.
#[derive(PartialEq)]
struct Row {
    title: String,
    span: Option<(DateTime, DateTime)>,
    due: Option<Date>,
    done: bool,
}

/// An event if it has a start, and otherwise a task. An `end` or a `due` that is left out is not checked.
#[derive(Deserialize)]
pub(super) struct Expected {
    /// Words that must be in the title.
    title: String,
    start: Option<DateTime>,
    end: Option<DateTime>,
    due: Option<Date>,
    #[serde(default)]
    done: bool,
}

impl Sample {
    pub(super) async fn of(desk: Desk) -> Result<Self> {
        Ok(Self { before: rows(&desk).await?, desk })
    }

    pub(super) async fn check(&self, request: &Request) -> Result<()> {
        let (before, after) = (&self.before, &rows(&self.desk).await?);
        let removed = before.iter().filter(|(id, _)| !after.contains_key(id));
        let added = after.iter().filter(|(id, _)| !before.contains_key(id));
        let changed = after.iter().filter(|(id, row)| before.get(id).is_some_and(|old| old != *row));
        let problems = [
            mismatches("removed", removed, &request.removed, |title, row| mentions(&row.title, title)),
            mismatches("added", added, &request.added, Expected::fits),
            mismatches("changed", changed, &request.changed, Expected::fits),
        ];
        let problems = problems.concat().join("; ");
        if problems.is_empty() { Ok(()) } else { Err(problems.into()) }
    }
}

/// Pairs each label with a row, and words what is left of either.
fn mismatches<'a, Id, Label: fmt::Display>(
    verb: &str,
    rows: impl Iterator<Item = (Id, &'a Row)>,
    labels: &[Label],
    fits: impl Fn(&Label, &Row) -> bool,
) -> Vec<String> {
    let (mut rows, mut problems): (Vec<_>, _) = (rows.map(|(_, row)| row).collect(), Vec::new());
    for label in labels {
        match rows.iter().position(|row| fits(label, row)) {
            Some(position) => _ = rows.remove(position),
            None => problems.push(format!("should have {verb} {label}")),
        }
    }
    problems.extend(rows.iter().map(|row| format!("wrongly {verb} {}", Expected::from(*row))));
    problems
}

async fn rows(desk: &Desk) -> Result<Rows> {
    let mut rows = Rows::new();
    let events = Sql::new("SELECT id, title, starts_at, ends_at FROM assistant_events", []);
    for (id, title, start, end) in desk.db.fetch::<(i64, String, i64, i64)>(events).await? {
        let span = Some((desk.clock.stored(start)?.datetime(), desk.clock.stored(end)?.datetime()));
        rows.insert(("events", id), Row { title, span, due: None, done: false });
    }
    let tasks = Sql::new("SELECT id, title, due, done FROM assistant_tasks", []);
    for (id, title, due, done) in desk.db.fetch::<(i64, String, Option<String>, i64)>(tasks).await? {
        let due = due.map(|due| due.parse()).transpose()?;
        rows.insert(("tasks", id), Row { title, span: None, due, done: done != 0 });
    }
    Ok(rows)
}

impl Expected {
    fn fits(&self, row: &Row) -> bool {
        let (start, end) = row.span.unzip();
        mentions(&row.title, &self.title)
            && (self.start, self.done) == (start, row.done)
            && (self.end.is_none() || self.end == end)
            && (self.due.is_none() || self.due == row.due)
    }
}

impl From<&Row> for Expected {
    fn from(row: &Row) -> Self {
        let (start, end) = row.span.unzip();
        Self { title: row.title.clone(), start, end, due: row.due, done: row.done }
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} \"{}\"", if self.start.is_some() { "event" } else { "task" }, self.title)?;
        self.start.iter().try_for_each(|start| write!(f, " from {}", start.strftime("%F %R")))?;
        self.end.iter().try_for_each(|end| write!(f, " to {}", end.strftime("%F %R")))?;
        self.due.iter().try_for_each(|due| write!(f, " due {due}"))?;
        f.write_str(if self.done { ", done" } else { "" })
    }
}
