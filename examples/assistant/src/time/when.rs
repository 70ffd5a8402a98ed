//! What a sentence said about time, and the instants that follow from it.

use jiff::civil::{Date, DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::day::{Days, add_days};
use super::hour::{DayPart, Hour};
use super::{day_label, label, scan, time_label};
use crate::text::{join, words};

const OUT_OF_RANGE: &str = "that time is out of range";

/// A day or days, a time, a length, or any mix of them. Days are already dates, so "tomorrow" does not drift.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct When {
    pub(crate) days: Option<Days>,
    pub(crate) part: Option<DayPart>,
    pub(crate) minutes: Option<i64>,
    pub(super) hour: Option<Hour>,
    pub(super) until: Option<Hour>,
    /// Tells apart the two readings of an hour that the clocks repeat.
    pub(super) exact: Option<Timestamp>,
    /// The day was only a weekday, so a time that has passed today means next week's.
    pub(super) by_weekday: bool,
}

impl When {
    /// Reads a text that is nothing but a time.
    pub(crate) fn parse(text: &str, now: &ZonedDateTime) -> Result<Self, String> {
        if let Some(when) = Self::iso(text.trim(), now) {
            return Ok(when);
        }
        let (when, others) = scan(&words(text), now)?;
        if others.is_empty() && !when.is_empty() {
            return Ok(when);
        }
        let unread = join(&others);
        Err(format!("cannot read \"{unread}\" as a time; write it like \"tomorrow 3pm\" or \"2027-03-05 15:00\""))
    }

    /// An instant, or two of them, as models write them.
    fn iso(text: &str, now: &ZonedDateTime) -> Option<Self> {
        let Some((from, to)) = text.split_once(" to ").or_else(|| text.split_once('/')) else {
            return Some(Self::exactly(text.parse().ok()?, now));
        };
        let instant = |text: &str| {
            let local = || Some(place(text.parse().ok().filter(|_| text.contains(':'))?, now).ok()?.timestamp());
            text.parse().ok().or_else(local)
        };
        let from = instant(from)?;
        let seconds = u64::try_from(from.duration_until(instant(to)?).as_secs()).ok().filter(|it| *it > 0)?;
        Some(Self { minutes: seconds.div_ceil(60).try_into().ok(), ..Self::exactly(from, now) })
    }

    fn exactly(time: Timestamp, now: &ZonedDateTime) -> Self {
        let local = now.time_zone().to_datetime(time);
        let (days, hour) = (Some(Days::one(local.date())), Some(Hour::exactly(local.time())));
        Self { days, hour, exact: Some(time), ..Self::default() }
    }

