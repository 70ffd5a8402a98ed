//! Reading an object, such as "my oldest open task" or "the meeting with John tomorrow".

use jiff::ZonedDateTime;

use super::due::{deadline, task_time};
use super::intent::{Filter, Kind, Pick};
use super::lexicon::{self, AFTERTHOUGHTS, FILLERS, LINKS, NOUNS, OCCASIONS, ONE_TASK, PICKS, STATUSES};
use crate::text::{Cursor, Word, join};
use crate::time::scan;

/// A filter, and what the words said beyond it.
pub(super) struct Reading {
    pub(super) filter: Filter,
    /// Its noun stands for many, as "meetings" does.
    pub(super) plural: bool,
    /// Its head had words that the grammar does not know.
    pub(super) described: bool,
    /// It named something that is usually an event, such as a lunch.
    pub(super) occasion: bool,
    /// Words that usually carry nothing, but can be a whole title: "get up".
    pub(super) passed_over: String,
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
    let literal = literal(&words);
    let (due_by, words) = deadline(&words, now)
        .filter(|_| kind == Some(Kind::Task))
        .map_or((None, words), |(day, rest)| (Some(day), rest));
    let (when, words) = match kind {
        Some(Kind::Task) => task_time(&words, now),
        _ => scan(&words, now)?,
    };
    let (head, tail) = lexicon::split_head(&words);

    let mut filter = Filter { kind, when, due_by, literal, ..Filter::default() };
    let (mut plural, mut kept, mut passed_over) = (false, Vec::new(), Vec::new());
    // With no noun to count, the "first" of "complete first draft" is part of the title.
    let only_title = implied == Some(Kind::Task)
        && lexicon::nouns(head).next().is_none()
        && head.last().is_some_and(|word| !word.is(FILLERS) && !PICKS.iter().any(|(picks, _)| word.is(picks)));
    let picks = |pick: &Pick| !only_title || matches!(pick, Pick::Oldest | Pick::Newest);
    let mut cursor = Cursor(head);
    let mut after_noun = false;
    while let Some((word, rest)) = cursor.0.split_first() {
        // Only the words before a name say which one is meant: "clean all windows" picks nothing.
        let leading = kept.is_empty();
        if let Some((_, many)) = cursor.attempt(|it| it.choose(&NOUNS).filter(|(of, _)| Some(*of) == kind)) {
            (plural, after_noun) = (plural || many, !many);
        } else if let Some(pick) =
            cursor.attempt(|it| it.choose(&PICKS).filter(|it| leading && !after_noun && picks(it)))
        {
            if filter.pick != Pick::One && filter.pick != pick {
                return Err("I cannot count from an end; list them, and give the number of the one you mean".into());
            }
            filter.pick = pick;
        } else if let Some(status) = cursor.attempt(|it| it.choose(&STATUSES).filter(|_| leading && has_status(kind))) {
            filter.status = Some(status);
        } else if let Some(nth) =
            cursor.attempt(|it| lexicon::position(it).filter(|_| leading && it.is_empty() && tail.is_empty()))
        {
            filter.pick = Pick::Nth(nth);
        } else {
            if !word.is(FILLERS) {
                kept.push(word);
            } else if !word.is("a|an|the|my|our|one|item|that|i|have") {
                passed_over.push(word);
            }
            cursor = Cursor(rest);
        }
    }
    let (described, occasion) = (!kept.is_empty(), kept.iter().any(|word| word.is(OCCASIONS)));

    let mut tail = Cursor(tail);
    while tail.0.len() > 2 && tail.eat_last(AFTERTHOUGHTS) {}
    let mut sender = Vec::new();
    for group in tail.0.chunk_by(|_, next| !next.is(lexicon::MARKERS)) {
        let mut named: Vec<_> = group.iter().filter(|word| !word.is(LINKS)).collect();
        // No article ends a phrase.
        named.extend(group.last().filter(|word| word.is("an|my") && !named.is_empty()));
        // "With An" is a name, however much it looks like an article.
        let named = if named.is_empty() && group.len() == tail.0.len() { group[1..].iter().collect() } else { named };
        if kind == Some(Kind::Mail) && group[0].is("from") { &mut sender } else { &mut kept }.extend(named);
    }
    if kept.is_empty() && sender.is_empty() && !tail.is_empty() {
        return Err("the request stops short".into());
    }
    let text = |words: Vec<&Word>| words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
    (filter.words, filter.sender) = (text(kept), text(sender));
    Ok(Reading { filter, plural, described, occasion, passed_over: text(passed_over) })
}

fn literal(words: &[Word]) -> String {
    let mut title = Cursor(words);
    lexicon::skip_articles(&mut title);
    title.eat(ONE_TASK);
    title.eat_last("task|event");
    title.eat("to|called|named");
    join(title.0)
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
