//! An event's occurrences, each of which becomes a row of its own.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use jiff::civil::Date;
use throughline::Result;

use super::component::Component;
use super::moment::{Length, Moment};
use super::{Context, Series, rule};
use crate::import::item::{Item, Kind, Values};
use crate::import::report::Note;
use crate::sql::index;

/// A repeating event is listed to the end of the year that is this many after the present one.
const YEARS_AHEAD: i16 = 5;

/// How the main component's occurrences are named, for overrides to find them.
///
/// A name is a day and a number within it, so an occurrence is still itself when its series moves to another hour.
struct Schedule {
    start: Moment,
    length: Length,
    names: HashMap<Timestamp, String>,
    repeats: bool,
}

impl Context<'_> {
    /// Fills in `item`, and says whether it could be read.
    pub(super) fn events(&mut self, series: &Series, item: &mut Item) -> bool {
        let schedule = match series.main {
            Some(main) => match self.attempt(main, Kind::Event, |this| this.schedule(main, series, item)) {
                None => return false,
                schedule => schedule,
            },
            None => None,
        };
        let excluded: HashSet<_> = item.parts.iter().filter(|it| it.1.is_none()).map(|it| it.0.clone()).collect();
        let mut taken = HashMap::new();
        for change in &series.overrides {
            let applied = self.attempt(change, Kind::Event, |this| {
                let (original, name) = this.overridden(change, schedule.as_ref(), &mut taken)?;
                // If the rest cannot be read, the series' own time for this occurrence must not stand in for it.
                item.parts.remove(&name);
                let gone = excluded.contains(&name) || this.cancelled(change);
                let values = if gone { None } else { Some(this.moved(change, original, schedule.as_ref(), series)?) };
                item.parts.insert(name, values);
                Ok(())
            });
            // Nor must an earlier import of it be taken for cancelled.
            item.whole &= applied.is_some();
        }
        true
    }

    fn schedule(&mut self, main: &Component, series: &Series, item: &mut Item) -> Result<Schedule> {
        if main.get("EXRULE").is_some() {
            return Err("EXRULE is not supported".into());
        }
        let start = self.start(main)?.ok_or("it has no DTSTART")?;
        let length = self.length(main, &start)?.unwrap_or_default();
        let last_year = self.reader.now.year().saturating_add(YEARS_AHEAD);
        let mut starts = BTreeMap::from([(start.instant, (start.clone(), length))]);
        for rule in main.all("RRULE") {
            let expansion = rule::expand(&rule.value, &start, self.zones.likely(), last_year)?;
            item.last_year = item.last_year.or(expansion.goes_on.then_some(last_year));
            starts.extend(expansion.starts.into_iter().map(|it| (it.instant, (it, length))));
        }
        starts.extend(self.added(main, &start, length)?.into_iter().map(|it| (it.0.instant, it)));

        let (title, (days, instants)) = (self.title(main, series), self.excluded(main, &start)?);
        let repeats = main.get("RRULE").or(main.get("RDATE")).is_some();
        let (mut names, mut on_day) = (HashMap::new(), HashMap::new());
        for (instant, (moment, length)) in starts {
            let day = moment.day_for(&start);
            let nth = on_day.entry(day).and_modify(|nth| *nth += 1).or_insert(0);
            let name = if repeats { name(day, *nth) } else { String::new() };
            let excluded = days.contains(&day) || instants.contains(&instant);
            item.parts.insert(name.clone(), if excluded { None } else { Some(values(&title, &moment, length)?) });
            names.insert(instant, name);
        }
        item.last_year.into_iter().for_each(|year| self.reader.note(Note::Horizon(year)));
        Ok(Schedule { start, length, names, repeats })
    }

    fn start(&self, event: &Component) -> Result<Option<Moment>> {
        let Some(property) = event.get("DTSTART") else { return Ok(None) };
        let start = self.zones.moment(property)?;
        // Outlook may write a whole day as midnight to midnight in the organiser's zone.
        if event.is("X-MICROSOFT-CDO-ALLDAYEVENT", "TRUE") && property.zone.is_some() {
            return Moment::new(start.local.date().into(), self.zones.own().clone(), true).map(Some);
        }
        Ok(Some(start))
    }

    fn length(&self, event: &Component, start: &Moment) -> Result<Option<Length>> {
        Ok(Some(match (event.get("DTEND"), event.get("DURATION")) {
            (Some(end), _) => start.until(&self.zones.one_of(end, &end.value, &start.zone)?)?,
            (None, Some(duration)) => Length::parse(&duration.value)?,
            (None, None) => return Ok(None),
        }))
    }

    /// The RDATEs, of which each may have an end or a length of its own.
    fn added(&self, main: &Component, start: &Moment, length: Length) -> Result<Vec<(Moment, Length)>> {
        let mut added = Vec::new();
        for (property, text) in main.list("RDATE") {
            let (from, to) = text.split_once('/').unwrap_or((text, ""));
            let mut from = self.zones.occurrence(property, from, start)?;
            if from.all_day {
                from = start.at(from.local.date().to_datetime(start.local.time()))?;
            }
            let length = match to {
                "" => length,
                _ if to.contains(['P', 'p']) => Length::parse(to)?,
                _ => from.until(&self.zones.one_of(property, to, &start.zone)?)?,
            };
            added.push((from, length));
        }
        Ok(added)
    }

    /// The EXDATEs: those that name a whole day, and those that name a start.
    fn excluded(&self, main: &Component, start: &Moment) -> Result<(HashSet<Date>, HashSet<Timestamp>)> {
        let (mut days, mut instants) = (HashSet::new(), HashSet::new());
        for (property, text) in main.list("EXDATE") {
            match self.zones.occurrence(property, text, start)? {
                moment if moment.all_day => days.insert(moment.local.date()),
                moment => instants.insert(moment.instant),
            };
        }
        Ok((days, instants))
    }

    /// The start and the name of the occurrence that `change` replaces. `taken` holds the names given by day so far.
    fn overridden(
        &self,
        change: &Component,
        schedule: Option<&Schedule>,
        taken: &mut HashMap<Date, HashMap<Timestamp, usize>>,
    ) -> Result<(Moment, String)> {
        let id = change.get("RECURRENCE-ID").ok_or("it has no RECURRENCE-ID")?;
        if id.ranged {
            return Err("a RECURRENCE-ID with a RANGE is not supported".into());
        }
        let start = schedule.map(|it| it.start.clone()).or(self.start(change)?);
        let original = match schedule {
            Some(schedule) => self.zones.occurrence(id, &id.value, &schedule.start)?,
            None => self.zones.one_of(id, &id.value, start.as_ref().map_or(self.zones.own(), |it| &it.zone))?,
        };
        if let Some(name) = schedule.and_then(|it| it.names.get(&original.instant)) {
            return Ok((original, name.clone()));
        }
        // The series is not in the file, or was moved to another hour after this override was made.
        let day = original.day_for(start.as_ref().unwrap_or(&original));
        if schedule.is_some_and(|it| !it.repeats && it.start.local.date() == day) {
            return Ok((original, String::new()));
        }
        let others = taken.entry(day).or_default();
        let next = others.len();
        let nth = *others.entry(original.instant).or_insert(next);
        Ok((original, name(day, nth)))
    }

    /// What an override leaves out is as the series has it.
    fn moved(
        &mut self,
        change: &Component,
        was: Moment,
        schedule: Option<&Schedule>,
        series: &Series,
    ) -> Result<Values> {
        let start = self.start(change)?.unwrap_or(was);
        let usual = schedule.filter(|it| it.start.all_day == start.all_day).map(|it| it.length);
        values(&self.title(change, series), &start, self.length(change, &start)?.or(usual).unwrap_or_default())
    }
}

fn name(day: Date, nth: usize) -> String {
    format!("{day}/{nth}")
}

fn values(title: &str, start: &Moment, length: Length) -> Result<Values> {
    let end = match start.after(length)? {
        end if end < start.instant => return Err("it ends before it starts".into()),
        end if end == start.instant && start.all_day => start.after(Length::days(1))?,
        end => end,
    };
    Ok(vec![title.into(), index(title).into(), start.instant.as_second().into(), end.as_second().into()])
}
