//! A change that may or may not have been made, and what a person can say about it.

use throughline::nodes::{Chat, Message, Proposal, names};
use throughline::{Decision, Doubt, Error, Pause, State, Thread};

use crate::text::{Cursor, words};

/// Not a yes or a no, which could be a repeat of the answer that started the change.
#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Done,
    Retry,
    Skip,
}

impl Verdict {
    pub(crate) fn in_message(message: &str) -> Option<Self> {
        let words = words(message);
        let says = |phrases| {
            let mut cursor = Cursor(&words);
            cursor.eat(phrases) && cursor.is_empty() && !message.contains('?')
        };
        let verdicts =
            [("done|it happened", Self::Done), ("retry|try again", Self::Retry), ("skip|skip it", Self::Skip)];
        verdicts.into_iter().find(|(phrases, _)| says(phrases)).map(|(_, verdict)| verdict)
    }
}

/// A tool's step has its action's id as its key.
pub(crate) fn action(doubt: &Doubt, chat: &Chat) -> Option<Proposal> {
    chat.plan.confirmation().actions.into_iter().find(|action| action.id == doubt.key)
}

fn describe(doubt: &Doubt, chat: &Chat) -> String {
    action(doubt, chat).map_or_else(|| doubt.key.clone(), |action| action.description)
}

/// Asks about the first doubt, if there is one.
pub(crate) fn question(pause: &Pause, chat: &Chat) -> Option<String> {
    let doubt = pause.doubts().first()?;
    Some(format!(
        "I cannot tell whether this was done: {}\nThe reason: {}\nPlease check. Then answer \"done\" if it was, \
         \"retry\" to run it again, or \"skip\" to leave it and the rest of that request.",
        describe(doubt, chat),
        doubt.problem.as_deref().unwrap_or("I was interrupted"),
    ))
}

/// Ends the turn where it stands, and returns what both the person and the model are told.
pub(crate) async fn skip(thread: &Thread<Chat>, pause: &Pause, chat: &Chat) -> Result<String, Error> {
    let left = Vec::from_iter(pause.doubts().iter().map(|doubt| describe(doubt, chat))).join("; ");
    let note = format!("I stopped that request, which may be partly done. This may or may not have been done: {left}");
    // Recorded as done, so that a crash before the edit cannot run it again.
    let unknown = |doubt: &Doubt| Decision::happened(&doubt.id, "it is not known whether this was done");
    thread.decide(pause.doubts().iter().map(unknown).collect()).await?;
    let told = Chat::update().extend_messages([Message::assistant(&note)]);
    thread.update_state(told).as_node(names::SYNTHESIZE_RESPONSE).await?;
    Ok(note)
}
