//! What led to each checkpoint.

use std::mem;

use serde::Serialize;

use super::activity::Notes;
use super::history::Span;
use crate::delta::Deltas;
use crate::log::{Document, Image, Record, replay};
use crate::{Activity, Checkpoint, CheckpointId, CheckpointKind, Delta, Error, History, Timestamp};

/// A page of a thread's past, with what happened on the way to each checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// What has happened since the newest checkpoint: a failure, a rejection, or a step that is under way.
    /// It is empty on later pages.
    pub latest: Activity,
    /// Newest first.
    pub moments: Vec<Moment>,
    /// What to pass to [`before`](History::before) for the next page, if there is one.
    pub older: Option<CheckpointId>,
}

/// A checkpoint, and what happened between the one before and it. As JSON, all of it is one object.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Moment {
    /// The checkpoint.
    #[serde(flatten)]
    pub checkpoint: Checkpoint,
    /// How long the thread ran for, which leaves out pauses. Of steps that shared a commit, the first has it all.
    pub duration_ms: u64,
    /// How the root graph's state changed.
    pub changes: Vec<Delta>,
    /// Calls, decisions and errors.
    #[serde(flatten)]
    pub activity: Activity,
}

impl History {
    /// The page with each checkpoint's duration, changes, calls, decisions and errors.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Chat { #[state(append)] lines: Vec<String> }
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::from(Memory::new());
    /// # let graph = StateGraph::<Chat>::new("chat")
    /// #     .add_node("reply", async || Ok(Chat::update().push_lines("I see.")))
    /// #     .add_edge(START, "reply")
    /// #     .compile()?
    /// #     .with_checkpointer(storage.clone());
    /// # graph.thread("chat-1").invoke(Chat::update().push_lines("Hello")).await?;
    /// let page = storage.thread("chat-1").history().limit(20).timeline().await?;
    /// let changes = serde_json::to_string(&page.moments[0].changes)?;
    /// assert_eq!(changes, r#"[{"path":"/lines","op":"append","items":["I see."]}]"#);
    /// # Ok(()) }
    /// ```
    pub async fn timeline(self) -> Result<Timeline, Error> {
        self.thread.named(async { self.replay(self.span().await?) }).await
    }

    fn replay(&self, Span { mut image, entries, after }: Span) -> Result<Timeline, Error> {
        let (mut stretch, mut moments) = (Stretch::default(), Vec::new());
        let mut previous = None;
        for entry in entries {
            let ran = previous.replace(entry.time).filter(|_| image.end.is_none());
            stretch.last_ms = ran.map_or(0, |since| entry.time.since(since).as_millis() as u64);
            stretch.duration_ms += stretch.last_ms;
            for record in replay::records(&entry)? {
                let (id, record) = record?;
                if Some(id) <= after {
                    replay::apply(&mut image, id, record)?;
                    stretch = Stretch::default();
                } else if self.reaches(id)
                    && let Some(kind) = stretch.follow(&mut image, id, entry.time, record)?
                {
                    let checkpoint = replay::describe(id, entry.time, kind, &image);
                    let starts_the_thread = id.entry == 1 && after.is_none() && moments.is_empty();
                    moments.push(mem::take(&mut stretch).end(checkpoint, &image, starts_the_thread)?);
                }
            }
        }
        let older = after.and(moments.first()).map(|oldest| oldest.checkpoint.id);
        moments.reverse();
        let latest = if self.before.is_none() { stretch.notes.activity } else { Activity::default() };
        Ok(Timeline { latest, moments, older })
    }
}

/// The way from one checkpoint to the next.
#[derive(Default)]
struct Stretch {
    duration_ms: u64,
    /// The part of that which came just before the present entry.
    last_ms: u64,
    deltas: Deltas,
    /// The state that the last snapshot took the place of.
    replaced: Document,
    notes: Notes,
}

impl Stretch {
    /// Applies a record, and notes what it does.
    fn follow(
        &mut self,
        image: &mut Image,
        id: CheckpointId,
        time: Timestamp,
        record: Record,
    ) -> Result<Option<CheckpointKind>, Error> {
        self.notes.take(&record, image, time);
        match &record {
            Record::Snapshot(_) => self.replaced = mem::take(&mut image.root.state),
            Record::Branch(_) => {
                let replaced = mem::take(&mut self.replaced);
                self.swap(&replaced, &image.root.state)?;
            }
            Record::Enter { path, frame } if path.is_root() => self.swap(&image.root.state, &frame.state)?,
            // Nothing ran between the crash and this.
            Record::Recover => self.duration_ms -= mem::take(&mut self.last_ms),
            Record::Run(_) | Record::Step(_) | Record::Edit { .. } => {
                image.root.state.watch = Some(mem::take(&mut self.deltas));
            }
            _ => {}
        }
        let kind = replay::apply(image, id, record)?;
        if let Some(deltas) = image.root.state.watch.take() {
            self.deltas = deltas;
        }
        Ok(kind)
    }

    fn swap(&mut self, old: &Document, new: &Document) -> Result<(), Error> {
        self.deltas.0.extend(Deltas::between(old.to_value()?, new.to_value()?).0);
        Ok(())
    }

    fn end(mut self, checkpoint: Checkpoint, image: &Image, starts_the_thread: bool) -> Result<Moment, Error> {
        if starts_the_thread {
            self.deltas.0.clear();
            self.swap(&Document::default(), &image.root.state)?;
        }
        let ran = matches!(checkpoint.kind, CheckpointKind::Step | CheckpointKind::Pause | CheckpointKind::Diversion);
        let duration_ms = if ran { self.duration_ms } else { 0 };
        Ok(Moment { checkpoint, duration_ms, changes: self.deltas.0, activity: self.notes.activity })
    }
}
