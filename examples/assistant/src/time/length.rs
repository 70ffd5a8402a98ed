//! Amounts and lengths of time.

use crate::text::Cursor;

const UNITS: &str = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen \
                     seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
const HOURS: &str = "h|hr|hrs|hour|hours";
const MINUTES: &str = "min|mins|minute|minutes";
/// Words that show a number to stand alone, where a noun would show it to be part of a title.
pub(super) const AFTER_NUMBER: &str = "at|on|for|from|with|in|to|about|today|tomorrow";

/// A whole number, in digits or in words below a hundred.
pub(super) fn number(cursor: &mut Cursor) -> Option<i64> {
    let named = |cursor: &mut Cursor, names: &str| cursor.word(|key| names.split(' ').position(|name| name == key));
    if let Some(tens) = named(cursor, TENS) {
        let unit = cursor.attempt(|cursor| {
            cursor.eat("-");
            named(cursor, UNITS).filter(|unit| *unit < 9)
        });
        return i64::try_from(20 + 10 * tens + unit.map_or(0, |unit| unit + 1)).ok();
    }
    let digits = |cursor: &mut Cursor| cursor.word(|key| key.parse::<u32>().ok()).map(i64::from);
    named(cursor, UNITS).and_then(|unit| i64::try_from(unit + 1).ok()).or_else(|| digits(cursor))
}

/// A number, or a word that counts: "a week", "a couple of days".
pub(super) fn count(cursor: &mut Cursor) -> Option<i64> {
    cursor.choose(&[("a couple of|a couple", 2)]).or_else(|| {
        let article = cursor.eat("a|an");
        number(cursor).or(article.then_some(1))
    })
}

/// A length in minutes. A bare `m` and days count only when `announced`, as by "for": `3M` may be a name.
pub(super) fn minutes(cursor: &mut Cursor, announced: bool) -> Option<i64> {
    let fractions = [
        ("half an hour|a half hour|half hour|a half - hour|half - hour", 30),
        ("a quarter of an hour|quarter of an hour|a quarter hour|quarter hour", 15),
        ("three quarters of an hour", 45),
    ];
    cursor.choose(&fractions).or_else(|| {
        let mut amount = amount(cursor)?;
        cursor.eat("-");
        let in_minutes = if cursor.eat(HOURS) {
            amount += half(cursor);
            amount * 60.0 + cursor.attempt(extra_minutes).unwrap_or(0) as f64
        } else if cursor.eat(MINUTES) || (announced && cursor.eat("m")) {
            amount
        } else if announced && cursor.eat("day|days") {
            amount * 24.0 * 60.0
        } else {
            return None;
        };
        Some(in_minutes.round() as i64)
    })
}

fn amount(cursor: &mut Cursor) -> Option<f64> {
    let decimal = |key: &str| key.contains('.').then(|| key.parse().ok()).flatten();
    let whole = |cursor: &mut Cursor| Some(count(cursor)? as f64 + half(cursor) + fraction(cursor).unwrap_or(0.0));
    cursor.word(decimal).or_else(|| fraction(cursor)).or_else(|| whole(cursor))
}

fn fraction(cursor: &mut Cursor) -> Option<f64> {
    cursor.choose(&[("1/4", 0.25), ("1/2", 0.5), ("3/4", 0.75)])
}

fn half(cursor: &mut Cursor) -> f64 {
    if cursor.eat("and a half") { 0.5 } else { 0.0 }
}

fn extra_minutes(cursor: &mut Cursor) -> Option<i64> {
    cursor.eat("and");
    let minutes = number(cursor)?;
    // "1h30" needs no unit, but the 15 of "1 hour 15 March" is a day.
    let evident = [15, 20, 30, 40, 45].contains(&minutes) && cursor.0.first().is_none_or(|next| next.is(AFTER_NUMBER));
    (cursor.eat(MINUTES) || cursor.eat("m") || evident).then_some(minutes)
}
