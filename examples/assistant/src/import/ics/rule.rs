//! Recurrence rules. `rrule` counts in clock readings, here disguised as UTC, and each is then placed in its zone.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use rrule::{Frequency, NWeekday, RRule, Tz, Unvalidated};
use throughline::Result;

use super::moment::Moment;

/// A daily event for 130 years.
const MAX_OCCURRENCES: u16 = 50_000;

/// `rrule` lays out a whole period, up to a year, before it gives the first occurrence.
const MAX_TIMES_A_DAY: usize = 24 * 60;

pub(super) struct Expansion {
    /// The first is always the series' own start.
    pub(super) starts: Vec<Moment>,
    /// Whether the rule goes on after the last year that was asked for.
    pub(super) goes_on: bool,
}

pub(super) fn expand(rule: &str, start: &Moment, last_year: i16) -> Result<Expansion> {
    occurrences(&rule.to_uppercase().replace(' ', ""), start, last_year).map_err(|it| format!("its RRULE: {it}").into())
}

fn occurrences(rule: &str, start: &Moment, last_year: i16) -> Result<Expansion> {
    // `rrule` refuses an UNTIL that is a plain date or comes before the start, and real exports have both.
    let parts = rule.split(';').filter(|part| !is_ignored(part, start));
    let (until, parts): (Vec<_>, Vec<_>) = parts.partition(|part| part.starts_with("UNTIL="));
    let until = until.first().map(|part| last_reading(&part["UNTIL=".len()..], start)).transpose()?;
    let rule: RRule<Unvalidated> = parts.join(";").parse()?;
    check(&rule)?;
    let count = rule.get_count().map_or(usize::MAX, |count| count.max(1) as usize);

    let times = [rule.get_by_hour(), rule.get_by_minute(), rule.get_by_second()].map(|it| it.len().max(1));
    if times.into_iter().fold(1, usize::saturating_mul) > MAX_TIMES_A_DAY {
        return Err(format!("it names more than {MAX_TIMES_A_DAY} times of day").into());
    }

    let horizon = end_of(Date::new(last_year, 12, 31)?);
    let last = until.map_or(horizon, |until| until.min(horizon));
    let found = rule.build(disguised(start.local)?)?.before(disguised(last)?).all(MAX_OCCURRENCES + 1);
    if found.limited {
        return Err(format!("it repeats more than {MAX_OCCURRENCES} times, or too finely to work out").into());
    }
    let mut starts = vec![start.clone()];
    for date in found.dates {
        let local = Offset::UTC.to_datetime(Timestamp::from_second(date.timestamp())?);
        if local > start.local && starts.len() < count {
            starts.push(start.at(local)?);
        }
    }
    Ok(Expansion { goes_on: starts.len() < count && until.is_none_or(|until| until > horizon), starts })
}

/// A program's own parts, and the times of day in an all-day series.
fn is_ignored(part: &str, start: &Moment) -> bool {
    let is_time = ["BYHOUR=", "BYMINUTE=", "BYSECOND="].iter().any(|name| part.starts_with(*name));
    part.starts_with("X-") || (start.all_day && is_time)
}

/// Refuses the rules for which `rrule` would give the wrong days.
fn check(rule: &RRule<Unvalidated>) -> Result<()> {
    let days = rule.get_by_weekday();
    let numbered = days.iter().filter(|day| matches!(day, NWeekday::Nth(..))).count();
    let problem = if rule.get_interval() == 0 {
        "INTERVAL must be 1 or more"
    } else if numbered > 0 && !matches!(rule.get_freq(), Frequency::Monthly | Frequency::Yearly) {
        "a numbered BYDAY needs a monthly or yearly rule"
    } else if numbered > 0 && numbered < days.len() {
        "a BYDAY with both numbered and plain days is not supported"
    } else {
        return Ok(());
    };
    Err(problem.into())
}

/// What the series' clock reads at UNTIL.
fn last_reading(until: &str, start: &Moment) -> Result<DateTime> {
    // Some programs write "never" as the last day of 9999, which is past the last instant that `jiff` has.
    if until.starts_with("9999") {
        return Ok(DateTime::MAX);
    }
    let in_utc = until.ends_with('Z');
    let until = Moment::parse(until, &start.zone, || Ok(start.zone.clone()))?;
    Ok(match (start.all_day, until.all_day) {
        (false, false) => start.zone.local(until.instant),
        (true, false) if in_utc => end_of(last_day(until.local, start.zone.local(until.instant))?),
        _ => end_of(until.day_for(start)),
    })
}

/// An all-day series may end at the first or last moment of a day in the organiser's zone, which is not named.
fn last_day(utc: DateTime, own: DateTime) -> Result<Date> {
    if matches!((own.hour(), own.minute()), (0, 0) | (23, 59)) {
        return Ok(own.date());
    }
    let ends_a_day = utc.minute() == 59 || utc.second() == 59;
    Ok(match (ends_a_day, utc.hour()) {
        (true, 0..=9) => utc.date().yesterday()?,
        (false, 13..) => utc.date().tomorrow()?,
        _ => utc.date(),
    })
}

fn end_of(day: Date) -> DateTime {
    day.at(23, 59, 59, 0)
}

fn disguised(local: DateTime) -> Result<chrono::DateTime<Tz>> {
    let utc = chrono::DateTime::from_timestamp(Offset::UTC.to_timestamp(local)?.as_second(), 0);
    Ok(utc.ok_or("a date is out of range")?.with_timezone(&Tz::UTC))
}
