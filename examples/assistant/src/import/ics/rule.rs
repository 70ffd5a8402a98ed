//! Recurrence rules. `rrule` counts in clock readings, here disguised as UTC, and each is then placed in its zone.

use chrono::Datelike;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{SignedDuration, Span, Timestamp};
use rrule::{Frequency, NWeekday, RRule, Tz, Unvalidated};
use throughline::Result;

use super::moment::Moment;
use super::zone::Zone;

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

/// `likely` are the zones in which the rule may have been written.
pub(super) fn expand(rule: &str, start: &Moment, likely: &[Zone], last_year: i16) -> Result<Expansion> {
    let rule = rule.to_uppercase().replace(' ', "");
    occurrences(&rule, start, likely, last_year).map_err(|it| format!("its RRULE: {it}").into())
}

fn occurrences(rule: &str, start: &Moment, likely: &[Zone], last_year: i16) -> Result<Expansion> {
    // `rrule` refuses an UNTIL that is a plain date or comes before the start, and real exports have both.
    let parts = rule.split(';').filter(|part| !is_ignored(part, start));
    let (until, parts): (Vec<_>, Vec<_>) = parts.partition(|part| part.starts_with("UNTIL="));
    let until =
        until.first().map_or(Ok(Timestamp::MAX), |part| last_instant(&part["UNTIL=".len()..], start, likely))?;
    let rule: RRule<Unvalidated> = parts.join(";").parse()?;
    check(&rule)?;
    let count = rule.get_count().map_or(usize::MAX, |count| count.max(1) as usize);

    let times = [rule.get_by_hour(), rule.get_by_minute(), rule.get_by_second()].map(|it| it.len().max(1));
    if times.into_iter().fold(1, usize::saturating_mul) > MAX_TIMES_A_DAY {
        return Err(format!("it names more than {MAX_TIMES_A_DAY} times of day").into());
    }

    let horizon = end_of(Date::new(last_year, 12, 31)?);
    let last = start.zone.local(until);
    // Where the clocks go back, a later reading may be an earlier instant.
    let bound = last.saturating_add(SignedDuration::from_hours(2)).min(horizon);
    let (rule, from) = adjusted(rule, start.local)?;
    let found = rule.build(from)?.before(disguised(bound)?).all(MAX_OCCURRENCES + 1);
    if found.limited {
        return Err(format!("it repeats more than {MAX_OCCURRENCES} times, or too finely to work out").into());
    }
    let mut starts = vec![start.clone()];
    for date in found.dates {
        let local = Offset::UTC.to_datetime(Timestamp::from_second(date.timestamp())?);
        if local > start.local && starts.len() < count {
            starts.extend(Some(start.at(local)?).filter(|it| it.instant <= until));
        }
    }
    Ok(Expansion { goes_on: starts.len() < count && last > horizon, starts })
}

/// The rule and the start with which `rrule` gives the days that RFC 5545 asks for, and perhaps some outside the series.
fn adjusted(rule: RRule<Unvalidated>, start: DateTime) -> Result<(RRule<Unvalidated>, chrono::DateTime<Tz>)> {
    // It would count positions in the first week from the start, and not from the week's first day.
    if rule.get_freq() == Frequency::Weekly && !rule.get_by_set_pos().is_empty() {
        let earlier = start.checked_sub(Span::new().try_weeks(rule.get_interval())?)?;
        return Ok((rule.count(u32::MAX), disguised(earlier)?));
    }
    // It would take a numbered week for all seven days, and not the start's.
    let start = disguised(start)?;
    let days = rule.get_by_weekday().len() + rule.get_by_month_day().len() + rule.get_by_year_day().len();
    if days == 0 && !rule.get_by_week_no().is_empty() {
        return Ok((rule.by_weekday(vec![NWeekday::Every(start.weekday())]), start));
    }
    Ok((rule, start))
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

/// The last instant at which UNTIL lets an occurrence start.
fn last_instant(until: &str, start: &Moment, likely: &[Zone]) -> Result<Timestamp> {
    // Some programs write "never" as the last day of 9999, which is past the last instant that `jiff` has.
    if until.starts_with("9999") {
        return Ok(Timestamp::MAX);
    }
    let until = Moment::parse(until, &start.zone, || Ok(start.zone.clone()))?;
    if start.all_day || until.all_day {
        start.zone.instant(end_of(until.day_meant(likely)?))
    } else {
        Ok(until.instant)
    }
}

fn end_of(day: Date) -> DateTime {
    day.at(23, 59, 59, 0)
}

fn disguised(local: DateTime) -> Result<chrono::DateTime<Tz>> {
    let utc = chrono::DateTime::from_timestamp(Offset::UTC.to_timestamp(local)?.as_second(), 0);
    Ok(utc.ok_or("a date is out of range")?.with_timezone(&Tz::UTC))
}
