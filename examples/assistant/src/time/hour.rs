//! Times of day.

use jiff::SignedDuration;
use jiff::civil::Time;
use serde::{Deserialize, Serialize};

use super::length::number;
use crate::text::Cursor;

const HALF_DAY: SignedDuration = SignedDuration::from_hours(12);

/// A time of day that may not say which half of the day it is in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Hour {
    /// Before noon, unless `sure`.
    time: Time,
    sure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum DayPart {
    Morning,
    Afternoon,
    Evening,
}

pub(super) const DAY_PARTS: [(&str, DayPart); 3] =
    [("morning", DayPart::Morning), ("afternoon", DayPart::Afternoon), ("evening|night", DayPart::Evening)];

impl DayPart {
    /// Its name, its start and its end.
    pub(super) fn bounds(self) -> (&'static str, Time, Time) {
        let (name, start, end) = match self {
            Self::Morning => ("morning", 0, 12),
            Self::Afternoon => ("afternoon", 12, 18),
            Self::Evening => ("evening", 17, 0),
        };
        (name, Time::constant(start, 0, 0, 0), Time::constant(end, 0, 0, 0))
    }
}

impl Hour {
    pub(super) fn exactly(time: Time) -> Self {
        Self { time, sure: true }
    }

    /// The times that it could mean.
    pub(super) fn readings(self) -> [Time; 2] {
        [self.time, if self.sure { self.time } else { self.time.wrapping_add(HALF_DAY) }]
    }

    /// Settles the half of the day: by the part of day, by a known end, or else as working hours, 7 AM to 6:59 PM.
    pub(super) fn settle(self, part: Option<DayPart>, until: Option<Self>) -> Time {
        let [early, late] = self.readings();
        match (part, until.filter(|until| until.sure)) {
            (Some(DayPart::Morning), _) => early,
            (Some(DayPart::Evening), _) if early.hour() == 0 => early,
            (Some(_), _) => late,
            (None, Some(until)) if late < until.time || early >= until.time => late,
            (None, Some(_)) => early,
            (None, None) if early.hour() < 7 => late,
            (None, None) => early,
        }
    }

    /// The first of its readings that comes after `start`.
    pub(super) fn after(self, start: Time) -> Time {
        let [early, late] = self.readings();
        if early <= start && start < late { late } else { early }
    }
}

/// A time as read, which may be no time at all, such as `25:00`.
pub(super) struct Reading {
    pub(super) hour: Option<Hour>,
    /// Whether it is only a number, and so needs an "at" to be a time.
    pub(super) bare: bool,
}

pub(super) fn hour(cursor: &mut Cursor) -> Option<Reading> {
    let named = [("12 noon|noon|midday", 12), ("12 midnight|midnight", 0)];
    if let Some(hour) = cursor.choose(&named) {
        return Some(Reading { hour: Time::new(hour, 0, 0, 0).ok().map(Hour::exactly), bare: false });
    }
    let offset = cursor
        .choose(&[("half past", 30), ("a quarter past|quarter past", 15), ("a quarter to|quarter to", -15)])
        .or_else(|| cursor.attempt(|it| number(it).filter(|minutes| *minutes < 60 && it.eat("past|minutes past"))));
    let padded = cursor.0.first().is_some_and(|word| word.key.starts_with('0'));
    let (hour, minute, has_colon) = cursor.word(digital).or_else(|| spoken(cursor))?;
    let on_the_hour = cursor.eat("oclock|o clock");
    let half = cursor.choose(&[("am", 0), ("pm|p", 12)]);

    let (hour, sure) = match half {
        Some(half) if (1..=12).contains(&hour) => (Some(hour % 12 + half), true),
        Some(half) => (Some(hour).filter(|hour| (half..half + 12).contains(hour)), true),
        None if padded || hour > 12 => (Some(hour), true),
        None => (Some(hour % 12), false),
    };
    let time = hour.and_then(|hour| Time::new(hour.try_into().ok()?, minute.try_into().ok()?, 0, 0).ok());
    let time = time.map(|time| time.wrapping_add(SignedDuration::from_mins(offset.unwrap_or(0))));
    // "Quarter to twelve" has wrapped to the late reading.
    let early = |time: Time| if sure || time.hour() < 12 { time } else { time.wrapping_add(HALF_DAY) };
    let bare = !(has_colon || on_the_hour || half.is_some() || offset.is_some());
    Some(Reading { hour: time.map(|time| Hour { time: early(time), sure }), bare })
}

/// `3:30`, `15:30:00`, `3.30` or `330`. The minutes need two digits, so `1:1` is not a time.
fn digital(key: &str) -> Option<(i64, i64, bool)> {
    let compact = || key.split_at_checked(key.len().checked_sub(2)?);
    let (hour, rest) = key.split_once([':', '.']).or_else(compact)?;
    let minute = rest.split(':').next().filter(|minute| minute.len() == 2 && hour.len() <= 2)?;
    Some((hour.parse::<u8>().ok()?.into(), minute.parse::<u8>().ok()?.into(), key.contains(':')))
}

/// `3`, `three`, `three thirty` or the `3 30` of `3 30 pm`.
fn spoken(cursor: &mut Cursor) -> Option<(i64, i64, bool)> {
    let hour = number(cursor)?;
    let minute = cursor.attempt(|cursor| {
        let digits = |it: &mut Cursor| number(it).filter(|minute| (13..60).contains(minute) && it.sees("am|pm"));
        let named = [("fifteen", 15), ("thirty", 30), ("forty five|forty - five", 45)];
        let minute = cursor.attempt(digits).or_else(|| cursor.choose(&named))?;
        (!cursor.sees("minutes|minute|-")).then_some(minute)
    });
    Some((hour, minute.unwrap_or(0), false))
}
