//! Finding the words of a sentence that tell a time.

use std::mem::discriminant;
use std::ops::Range;

use jiff::ZonedDateTime;
use jiff::civil::Weekday;

use super::When;
use super::day::{self, Days};
use super::hour::Hour;
use super::phrase::{Fact, Meaning, Reader};
use crate::text::{Cursor, Word, join};

struct Phrase {
    words: Range<usize>,
    meaning: Meaning,
    /// It gives way to another of its kind, and is then ordinary words: "Friday drinks on Thursday".
    weak: bool,
}

/// Takes the time out of a sentence, and returns the other words too. Conflicting or impossible times are errors.
pub(crate) fn scan(words: &[Word], now: &ZonedDateTime) -> Result<(When, Vec<Word>), String> {
    let phrases = phrases(words, now);
    let kept: Vec<_> = phrases.iter().filter(|phrase| !phrases.iter().any(|other| phrase.yields_to(other))).collect();

    let mut when = When::default();
    let mut weekday = None;
    for phrase in &kept {
        let complain = |why| format!("\"{}\" {why}", join(&words[phrase.words.clone()]));
        for fact in phrase.meaning.as_deref().map_err(|why| complain(*why))? {
            if !record(*fact, &mut when, &mut weekday, now) {
                return Err(complain("conflicts with another time in the request; put a title in quotes"));
            }
        }
    }
    if let Some(weekday) = weekday {
        let day = day::coming(weekday, when.days.map_or(now.date(), |days| days.first));
        let day = day.filter(|day| when.days.is_none_or(|days| *day <= days.last));
        when.by_weekday = when.days.is_none();
        when.days = Some(Days::one(day.ok_or_else(|| format!("that date is not a {weekday:?}"))?));
    }
    let others = words.iter().enumerate().filter(|(index, _)| !kept.iter().any(|it| it.words.contains(index)));
    Ok((when, others.map(|(_, word)| word.clone()).collect()))
}

/// Returns whether the fact agrees with those before it.
fn record(fact: Fact, when: &mut When, weekday: &mut Option<Weekday>, now: &ZonedDateTime) -> bool {
    fn set<T: PartialEq + Copy>(slot: &mut Option<T>, value: T) -> bool {
        *slot.get_or_insert(value) == value
    }
    match fact {
        Fact::Days(days) => set(&mut when.days, days),
        Fact::Weekday(day) => set(weekday, day),
        Fact::Hour(hour) => set(&mut when.hour, hour),
        Fact::Until(hour) => set(&mut when.until, hour),
        Fact::Part(part) => set(&mut when.part, part),
        Fact::Minutes(minutes) => set(&mut when.minutes, minutes),
        Fact::Exact(time) => {
            let local = now.time_zone().to_datetime(time);
            set(&mut when.exact, time)
                && set(&mut when.days, Days::one(local.date()))
                && set(&mut when.hour, Hour::exactly(local.time()))
        }
    }
}

impl Phrase {
    fn yields_to(&self, other: &Self) -> bool {
        let (Ok([ours, ..]), Ok([theirs, ..])) = (self.meaning.as_deref(), other.meaning.as_deref()) else {
            return false;
        };
        let touches = self.words.end == other.words.start || other.words.end == self.words.start;
        let rivals = match (ours, theirs) {
            (Fact::Weekday(_), Fact::Days(days)) => days.only().is_some() && !touches,
            _ => discriminant(ours) == discriminant(theirs),
        };
        self.weak && rivals && (!other.weak || other.words.start > self.words.start)
    }
}

fn phrases(words: &[Word], now: &ZonedDateTime) -> Vec<Phrase> {
    let (mut atoms, mut starts) = (Vec::new(), vec![0]);
    for word in words {
        atoms.extend(split_atoms(&word.key));
        starts.push(atoms.len());
    }
    let mut phrases: Vec<Phrase> = Vec::new();
    let mut index = 0;
    while index < words.len() {
        let after_time = phrases.last().is_some_and(|last| last.words.end == index);
        let after_with = index > 0 && words[index - 1].is("with");
        let reader = Reader { now, after_time, after_with };
        // A phrase must end where a word does: `3pm-ish` and `10k` hold none.
        let found = Reader::RULES.iter().find_map(|rule| {
            let mut cursor = Cursor(&atoms[starts[index]..]);
            let (meaning, weak) = rule(&reader, &mut cursor)?;
            let end = starts.binary_search(&(atoms.len() - cursor.0.len())).ok()?;
            Some(Phrase { words: index..end, meaning, weak })
        });
        index = found.as_ref().map_or(index + 1, |phrase| phrase.words.end);
        phrases.extend(found);
    }
    phrases
}

/// `2-3pm` is `2`, `-`, `3` and `pm`. An ISO date stays whole.
fn split_atoms(key: &str) -> Vec<Word> {
    let atom = |key: &str| Word { key: key.into(), ..Word::new("") };
    let iso = key.get(..5).is_some_and(|year| year.ends_with('-') && year[..4].parse::<u16>().is_ok());
    if iso || key.is_empty() {
        return vec![atom(key)];
    }
    let class = |c: &char| (c.is_ascii_digit() || ":./".contains(*c), c.is_alphabetic());
    let chars: Vec<_> = key.replace(['–', '—'], "-").chars().collect();
    chars.chunk_by(|a, b| class(a) == class(b)).map(|chunk| atom(&String::from_iter(chunk))).collect()
}
