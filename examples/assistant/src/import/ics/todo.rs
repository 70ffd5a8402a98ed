//! To-dos, as tasks.

use throughline::Result;

use super::component::Component;
use super::moment::Length;
use super::{Context, Series};
use crate::import::item::{Item, Kind, Values};
use crate::import::report::Note;
use crate::sql::{Param, index};
use crate::tools::tasks::DUE_TIME;

impl Context<'_> {
    /// Fills in `item`, and says whether any of it could be read. An override is a task of its own.
    pub(super) fn todos(&mut self, series: &Series, item: &mut Item) -> bool {
        for todo in series.components() {
            let read =
                |this: &mut Self| if this.cancelled(todo) { Ok(None) } else { this.task(todo, series).map(Some) };
            match self.attempt(todo, Kind::Task, read) {
                Some(values) => _ = item.parts.insert(todo.text("RECURRENCE-ID").into(), values),
                None => item.whole = false,
            }
        }
        !item.parts.is_empty()
    }

    fn task(&mut self, todo: &Component, series: &Series) -> Result<Values> {
        let done = match todo.get("STATUS") {
            Some(_) => todo.is("STATUS", "COMPLETED"),
            None => todo.get("COMPLETED").is_some() || todo.is("PERCENT-COMPLETE", "100"),
        };
        let created = todo.all("CREATED").chain(todo.all("DTSTAMP")).find_map(|it| self.zones.moment(it).ok());
        let created = created.map_or(self.reader.now.timestamp(), |it| it.instant).as_second();
        let (due, title) = (self.due(todo)?, self.title(todo, series));
        if todo.get("RRULE").is_some() {
            self.reader.note(Note::RepeatingTask);
        }
        Ok(vec![title.as_str().into(), index(&title).into(), Param::Text(due), i64::from(done).into(), created.into()])
    }

    fn due(&self, todo: &Component) -> Result<Option<String>> {
        let (from, length) = match (todo.get("DUE"), todo.get("DTSTART"), todo.get("DURATION")) {
            (Some(due), ..) => (self.zones.moment(due)?, Length::default()),
            (None, Some(start), Some(duration)) => (self.zones.moment(start)?, Length::parse(&duration.value)?),
            _ => return Ok(None),
        };
        let due = self.zones.own().local(from.after(length)?);
        Ok(Some(if from.all_day { due.date().to_string() } else { due.strftime(DUE_TIME).to_string() }))
    }
}
