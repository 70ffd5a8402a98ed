//! Days and runs of days.

use jiff::Span;
use jiff::civil::{Date, Weekday};
use serde::{Deserialize, Serialize};

use super::length::{AFTER_NUMBER, count};
use crate::text::{Cursor, Word};

const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: [(&str, &str, Weekday); 7] = [
    ("monday", "mon", Weekday::Monday),
    ("tuesday", "tue|tues", Weekday::Tuesday),
    ("wednesday", "wed|weds", Weekday::Wednesday),
    ("thursday", "thu|thur|thurs", Weekday::Thursday),
    ("friday", "fri", Weekday::Friday),
    ("saturday", "sat", Weekday::Saturday),
    ("sunday", "sun", Weekday::Sunday),
];

/// One day or several, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Days {
    pub(crate) first: Date,
    pub(crate) last: Date,
}

impl Days {
    pub(super) fn one(day: Date) -> Self {
        Self { first: day, last: day }
    }

    pub(super) fn only(self) -> Option<Date> {
        (self.first == self.last).then_some(self.first)
    }

    fn starting(first: Date, count: i64) -> Option<Self> {
        Some(Self { first, last: add_days(first, count - 1)? })
    }
}

/// The outer `None` means that no day is named here, and the inner that the one named does not exist.
pub(super) fn days(cursor: &mut Cursor, today: Date) -> Option<Option<Days>> {
    let near = [
        ("today|rest of today|the rest of today|the rest of the day", 0),
        ("tomorrow|tmrw|tmr|tommorow|tomorow|tommorrow", 1),
        ("the day after tomorrow|day after tomorrow", 2),
        ("yesterday", -1),
        ("the day before yesterday|day before yesterday", -2),
    ];
    let one = |day: Option<Date>| day.map(Days::one);
    (cursor.choose(&near).map(|offset| one(add_days(today, offset))))
        .or_else(|| cursor.attempt(|cursor| period(cursor, today)))
        .or_else(|| cursor.attempt(|cursor| counted(cursor, today)))
        .or_else(|| cursor.attempt(|cursor| shifted_weekday(cursor, today)).map(one))
        .or_else(|| cursor.word(|key| numeric(key, today)).map(one))
        .or_else(|| cursor.attempt(|cursor| named_date(cursor, today)).map(one))
}

/// A short name counts only when `announced`, as by "on", or before a time: Sun and Sat are words too.
pub(super) fn weekday(cursor: &mut Cursor, announced: bool) -> Option<Weekday> {
    let before_number = cursor.0.get(1).is_some_and(|next| next.is("at") || next.key.starts_with(char::is_numeric));
    let found = WEEKDAYS
        .iter()
        .find(|(full, short, _)| cursor.eat(full) || ((announced || before_number) && cursor.eat(short)));
    found.map(|(.., weekday)| *weekday)
}

/// "in April": the next one, unless it is April now.
pub(super) fn whole_month(cursor: &mut Cursor, today: Date) -> Option<Days> {
    cursor.expect("in|during")?;
    let month = month(cursor).filter(|_| cursor.0.first().is_none_or(|next| next.is(AFTER_NUMBER)))?;
    let first = next_date(today.first_of_month(), month, 1)?;
    Some(Days { first, last: first.last_of_month() })
}

/// Whether words in which no day was found may name one even so, as "on Christmas" and "Thrusday" do.
pub(crate) fn may_name_day(words: &[Word]) -> bool {
    let misspelt = |word: &Word| {
        let mut names = WEEKDAYS.iter().map(|(name, ..)| *name).chain(["tomorrow"]);
        names.any(|name| strsim::osa_distance(name, &word.key) <= name.len() / 4)
    };
    let hints = "on|in|next|this|last|after|before|week|month|year|daily|weekly|monthly|weekdays";
    words.iter().skip(1).any(|word| word.is(hints) || word.key.starts_with(char::is_numeric) || misspelt(word))
}

/// The first such day from `day` on.
pub(super) fn coming(weekday: Weekday, day: Date) -> Option<Date> {
    add_days(day, day.weekday().until(weekday).into())
}

pub(super) fn add_days(day: Date, days: i64) -> Option<Date> {
    day.checked_add(Span::new().try_days(days).ok()?).ok()
}

fn shifted_weekday(cursor: &mut Cursor, today: Date) -> Option<Option<Date>> {
    let direction = cursor.choose(&[("next|this coming|the coming|coming", 1), ("last|this past", -1)])?;
    Some(today.nth_weekday(direction, weekday(cursor, true)?).ok())
}

