//! One reader's way through a thread's log and its feed. It pulls, so a slow reader costs no memory.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use throughline_core::Status;
use throughline_core::service::{Logged, News, Tail};
use tokio::sync::watch;

use super::feed::{Feed, Interest, Recent};
use super::frames::{Frame, Frames};
use super::{EventId, Modes};
use crate::run::{Place, Run};
use crate::wire::{Dialect, state};
use crate::{ApiError, App, Caller};

/// How soon the log is read again when another process may be writing it, at first and at the most.
const POLL: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(250));

pub(crate) struct Follower {
    app: App,
    caller: Caller,
    thread: String,
    /// The run to follow, or `None` for all of the thread's.
    run: Option<Run>,
    tail: Tail,
    frames: Frames,
    feed: Arc<Feed>,
    _interest: Option<Interest>,
    changes: watch::Receiver<Recent>,
    /// The last of the feed's events to be passed.
    cursor: EventId,
    /// The client has the events up to this one, or else may do without them.
    forgiven: EventId,
    /// The run whose events these are.
    inside: Option<String>,
    /// The feed's head and stops when the log was last read, unless that left more to read.
    asked: Option<(u64, u64)>,
    poll: Duration,
    knows_dialect: bool,
    /// Set once the run has ended, with its error if the log does not show it.
    ended: Option<Option<Value>>,
}

impl Follower {
    /// Follows a run from its start, leaving out the events up to `seen`.
    pub(crate) fn of_run(app: &App, caller: Caller, run: Run, modes: Modes, seen: Option<EventId>) -> Self {
        let from = if let Place::Log(entry) = run.place { entry } else { 1 };
        let from = run.latest.filter(|_| modes.kinds.is_empty()).unwrap_or(from);
        let mut follower = Self::new(app, caller, run.thread.clone(), from, modes, seen);
        follower.frames.begin(EventId::default(), run.id());
        follower.run = Some(run);
        follower
    }

    /// Follows all of a thread's runs, from `seen` or else from after the entry `head`.
    pub(crate) fn of_thread(
        app: &App,
        caller: Caller,
        thread: &str,
        head: u64,
        modes: Modes,
        seen: Option<EventId>,
    ) -> Self {
        let mut follower = Self::new(app, caller, thread.into(), seen.map_or(head + 1, |seen| seen.entry), modes, seen);
        // A step that is under way has sent its tokens since `head`.
        follower.cursor.entry = seen.map_or(head, |seen| seen.entry);
        follower
    }

    fn new(app: &App, caller: Caller, thread: String, from: u64, modes: Modes, seen: Option<EventId>) -> Self {
        let (feed, _interest) = (app.feeds.of(&thread), app.feeds.interest(&thread, &modes));
        let forgiven = seen.unwrap_or(feed.borrow().dropped);
        app.metrics.readers.inc();
        Self {
            app: app.clone(),
            tail: app.storage.thread(thread.clone()).tail(from),
            frames: Frames::new(&thread, modes, seen),
            changes: feed.subscribe(),
            cursor: EventId { entry: from, ..EventId::default() },
            poll: POLL.0,
            caller,
            thread,
            feed,
            _interest,
            forgiven,
            run: None,
            inside: None,
            knows_dialect: false,
            asked: None,
            ended: None,
        }
    }

