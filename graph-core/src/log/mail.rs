//! What others put in a thread's inbox, and how its owner moves that into the log.

use serde::{Deserialize, Serialize};

use super::{Book, Cancel, End, Image, Path, Queued, Record};
use crate::json::Json;
use crate::storage::Fence;
use crate::{Error, Metadata, PauseId, Status, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Mail {
    /// It names the run, so that one which arrives late cannot stop the next.
    Cancel {
        run: u64,
    },
    /// A cancel for the sake of new input, which leaves alone a run that is being cancelled or is cleaning up.
    Interrupt {
        run: u64,
    },
    /// It names the owner, since any pause or stop has done what it asks.
    Drain(Fence),
    /// `key` is a digest of the sender's key, or random. It catches a post that is repeated after a lost reply.
    Signal {
        name: String,
        key: u64,
        value: Json,
    },
    Publication {
        name: String,
        waits: Vec<PauseId>,
        value: Json,
    },
    Input(Box<Queued>),
    /// A cancel of the call that has this ticket.
    Revoke(String),
    Discard(String),
    Metadata(Metadata),
}

/// What mail asks of a run that is under way.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Demand {
    Cancel(Cancel),
    Drain(Fence),
}

impl Book {
    /// Records mail, each piece with the time it was posted. Each writes a record, since the entry is what consumes it.
    pub(crate) fn take_mail(&mut self, mail: Vec<(Mail, Timestamp)>) -> Result<Vec<Demand>, Error> {
        let (mut demands, mut deadline) = (Vec::new(), self.image().next_deadline());
        for (mail, posted) in mail {
            // Whether a message beat a deadline depends on when it was sent, not on when someone came to read it.
            if deadline.is_some_and(|deadline| deadline <= posted) {
                self.expire(posted)?;
                deadline = self.image().next_deadline();
            }
            let image = self.image();
            let mail = match mail {
                Mail::Revoke(key) if image.serving.as_ref() == Some(&key) => Mail::Cancel { run: image.run },
                mail => mail,
            };
            let record = match mail {
                Mail::Revoke(key) if image.ticket(&key).is_some_and(|ticket| ticket.closed.is_none()) => {
                    Record::Close { key, status: Status::Cancelled, at: posted }
                }
                Mail::Revoke(_) => Record::Ignore("a cancel of a call that had ended".into()),
                Mail::Discard(key) => Record::Discard(key),
                Mail::Metadata(metadata) => Record::Metadata(metadata),
                Mail::Interrupt { .. } if image.root.diverted || image.cancel.is_some() => {
                    Record::Ignore("an interrupt".into())
                }
                Mail::Cancel { run } | Mail::Interrupt { run } => {
                    match image.cancel_would().filter(|_| run == image.run) {
                        Some(cancel) => {
                            demands.push(Demand::Cancel(cancel));
                            Record::Cancel(cancel)
                        }
                        None => Record::Ignore("a cancel of a run that had stopped".into()),
                    }
                }
                Mail::Drain(fence) => {
                    demands.push(Demand::Drain(fence));
                    Record::Ignore("a drain".into())
                }
                Mail::Input(queued) if image.has_key(&queued.key) => Record::Ignore("a repeated input".into()),
                Mail::Input(queued) => Record::Queue(queued),
                Mail::Signal { key, .. } if image.signalled.contains(&key) => {
                    Record::Ignore("a repeated signal".into())
                }
                Mail::Signal { name, key, value } => Record::Signal { name, key, value },
                Mail::Publication { name, waits, value } => Record::Publication { name, waits, value },
            };
            self.write(record)?;
        }
        Ok(demands)
    }

    /// Passes the deadlines up to `now`, if there are any.
    pub(crate) fn expire(&mut self, now: Timestamp) -> Result<(), Error> {
        let passed = self.image().next_deadline().is_some_and(|deadline| deadline <= now);
        if passed { self.write(Record::Expire(now)) } else { Ok(()) }
    }
}

impl Image {
    /// Whether the run may not simply be dropped, because its graph cleans up after a cancel.
    pub(crate) fn must_clean_up(&self) -> bool {
        (self.routes_cancel || self.root.diverted) && !self.is_finished() && !self.is_blocked()
    }

    /// Whether a subgraph beneath `path` has gone to its own clean-up, and has not finished.
    pub(crate) fn cleans_up_beneath(&self, path: &Path) -> bool {
        self.children.range(path.beneath()).any(|(_, frame)| frame.diverted && !frame.tasks.is_empty())
    }

    /// Whether `path` is part of a subgraph's clean-up, which its callers' cancels and deadlines wait for.
    pub(crate) fn cleans_up_around(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.children.get(&path).is_some_and(|frame| frame.diverted))
    }

    /// What a cancel would do now, if anything.
    pub(crate) fn cancel_would(&self) -> Option<Cancel> {
        match (&self.end, self.routes_cancel) {
            (Some(End::Cancelled), false) => None,
            (Some(end), _) if end.is_final() || self.is_blocked() => None,
            (_, false) => Some(Cancel::Stop),
            (Some(End::Failed(_) | End::Cancelled), true) => Some(Cancel::DivertNow),
            // A second cancel is for a step that hangs.
            (None, true) if self.cancel.is_some() => Some(Cancel::DivertNow),
            (Some(End::Paused), true) if self.cleans_up_beneath(&Path::ROOT) && self.cancel.is_some() => {
                Some(Cancel::DivertNow)
            }
            (_, true) => Some(Cancel::Divert),
        }
    }
}
