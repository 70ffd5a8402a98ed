//! A calendar's times and lengths.

use jiff::civil::{Date, DateTime, Time};
use jiff::{SignedDuration, Span, Timestamp};
use throughline::Result;

use super::component::Property;
use super::zone::{Zone, Zones};

/// A time as it was written, and the instant that it means.
#[derive(Clone)]
pub(super) struct Moment {
    pub(super) local: DateTime,
    pub(super) zone: Zone,
    pub(super) all_day: bool,
    pub(super) instant: Timestamp,
    /// Whether it was written in UTC, which hides the clock that it was read from.
    in_utc: bool,
}

/// Days follow the clock through a change of offset, and the rest is exact.
#[derive(Clone, Copy, Default)]
pub(super) struct Length {
    days: i32,
    exact: SignedDuration,
}

impl Zones {
    pub(super) fn moment(&self, property: &Property) -> Result<Moment> {
        self.one_of(property, &property.value, self.own())
    }

    /// One of a property's values. With no zone of its own, it is in `floating`.
    pub(super) fn one_of(&self, property: &Property, text: &str, floating: &Zone) -> Result<Moment> {
        let named = || property.zone.as_deref().map_or_else(|| Ok(floating.clone()), |name| self.get(name));
        Moment::parse(text, self.own(), named).map_err(|cause| format!("its {}: {cause}", property.name).into())
    }

    /// A value that names an occurrence of the series that begins at `start`.
    pub(super) fn occurrence(&self, property: &Property, text: &str, start: &Moment) -> Result<Moment> {
        let moment = self.one_of(property, text, &start.zone)?;
        if start.all_day { start.at(moment.day_meant(self.likely())?.into()) } else { Ok(moment) }
    }
}

impl Moment {
    /// A whole day is in the zone `of_days`, and a time with no offset is in `of_times`.
    pub(super) fn parse(text: &str, of_days: &Zone, of_times: impl FnOnce() -> Result<Zone>) -> Result<Self> {
        let text = text.trim();
        let invalid = |_| format!("\"{text}\" is not a date or time such as 20270311 or 20270311T093000");
        if !text.contains(['T', 't', ' ']) {
            let day: Date = text.trim_end_matches(['Z', 'z']).parse().map_err(invalid)?;
            return Self::new(day.into(), of_days.clone(), true);
        }
        match text.parse::<Timestamp>() {
            Ok(instant) => Ok(Self { in_utc: true, ..Self::new(Zone::UTC.local(instant), Zone::UTC, false)? }),
            Err(_) => Self::new(text.parse().map_err(invalid)?, of_times()?, false),
        }
    }

    pub(super) fn new(local: DateTime, zone: Zone, all_day: bool) -> Result<Self> {
        Ok(Self { instant: zone.instant(local)?, local, zone, all_day, in_utc: false })
    }

    /// Another reading of the same clock.
    pub(super) fn at(&self, local: DateTime) -> Result<Self> {
        Self::new(local, self.zone.clone(), self.all_day)
    }

    /// The day on which it falls, for a series that begins at `start`.
    pub(super) fn day_for(&self, start: &Self) -> Date {
        // Outlook names a day of an all-day series by its midnight, in a zone that need not be the person's.
        let names_day = self.all_day || (start.all_day && self.local.time() == Time::midnight());
        if names_day { self.local.date() } else { start.zone.local(self.instant).date() }
    }

    /// The day that it stands for in an all-day series. In UTC, it is the start or the end of the organiser's day.
    pub(super) fn day_meant(&self, likely: &[Zone]) -> Result<Date> {
        let (day, time) = (self.local.date(), self.local.time());
        if !self.in_utc {
            return Ok(day);
        }
        let mut readings = likely.iter().map(|zone| zone.local(self.instant));
        if let Some(reading) = readings.find(|it| matches!((it.hour(), it.minute()), (0, 0) | (23, 59))) {
            return Ok(reading.date());
        }
        let ends_a_day = time.minute() == 59 || time.second() == 59;
        Ok(match (ends_a_day, time.hour()) {
            (true, 0..=9) => day.yesterday()?,
            (false, 13..) => day.tomorrow()?,
            _ => day,
        })
    }

    pub(super) fn until(&self, end: &Self) -> Result<Length> {
        if self.all_day {
            // An end with a time, such as 23:59, means the nearest midnight.
            let days = self.local.date().until(end.local.date())?.get_days();
            return Ok(Length::days(days + i32::from(end.local.hour() > 12)));
        }
        Ok(Length { days: 0, exact: self.instant.duration_until(end.instant) })
    }

    pub(super) fn after(&self, length: Length) -> Result<Timestamp> {
        let day = match length.days {
            0 => self.instant,
            days => self.zone.instant(self.local.checked_add(Span::new().try_days(days)?)?)?,
        };
        Ok(day.checked_add(length.exact)?)
    }
}

impl Length {
    pub(super) fn days(days: i32) -> Self {
        Self { days, ..Self::default() }
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let invalid = |_| format!("\"{text}\" is not a duration such as PT1H30M");
        let span: Span = text.parse().map_err(invalid)?;
        let exact = SignedDuration::try_from(span.weeks(0).days(0)).map_err(invalid)?;
        Ok(Self { days: span.get_weeks() * 7 + span.get_days(), exact })
    }
}
