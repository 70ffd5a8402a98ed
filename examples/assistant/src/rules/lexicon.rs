//! The words that the grammar knows. Each list is of phrases, separated by `|`, in lower case without apostrophes.

use super::intent::{Kind, Pick};
use crate::text::{Cursor, Word};
use crate::tools::tasks::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verb {
    Show,
    Read,
    Add,
    Schedule,
    Meet,
    Remind,
    Delete,
    Complete,
    Reopen,
    /// Complete or reopen, as the rest of the clause says.
    Mark,
    Move,
    /// "Make it 3pm", which has no "to".
    Retime,
    Rename,
    /// Known to be beyond the tools.
    Send,
}

/// Where two rows start alike, the longer phrase comes first.
pub(super) const VERBS: [(&str, Verb); 14] = [
    ("remind me", Verb::Remind),
    ("rename|retitle|change the title of|change the name of", Verb::Rename),
    ("delete|remove|cancel|drop|erase|clear|scrap|trash|discard|unschedule|call off|get rid of", Verb::Delete),
    (
        "complete|finish|close|tick off|check off|check it off|cross off|cross out|i finished|ive finished|\
         i have finished|i completed|ive completed|i have completed|im done with|i am done with",
        Verb::Complete,
    ),
    ("reopen|re-open|uncomplete|uncheck|unmark", Verb::Reopen),
    ("schedule|book|set up|setup|arrange|plan|organize|organise|block|block out|block off|pencil in", Verb::Schedule),
    ("mark|set|flag|tick|cross", Verb::Mark),
    ("make it|make that|make my|make the", Verb::Retime),
    ("add|create|put|make|insert|note down|jot down", Verb::Add),
    ("meet|meet with|meet up with", Verb::Meet),
    ("move|reschedule|postpone|push|push back|shift|change|update", Verb::Move),
    ("read|read out|open", Verb::Read),
    ("send|reply|forward|compose|write|draft|invite|archive", Verb::Send),
    (
        "show|list|list out|display|view|see|check|get|give|tell|find|search|look up|look for|look at|pull up|bring up|what|\
         whats|when|which|who|any|anything|do i|did i get|did i receive|have i|am i|is there|are there|how many|\
         how does|how is|how busy",
        Verb::Show,
    ),
];

pub(super) const OPENERS: &str = "please|pls|kindly|can you|could you|would you|will you|can i|could i|can we|let|lets|\
    let me|i want to|i want you to|i need to|i need you to|id like to|id like you to|i would like to|help me|\
    go ahead and|hey|hi|hello|good morning|good afternoon|good evening|assistant|ok|okay|no|now|then|also|and|just|actually|instead|finally|after that|so";
const CLOSERS: &str = "please|pls|thanks|thank you|for me|instead|too|as well";
pub(super) const JOINERS: &str = "and|then|plus|&|as well as|along with";

const ARTICLES: &str = "a|an|another|the|my|our|me|us";
pub(super) const DETERMINERS: &str = "a|an|another|the|my|our|me|all|any|every";
pub(super) const NAMING: &str = "called|named|titled|entitled";
/// Each ends the head of an object: what follows is a name or a title, and is taken as typed.
pub(super) const MARKERS: &str = "with|about|from|to|called|named|titled|entitled|regarding|mentioning|containing";

pub(super) const ONE_THING: &str = "it|that|this|that one|this one|that task|this task|that event|this event|\
    that meeting|this meeting|that email|this email";
pub(super) const SEVERAL_THINGS: &str = "them|those|these|both|them all|all of them|both of them|all of those";

pub(super) const ONE_TASK: &str = "task|todo|to-do|to do|reminder|todo item|to-do item";
/// A noun, its kind, and whether it stands for many.
pub(super) const NOUNS: [(&str, (Kind, bool)); 6] = [
    ("tasks|todos|to-dos|to dos|reminders|task list|todo list|to-do list|to do list", (Kind::Task, true)),
    (ONE_TASK, (Kind::Task, false)),
    ("calendar|calender|schedule|agenda|diary|events|meetings|appointments|plans", (Kind::Event, true)),
    ("event|meeting|appointment|appt", (Kind::Event, false)),
    ("emails|e-mails|mails|inbox|mailbox|messages", (Kind::Mail, true)),
    ("email|e-mail|mail|message", (Kind::Mail, false)),
];
/// They suggest an event, and stay among the words to search for.
pub(super) const OCCASIONS: &str = "lunch|dinner|breakfast|brunch|coffee|drinks|call|chat|interview|standup|stand-up|\
    review|sync|catch-up|catchup|session|party|1:1|1-1|1-on-1|one-on-one|workshop|demo";
pub(super) const EVENING_OCCASIONS: &str = "dinner|supper|drinks|party";

