//! The phrases that tell a time.

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::{Timestamp, ZonedDateTime};

use super::day::{self, Days};
use super::hour::{self, DAY_PARTS, DayPart, Hour};
use super::length;
use crate::text::Cursor;

const DAY_LEADS: &str = "on|for|from|between|by|due|due on|due by|during|over|of|starting|starting on|later";
const RANGE: &str = "to|until|till|til|through|-";
const ZONES: &str = "utc|gmt|est|edt|et|cst|cdt|ct|mst|mdt|pst|pdt|pt|bst|cet|cest|ist|jst|aest|eastern|pacific";
const MAX_MINUTES: i64 = 366 * 24 * 60;

/// What one phrase says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fact {
    Days(Days),
    Weekday(Weekday),
    Hour(Hour),
    Until(Hour),
    Part(DayPart),
    Minutes(i64),
    Exact(Timestamp),
}

/// Its facts, or what is wrong with it.
pub(super) type Meaning = Result<Vec<Fact>, &'static str>;

/// The rules for one phrase, and what they need to know of its surroundings.
pub(super) struct Reader<'a> {
    pub(super) now: &'a ZonedDateTime,
    pub(super) after_time: bool,
    /// What follows "with" is a name, even if it is Wednesday.
    pub(super) after_with: bool,
}

/// A phrase's meaning, and whether it is weak.
type Found = Option<(Meaning, bool)>;

fn strong(meaning: Option<Vec<Fact>>, otherwise: &'static str) -> Found {
    Some((meaning.ok_or(otherwise), false))
}

impl Reader<'_> {
    pub(super) const RULES: [fn(&Self, &mut Cursor) -> Found; 9] = [
        Self::repeat,
        Self::instant,
        Self::length,
        Self::day_range,
        Self::day,
        Self::month,
        Self::hours,
        Self::until,
        Self::part,
    ];

    fn today(&self) -> Date {
        self.now.date()
    }

    fn repeat(&self, cursor: &mut Cursor) -> Found {
        cursor.expect("every|each|every other")?;
        (day::weekday(cursor, true).is_some() || cursor.eat("day|weekday|week|month|year|morning|evening"))
            .then_some((Err("repeats, and I can only keep single events"), false))
    }

    /// "in 2 hours", or an ISO 8601 date and time.
    fn instant(&self, cursor: &mut Cursor) -> Found {
        let ahead = cursor.attempt(|cursor| {
            let announced = cursor.eat("in");
            let minutes = length::minutes(cursor, false)?;
            (cursor.eat("from now") || announced).then_some(minutes.min(MAX_MINUTES))
        });
        if let Some(minutes) = ahead {
            let time = Timestamp::from_second((self.now.timestamp().as_second() / 60 + minutes) * 60);
            return strong(time.ok().map(|time| vec![Fact::Exact(time)]), "is out of range");
        }
        cursor.eat("at|on|for");
        let text = cursor
            .word(|key| (key.get(10..11) == Some("t") && key.get(4..5) == Some("-")).then(|| key.to_uppercase()))?;
        let civil = |time: DateTime| vec![Fact::Days(Days::one(time.date())), Fact::Hour(Hour::exactly(time.time()))];
        strong(
            text.parse().map(|time| vec![Fact::Exact(time)]).or_else(|_| text.parse().map(civil)).ok(),
            "is not a time",
        )
    }

    fn day_range(&self, cursor: &mut Cursor) -> Found {
        let end = |cursor: &mut Cursor, from: Date| match day::days(cursor, self.today()) {
            Some(days) => days,
            None => day::coming(day::weekday(cursor, true)?, from).map(Days::one),
        };
        let between = cursor.sees("between");
        cursor.eat(DAY_LEADS);
        let first = end(cursor, self.today())?.first;
        // "Today and tomorrow" is a range, but "Monday and Friday" is not.
        let joined = !between && cursor.eat("and");
        (joined || cursor.eat("and") || cursor.eat(RANGE)).then_some(())?;
        let last = end(cursor, first).filter(|last| !joined || first.tomorrow().is_ok_and(|it| it == last.first))?.last;
        strong((first <= last).then(|| vec![Fact::Days(Days { first, last })]), "ends before it starts")
    }

    fn day(&self, cursor: &mut Cursor) -> Found {
        let announced = cursor.eat(DAY_LEADS);
        if let Some(days) = day::days(cursor, self.today()) {
            return strong(days.map(|days| vec![Fact::Days(days)]), "is not a date");
        }
        let announced = cursor.eat("this") || announced;
        let weekday = day::weekday(cursor, announced).filter(|_| announced || !self.after_with)?;
        Some((Ok(vec![Fact::Weekday(weekday)]), !announced))
    }

    /// Weak, because "sales in March" can be a title.
    fn month(&self, cursor: &mut Cursor) -> Found {
        Some((Ok(vec![Fact::Days(day::whole_month(cursor, self.today())?)]), true))
    }

    fn length(&self, cursor: &mut Cursor) -> Found {
        if cursor.eat("all day|all - day|for the whole day|for all day") {
            let midnight = Hour::exactly(Time::midnight());
            return Some((Ok(vec![Fact::Hour(midnight), Fact::Until(midnight)]), false));
        }
        let announced = cursor.eat("for|for about|for around|lasting|lasting for");
        let minutes = length::minutes(cursor, announced)?;
        cursor.eat("long|- long");
        let sensible = (1..=MAX_MINUTES).contains(&minutes);
        Some((sensible.then(|| vec![Fact::Minutes(minutes)]).ok_or("is not a usable length"), !announced))
    }

    fn hours(&self, cursor: &mut Cursor) -> Found {
        (!self.after_with || !cursor.sees("noon|midnight")).then_some(())?;
        let between = cursor.eat("between");
        let from = between || cursor.eat("from");
        let at = cursor.eat("at|@|at about|at around|around|starting at");
        cursor.eat("for|by|due|due at|due by|starting");
        let start = hour::hour(cursor)?;
        let end = cursor.attempt(|cursor| {
            cursor.expect(if between { "and" } else { RANGE })?;
            hour::hour(cursor).filter(|end| !end.bare || !start.bare || from || at)
        });
        let bare = start.bare && end.is_none();
        // "At 221 Baker Street" is an address.
        if bare && (start.hour.is_none() || !(at || cursor.sees("in the|tonight|this"))) {
            return None;
        }
        if cursor.eat(ZONES) {
            return Some((Err("names a time zone, and I only know your own"), false));
        }
        let facts = [start.hour.map(Fact::Hour)].into_iter().chain(end.map(|end| end.hour.map(Fact::Until)));
        Some((facts.collect::<Option<_>>().ok_or("is not a time of day"), bare))
    }

    fn until(&self, cursor: &mut Cursor) -> Found {
        cursor.expect("until|till|til|ending at")?;
        strong(hour::hour(cursor)?.hour.map(|hour| vec![Fact::Until(hour)]), "is not a time of day")
    }

    /// A bare "morning" counts only after another time, so "Morning run" stays a title.
    fn part(&self, cursor: &mut Cursor) -> Found {
        cursor.eat("for|by");
        let today = Fact::Days(Days::one(self.today()));
        if cursor.eat("tonight") {
            return Some((Ok(vec![today, Fact::Part(DayPart::Evening)]), false));
        }
        let this = cursor.eat("this");
        let announced = this || cursor.eat("in the|at") || self.after_time;
        let part = Fact::Part(cursor.choose(&DAY_PARTS).filter(|_| announced)?);
        Some((Ok(if this { vec![today, part] } else { vec![part] }), false))
    }
}
