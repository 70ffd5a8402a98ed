//! From clauses to intents.

use jiff::ZonedDateTime;

use super::due::{due_date, trailing_time};
use super::filter::{self, Reading};
use super::intent::{Act, Filter, Intent, Kind, Object, Pick};
use super::lexicon::{self, DONE, NAMING, NOUNS, ONE_TASK, ONE_THING, SEVERAL_THINGS, UNDONE, Verb};
use super::sentence::{Clause, clauses};
use crate::text::{Cursor, Word, join};
use crate::time::{DayPart, When, scan};
use crate::tools::tasks::Status;

const NOT_A_REQUEST: &str = "it is not a request that I know";
const MAIL_IS_READ_ONLY: &str = "I can list, search and read emails, but not send or change them";

/// All of the message or none of it: the error says what stood in the way.
pub(super) fn parse(words: &[Word], now: &ZonedDateTime) -> Result<Vec<Intent>, String> {
    let mut intents = clauses(words, now).into_iter().map(|it| intent(it, now)).collect::<Result<Vec<_>, _>>()?;
    // In "my calendar and emails for tomorrow", the day is the calendar's too.
    if let [Intent::Show(first), .., Intent::Show(last)] = intents.as_mut_slice()
        && first.kind == Some(Kind::Event)
        && first.is_bare()
        && first.pick == Pick::All
    {
        first.when = last.when.clone();
        if last.kind == Some(Kind::Mail) && last.when.days.is_some_and(|days| days.first > now.date()) {
            last.when = When::default();
        }
    }
    // In "lunch tomorrow at 1 and a call at 4", the day is the call's too.
    for index in 1..intents.len() {
        if let [.., Intent::Schedule { when: first, .. }, Intent::Schedule { when, .. }] = &mut intents[..=index] {
            when.days = when.days.or(first.days);
        }
    }
    Ok(intents)
}

fn intent(Clause { verb, words }: Clause, now: &ZonedDateTime) -> Result<Intent, String> {
    let Some(verb) = verb else { return without_verb(&words, now) };
    match verb {
        Verb::Show => show(filter::read(&words, None, now)?),
        Verb::Read => read(&words, now),
        Verb::Add | Verb::Schedule => add(verb, &words, now),
        Verb::Meet => {
            event(&[Word::new("meeting"), Word::new("with")].into_iter().chain(words).collect::<Vec<_>>(), now)
        }
        Verb::Remind => Ok(task(&words, now)),
        Verb::Delete => delete(&words, now),
        Verb::Complete => act(Act::Complete, &words, now),
        Verb::Reopen => act(Act::Reopen, &words, now),
        Verb::Mark => mark(&words, now),
        Verb::Move => move_to(&words, now),
        Verb::Retime => retime(&words, now),
        Verb::Rename => rename(&words, now),
        Verb::Send => Err(MAIL_IS_READ_ONLY.into()),
    }
}

/// "New task: …" adds, and "unread emails" shows. Nothing else is taken for a request without its verb.
fn without_verb(words: &[Word], now: &ZonedDateTime) -> Result<Intent, String> {
    let mut cursor = Cursor(words);
    let announced = cursor.eat("new") || words.first().is_some_and(|word| word.mark == ":");
    if announced && cursor.choose(&NOUNS).is_some_and(|(kind, many)| kind != Kind::Mail && !many) {
        return add(Verb::Add, words, now);
    }
    let reading = filter::read(words, None, now).map_err(|_| NOT_A_REQUEST)?;
    let listing = reading.plural || reading.filter.kind == Some(Kind::Mail) || reading.filter.pick != Pick::One;
    if reading.filter.kind.is_some() && listing && !reading.described {
        show(reading)
    } else {
        Err(NOT_A_REQUEST.into())
    }
}

fn show(Reading { mut filter, described, occasion, .. }: Reading) -> Result<Intent, String> {
    // "What do I have tomorrow?" is about the calendar, but "What's the weather tomorrow?" is not.
    let about_calendar = occasion || (!described && (!filter.is_bare() || filter.pick == Pick::Next));
    filter.kind =
        Some(filter.kind.or(about_calendar.then_some(Kind::Event)).ok_or("it names no events, tasks or emails")?);
    if filter.kind == Some(Kind::Task) && filter.pick == Pick::All {
        filter.status.get_or_insert(Status::All);
    }
    if filter.pick == Pick::One {
        filter.pick = Pick::All;
    }
    Ok(Intent::Show(filter))
}

/// "Read my emails" and "open tasks" are lists.
fn read(words: &[Word], now: &ZonedDateTime) -> Result<Intent, String> {
    let reading = filter::read(words, None, now)?;
    let all_mail = reading.filter.is_bare() && reading.filter.pick == Pick::One;
    match reading.filter.kind {
        Some(Kind::Mail) if all_mail || reading.plural => show(reading),
        Some(Kind::Event | Kind::Task) => show(reading),
        _ => act(Act::Read, words, now),
    }
}