    /// Reads a length, in words or in ISO 8601.
    pub(crate) fn parse_minutes(text: &str, now: &ZonedDateTime) -> Result<i64, String> {
        let text = text.parse().map_or_else(|_| text.into(), |iso: SignedDuration| format!("{} min", iso.as_mins()));
        let minutes =
            Self::parse(&format!("for {}", text.trim_start_matches("for ")), now).ok().and_then(|it| it.minutes);
        minutes.ok_or_else(|| format!("cannot read \"{text}\" as a length; write it like \"1 hour\" or \"45 minutes\""))
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn time(&self) -> Option<Time> {
        self.hour.map(|hour| hour.settle(self.part, self.until))
    }

    /// Whether it names several days, when one is needed.
    pub(crate) fn is_range(&self) -> bool {
        self.days.is_some_and(|days| days.only().is_none())
    }

    /// This, amended by a later answer.
    pub(crate) fn amended(self, by: Self) -> Self {
        let dated = if by.days.is_some() { &by } else { &self };
        let timed = if by.hour.is_some() { &by } else { &self };
        let ended = if by.minutes.is_some() || by.until.is_some() { &by } else { &self };
        Self {
            days: dated.days,
            by_weekday: dated.by_weekday,
            hour: timed.hour,
            part: by.part.or(self.part),
            minutes: ended.minutes,
            until: ended.until,
            exact: by.exact,
        }
    }

    /// Only its days and part of day.
    pub(crate) fn roughly(&self) -> Self {
        Self {
            days: self.days,
            part: self.part.filter(|_| self.days.is_some() && self.hour.is_none()),
            ..Self::default()
        }
    }

    /// Whether something that starts at `start` fits. An hour with no AM or PM fits either.
    pub(crate) fn admits(&self, start: DateTime) -> bool {
        let (date, time) = (start.date(), start.time());
        let in_part = |(_, from, to): (_, Time, Time)| from <= time && (time < to || to == Time::midnight());
        let at_hour = match (self.hour, self.until) {
            (Some(hour), Some(until)) => {
                let from = hour.settle(self.part, self.until);
                in_part(("", from, until.after(from)))
            }
            (Some(hour), None) => hour.readings().contains(&time),
            (None, _) => true,
        };
        self.days.is_none_or(|days| (days.first..=days.last).contains(&date))
            && self.part.map(DayPart::bounds).is_none_or(in_part)
            && at_hour
    }

    /// The instant at which something starts. What is not said comes from `old`; with no day, it is the next such time.
    pub(crate) fn start(&self, now: &ZonedDateTime, old: Option<&ZonedDateTime>) -> Result<ZonedDateTime, String> {
        if let Some(exact) = self.exact {
            return Ok(exact.to_zoned_datetime(now.time_zone().clone()));
        }
        let kept = old.map(ZonedDateTime::time).filter(|_| self.part.is_none());
        let time = self.time().or(kept).ok_or("a time of day is needed, such as \"3pm\"")?;
        let passed = |day: Date| day.to_datetime(time) < now.datetime();
        let (day, days_later) = match (self.days.map(Days::only), old) {
            (Some(None), _) => return Err("one day is needed, not several".into()),
            (Some(Some(day)), _) if self.part == Some(DayPart::Evening) && time.hour() == 0 => (day, 1),
            (Some(Some(day)), _) => (day, if self.by_weekday && passed(day) { 7 } else { 0 }),
            (None, Some(old)) => (old.date(), 0),
            (None, None) => (now.date(), passed(now.date()).into()),
        };
        let wanted = add_days(day, days_later).ok_or(OUT_OF_RANGE)?.to_datetime(time);
        let start = place(wanted, now)?;
        // Where the clocks skip midnight, a whole day still has a start.
        let all_day = time == Time::midnight() && self.until == self.hour;
        if start.datetime() != wanted && !all_day {
            let (time, day) = (time_label(time), day_label(wanted.date()));
            return Err(format!("there is no {time} on {day}, because the clocks go forward"));
        }
        Ok(start)
    }

    /// The length in minutes, if one or an end was given. It is elapsed time, whatever the clocks do meanwhile.
    pub(crate) fn length(&self, start: &ZonedDateTime) -> Result<Option<i64>, String> {
        let Some(until) = self.until else { return Ok(self.minutes) };
        let time = until.after(start.time());
        let overnight = time <= start.time();
        if overnight && time != Time::midnight() && (time.hour() >= 12 || start.hour() < 12) {
            return Err("the end is not after the start".into());
        }
        let end = place(add_days(start.date(), overnight.into()).ok_or(OUT_OF_RANGE)?.to_datetime(time), start)?;
        Ok(Some(start.duration_until(&end).as_mins()))
    }

    /// The period to search, from its first instant to just after its last, and its name. With no day, it is today's.
    pub(crate) fn period(&self, now: &ZonedDateTime) -> Result<(Timestamp, Timestamp, String), String> {
        let days = self.days.unwrap_or(Days::one(now.date()));
        if self.hour.is_some() {
            let start = Self { days: Some(days), by_weekday: false, ..self.clone() }.start(now, None)?;
            let length = self.length(&start)?;
            let end = start.checked_add(SignedDuration::from_mins(length.unwrap_or(1))).map_err(|_| OUT_OF_RANGE)?;
            let name = length.map_or_else(|| label(&start), |_| super::span_label(&start, &end));
            return Ok((start.timestamp(), end.timestamp(), format!("on {name}")));
        }
        let (part, from, to) = self.part.map_or(("", Time::midnight(), Time::midnight()), DayPart::bounds);
        let last = add_days(days.last, (to == Time::midnight()).into()).ok_or(OUT_OF_RANGE)?;
        let (start, end) = (place(days.first.to_datetime(from), now)?, place(last.to_datetime(to), now)?);
        let name = match days.only() {
            Some(day) if part.is_empty() => format!("on {}", day_label(day)),
            Some(day) => format!("in the {part} of {}", day_label(day)),
            None => format!("from {} to {}", day_label(days.first), day_label(days.last)),
        };
        Ok((start.timestamp(), end.timestamp(), name))
    }

    /// Words that [`parse`](Self::parse) reads as the same time on any day, or `None` if it is empty.
    pub(crate) fn phrase(&self) -> Option<String> {
        let clock = |time: Time| time.strftime("%H:%M").to_string();
        let days =
            self.days.map(|days| days.only().map_or(format!("{} to {}", days.first, days.last), |it| it.to_string()));
        let pieces = [
            days,
            self.part.map(|part| format!("in the {}", part.bounds().0)),
            self.time().map(|time| format!("at {}", clock(time))),
            self.until.map(|until| {
                format!("until {}", clock(self.time().map_or(until.settle(self.part, None), |it| until.after(it))))
            }),
            self.minutes.map(|minutes| format!("for {minutes} minutes")),
        ];
        Some(pieces.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|phrase| !phrase.is_empty())
    }
}

/// A time in the zone of `beside`. A repeated hour gives its first instant, and a skipped one moves forward.
fn place(time: DateTime, beside: &ZonedDateTime) -> Result<ZonedDateTime, &'static str> {
    time.to_zoned_datetime(beside.time_zone().clone()).map_err(|_| OUT_OF_RANGE)
}