/// Words that carry nothing in the head of an object.
pub(super) const FILLERS: &str = "a|an|the|my|our|me|i|we|of|for|on|in|at|is|are|was|were|do|does|did|have|has|got|\
    get|there|any|anything|something|what|whats|which|that|one|ones|items|item|list|up|coming|upcoming|scheduled|\
    planned|booked|going|happening|doing|look|looks|looking|like|current|currently|left|still|need|due|received|\
    recent|time|now|right|free|busy|available|day|meet|you|whether|if";
/// Words that carry nothing even in a name or a title.
pub(super) const LINKS: &str = "a|an|the|my|and|&|with|about|from|to|called|named|titled|entitled|regarding";
pub(super) const AFTERTHOUGHTS: &str = "scheduled|planned|booked|coming up|do i have|are there";

pub(super) const PICKS: [(&str, Pick); 15] = [
    ("all|every|each|both|everything", Pick::All),
    ("oldest|earliest", Pick::Oldest),
    ("newest|latest|most recent", Pick::Newest),
    ("next", Pick::Next),
    ("last|final", Pick::Last),
    ("first|1st", Pick::Nth(0)),
    ("second|2nd", Pick::Nth(1)),
    ("third|3rd", Pick::Nth(2)),
    ("fourth|4th", Pick::Nth(3)),
    ("fifth|5th", Pick::Nth(4)),
    ("sixth|6th", Pick::Nth(5)),
    ("seventh|7th", Pick::Nth(6)),
    ("eighth|8th", Pick::Nth(7)),
    ("ninth|9th", Pick::Nth(8)),
    ("tenth|10th", Pick::Nth(9)),
];

pub(super) const UNDONE: &str = "open|incomplete|uncompleted|unfinished|undone|pending|outstanding|remaining|active|\
    not done|not complete|not completed|not finished|unread|new|i havent read|i have not read";
pub(super) const DONE: &str = "done|complete|completed|finished|closed";
pub(super) const STATUSES: [(&str, Status); 2] = [(UNDONE, Status::Open), (DONE, Status::Done)];

/// Takes every leading and trailing courtesy.
pub(super) fn without_courtesies(words: &[Word]) -> &[Word] {
    let mut cursor = Cursor(words);
    while cursor.eat(OPENERS) {}
    without_closers(cursor.0)
}

/// The thanks in "a task to say thanks" are no courtesy.
pub(super) fn without_closers(mut words: &[Word]) -> &[Word] {
    let mut cursor = Cursor(words);
    while cursor.eat_last(CLOSERS) && !cursor.0.last().is_some_and(|word| word.is("say|send|give|write|of|a|to")) {
        words = cursor.0;
    }
    words
}

/// Takes the articles before a noun. "New" is one in "a new task", but not in "a New Year party".
pub(super) fn skip_articles(cursor: &mut Cursor) {
    while cursor.0.len() > 1 && cursor.eat(ARTICLES) {}
    cursor.attempt(|cursor| (cursor.eat("new") && { *cursor }.choose(&NOUNS).is_some()).then_some(()));
}

/// The words before the first marker, and those from it on. The "to" of "to do" marks nothing.
pub(super) fn split_head(words: &[Word]) -> (&[Word], &[Word]) {
    let marks = |at: &usize| {
        let after_task = *at > 0 && words[at - 1].is("task|reminder");
        words[*at].is(MARKERS) && (after_task || !Cursor(&words[*at..]).sees("to do|to dos"))
    };
    words.split_at((0..words.len()).find(marks).unwrap_or(words.len()))
}

/// The kinds of the nouns among `words`, in order.
pub(super) fn nouns(words: &[Word]) -> impl Iterator<Item = Kind> {
    (0..words.len()).filter_map(|at| Cursor(&words[at..]).choose(&NOUNS)).map(|(kind, _)| kind)
}

/// Takes out a phrase such as "to my calendar", and gives the kind of thing that is kept there.
pub(super) fn take_container(words: &[Word]) -> (Option<Kind>, Vec<Word>) {
    let found = (0..words.len()).find_map(|at| {
        let mut cursor = Cursor(&words[at..]);
        cursor.expect("to|on|in|into|onto|from|off|off of")?;
        let owned = cursor.eat("my|the|our");
        let (kind, many) = cursor.choose(&NOUNS).or_else(|| cursor.eat("list").then_some((Kind::Task, true)))?;
        (many && (owned || cursor.is_empty())).then(|| (Some(kind), [&words[..at], cursor.0].concat()))
    });
    found.unwrap_or_else(|| (None, words.to_vec()))
}

/// A position in a list, as in "2", "#2" or "number 2", counted from zero.
pub(super) fn position(cursor: &mut Cursor) -> Option<usize> {
    cursor.attempt(|cursor| {
        cursor.eat("number|option|no");
        cursor.word(|key| {
            key.trim_start_matches('#').parse::<usize>().ok().filter(|number| *number <= 100)?.checked_sub(1)
        })
    })
}