fn add(verb: Verb, words: &[Word], now: &ZonedDateTime) -> Result<Intent, String> {
    if words.first().is_some_and(|word| word.is("it|them") && word.text != "IT") {
        return Err("it does not name what to add".into());
    }
    let mut cursor = Cursor(words);
    lexicon::skip_articles(&mut cursor);
    let (container, outside) = lexicon::take_container(cursor.0);
    let head = lexicon::split_head(cursor.0).0;
    let scheduled_event = verb == Verb::Schedule && lexicon::nouns(head).last() == Some(Kind::Event);
    let mut title = Cursor(if container == Some(Kind::Task) { &outside } else { cursor.0 });
    if (!scheduled_event && title.eat(ONE_TASK)) || container == Some(Kind::Task) || title.eat_last("as a task|task") {
        return Ok(task(title.0, now));
    }
    // "An urgent task to call Bo"
    if let [adjectives @ .., noun] = head
        && noun.is(ONE_TASK)
        && let Intent::AddTask { title, due } = task(&cursor.0[head.len()..], now)
        && !title.is_empty()
    {
        return Ok(Intent::AddTask { title: format!("{title} ({})", join(adjectives)), due });
    }
    let named = lexicon::nouns(head).any(|kind| kind == Kind::Event) || head.iter().any(|it| it.is(lexicon::OCCASIONS));
    let timed = scan(&outside, now).is_ok_and(|(when, _)| when.time().is_some() || when.days.is_some());
    if verb == Verb::Schedule || container == Some(Kind::Event) || named || timed {
        return event(&outside, now);
    }
    Err("it does not say whether to add a task or an event".into())
}

fn event(words: &[Word], now: &ZonedDateTime) -> Result<Intent, String> {
    let (mut when, words) = scan(words, now)?;
    let mut title = Cursor(&words);
    while title.eat("a|an|another") || title.eat_last("on|at|for|from|with|and|-") {}
    // "A meeting called Kickoff" is "Kickoff".
    title.attempt(|cursor| {
        let announced = cursor.0.first()?.mark == ":";
        cursor.choose(&NOUNS)?;
        (cursor.eat(NAMING) || (announced && !cursor.is_empty()) || cursor.0.first()?.quoted).then_some(())
    });
    // Dinner at 7 is not at 7 AM.
    if title.0.iter().any(|word| word.is(lexicon::EVENING_OCCASIONS)) {
        when.part.get_or_insert(DayPart::Afternoon);
    }
    let typed = join(title.0);
    let mut letters = typed.chars();
    let verbatim = title.0.first().is_some_and(|word| word.quoted || word.text.contains(char::is_uppercase));
    let title = match letters.next() {
        Some(first) if !verbatim => first.to_uppercase().chain(letters).collect(),
        _ => typed,
    };
    Ok(Intent::Schedule { title, when })
}

/// The words after "task" or "remind me".
fn task(words: &[Word], now: &ZonedDateTime) -> Intent {
    let to = words.iter().position(|word| word.is("to") || word.mark == ":");
    let in_front = to.and_then(|at| {
        let end = at + usize::from(words[at].mark == ":");
        Some((due_date(&words[..end], now)?, words[end..].to_vec()))
    });
    let (due, words) = in_front.unwrap_or_else(|| trailing_time(words, now));
    let mut title = Cursor(&words);
    title.eat(NAMING);
    title.eat("to|for me to|that i need to|about|-");
    Intent::AddTask { title: join(title.0), due }
}

fn mark(words: &[Word], now: &ZonedDateTime) -> Result<Intent, String> {
    // "Not done" must be tried before "done".
    for (status, outcome) in [(UNDONE, Act::Reopen), (DONE, Act::Complete), ("off", Act::Complete)] {
        let mut object = Cursor(words);
        if object.eat_last(status) {
            object.eat_last("as|to");
        } else {
            object.eat("as");
            if !object.eat(status) {
                continue;
            }
        }
        return act(outcome, object.0, now);
    }
    match lexicon::nouns(lexicon::split_head(words).0).next() {
        Some(Kind::Mail) => Err(MAIL_IS_READ_ONLY.into()),
        // "Set a reminder to…"
        Some(_) if Cursor(words).sees("a|an") => add(Verb::Add, words, now),
        _ => Err("it does not say whether to mark the task done or open".into()),
    }
}

