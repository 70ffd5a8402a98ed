//! iCalendar files (RFC 5545).

mod component;
mod event;
mod moment;
mod rule;
mod todo;
mod zone;

use std::collections::HashMap;

use throughline::Result;

use self::component::Component;
use self::zone::Zones;
use super::Reader;
use super::item::{Item, Kind, Revision};
use super::lines::Lines;
use super::report::Note;
use crate::tools::MAX_TITLE_CHARS;

/// These name an event without being a version of it: they may hold a part of it, or a time that was only proposed.
const ANSWERS: [&str; 4] = ["REPLY", "COUNTER", "DECLINECOUNTER", "REFRESH"];

pub(super) fn read(mut lines: Lines, reader: &mut Reader) -> Result<()> {
    while let Some(calendar) = Component::next_calendar(&mut lines, reader)? {
        if ANSWERS.iter().any(|method| calendar.is("METHOD", method)) {
            reader.note(Note::Answer);
            continue;
        }
        let zones = Zones::of(&calendar, reader.now.time_zone());
        let mut context = Context { zones, all_cancelled: calendar.is("METHOD", "CANCEL"), reader };
        for series in Series::all_in(&calendar, context.reader) {
            if let Some(item) = context.item(&series) {
                context.reader.found(item)?;
            }
        }
    }
    Ok(())
}

/// The components that share a UID: an event or to-do, and the changes to single occurrences of it.
struct Series<'a> {
    kind: Kind,
    id: String,
    main: Option<&'a Component>,
    overrides: Vec<&'a Component>,
}

impl<'a> Series<'a> {
    fn all_in(calendar: &'a Component, reader: &mut Reader) -> Vec<Self> {
        let (mut all, mut places) = (Vec::<Self>::new(), HashMap::new());
        for component in &calendar.children {
            let kind = match component.name.as_str() {
                "VEVENT" => Kind::Event,
                "VTODO" => Kind::Task,
                "VJOURNAL" => {
                    reader.note(Note::Journal);
                    continue;
                }
                _ => continue,
            };
            let mut place = |all: &mut Vec<Self>, id: String| {
                *places.entry((kind as u8, id.clone())).or_insert_with(|| {
                    all.push(Self { kind, id, main: None, overrides: Vec::new() });
                    all.len() - 1
                })
            };
            let id = component.get("UID").map_or_else(|| likeness(component), |uid| uid.value.clone());
            let mut at = place(&mut all, id.clone());
            if component.get("RECURRENCE-ID").is_some() {
                all[at].overrides.push(component);
                continue;
            }
            // Some programs give one UID to different events. Versions of one event differ in their SEQUENCE.
            if all[at]
                .main
                .is_some_and(|it| it.sequence() == component.sequence() && likeness(it) != likeness(component))
            {
                at = place(&mut all, format!("{id}\n{}", likeness(component)));
            }
            if all[at].main.is_none_or(|main| main.sequence() <= component.sequence()) {
                all[at].main = Some(component);
            }
        }
        all.iter_mut().for_each(|series| series.overrides.sort_by_key(|it| it.sequence()));
        all
    }

    fn components(&self) -> impl Iterator<Item = &'a Component> {
        self.main.into_iter().chain(self.overrides.iter().copied())
    }
}

/// What tells items apart when their UIDs do not.
fn likeness(component: &Component) -> String {
    ["SUMMARY", "DTSTART", "DTEND", "DURATION", "DUE", "RRULE"].map(|name| component.text(name)).join("\n")
}

/// What reading one calendar's items needs.
struct Context<'a> {
    zones: Zones,
    /// The calendar is a notice that its items are cancelled.
    all_cancelled: bool,
    reader: &'a mut Reader,
}

impl Context<'_> {
    fn item(&mut self, series: &Series) -> Option<Item> {
        let mut item = Item::new(series.kind, &[&series.id], self.revision(series), Default::default());
        item.whole = series.main.is_some();
        if series.main.is_some_and(|main| self.cancelled(main)) {
            return Some(item);
        }
        match series.kind {
            Kind::Task => self.todos(series, &mut item),
            _ => self.events(series, &mut item),
        }
        .then_some(item)
    }

    fn revision(&self, series: &Series) -> Revision {
        let stamps = series.components().flat_map(|it| it.all("DTSTAMP").chain(it.all("LAST-MODIFIED")));
        let latest = stamps.filter_map(|stamp| self.zones.moment(stamp).ok()).map(|it| it.instant.as_second()).max();
        (latest.unwrap_or_default(), series.components().map(Component::sequence).max().unwrap_or_default())
    }

    fn cancelled(&mut self, component: &Component) -> bool {
        let cancelled = self.all_cancelled || component.is("STATUS", "CANCELLED");
        if cancelled {
            self.reader.note(Note::Cancelled);
        }
        cancelled
    }

    /// An override that has no title has its series'.
    fn title(&mut self, component: &Component, series: &Series) -> String {
        let summary = [Some(component), series.main].into_iter().flatten().find_map(|it| it.get("SUMMARY"));
        self.reader.shortened(summary.map_or("(no title)", |it| &it.value).into(), MAX_TITLE_CHARS)
    }

    /// Runs `read`, and reports a failure as the component's.
    fn attempt<T>(
        &mut self,
        component: &Component,
        kind: Kind,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        let cause = match component.check().and_then(|()| read(self)) {
            Ok(value) => return Some(value),
            Err(cause) => cause,
        };
        let name = component.get("SUMMARY").or(component.get("UID")).map(|it| format!(" \"{:.80}\"", it.value));
        self.reader.unreadable(component.line, &format!("{}{}", kind.noun(), name.unwrap_or_default()), cause);
        None
    }
}
