//! What a service needs of a thread, without its graph's code.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use crate::log::{Book, Mail};
use crate::service::Ticket;
use crate::storage::Loaded;
use crate::stored::view::{status, view};
use crate::stored::{Fold, Known, Present};
use crate::{Checkpoint, CheckpointId, Error, ErrorKind, Storage, StoredThread, ThreadState};

/// A thread with its [`Ticket`]s, counting the input and metadata that are still in its inbox.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// The thread, apart from its [`values`](Self::values).
    pub state: ThreadState<()>,
    /// The name of its graph.
    pub graph: String,
    /// The last entry of its log.
    pub entry: u64,
    /// Whether it will go on by itself: it is running, due or asleep, or its queued input can start.
    pub busy: bool,
    /// How many signals no task has received yet.
    pub signals: usize,
    fold: Arc<Fold>,
}

impl Survey {
    /// Its state, as JSON.
    pub fn values(&self) -> Result<Box<RawValue>, Error> {
        self.fold.image.root.state.to_raw()
    }

    /// Its tickets, oldest first.
    pub fn tickets(&self) -> impl DoubleEndedIterator<Item = &Ticket> {
        self.fold.image.tickets.iter().map(|ticket| &**ticket)
    }

    /// The latest entry that is known to be of this ticket's call. A [`tail`](StoredThread::tail) from there sees it end.
    pub fn last_entry_of(&self, ticket: &Ticket) -> Option<u64> {
        let closed = self.fold.closed.as_ref().filter(|(key, _)| *key == ticket.key).map(|(_, entry)| *entry);
        let is_served = self.fold.image.serving.as_ref() == Some(&ticket.key);
        ticket.entry.max(ticket.entry.and(if is_served { Some(self.entry) } else { closed }))
    }

    /// Its newest checkpoint and the id of the one before, if it was read from before both. If not, its
    /// [`history`](StoredThread::history) tells.
    ///
    /// A prune changes no head, so a cache does not see it: ask whether the thread [has kept](StoredThread::has_kept) them.
    pub fn checkpoint(&self) -> Option<(&Checkpoint, CheckpointId)> {
        self.fold.checkpoint.as_ref().zip(self.fold.previous)
    }
}

impl Storage {
    /// What `read` makes of the [survey](StoredThread::survey) of each thread, in order. Small threads share a read of
    /// the store, so pass some dozens at a time.
    pub async fn survey_each<T>(&self, threads: &[String], read: impl Fn(Survey) -> T) -> Vec<Result<T, Error>> {
        // Each thread's own load tells of any failure.
        let mut loaded: HashMap<_, _> = self.checkpointer().load_some(threads).await.into_iter().flatten().collect();
        let mut results: Vec<Result<T, Error>> = Vec::new();
        for id in threads {
            results.push(match results.last() {
                // The next would wait as long for a store that is out of reach.
                Some(Err(error)) if error.kind() == ErrorKind::Storage => Err(error.clone()),
                _ => self.thread(id).survey_from(loaded.remove(id)).await.map(&read),
            });
        }
        results
    }
}

impl StoredThread {
    /// Reads the thread as it stands, with its tickets.
    pub async fn survey(&self) -> Result<Survey, Error> {
        self.survey_from(None).await
    }

    async fn survey_from(&self, loaded: Option<Loaded>) -> Result<Survey, Error> {
        self.named(async {
            let mut present = match loaded {
                Some(loaded) => self.present_in(loaded)?,
                None => self.existing().await?,
            };
            let mut signals = 0;
            if present.has_mail {
                // In this order, a letter that the owner takes meanwhile is in the log.
                let letters = self.storage()?.letters(&self.id).await?;
                present = self.existing().await?;
                let mut mail = Vec::new();
                for (_, letter) in letters {
                    let message = letter.message()?;
                    signals += usize::from(matches!(message, Mail::Signal { .. }));
                    let is_settled = match &message {
                        Mail::Revoke(key) => present.known.fold.image.serving.as_ref() != Some(key),
                        other => matches!(other, Mail::Input(_) | Mail::Metadata(_) | Mail::Discard(_)),
                    };
                    mail.extend(is_settled.then_some((message, letter.time)));
                }
                if !mail.is_empty() {
                    let image = &mut Arc::make_mut(&mut present.known.fold).image;
                    let mut book = Book::unstored(std::mem::take(image));
                    book.take_mail(mail)?;
                    *image = book.into_image();
                }
            }
            let Present { known: Known { fold, head, .. }, held, .. } = present;
            let image = &fold.image;
            Ok(Survey {
                state: view(image, (), status(image, held)),
                graph: image.root.graph.to_string(),
                entry: head.sequence,
                busy: !image.is_at_rest() || image.takes_queue(),
                signals: signals + image.signals.values().map(|unread| unread.len()).sum::<usize>(),
                fold,
            })
        })
        .await
    }
}