fn move_to(words: &[Word], now: &ZonedDateTime) -> Result<Intent, String> {
    for at in (0..words.len())
        .filter(|at| words[*at].is("to|until"))
        .chain((0..words.len()).filter(|at| words[*at].is("for")))
    {
        match scan(&words[at + 1..], now)? {
            (when, others) if others.is_empty() && !when.is_empty() => return act(Act::Move(when), &words[..at], now),
            _ => {}
        }
    }
    let hour = words.iter().rposition(|word| word.is("to"));
    let hour = hour.and_then(|at| Some((at, When::parse(&format!("at {}", join(&words[at + 1..])), now).ok()?)));
    let (end, when) = hour.unwrap_or((words.len(), When::default()));
    act(Act::Move(when), &words[..end], now)
}

fn retime(words: &[Word], now: &ZonedDateTime) -> Result<Intent, String> {
    let (when, object) = scan(words, now)?;
    // In "make my meeting tomorrow 30 minutes", the day says which meeting and not where it goes.
    let mixed = !object.is_empty() && when.minutes.is_some() && (when.days.is_some() || when.time().is_some());
    if when.is_empty() || mixed {
        return Err("I cannot tell what should change; say \"change … to …\"".into());
    }
    act(Act::Move(when), &object, now)
}

/// "Remove John from my meeting" is not about deleting the meeting.
fn delete(words: &[Word], now: &ZonedDateTime) -> Result<Intent, String> {
    let from_an_event = (1..words.len()).any(|at| {
        let mut rest = Cursor(&words[at..]);
        let owned = rest.eat("from|off") && rest.eat("my|the|our|that|this");
        owned
            && lexicon::nouns(&words[..at]).next().is_none()
            && (rest.sees(lexicon::OCCASIONS) || rest.choose(&NOUNS) == Some((Kind::Event, false)))
    });
    if from_an_event {
        return Err("I can delete or rename an event, but not take something out of it".into());
    }
    act(Act::Delete, words, now)
}

fn rename(words: &[Word], now: &ZonedDateTime) -> Result<Intent, String> {
    let divides = |at: &usize| words[*at].is("to|as") && (!words[at - 1].is(ONE_TASK) || words[*at + 1].quoted);
    let mut splits: Vec<_> = (1..words.len().saturating_sub(1)).filter(divides).collect();
    if words.last().is_some_and(|word| word.quoted) {
        splits.retain(|at| at + 2 == words.len());
    }
    if splits.is_empty() {
        splits.extend((1..words.len().saturating_sub(1)).filter(|at| words[*at].is("to")));
    }
    let [at] = splits[..] else { return Err("I cannot tell where the new title starts; put it in quotes".into()) };
    act(Act::Rename(join(&words[at + 1..])), &words[..at], now)
}

fn act(act: Act, words: &[Word], now: &ZonedDateTime) -> Result<Intent, String> {
    let only =
        |pronouns| Cursor(words).attempt(|cursor| (cursor.eat(pronouns) && cursor.is_empty()).then_some(())).is_some();
    if let Some((_, pick)) = [(ONE_THING, Pick::One), (SEVERAL_THINGS, Pick::All)].into_iter().find(|(it, _)| only(it))
    {
        return Ok(Intent::Act(act, Object::Previous(pick)));
    }
    // "Find my oldest task and mark as done". A bare "delete" is too little to act on.
    if words.is_empty() && act != Act::Delete {
        return Ok(Intent::Act(act, Object::Previous(Pick::One)));
    }
    let implied = match act {
        Act::Read => Some(Kind::Mail),
        Act::Complete | Act::Reopen => Some(Kind::Task),
        _ => None,
    };
    let Reading { mut filter, plural, passed_over, .. } = filter::read(words, implied, now)?;
    // Otherwise "complete get up" would be about any task at all.
    if filter.is_bare() && filter.pick == Pick::One && !plural {
        filter.words = passed_over;
    }
    if filter.kind == Some(Kind::Mail) && act != Act::Read {
        return Err(MAIL_IS_READ_ONLY.into());
    }
    if filter.when.minutes.is_some() && filter.when.time().is_none() {
        return Err("I cannot pick an event by its length, or move one by a length; name the time".into());
    }
    if filter.kind.is_none() && filter.is_bare() && filter.pick == Pick::One {
        return Err("it does not say which event or task".into());
    }
    if plural && filter.pick == Pick::One {
        filter.pick = Pick::All;
    }
    filter.status = status_for(&act, &filter);
    Ok(Intent::Act(act, Object::Search(filter)))
}

/// "My oldest task" is an open one, but a task that is named may be done.
fn status_for(act: &Act, filter: &Filter) -> Option<Status> {
    match act {
        Act::Read => filter.status,
        Act::Complete => Some(Status::Open),
        Act::Reopen => Some(Status::Done),
        _ => filter.status.or((!filter.words.is_empty() || filter.pick == Pick::All).then_some(Status::All)),
    }
}
