//! Time zones by IANA name, by Windows name, or as a calendar defines them.

use std::collections::HashMap;
use std::rc::Rc;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};
use throughline::Result;
use windows_timezones::WindowsTimezone;

use super::component::Component;
use super::moment::Moment;
use super::rule;

/// After it, a zone that a calendar defines keeps its last offset.
const LAST_YEAR: i16 = 2200;

#[derive(Clone)]
pub(super) enum Zone {
    Known(TimeZone),
    /// In order, and never empty.
    Defined(Rc<[Transition]>),
}

pub(super) struct Transition {
    at: Timestamp,
    from: Offset,
    to: Offset,
}

/// The zones that one calendar can name.
pub(super) struct Zones {
    own: Zone,
    defined: HashMap<String, Result<Zone>>,
    likely: Vec<Zone>,
}

impl Zones {
    pub(super) fn of(calendar: &Component, own: &TimeZone) -> Self {
        let definitions = calendar.children.iter().filter(|it| it.name == "VTIMEZONE").map(|it| (it.text("TZID"), it));
        // The database knows a place's history, where Outlook writes only today's rule. But "EST" may mean anything.
        let needed = definitions.clone().filter(|(name, _)| !name.contains(['/', ' ']) || Zone::named(name).is_none());
        let defined = needed.map(|(name, definition)| (name.into(), Zone::defined(definition))).collect();
        let mut zones = Self { own: Zone::Known(own.clone()), defined, likely: Vec::new() };
        let names = [calendar.text("X-WR-TIMEZONE")].into_iter().chain(definitions.map(|(name, _)| name));
        zones.likely = names.filter_map(|name| zones.get(name).ok()).collect();
        if zones.likely.is_empty() {
            zones.likely.push(zones.own.clone());
        }
        zones
    }

    /// Where the organiser may be: in the zones that the calendar declares, or else in the person's.
    pub(super) fn likely(&self) -> &[Zone] {
        &self.likely
    }

    /// The person's.
    pub(super) fn own(&self) -> &Zone {
        &self.own
    }

    pub(super) fn get(&self, name: &str) -> Result<Zone> {
        let why = match self.defined.get(name) {
            Some(Ok(zone)) => return Ok(zone.clone()),
            Some(Err(cause)) => format!("its VTIMEZONE cannot be read: {cause}"),
            None => "the file does not define it".into(),
        };
        Zone::named(name).ok_or_else(|| format!("the time zone \"{name}\" is not known, and {why}").into())
    }
}

impl Zone {
    pub(super) const UTC: Self = Self::Known(TimeZone::UTC);

    /// An IANA name may have a prefix, as in `/example.org/2027/Europe/Paris`.
    fn named(name: &str) -> Option<Self> {
        let name = name.parse::<WindowsTimezone>().map_or(name, |windows| windows.tzdb_id());
        let endings = name.rmatch_indices('/').take(3).map(|(slash, _)| &name[slash + 1..]);
        [name].into_iter().chain(endings).find_map(|name| TimeZone::get(name).ok()).map(Self::Known)
    }

    fn defined(definition: &Component) -> Result<Self> {
        definition.check()?;
        let mut transitions = Vec::new();
        for period in &definition.children {
            period.check()?;
            let offset = |name| -> Result<Offset> {
                let parsed = strtime::parse("%z", period.text(name)).ok().and_then(|it| it.offset());
                parsed.ok_or_else(|| format!("its {name} is not an offset such as -0500").into())
            };
            let (from, to) = (offset("TZOFFSETFROM")?, offset("TZOFFSETTO")?);
            let before = Self::Known(TimeZone::fixed(from));
            let moment = |text| Moment::parse(text, &before, || Ok(before.clone()));
            let mut onsets = vec![moment(period.text("DTSTART"))?];
            for rule in period.all("RRULE") {
                onsets.extend(rule::expand(&rule.value, &onsets[0], &[], LAST_YEAR)?.starts);
            }
            for (_, text) in period.list("RDATE") {
                onsets.push(moment(text)?);
            }
            transitions.extend(onsets.iter().map(|onset| Transition { at: onset.instant, from, to }));
        }
        transitions.sort_by_key(|transition| transition.at);
        if transitions.is_empty() {
            return Err("it has no STANDARD or DAYLIGHT part".into());
        }
        Ok(Self::Defined(transitions.into()))
    }

    /// A time that the clocks skip or repeat has the offset from before the change, as RFC 5545 says.
    pub(super) fn instant(&self, local: DateTime) -> Result<Timestamp> {
        Ok(match self {
            Self::Known(zone) => zone.to_timestamp(local)?,
            Self::Defined(all) => {
                offset(all, |it| it.from.max(it.to).to_datetime(it.at) <= local).to_timestamp(local)?
            }
        })
    }

    pub(super) fn local(&self, instant: Timestamp) -> DateTime {
        match self {
            Self::Known(zone) => zone.to_datetime(instant),
            Self::Defined(all) => offset(all, |it| it.at <= instant).to_datetime(instant),
        }
    }
}

fn offset(transitions: &[Transition], passed: impl Fn(&Transition) -> bool) -> Offset {
    transitions[..transitions.partition_point(passed)].last().map_or(transitions[0].from, |last| last.to)
}
