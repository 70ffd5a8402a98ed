//! A runner's requests of the thread's owner.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::Errand;
use super::message::{self, ANSWERS, Answer, Brief, Ended, Piece, REPORTS, Reply, Report, Request, Streamed, hex};
use crate::error::error;
use crate::json::Json;
use crate::log::{Document, Page};
use crate::service::{Notice, Observer, Payload, Sent};
use crate::storage::Alerts;
use crate::storage::{Append, Entry, Fence};
use crate::{Error, Name, Storage, Usage};

/// How often what a task streams is sent on, and how much can wait for that.
const TICK: Duration = Duration::from_millis(200);
const STREAMED: usize = 4_096;
/// How long an owner that still holds the thread may leave a report unanswered.
const PATIENCE: Duration = Duration::from_secs(60);

type Queued = (Request, oneshot::Sender<Reply>);

#[derive(Clone)]
pub(crate) struct Uplink {
    pub(crate) queue: Name,
    /// Whether the owner has budgets to ask.
    pub(crate) is_limited: bool,
    requests: mpsc::UnboundedSender<Queued>,
    streamed: mpsc::Sender<Streamed>,
}

impl Uplink {
    /// The request is queued at once, so it is made in its turn even if nobody waits for the reply.
    fn ask(&self, request: Request) -> impl Future<Output = Result<Reply, Error>> + use<> {
        let (sender, reply) = oneshot::channel();
        _ = self.requests.send((request, sender));
        async {
            match reply.await {
                Ok(Reply::Refused(failure)) => Err(failure.into()),
                reply => reply.map_err(|_| withdrawn()),
            }
        }
    }

    pub(super) async fn brief(&self) -> Result<Brief, Error> {
        if let Reply::Brief(brief) = self.ask(Request::Brief).await? { Ok(*brief) } else { Err(withdrawn()) }
    }

    pub(super) async fn state(&self) -> Result<Document, Error> {
        if let Reply::State(state) = self.ask(Request::State).await? { Ok(state) } else { Err(withdrawn()) }
    }

    /// Returns once the owner has the append's records on disk.
    pub(crate) async fn append(&self, append: &Append, storage: &Storage, alerts: &Alerts) -> Result<(), Error> {
        let entry = Entry { sequence: append.head().sequence, body: append.body.clone() };
        let records = Page::open(entry, &append.thread, &storage.cipher)?.records()?.collect::<Result<_, _>>()?;
        if let Reply::Stop = self.ask(Request::Commit(records)).await? {
            alerts.raise(|alerts| &alerts.hand_over);
        }
        Ok(())
    }

    pub(crate) async fn permit(&self, call: Usage, unpriced: Option<&str>) -> Result<(), Error> {
        self.ask(Request::Permit(call, unpriced.map(Into::into))).await.map(drop)
    }

    pub(crate) fn give_back(&self, call: Usage) {
        drop(self.ask(Request::GiveBack(call)));
    }

    pub(super) fn end(&self, ended: Ended) {
        drop(self.ask(Request::End(ended)));
    }
}

fn withdrawn() -> Error {
    error!(LeaseLost, "the thread's owner has withdrawn this task")
}

impl Observer for Uplink {
    fn notice<'a>(&'a self, _: &'a str, _: u64, notice: Notice) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let Notice::Sent(Sent { subgraph, node, task, payload, .. }) = notice else { return };
            let piece = match payload {
                Payload::Token(text) => Piece::Token(text),
                Payload::TokensRetracted => Piece::TokensRetracted,
                Payload::Custom(value) => match Json::encode(&value) {
                    Ok(value) => Piece::Custom(value),
                    Err(error) => return tracing::warn!(%error, "a placed task's event was dropped"),
                },
            };
            _ = self.streamed.send(Streamed { subgraph, node, task: task.as_str().into(), piece }).await;
        })
    }
}

/// Carries an uplink's requests, one at a time.
pub(super) struct Wire {
    storage: Storage,
    errand: Errand,
    runner: Fence,
    requests: mpsc::UnboundedReceiver<Queued>,
    streamed: mpsc::Receiver<Streamed>,
    number: u64,
    /// When the owner was last known to hold the thread.
    checked: Option<Instant>,
}

