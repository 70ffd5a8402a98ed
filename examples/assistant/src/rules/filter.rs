//! Reading an object, such as "my oldest open task" or "the meeting with John tomorrow".

use jiff::ZonedDateTime;

use super::intent::{Filter, Kind, Pick};
use super::lexicon::{self, AFTERTHOUGHTS, FILLERS, LINKS, NOUNS, OCCASIONS, ONE_TASK, PICKS, STATUSES};
use crate::text::{Cursor, Word};
use crate::time::{When, scan};

/// A filter, and what the words said beyond it.
pub(super) struct Reading {
    pub(super) filter: Filter,
    /// Its noun stands for many, as "meetings" does.
    pub(super) plural: bool,
    /// Its head had words that the grammar does not know.
    pub(super) described: bool,
    /// It named something that is usually an event, such as a lunch.
    pub(super) occasion: bool,
}

/// Every word that is not understood must be in a match, so a misreading finds too little, never too much.
///
/// `implied` is the kind that the verb calls for.
pub(super) fn read(words: &[Word], implied: Option<Kind>, now: &ZonedDateTime) -> Result<Reading, String> {
    let (container, words) = if starts_with_task(words) && !ends_in_task_list(words) {
        (None, words.to_vec())
    } else {
        lexicon::take_container(words)
    };
    let kind = implied.or(container).or_else(|| kind_of(&words, now));
    let (when, words) = match kind {
        Some(Kind::Task) => task_time(&words, now),
        _ => scan(&words, now)?,
    };
    let (head, tail) = lexicon::split_head(&words);

    let mut filter = Filter { kind, when, ..Filter::default() };
    let (mut plural, mut kept) = (false, Vec::new());
    let mut cursor = Cursor(head);
    let mut after_noun = false;
    while let Some((word, rest)) = cursor.0.split_first() {
        // Only the words before a name say which one is meant: "clean all windows" picks nothing.
        let leading = kept.is_empty();
        if let Some((_, many)) = cursor.attempt(|it| it.choose(&NOUNS).filter(|(of, _)| Some(*of) == kind)) {
            (plural, after_noun) = (plural || many, !many);
        } else if let Some(pick) = cursor.attempt(|it| it.choose(&PICKS).filter(|_| leading && !after_noun)) {
            filter.pick = pick;
        } else if let Some(status) = cursor.attempt(|it| it.choose(&STATUSES).filter(|_| leading && has_status(kind))) {
            filter.status = Some(status);
        } else if let Some(nth) =
            cursor.attempt(|it| lexicon::position(it).filter(|_| leading && it.is_empty() && tail.is_empty()))
        {
            filter.pick = Pick::Nth(nth);
        } else {
            kept.extend(Some(word).filter(|word| !word.is(FILLERS)));
            cursor = Cursor(rest);
        }
    }
    let (described, occasion) = (!kept.is_empty(), kept.iter().any(|word| word.is(OCCASIONS)));

    let mut tail = Cursor(tail);
    while tail.0.len() > 2 && tail.eat_last(AFTERTHOUGHTS) {}
    let mut sender = Vec::new();
    for group in tail.0.chunk_by(|_, next| !next.is(lexicon::MARKERS)) {
        let named: Vec<_> = group.iter().filter(|word| !word.is(LINKS)).collect();
        // "With An" is a name, however much it looks like an article.
        let named = if named.is_empty() && group.len() == tail.0.len() { group[1..].iter().collect() } else { named };
        if kind == Some(Kind::Mail) && group[0].is("from") { &mut sender } else { &mut kept }.extend(named);
    }
    if kept.is_empty() && sender.is_empty() && !tail.is_empty() {
        return Err("the request stops short".into());
    }
    let text = |words: Vec<&Word>| words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
    (filter.words, filter.sender) = (text(kept), text(sender));
    Ok(Reading { filter, plural, described, occasion })
}

/// An event has none, so "new" or "open" before one is part of its title.
fn has_status(kind: Option<Kind>) -> bool {
    matches!(kind, Some(Kind::Task | Kind::Mail))
}

/// In "the task email Bob" the first noun decides, and in "my meeting emails" the last.
fn kind_of(words: &[Word], now: &ZonedDateTime) -> Option<Kind> {
    if starts_with_task(words) {
        return Some(Kind::Task);
    }
    let untimed = scan(words, now).map_or_else(|_| words.to_vec(), |(_, others)| others);
    lexicon::nouns(lexicon::split_head(&untimed).0).last()
}

fn starts_with_task(words: &[Word]) -> bool {
    let mut cursor = Cursor(words);
    lexicon::skip_articles(&mut cursor);
    cursor.sees(ONE_TASK)
}

fn ends_in_task_list(words: &[Word]) -> bool {
    let (kind, others) = lexicon::take_container(words);
    kind == Some(Kind::Task) && words.starts_with(&others)
}

/// "Tomorrow's tasks" has its time in front.
fn task_time(words: &[Word], now: &ZonedDateTime) -> (When, Vec<Word>) {
    let noun_at = (0..words.len()).find(|at| Cursor(&words[*at..]).choose(&NOUNS).is_some_and(|(_, many)| many));
    match noun_at.map(|_| scan(words, now)) {
        Some(Ok(found)) => found,
        _ => trailing_time(words, now),
    }
}

/// A task's title may mention any day or length, so only a time at its very end is a due date.
pub(super) fn trailing_time(words: &[Word], now: &ZonedDateTime) -> (When, Vec<Word>) {
    // No time takes more words than this, and the bound keeps a long message from costing its length squared.
    let earliest = words.len().saturating_sub(12);
    // "Plan the weekend" and "file the notes from Monday" are titles to their end.
    let in_title = |at: usize| {
        words[at].is("the|from|of") && !Cursor(&words[at..]).sees("the day after")
            || (at > 0 && words[at - 1].is("the|from|of|about|since|before|after|until|with"))
    };
    let found = (earliest..words.len())
        .filter(|at| !in_title(*at))
        .find_map(|at| Some((due_date(&words[at..], now)?, words[..at].to_vec())));
    found.unwrap_or_else(|| (When::default(), words.to_vec()))
}

pub(super) fn due_date(words: &[Word], now: &ZonedDateTime) -> Option<When> {
    let (when, others) = scan(words, now).ok()?;
    (others.is_empty() && when.minutes.is_none() && (when.days.is_some() || when.time().is_some())).then_some(when)
}
