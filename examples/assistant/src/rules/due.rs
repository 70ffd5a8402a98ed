//! Telling a task's due date from its title.

use jiff::ZonedDateTime;
use jiff::civil::Date;

use super::lexicon::NOUNS;
use crate::text::{Cursor, Word};
use crate::time::{When, scan};

/// Takes "overdue", "due by Friday" or "due before Friday" out of words about several tasks, and gives the last day.
pub(super) fn deadline(words: &[Word], now: &ZonedDateTime) -> Option<(Date, Vec<Word>)> {
    words.iter().any(|word| word.is("tasks|todos|to-dos|reminders")).then_some(())?;
    let at = words.iter().position(|word| word.is("overdue|by|before"))?;
    let (before, after) = (&words[..at], &words[at + 1..]);
    if words[at].is("overdue") {
        return Some((now.date().yesterday().ok()?, [before, after].concat()));
    }
    let days = due_date(after, now)?.days?;
    Some((if words[at].is("by") { days.last } else { days.first.yesterday().ok()? }, before.to_vec()))
}

/// "Tomorrow's tasks" has its time in front.
pub(super) fn task_time(words: &[Word], now: &ZonedDateTime) -> (When, Vec<Word>) {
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
    let found = (earliest..words.len()).map(|at| words.split_at(at)).find_map(|(title, time)| {
        let due = due_date(time, now).filter(|_| !ends_title(title, time))?;
        Some((due, if may_end_title(title, time) { words } else { title }.to_vec()))
    });
    found.unwrap_or_else(|| (When::default(), words.to_vec()))
}

/// "Plan the weekend", "file the notes from Monday" and "split the bill 1/2" are titles to their end.
fn ends_title(title: &[Word], time: &[Word]) -> bool {
    time[0].is("the|from|of|1/2|1/3|2/3|1/4|3/4") && !Cursor(time).sees("the day after")
        || title.last().is_some_and(|word| word.is("the|from|of|about|since|before|after|until|with"))
}

/// "Prepare for Friday", "watch USA Today" and "set the oven at 20" could be either, so the title keeps the words too.
fn may_end_title(title: &[Word], time: &[Word]) -> bool {
    let capital = |word: &Word| word.text.starts_with(char::is_uppercase);
    let one_name = matches!(title, [_, .., last] if capital(last) && last.mark.is_empty() && capital(&time[0]));
    let bare_hour = matches!(time, [at, hour] if at.is("at") && hour.key.parse::<u8>().is_ok());
    !title.is_empty() && (time[0].is("for") || one_name || bare_hour)
}

pub(super) fn due_date(words: &[Word], now: &ZonedDateTime) -> Option<When> {
    let (when, others) = scan(words, now).ok()?;
    (others.is_empty() && when.minutes.is_none() && (when.days.is_some() || when.time().is_some())).then_some(when)
}
