//! What others put in a thread's inbox, and how its owner moves that into the log.

use serde::{Deserialize, Serialize};

use super::{Book, Cancel, End, Path, Queued, Record};
use crate::json::Json;
use crate::storage::Fence;
use crate::{Error, PauseId, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Mail {
    /// It names the run, so that one which arrives late cannot stop the next.
    Cancel {
        run: u64,
    },
    /// It names the owner, since any pause or stop has done what it asks.
    Drain(Fence),
    Signal {
        name: String,
        value: Json,
    },
    Publication {
        name: String,
        waits: Vec<PauseId>,
        value: Json,
    },
    Input(Box<Queued>),
}

/// What a piece of mail asks of a run that is under way.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Demand {
    Stop,
    Divert,
    Drain(Fence),
}

impl Book {
    /// Records mail that was posted at `posted`. Every kind writes a record, since the entry is what consumes it.
    pub(crate) fn take_mail(&mut self, mail: Mail, posted: Timestamp) -> Result<Option<Demand>, Error> {
        let mut demand = None;
        let record = match mail {
            Mail::Cancel { run } if run == self.image().run && self.can_cancel() => return self.cancel().map(Some),
            Mail::Cancel { .. } => Record::Ignore("a cancel of a run that had stopped".into()),
            Mail::Drain(fence) => {
                demand = Some(Demand::Drain(fence));
                Record::Ignore("a drain".into())
            }
            Mail::Input(queued) if self.image().has_key(&queued.key) => Record::Ignore("a repeated input".into()),
            Mail::Input(queued) => Record::Queue(queued),
            Mail::Signal { name, value } => Record::Signal { name, value },
            Mail::Publication { name, waits, value } => Record::Publication { name, waits, value },
        };
        // Whether a message beat a deadline depends on when it was sent, not on when someone came to read it.
        self.expire(posted)?;
        self.write(record).map(|()| demand)
    }

    pub(crate) fn can_cancel(&self) -> bool {
        !self.image().is_finished() && !matches!(self.image().end, Some(End::Cancelled))
    }

    pub(crate) fn cancel(&mut self) -> Result<Demand, Error> {
        let image = self.image();
        if image.cancel != Cancel::Stops {
            let failed = matches!(image.end, Some(End::Failed(_)));
            self.write(Record::Cancel)?;
            return if failed { self.write(Record::End(End::Stopped)) } else { Ok(()) }.map(|()| Demand::Divert);
        }
        let idle = image.end.is_some() && !image.has_doubt(&Path::ROOT);
        self.write(if idle { Record::End(End::Cancelled) } else { Record::Ignore("a cancel".into()) })?;
        Ok(Demand::Stop)
    }

    /// Passes the deadlines up to `now`, if there are any.
    pub(crate) fn expire(&mut self, now: Timestamp) -> Result<(), Error> {
        if self.image().next_deadline().is_some_and(|deadline| deadline <= now) {
            self.write(Record::Expire(now))
        } else {
            Ok(())
        }
    }
}