    pub(crate) fn run(&self) -> Option<&Run> {
        self.run.as_ref().filter(|_| self.ended.is_none())
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Frame>, ApiError> {
        loop {
            if let Some(frame) = self.frames.ready.pop_front() {
                return Ok(Some(frame));
            } else if self.ended.is_some() {
                return Ok(None);
            } else if self.step()? {
                self.poll = POLL.0;
                tokio::task::coop::consume_budget().await;
            } else {
                self.refresh().await?;
            }
        }
    }

    /// Waits for the run's end, and gives the values that it left, or its error.
    pub(crate) async fn outcome(&mut self) -> Result<String, ApiError> {
        while self.next().await?.is_some() {}
        let state = self.tail.state();
        let has_started = self.run.as_ref().is_some_and(|run| run.ticket.entry.is_some());
        if let Some(error) = self.ended.clone().flatten().or_else(|| state::failure(&state).filter(|_| has_started)) {
            return Ok(json!({ "__error__": error }).to_string());
        }
        let interrupts = if has_started { state::interrupts(&state) } else { Vec::new() };
        Ok(state::with_interrupts(self.frames.dialect.text(self.tail.values("")?), &interrupts))
    }

    /// Takes the next happening that is at hand, and says whether there was one.
    fn step(&mut self) -> Result<bool, ApiError> {
        let is_live = self.frames.modes.are_live();
        let (sent, bound, dropped) = {
            let recent = self.changes.borrow_and_update();
            let bound = if recent.running > 0 { recent.head } else { u64::MAX };
            (recent.after(self.cursor).filter(|_| is_live), bound, recent.dropped)
        };
        if is_live && dropped > self.cursor.max(self.forgiven) {
            self.end(Some(
                json!({ "error": "StreamLagged", "message": "this reader fell too far behind: join again" }),
            ));
        } else if let Some(logged) = self.tail.advance(sent.as_ref().map_or(bound, |(id, _)| id.entry))? {
            self.take(&logged)?;
        } else if let Some((id, sent)) = sent.filter(|(id, _)| id.entry <= self.tail.fetched()) {
            self.cursor = id;
            self.feed.send_if_modified(|recent| (recent.read = recent.read.max(id), false).1);
            if self.is_wanted() && self.tail.is_source_of(&sent) {
                self.learn_dialect();
                self.frames.sent(id, &sent, &self.tail)?;
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// The graph is not known until the thread has an entry.
    fn learn_dialect(&mut self) {
        if !std::mem::replace(&mut self.knows_dialect, true) {
            let graph = self.app.graphs.get(self.tail.graph());
            self.frames.dialect = Dialect::new(graph, &self.thread);
        }
    }

    fn is_wanted(&self) -> bool {
        self.run.as_ref().is_none_or(|run| self.inside.as_deref() == Some(run.id()))
    }

    fn take(&mut self, logged: &Logged) -> Result<(), ApiError> {
        let id = EventId { entry: logged.entry, place: logged.position as u64, ..EventId::default() };
        if self.run.is_none() {
            self.inside.clone_from(&logged.was_serving);
        }
        let (was_wanted, is_new) = (self.is_wanted(), self.tail.serving() != self.inside.as_deref());
        self.learn_dialect();
        if is_new {
            let left = std::mem::replace(&mut self.inside, self.tail.serving().map(Into::into));
            if self.run.is_none() {
                left.iter().for_each(|run| self.frames.finish(id, run));
                self.inside.iter().for_each(|run| self.frames.begin(id, run));
            }
            if self.inside.is_some() && self.is_wanted() {
                self.frames.state(id, logged, &self.tail)?;
            }
        }
        if logged.news != News::Tickets && self.is_wanted() {
            self.frames.logged(id, logged, &self.tail)?;
        }
        let Some(run) = &mut self.run else { return Ok(()) };
        let ticket = self.tail.tickets().rfind(|ticket| ticket.key == run.ticket.key);
        // A run that never started was cancelled or refused, perhaps before the first entry that is read.
        run.ticket =
            ticket.filter(|_| run.ticket.closed.is_none() || run.ticket.entry.is_some()).unwrap_or(&run.ticket).clone();
        match run.ticket.closed {
            Some((Status::Failed, _)) if run.ticket.entry.is_none() => {
                self.end(Some(json!({ "error": "RunFailed", "message": "its input could not start the graph" })));
            }
            Some(_) if was_wanted || run.ticket.entry.is_none() => self.end(None),
            // Its entries have been pruned.
            Some(_) if ticket.is_some() => self.frames.state(id, logged, &self.tail).map(|()| self.end(None))?,
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, error: Option<Value>) {
        error.iter().for_each(|error| self.frames.fail(error));
        self.ended = Some(error);
    }

    /// Reads more of the log, once there may be more.
    async fn refresh(&mut self) -> Result<(), ApiError> {
        if let Some(Run { place: Place::Agenda(problem), ticket, .. }) = &self.run {
            if ticket.closed.is_none() {
                return self.await_start().await;
            }
            self.end(problem.as_ref().map(|it| json!({ "error": "RunFailed", "message": it })));
            return Ok(());
        }
        // Its closing may be in no entry yet.
        if self.asked.is_some()
            && self.run.as_ref().is_some_and(|it| it.ticket.closed.is_some() && it.ticket.entry.is_none())
        {
            self.end(None);
            return Ok(());
        }
        let (running, head, stops) = {
            let recent = self.feed.borrow();
            (recent.running > 0, recent.head, recent.stops)
        };
        let (is_behind, is_quiet) = (head > self.tail.fetched(), self.frames.modes.kinds.is_empty());
        let is_due = self.asked.is_none_or(|asked| is_behind && (asked.1 != stops || (asked.0 != head && !is_quiet)));
        if !is_due {
            let pause = if running && (is_quiet || !is_behind) { Duration::from_secs(5) } else { self.poll };
            tokio::select! {
                biased;
                _ = self.changes.changed() => return Ok(()),
                slept = self.app.sleep(pause) => slept?,
            }
            self.poll = (self.poll * 2).min(POLL.1);
        }
        let fetched = self.tail.fetched();
        self.asked = match self.tail.fetch().await.map_err(ApiError::from) {
            // A thread's own stream can be opened before its first run.
            Err(error) if error.is_missing() && self.run.is_none() && self.tail.fetched() == 0 => {
                self.app.thread(&self.caller, &self.thread).await.map(|_| Some((head, stops)))?
            }
            more => (!more?).then_some((head, stops)),
        };
        // The id may have passed to someone else's thread. The tail sees that too, unless this is its first read.
        if (self.run.is_none() || fetched == 0) && self.caller.owner().is_some() && self.tail.fetched() > fetched {
            self.app.thread(&self.caller, &self.thread).await?;
        }
        Ok(())
    }

    async fn await_start(&mut self) -> Result<(), ApiError> {
        self.app.sleep(POLL.1).await?;
        let Some(run) = &mut self.run else { return Ok(()) };
        *run = self.app.run(&self.caller, &self.thread, run.id()).await?;
        if let Place::Log(entry) = run.place {
            self.tail = self.app.storage.thread(self.thread.clone()).tail(entry);
        }
        Ok(())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.app.metrics.readers.dec();
    }
}