impl Wire {
    pub(super) fn new(storage: Storage, errand: Errand) -> (Uplink, Self) {
        let (requests, streamed) = (mpsc::unbounded_channel(), mpsc::channel(STREAMED));
        let uplink =
            Uplink { queue: errand.queue.clone(), is_limited: false, requests: requests.0, streamed: streamed.0 };
        let (runner, requests, streamed) = (Fence::random(), requests.1, streamed.1);
        (uplink, Self { storage, errand, runner, requests, streamed, number: 0, checked: None })
    }

    fn lease(&self) -> Duration {
        self.storage.heartbeat().lease
    }

    fn is_time_to_check(&self) -> bool {
        self.checked.is_none_or(|checked| checked.elapsed() > (self.lease() / 4).min(Duration::from_secs(1)))
    }

    /// Fails with `LeaseLost` once the owner no longer holds the thread.
    pub(super) async fn check_owner(&mut self) -> Result<(), Error> {
        let row = self.storage.call(|store| store.load(&self.errand.thread, Some(0))).await?;
        self.checked = Some(Instant::now());
        row.filter(|row| row.held && row.head.fence == self.errand.owner).map(drop).ok_or_else(withdrawn)
    }

    /// Returns once the task's end has been sent, or with `LeaseLost` if the task is no longer this runner's.
    pub(super) async fn run(mut self) -> Result<(), Error> {
        let ran = self.carry().await;
        if ran.is_err() {
            let (reports, answers) = (self.storage.space(REPORTS), self.storage.space(ANSWERS));
            let (report, answer) = (self.report_key(), hex(self.runner));
            tokio::spawn(async move { (reports.remove(&report).await, answers.remove(&answer).await) });
        }
        ran
    }

    async fn carry(&mut self) -> Result<(), Error> {
        let mut reported = Instant::now();
        loop {
            let (request, sender) = match tokio::time::timeout(TICK.min(self.lease() / 4), self.requests.recv()).await {
                Ok(queued) => queued.map(|(request, sender)| (request, Some(sender))).ok_or_else(withdrawn)?,
                // The second report is never long in coming, since it replaces the large answer to the first.
                Err(_) if !self.streamed.is_empty() || self.number == 1 || reported.elapsed() > self.lease() / 3 => {
                    (Request::Nothing, None)
                }
                Err(_) if self.is_time_to_check() => {
                    self.answer().await?;
                    continue;
                }
                Err(_) => continue,
            };
            let is_last = matches!(request, Request::End(_));
            self.report(request).await?;
            if is_last {
                return Ok(());
            }
            let reply = self.reply().await?;
            sender.map(|sender| sender.send(reply));
            reported = Instant::now();
        }
    }

    fn report_key(&self) -> String {
        format!("{}/{}/{}", hex(self.errand.exchange), hex(self.runner), self.number)
    }

    async fn report(&mut self, request: Request) -> Result<(), Error> {
        self.number += 1;
        let streamed = (0..self.streamed.len()).filter_map(|_| self.streamed.try_recv().ok()).collect();
        let report = Report { errand: self.errand.id, runner: self.runner, number: self.number, streamed, request };
        message::put(&self.storage, REPORTS, &self.report_key(), &report).await
    }

    async fn reply(&mut self) -> Result<Reply, Error> {
        let since = Instant::now();
        while since.elapsed() < PATIENCE {
            tokio::time::sleep((since.elapsed() / 4).clamp(Duration::from_millis(3), TICK)).await;
            if let Some(answer) = self.answer().await?.filter(|answer| answer.number == self.number) {
                return Ok(answer.reply);
            }
        }
        Err(withdrawn())
    }

    /// The latest answer, unless the task has been withdrawn or its owner is gone.
    async fn answer(&mut self) -> Result<Option<Answer>, Error> {
        if self.is_time_to_check() {
            self.check_owner().await?;
        }
        let key = hex(self.runner);
        let body = self.storage.space(ANSWERS).get(&[&key]).await?.remove(&key);
        match body.map(|body| message::read(&self.storage, &key, body)).transpose()? {
            Some(Answer { reply: Reply::Withdrawn, .. }) => Err(withdrawn()),
            answer => Ok(answer),
        }
    }
}
