//! Reading a message in the light of the turn before: an answer to a question, an "it", a "second one".

use jiff::ZonedDateTime;
use throughline::nodes::{Part, YesOrNo};

use super::due::trailing_time;
use super::intent::{Act, Filter, Intent, Item, Kind, Object, Pick};
use super::lexicon::{self, FILLERS, LINKS, NOUNS, PICKS, SEVERAL_THINGS, VERBS, Verb};
use super::pursue::{Missing, Next, pursue};
use super::transcript::{Memory, Transcript};
use super::{grammar, reply};
use crate::text::{Cursor, Word, join, mentions, words};
use crate::time::{Clock, When, scan};

/// Far beyond any request, and it bounds the work that a pasted document can cause.
const MAX_WORDS: usize = 200;
const NEVER_MIND: &str = "never mind|nevermind|forget it|cancel|cancel that|stop|none|neither|none of them|nothing";
const SUGGESTING: &str = "how about|what about|maybe|make it|do|do it|say|it|its|it is|should be|try|umm|um|i meant|\
    schedule it|book it|put it|set it|move it to|to";

/// What the last turn left for this one.
#[derive(Default)]
pub(super) struct Recall {
    intents: Vec<Intent>,
    /// The question that it ended with, and the intent that it was about.
    question: Option<(usize, Missing)>,
    items: Vec<Item>,
}

impl Recall {
    /// Planning is a function of the transcript, so going over a turn again arrives at the same question.
    pub(super) fn of(turn: &Transcript, clock: &Clock) -> Self {
        let Some(memory) = turn.memory() else { return Self::default() };
        let progress = pursue(&memory, turn, clock);
        let (question, items) = match progress.next {
            Next::Ask { index, missing: Missing::Choice(items), .. } => {
                (Some((index, Missing::Choice(items.clone()))), items)
            }
            Next::Ask { index, missing, .. } => (Some((index, missing)), Vec::new()),
            _ => (None, progress.items),
        };
        Self { intents: memory.intents, question, items }
    }

    /// Keeps the question open past a message that was not understood.
    pub(super) fn still_open(&self, now: &ZonedDateTime) -> Option<Part> {
        let (index, missing) = self.question.as_ref()?;
        let mut intents = self.intents.clone();
        if let (Intent::Act(_, object), Missing::Choice(items)) = (&mut intents[*index], missing) {
            *object = Object::Known(items.clone(), Pick::One);
        }
        Some(Memory { now: now.timestamp(), intents }.to_part())
    }

    /// The last turn's intents with the gap filled, if `words` fill it.
    fn answered(&self, words: &[Word], now: &ZonedDateTime) -> Result<Option<Vec<Intent>>, String> {
        let Some((index, missing)) = &self.question else { return Ok(None) };
        let mut intents = self.intents.clone();
        match (&mut intents[*index], missing) {
            (Intent::Schedule { when, .. } | Intent::Act(Act::Move(when), _), Missing::Time) => {
                let Some(answer) = time_in(words, now)? else { return Ok(None) };
                *when = when.clone().amended(answer);
            }
            (Intent::Act(act, object), Missing::Choice(items)) => {
                let Some((chosen, pick)) = choose(items, without_echo(act, words), now) else { return Ok(None) };
                *object = Object::Known(chosen, pick);
            }
            (_, Missing::Title) if grammar::parse(words, now).is_ok_and(|it| it.iter().all(is_explicit)) => {
                return Ok(None);
            }
            (Intent::Schedule { title, when }, Missing::Title) => {
                let (time, name) = scan(words, now)?;
                (*title, *when) = (join(&name), when.clone().amended(time));
            }
            (Intent::AddTask { title, due }, Missing::Title) => {
                let (time, name) = trailing_time(words, now);
                (*title, *due) = (join(&name), due.clone().amended(time));
            }
            _ => return Ok(None),
        }
        Ok(Some(intents))
    }

