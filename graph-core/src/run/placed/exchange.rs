//! Where runners' reports reach the owners in this process. One query serves all its errands.

use std::collections::HashMap;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::Instant;

use super::message::{self, ANSWERS, Answer, REPORTS, Reply, Report, Request, hex};
use super::{Errand, Host};
use crate::fleet::Link;
use crate::storage::{Fence, RowWrite};
use crate::{Error, Name, Storage, Timestamp};

/// How many tasks this process has on one queue at once. The rest wait here, where they cost the fleet nothing.
const ERRANDS_ON_A_QUEUE: usize = 1_024;
const PAGE: u32 = 256;
/// Rows of this age were left by processes that died.
const ABANDONED_AFTER: Duration = Duration::from_hours(1);

/// One graph's, in one process.
pub(crate) struct Exchange {
    pub(super) id: Fence,
    pub(super) storage: Storage,
    pub(super) link: Arc<dyn Link>,
    pub(super) host: Box<dyn Host>,
    open: Mutex<HashMap<Fence, mpsc::UnboundedSender<Report>>>,
    room: Mutex<HashMap<Name, Arc<Semaphore>>>,
    opened: Arc<Notify>,
    listening: Once,
}

/// An errand's reports. Dropping it withdraws the errand.
pub(super) struct Tray {
    exchange: Arc<Exchange>,
    errand: Fence,
    pub(super) reports: mpsc::UnboundedReceiver<Report>,
    /// Who is at work on it.
    pub(super) runner: Option<Fence>,
    _room: OwnedSemaphorePermit,
}

impl Exchange {
    pub(crate) fn new(storage: Storage, link: Arc<dyn Link>, host: Box<dyn Host>) -> Arc<Self> {
        let (open, room, opened) = Default::default();
        Arc::new(Self { id: Fence::random(), storage, link, host, open, room, opened, listening: Once::new() })
    }

    pub(super) async fn open(self: &Arc<Self>, errand: &Errand) -> Tray {
        let new = || Arc::new(Semaphore::new(ERRANDS_ON_A_QUEUE));
        let room = self.room.lock().entry(errand.queue.clone()).or_insert_with(new).clone();
        let _room = room.acquire_owned().await.expect("the semaphore is never closed");
        let (sender, reports) = mpsc::unbounded_channel();
        self.open.lock().insert(errand.id, sender);
        self.listening.call_once(|| _ = tokio::spawn(Self::listen(Arc::downgrade(self), self.opened.clone())));
        self.opened.notify_one();
        Tray { exchange: self.clone(), errand: errand.id, reports, runner: None, _room }
    }

    /// Goes on with no errand open, to turn away runners who come late.
    async fn listen(this: Weak<Self>, opened: Arc<Notify>) {
        let mut active = Instant::now();
        while let Some(exchange) = this.upgrade() {
            match exchange.deliver().await {
                Ok(0) => {}
                Ok(_) => active = Instant::now(),
                Err(error) => tracing::warn!(%error, "could not read the reports of placed tasks"),
            }
            let longest = Duration::from_millis(if exchange.open.lock().is_empty() { 1_000 } else { 50 });
            drop(exchange);
            let pause = (active.elapsed() / 8).clamp(Duration::from_millis(2), longest);
            if tokio::time::timeout(pause, opened.notified()).await.is_ok() {
                active = Instant::now();
            }
        }
    }

    async fn deliver(self: &Arc<Self>) -> Result<usize, Error> {
        let space = self.storage.space(REPORTS);
        let rows = space.cursor(&hex(self.id)).page(PAGE).await?;
        let (count, removals) = (rows.len(), rows.iter().map(|(key, _)| (key.clone(), RowWrite::Remove)).collect());
        for (key, body) in rows {
            match message::read::<Report>(&self.storage, &key, body) {
                Ok(report) => self.route(report),
                Err(error) => tracing::warn!(%error, "a placed task's report cannot be read"),
            }
        }
        space.write(removals).await.map(|()| count)
    }

    fn route(self: &Arc<Self>, report: Report) {
        match self.open.lock().get(&report.errand) {
            Some(tray) => _ = tray.send(report),
            None => self.turn_away(&report),
        }
    }

    pub(super) fn turn_away(&self, report: &Report) {
        if !matches!(report.request, Request::End(_)) {
            self.withdraw(report.runner);
        }
    }

    /// Tells a runner to stop. One that misses this is turned away at its next report.
    pub(super) fn withdraw(&self, runner: Fence) {
        let (storage, answer) = (self.storage.clone(), Answer { number: 0, reply: Reply::Withdrawn });
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { message::put(&storage, ANSWERS, &hex(runner), &answer).await });
        }
    }

    /// Removes the messages whose readers have died.
    pub(crate) async fn sweep(&self) -> Result<(), Error> {
        let is_old = |time| Timestamp::now().since(time) > ABANDONED_AFTER;
        for space in [REPORTS, ANSWERS].map(|name| self.storage.space(name)) {
            let mut cursor = space.cursor("");
            while let rows = cursor.page(PAGE).await?
                && !rows.is_empty()
            {
                let old = rows.into_iter().filter_map(|(key, body)| {
                    is_old(message::page(&self.storage, &key, body).ok()?.time).then_some((key, RowWrite::Remove))
                });
                space.write(old.collect()).await?;
            }
        }
        Ok(())
    }
}

impl Drop for Tray {
    fn drop(&mut self) {
        self.exchange.open.lock().remove(&self.errand);
        self.runner.into_iter().for_each(|runner| self.exchange.withdraw(runner));
        while let Ok(report) = self.reports.try_recv() {
            self.exchange.turn_away(&report);
        }
    }
}