/// "this week", "next weekend", "last month". Weeks start on Monday.
fn period(cursor: &mut Cursor, today: Date) -> Option<Option<Days>> {
    let shifts = [("next|the next|the coming", 1), ("last", -1), ("this|the|the rest of the|the rest of this", 0)];
    let shift = cursor.choose(&shifts)?;
    let monday = add_days(today, 7 * shift - i64::from(today.weekday().to_monday_zero_offset()));
    if let Some((skip, count)) = cursor.choose(&[("week", (0, 7)), ("weekend", (5, 2))]) {
        return Some(monday.and_then(|monday| Days::starting(add_days(monday, skip)?, count)));
    }
    cursor.expect("month")?;
    let first = today.first_of_month().checked_add(Span::new().months(shift)).ok();
    Some(first.map(|first| Days { first, last: first.last_of_month() }))
}

/// "in 3 days", "a week from today", "the next 2 weeks".
fn counted(cursor: &mut Cursor, today: Date) -> Option<Option<Days>> {
    let run = cursor.eat("in the next|the next|next");
    let ahead = cursor.eat("in");
    let count = count(cursor)?;
    let days = match cursor.choose(&[("month|months", 1), ("year|years", 12)]) {
        Some(months) => {
            let then = today.checked_add(Span::new().try_months(count * months).ok()?).ok()?;
            today.duration_until(then).as_hours() / 24
        }
        None => count * cursor.choose(&[("day|days", 1), ("week|weeks", 7)])?,
    };
    if run {
        return Some(Days::starting(today, days.max(1)));
    }
    let from = cursor.choose(&[("from now|from today", 0), ("from tomorrow", 1)]).or(ahead.then_some(0))?;
    Some(add_days(today, days + from).map(Days::one))
}

/// `2027-03-05`, or the American `3/5` and `3/5/2027`.
fn numeric(key: &str, today: Date) -> Option<Option<Date>> {
    let numbers = |separator| key.split(separator).map(|part| part.parse().ok()).collect::<Option<Vec<i16>>>();
    match (numbers('-').as_deref(), numbers('/').as_deref()) {
        (Some(&[year, month, day]), _) | (_, Some(&[year @ 1000..=9999, month, day])) => Some(date(year, month, day)),
        (_, Some(&[month, day, year])) => Some(date(if year < 100 { year + 2000 } else { year }, month, day)),
        (_, Some(&[month @ ..=31, day @ ..=31])) => Some(next_date(today, month, day)),
        _ => None,
    }
}

/// "March 5th, 2027", "the 5th of March", or "the 5th" where no other word follows, as one does in "the 5th floor".
fn named_date(cursor: &mut Cursor, today: Date) -> Option<Option<Date>> {
    let (month, day) = if let Some(month) = month(cursor) {
        cursor.eat("the");
        (month, day_number(cursor)?.0)
    } else {
        let article = cursor.eat("the");
        let (day, ordinal) = day_number(cursor)?;
        cursor.eat("of");
        let Some(month) = month(cursor) else {
            let next = cursor.0.first();
            let ends = next.is_none_or(|next| next.is(AFTER_NUMBER) || next.key.starts_with(char::is_numeric));
            let months = (0..3).filter_map(|ahead| today.first_of_month().checked_add(Span::new().months(ahead)).ok());
            let mut dates = months.filter_map(|first| date(first.year(), first.month().into(), day));
            return (article && ordinal && ends).then(|| dates.find(|date| *date >= today));
        };
        (month, day)
    };
    Some(match cursor.word(|key| key.parse().ok().filter(|year| (1900..2200).contains(year))) {
        Some(year) => date(year, month, day),
        None => next_date(today, month, day),
    })
}

fn month(cursor: &mut Cursor) -> Option<i16> {
    cursor
        .word(|key| {
            let mut months = MONTHS.split(' ').zip(1..);
            months.find(|(name, _)| key == *name || key == &name[..3] || (key == "sept" && *name == "september"))
        })
        .map(|(_, month)| month)
}

/// The number, and whether it is written as an ordinal. In "with April 10 am" the number is not a day.
fn day_number(cursor: &mut Cursor) -> Option<(i16, bool)> {
    let day = cursor.word(|key| key.parse().ok().filter(|_| key.len() <= 2))?;
    let ordinal = cursor.eat("st|nd|rd|th");
    (!cursor.sees("am|pm|oclock|h|hour|hours|min|mins|minutes")).then_some((day, ordinal))
}

fn date(year: i16, month: i16, day: i16) -> Option<Date> {
    Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()
}

/// Eight years is the longest wait for a 29 February.
fn next_date(today: Date, month: i16, day: i16) -> Option<Date> {
    (0..=8).filter_map(|ahead| date(today.year() + ahead, month, day)).find(|date| *date >= today)
}