    /// Points an object that names nothing at what the last turn was about.
    fn resolve(&self, object: &mut Object, first_clause: bool) -> Result<(), String> {
        match object {
            Object::Previous(pick) if first_clause => {
                *object = match self.intents.last().filter(|_| self.question.is_none()) {
                    Some(Intent::Schedule { title, when }) => just_added(Kind::Event, title, when.roughly()),
                    Some(Intent::AddTask { title, .. }) => just_added(Kind::Task, title, When::default()),
                    _ if self.items.is_empty() => return Err("I do not know what it refers to".into()),
                    _ => Object::Known(self.items.clone(), *pick),
                };
            }
            Object::Search(filter) if filter.is_bare() => {
                let listed = self.items.iter().filter(|item| filter.kind.is_none_or(|kind| kind == item.kind));
                let listed: Vec<_> = listed.cloned().collect();
                let placed = matches!(filter.pick, Pick::Nth(_) | Pick::Last);
                // One item may be only what the last turn changed, which is no list to count in.
                if placed && (listed.len() > 1 || (filter.kind.is_none() && !listed.is_empty())) {
                    *object = Object::Known(by_place(&listed, filter.pick), Pick::One);
                } else if filter.kind.is_none() {
                    if filter.pick != Pick::All || listed.is_empty() {
                        return Err("it does not say which events or tasks".into());
                    }
                    *object = Object::Known(listed, Pick::All);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The intents of a message. The error is the whole reply, and with no intents the request has been called off.
pub(super) fn understand(message: &str, now: &ZonedDateTime, recall: &Recall) -> Result<Vec<Intent>, String> {
    let words = words(message);
    if YesOrNo::in_message(message) == Some(YesOrNo::No) {
        return Ok(Vec::new());
    }
    let mut plain = Cursor(lexicon::without_courtesies(&words));
    if plain.is_empty() || (plain.eat("help|what can you do") && plain.is_empty()) {
        return Err(reply::HELP.into());
    }
    if plain.eat(NEVER_MIND) && plain.is_empty() {
        return Ok(Vec::new());
    }
    let understood = || {
        if words.len() > MAX_WORDS {
            return Err(format!("it is longer than {MAX_WORDS} words"));
        }
        if let Some(intents) = recall.answered(&words, now)? {
            return Ok(intents);
        }
        let mut intents = grammar::parse(&words, now)?;
        for (index, intent) in intents.iter_mut().enumerate() {
            if let Intent::Act(_, object) = intent {
                recall.resolve(object, index == 0)?;
            }
        }
        Ok(intents)
    };
    understood().map_err(|why| reply::not_understood(&why, recall.question.is_some()))
}

/// Whether it is surely a request, and not a title such as "finish the report" or "book flights".
fn is_explicit(intent: &Intent) -> bool {
    match intent {
        Intent::Show(filter) => filter.words.is_empty(),
        Intent::Schedule { when, .. } => when.time().is_some(),
        Intent::AddTask { .. } => true,
        Intent::Act(..) => false,
    }
}

fn just_added(kind: Kind, title: &str, when: When) -> Object {
    Object::Search(Filter { kind: Some(kind), words: title.into(), when, ..Filter::default() })
}

/// The time, if the words say nothing else. As an answer, a bare "3" is an hour.
fn time_in(words: &[Word], now: &ZonedDateTime) -> Result<Option<When>, String> {
    let mut cursor = Cursor(lexicon::without_courtesies(words));
    while cursor.eat(SUGGESTING) || cursor.eat_last("works|is fine|is good|would be great|then") {}
    if { cursor }.choose(&VERBS).is_some() {
        return Ok(None);
    }
    let (when, others) = scan(cursor.0, now)?;
    let others: Vec<_> = others.into_iter().filter(|word| !word.is("and|for|at|on|-")).collect();
    if others.is_empty() {
        return Ok(Some(when).filter(|when| !when.is_empty()));
    }
    let hour = When::parse(&format!("at {}", join(&others)), now).ok().filter(|_| when.time().is_none());
    Ok(hour.map(|hour| when.amended(hour)))
}

/// "Delete the Friday one" answers a question about deleting, and is no new request.
fn without_echo<'a>(act: &Act, words: &'a [Word]) -> &'a [Word] {
    let mut rest = Cursor(lexicon::without_courtesies(words));
    let same = matches!(
        (act, rest.choose(&VERBS)),
        (Act::Delete, Some(Verb::Delete))
            | (Act::Complete, Some(Verb::Complete))
            | (Act::Reopen, Some(Verb::Reopen))
            | (Act::Read, Some(Verb::Read))
            | (Act::Move(_), Some(Verb::Move))
    );
    let has = |any| rest.0.iter().any(|word| word.is(any));
    if same && has("one") && !has("to|for|until") { rest.0 } else { words }
}

/// The items that an answer to "which one?" picks: by place, by time, or by words.
fn choose(items: &[Item], words: &[Word], now: &ZonedDateTime) -> Option<(Vec<Item>, Pick)> {
    let mut cursor = Cursor(lexicon::without_courtesies(words));
    cursor.eat("i meant|i mean");
    if { cursor }.choose(&VERBS).is_some() {
        return None;
    }
    if cursor.attempt(|it| ((it.eat(SEVERAL_THINGS) || it.eat("all")) && it.is_empty()).then_some(())).is_some() {
        return Some((items.to_vec(), Pick::All));
    }
    if let Some(places) = places(cursor) {
        let chosen: Vec<_> = places.iter().flat_map(|place| by_place(items, *place)).collect();
        if chosen.len() == places.len() {
            return Some((chosen, Pick::All));
        }
    }
    let (when, others) = scan(cursor.0, now).ok()?;
    let named: Vec<_> = others.into_iter().filter(|word| !word.is(FILLERS) && !word.is(LINKS)).collect();
    // As an answer, "10" and "morning" are times, unless a title has them.
    let as_time = |lead| When::parse(&format!("{lead} {}", join(&named)), now).ok();
    let chosen = matching(items, &named, &when)
        .or_else(|| matching(items, &[], &when.amended(as_time("at").or_else(|| as_time("in the"))?)))?;
    Some((chosen, Pick::One))
}

fn matching(items: &[Item], named: &[Word], when: &When) -> Option<Vec<Item>> {
    let fits = |item: &&Item| {
        let names = |word: &Word| {
            let of_kind = Cursor(std::slice::from_ref(word)).choose(&NOUNS) == Some((item.kind, false));
            mentions(&item.name, &word.text) || (of_kind && !items.iter().any(|it| mentions(&it.name, &word.text)))
        };
        named.iter().all(names) && (when.is_empty() || item.start.is_some_and(|start| when.admits(start)))
    };
    let chosen: Vec<_> = items.iter().filter(fits).cloned().collect();
    (!chosen.is_empty()).then_some(chosen)
}

/// "2", "the first one", "1 and 3".
fn places(mut cursor: Cursor) -> Option<Vec<Pick>> {
    let mut places = Vec::new();
    while !cursor.is_empty() {
        while cursor.eat("the|and") {}
        let named = [("earlier|sooner", Pick::Nth(0)), ("later|latter", Pick::Last)];
        places.push(
            lexicon::position(&mut cursor)
                .map(Pick::Nth)
                .or_else(|| cursor.choose(&PICKS).or_else(|| cursor.choose(&named)))?,
        );
        cursor.eat("one|event|meeting|task|email");
    }
    Some(places)
}

fn by_place(items: &[Item], pick: Pick) -> Vec<Item> {
    let newest_first = items.first().is_some_and(|item| item.kind == Kind::Mail);
    let item = match (pick, newest_first) {
        (Pick::Nth(nth), _) => items.get(nth),
        (Pick::Last, _) | (Pick::Newest, false) | (Pick::Oldest, true) => items.last(),
        (Pick::Newest, true) | (Pick::Oldest, false) => items.first(),
        _ => None,
    };
    item.into_iter().cloned().collect()
}
