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
    let yields =
        |phrase: &Phrase| phrases.iter().any(|other| phrase.yields_to(other) && !phrase.listed_with(other, words));
    let kept: Vec<_> = phrases.iter().filter(|phrase| !yields(phrase)).collect();
    let spare = |index: usize| words.get(index).filter(|_| !kept.iter().any(|it| it.words.contains(&index)));

    let mut when = When::default();
    let mut weekday = None;
    for phrase in &kept {
        if let Some(qualified) = phrase.qualified(words, spare) {
            return Err(format!("I cannot read \"{}\" as one time; put a title in quotes", join(&words[qualified])));
        }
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
    Ok((when, (0..words.len()).filter_map(spare).cloned().collect()))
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
    /// The phrase with a neighbour that changes its meaning, as in "before 2pm" or "the Friday after next". Left in a
    /// title, that word would hide that the time is wrong.
    fn qualified<'a>(&self, words: &[Word], spare: impl Fn(usize) -> Option<&'a Word>) -> Option<Range<usize>> {
        let Range { start, end } = self.words;
        let weekday = matches!(self.meaning.as_deref(), Ok([Fact::Weekday(_)]));
        let qualifies = |word: &Word| {
            word.is("before|after|since|or|not|except|than") || (weekday && word.is("first|second|third|fourth|other"))
        };
        let announced = words[start].is("on|at|for|from|in");
        let name = start > 1 && words[start - 2].is("with");
        if start > 0 && !announced && !name && spare(start - 1).is_some_and(|it| it.mark.is_empty() && qualifies(it)) {
            return Some(start - 1..end);
        }
        // "3pm New York time" is another zone's.
        let place = (end..).map_while(&spare).take_while(|word| word.text.starts_with(char::is_uppercase)).count();
        if place > 0 && spare(end + place).is_some_and(|word| word.is("time")) {
            return Some(start..end + place + 1);
        }
        let (next, after) = (spare(end)?, spare(end + 1)?);
        let unitless = next.is("for") && after.key.parse::<u32>().is_ok_and(|it| it > 12) && end + 2 == words.len();
        (unitless || next.is("or") || (next.is("after") && after.is("next"))).then_some(start..end + 2)
    }

    /// In "Monday and Friday" neither is a title.
    fn listed_with(&self, other: &Self, words: &[Word]) -> bool {
        let between = self.words.end.min(other.words.end)..self.words.start.max(other.words.start);
        matches!(words.get(between), Some([word]) if word.is("and|or"))
    }

    fn yields_to(&self, other: &Self) -> bool {
        let (Ok([ours, ..]), Ok([theirs, ..])) = (self.meaning.as_deref(), other.meaning.as_deref()) else {
            return false;
        };
        let touches = self.words.end == other.words.start || other.words.end == self.words.start;
        let rivals = match (ours, theirs) {
            (Fact::Weekday(_), Fact::Days(days)) => days.only().is_some() && !touches,
            (Fact::Days(_), Fact::Weekday(_)) => return self.weak && !touches,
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
