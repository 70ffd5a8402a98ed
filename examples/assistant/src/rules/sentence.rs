//! Splitting a message into clauses, each with one verb.

use jiff::ZonedDateTime;

use super::intent::Kind;
use super::lexicon::{self, DETERMINERS, DONE, JOINERS, OCCASIONS, ONE_THING, SEVERAL_THINGS, VERBS, Verb};
use crate::text::{Cursor, Word};
use crate::time::scan;

pub(super) struct Clause {
    /// A clause that has none of its own takes the one before.
    pub(super) verb: Option<Verb>,
    pub(super) words: Vec<Word>,
}

pub(super) fn clauses(words: &[Word], now: &ZonedDateTime) -> Vec<Clause> {
    let words = time_last(lexicon::without_courtesies(words), now);
    let mut rest = Cursor(&words);
    let mut verb = rest.choose(&VERBS);
    let mut clauses = Vec::new();
    loop {
        let next = (1..rest.0.len()).find_map(|at| Some((at, clause_at(rest.0, at, verb)?)));
        let own = &rest.0[..next.map_or(rest.0.len(), |(at, _)| at)];
        clauses.push(Clause { verb, words: lexicon::without_closers(own).to_vec() });
        let Some((_, next)) = next else { return clauses };
        (verb, rest) = next;
    }
}

/// Turns "Tomorrow at 3, book a call" into "book a call tomorrow at 3".
fn time_last(words: &[Word], now: &ZonedDateTime) -> Vec<Word> {
    let verb_at =
        (0..words.len()).find(|at| Cursor(lexicon::without_courtesies(&words[*at..])).choose(&VERBS).is_some());
    let (before, after) = words.split_at(verb_at.unwrap_or(0));
    match scan(before, now) {
        Ok((_, others)) if others.is_empty() => [lexicon::without_courtesies(after), before].concat(),
        _ => words.to_vec(),
    }
}

/// The verb and the words of a clause that starts at `at`, if one does. Most "and"s join names or parts of a title.
fn clause_at(words: &[Word], at: usize, before: Option<Verb>) -> Option<(Option<Verb>, Cursor<'_>)> {
    let mut cursor = Cursor(&words[at..]);
    let last = &words[at - 1];
    let abbreviation = last.is("mr|mrs|ms|dr|prof|st|jr|sr") || last.text.chars().count() == 1;
    let punctuated = last.mark.contains([',', ';', '?', '!']) || (last.mark.contains('.') && !abbreviation);
    (cursor.eat(JOINERS) || punctuated).then_some(())?;
    while cursor.eat(lexicon::OPENERS) {}

    // A task's title is free text, in which "and call the bank" is likelier than a second request.
    let in_title = match before {
        Some(Verb::Remind | Verb::Rename) => true,
        Some(Verb::Add | Verb::Schedule) => lexicon::nouns(&words[..at]).next() != Some(Kind::Event),
        _ => false,
    };
    let mut after_verb = cursor;
    let verb = after_verb.choose(&VERBS).filter(|verb| has_object(*verb, after_verb, before, in_title));
    if verb.is_some() {
        return Some((verb, after_verb));
    }
    let introduced = match before {
        None | Some(Verb::Show) => true,
        Some(Verb::Add | Verb::Schedule | Verb::Remind) => cursor.sees("a|an|another"),
        _ => cursor.sees(DETERMINERS),
    };
    let named = lexicon::nouns(head(cursor.0)).next().is_some();
    let occasion = match before {
        Some(Verb::Schedule) => head(cursor.0).iter().any(|word| word.is(OCCASIONS)),
        // "With John and the review team" is one meeting.
        Some(Verb::Delete) => head(cursor.0).last().is_some_and(|word| word.is(OCCASIONS)),
        _ => false,
    };
    (introduced && (named || occasion)).then_some((before, cursor))
}

/// Whether `rest` makes `verb` a verb: in "with John and Mark tomorrow" it does not.
fn has_object(verb: Verb, rest: Cursor, before: Option<Verb>, in_title: bool) -> bool {
    let head = head(rest.0);
    let pronoun = rest.sees(ONE_THING) || rest.sees(SEVERAL_THINGS);
    let marked = rest.0.iter().any(|word| word.is(DONE) || word.is(lexicon::UNDONE));
    let named = lexicon::nouns(head).next().is_some() || lexicon::take_container(rest.0).0.is_some();
    let occasion = head.iter().any(|word| word.is(OCCASIONS));
    match verb {
        Verb::Remind => true,
        Verb::Mark => marked && (pronoun || named || !in_title),
        Verb::Schedule => named || occasion,
        Verb::Show => named && (!in_title || rest.sees("me|my|all|tasks|is|on")),
        Verb::Send | Verb::Meet => !in_title && (named || verb == Verb::Meet),
        Verb::Add => named,
        Verb::Retime => !in_title || before == Some(Verb::Schedule),
        _ if in_title => named && rest.sees(DETERMINERS),
        Verb::Delete | Verb::Complete | Verb::Reopen if before == Some(Verb::Show) => true,
        Verb::Delete | Verb::Complete | Verb::Reopen if before == Some(verb) => !rest.is_empty(),
        _ => named || pronoun || occasion,
    }
}

/// The head of an object, which also ends where the next clause might start.
fn head(words: &[Word]) -> &[Word] {
    let end = words.iter().position(|word| word.is(JOINERS)).unwrap_or(words.len());
    lexicon::split_head(&words[..end]).0
}
