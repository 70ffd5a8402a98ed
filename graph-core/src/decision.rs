//! What a person says to a paused thread.

use std::sync::Arc;

use serde::Serialize;

use crate::error::error;
use crate::json::Json;
use crate::log::{Book, Path, Record, Ruling, Target, Verdict};
use crate::{Error, PauseId, Timestamp, Update};

/// One or more decisions, to pass to [`Thread::resume`](crate::Thread::resume).
///
/// Each names a pause, or one gate, question or doubt in it. They take effect together or not at all: an id that is
/// stale, expired, decided already or unknown is an error of that kind, and nothing changes.
#[derive(Clone, Default)]
#[must_use = "a decision does nothing until it is passed to `resume`"]
pub struct Decision {
    parts: Vec<Part>,
}

type Edit = Arc<dyn Fn(&mut Book, &Path) -> Result<(), Error> + Send + Sync>;

#[derive(Clone)]
struct Part {
    id: PauseId,
    target: Target,
    verdict: Result<Verdict, Error>,
    edit: Option<Edit>,
    by: Option<String>,
}

impl Decision {
    fn new(id: impl AsRef<str>, target: Target, verdict: Result<Verdict, Error>) -> Self {
        Self { parts: vec![Part { id: id.as_ref().to_owned().into(), target, verdict, edit: None, by: None }] }
    }

    /// Lets the gated work start.
    pub fn approve(id: impl AsRef<str>) -> Self {
        Self::new(id, Target::Gate, Ok(Verdict::Approve))
    }

    /// Applies `edit` to the state of the gate's graph, and lets the gated work start on the result.
    ///
    /// Like any edit, it voids the run's other approvals. A gate that only the edited state sets off pauses anew.
    pub fn approve_with<U: Update>(id: impl AsRef<str>, edit: U) -> Self {
        let mut decision = Self::approve(id);
        decision.parts[0].edit = Some(Arc::new(move |book, path| book.edit(path, edit.clone())));
        decision
    }

    /// Drops the pending work. The run goes to the gate's `on_reject` node, or else ends as rejected.
    pub fn reject(id: impl AsRef<str>, reason: impl Into<String>) -> Self {
        Self::new(id, Target::Gate, Ok(Verdict::Reject(reason.into())))
    }

    /// Answers a question. An answer of the wrong type leaves it open, with its `problem` set.
    pub fn answer(id: impl AsRef<str>, answer: impl Serialize) -> Self {
        Self::new(id, Target::Question, Json::encode(&answer).map(Verdict::Answer))
    }

    /// Says that a step in doubt took effect, and gives the value that it would have returned.
    pub fn happened(id: impl AsRef<str>, value: impl Serialize) -> Self {
        Self::new(id, Target::Doubt, Json::encode(&value).map(Verdict::Happened))
    }

    /// Says that a step in doubt had no effect, so that it runs again.
    pub fn did_not_happen(id: impl AsRef<str>) -> Self {
        Self::new(id, Target::Doubt, Ok(Verdict::DidNotHappen))
    }

    /// Records who made the decisions so far.
    pub fn by(mut self, who: impl Into<String>) -> Self {
        let who = who.into();
        self.parts.iter_mut().for_each(|part| _ = part.by.get_or_insert_with(|| who.clone()));
        self
    }

    /// Adds another decision. `collect` does the same for many.
    pub fn and(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        self
    }

    pub(crate) fn has_edit(&self) -> bool {
        self.parts.iter().any(|part| part.edit.is_some())
    }

    /// Checks the decisions against the thread and writes them. After an error the book must be thrown away.
    pub(crate) fn record(self, book: &mut Book) -> Result<(), Error> {
        if self.parts.is_empty() {
            return Err(error!(InvalidInput, "there is no decision to resume with"));
        }
        let at = Timestamp::now();
        let resolved = book.image().resolve(self.parts.iter().map(|part| (&part.id, part.target)), at)?;
        // Edits void approvals, so they go before those that come with them.
        for (part, (_, paths)) in self.parts.iter().zip(&resolved) {
            match (&part.edit, paths.as_slice()) {
                (None, _) => {}
                (Some(edit), [path]) => edit(book, path)?,
                (Some(_), _) => return Err(error!(InvalidInput, "several graphs wait: edit one by its gate's id")),
            }
        }
        let mut rejects = false;
        for (Part { verdict, by, .. }, (named, paths)) in self.parts.into_iter().zip(resolved) {
            let verdict = verdict?;
            rejects |= matches!(verdict, Verdict::Reject(_));
            for path in paths {
                book.write(Record::Decision(Ruling { path, named, verdict: verdict.clone(), by: by.clone(), at }))?;
            }
        }
        if rejects { book.image().refuse_doubt() } else { Ok(()) }
    }
}

impl FromIterator<Decision> for Decision {
    fn from_iter<I: IntoIterator<Item = Decision>>(decisions: I) -> Self {
        decisions.into_iter().fold(Self::default(), Self::and)
    }
}

impl std::fmt::Debug for Decision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.parts.iter().map(|part| (&part.id, &part.verdict))).finish()
    }
}
