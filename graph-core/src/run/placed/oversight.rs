//! The owner's side of a placed task: it offers the errand, and serves whoever takes it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::exchange::Tray;
use super::host::versions;
use super::message::{self, ANSWERS, Answer, Brief, Ended, Given, Piece, Reply, Report, Request, Streamed, hex};
use super::{Errand, Exchange};
use crate::ctx::Scope;
use crate::error::error;
use crate::events::Happening;
use crate::json::Json;
use crate::log::{Book, Document, Image, Path, Record};
use crate::run::task::{Ending, Job};
use crate::run::{Ledger, Place, task_over};
use crate::storage::Fence;
use crate::{Cause, Ctx, Error, Event, Name, PartialText, Permit, State, Timestamp, Usage, strings};

/// How many runners in a row may die, with nothing recorded, before the task fails.
const MAX_DEATHS: u32 = 3;
const TICK: Duration = Duration::from_millis(250);

impl<S: State> Job<'_, S> {
    pub(in crate::run) async fn elsewhere(
        &self,
        ledger: &Ledger,
        exchange: &Arc<Exchange>,
        queue: &Name,
    ) -> Result<Ending<S>, Error> {
        let errand = Errand {
            id: Fence::random(),
            queue: queue.clone(),
            thread: ledger.thread.clone(),
            owner: ledger.fence,
            exchange: exchange.id,
            subgraph: self.place.subgraph.clone(),
            graph: self.plan.name.clone(),
            versions: versions(self.plan, self.task.node),
            node: self.node().name.clone(),
        };
        let position = (self.step, self.index);
        let ctx = Ctx::new(Arc::new(Scope::new(self.place, self.node(), self.task, position, 1)));
        let input = self.task.input.as_deref().map(|input| input.round_trip()).transpose()?.map(|(json, _)| json);
        let task = Placed { place: self.place, ctx: &ctx, position, path: self.path(), input, cause: &self.task.cause };
        match task.oversee(exchange, &errand).await.and_then(|ended| ended.typed(self.plan)) {
            Err(_) if is_in_doubt(self.place, &task.path) => Ok(Ending::Waiting),
            ending => ending,
        }
    }
}

fn is_in_doubt(place: &Place, task: &Path) -> bool {
    place.run.journal.read(|book| book.image().has_doubt(task))
}

struct Placed<'a> {
    place: &'a Place,
    ctx: &'a Ctx,
    position: (u64, usize),
    path: Path,
    input: Option<Json>,
    cause: &'a Option<Arc<Cause>>,
}

impl<'a> Placed<'a> {
    async fn oversee(&self, exchange: &Arc<Exchange>, errand: &Errand) -> Result<Ended, Error> {
        if exchange.host.find(errand).is_none() {
            let remedy = "add its graph with `add_subgraph`, or place the node that calls it";
            return Err(error!(InvalidGraph, "it is placed, but other workers cannot find a called graph: {remedy}"));
        }
        let (mut tray, lease) = (exchange.open(errand).await, exchange.storage.heartbeat().lease);
        let (mut heard, mut next_offer, mut offers) = (Instant::now(), Instant::now(), 0);
        let (mut permits, mut number, mut deaths) = (Vec::new(), 0, 0);
        loop {
            let is_attended = tray.runner.is_some() && heard.elapsed() < lease;
            if !is_attended && (self.place.run.alerts.stops_the_run() || self.is_called_off()) {
                return Ok(Ended::Waiting);
            }
            // Offered again for as long as nobody is heard, since the fleet may have lost it.
            if !is_attended && next_offer <= Instant::now() && tray.reports.is_empty() {
                let offered = exchange.link.place(errand).await;
                offers += u32::from(offered.is_ok());
                next_offer = Instant::now() + offered.as_ref().map_or(4 * TICK, |()| lease * offers.min(8));
                _ = offered.inspect_err(|error| tracing::warn!(%error, "could not offer a placed task"));
            }
            let Ok(Some(report)) = tokio::time::timeout(TICK, tray.reports.recv()).await else { continue };
            if tray.runner != Some(report.runner) {
                // The fleet may take a runner for dead that is only cut off from it.
                if !matches!(report.request, Request::Brief) || (tray.runner.is_some() && heard.elapsed() < lease) {
                    exchange.turn_away(&report);
                    continue;
                }
                deaths += u32::from(self.replace(&mut tray, exchange, report.runner).await);
                if deaths >= MAX_DEATHS {
                    return Err(error!(Failed, "the process that ran it died {MAX_DEATHS} times in a row"));
                }
                (permits, number) = (Vec::new(), 0);
            }
            if report.number <= number {
                continue;
            }
            let Report { runner, streamed, request, .. } = report;
            (number, deaths) = (report.number, if is_progress(&request) { 0 } else { deaths });
            for streamed in streamed {
                self.stream(streamed).await;
            }
            if let Request::End(ended) = request {
                tray.runner = None;
                let answers = exchange.storage.space(ANSWERS);
                tokio::spawn(async move { answers.remove(&hex(runner)).await });
                return Ok(ended);
            }
            let reply = self.serve(request, &mut permits).await?;
            let answer = Answer { number, reply };
            message::put(&exchange.storage, ANSWERS, &hex(runner), &answer).await?;
            (heard, next_offer, offers) = (Instant::now(), Instant::now(), 0);
        }
    }

    /// Whether a deadline or a routed cancel has come before the task recorded anything.
    fn is_called_off(&self) -> bool {
        self.place.run.journal.read(|book| {
            let (image, now) = (book.image(), Timestamp::now());
            let mut deadlines = self.path.ancestors().filter_map(|path| image.frame(&path)?.deadline);
            !image.is_under_way(&self.path)
                && !image.cleans_up_around(&self.path)
                && (image.cancel.is_some() || deadlines.any(|at| at <= now))
        })
    }

    /// Gives the task to `runner`, and says whether another had it.
    async fn replace(&self, tray: &mut Tray, exchange: &Exchange, runner: Fence) -> bool {
        let Some(last) = tray.runner.replace(runner) else { return false };
        exchange.withdraw(last);
        if self.place.run.drafts.discard(&self.path) {
            self.place.emit(Some((self.ctx.node().into(), self.path.clone())), Happening::TokensRetracted).await;
        }
        true
    }

    async fn serve(&self, request: Request, permits: &mut Vec<Permit<'a>>) -> Result<Reply, Error> {
        let journal = &self.place.run.journal;
        Ok(match request {
            Request::Brief => {
                journal.check_lease().await?;
                Reply::Brief(Box::new(self.place.with_book(|book| self.brief(book))?))
            }
            Request::Commit(records) => {
                journal.expect_memos();
                self.place.with_book(|book| self.write(book, records, permits))?;
                journal.commit().await?;
                if self.place.run.alerts.stops_the_run() { Reply::Stop } else { Reply::Done }
            }
            Request::Permit(call, unpriced) => match Box::pin(self.ctx.permit(call, unpriced.as_deref())).await {
                Ok(permit) => (permits.push(permit), Reply::Done).1,
                Err(refusal) => Reply::Refused(refusal.into()),
            },
            Request::GiveBack(call) => (take(permits, call.tool_calls > 0), Reply::Done).1,
            Request::State => Reply::State(journal.read(|book| self.state(book.image()))?),
            Request::Nothing | Request::End(_) => Reply::Done,
        })
    }

    fn state(&self, image: &Image) -> Result<Document, Error> {
        image.frame(&self.place.path).map(|frame| frame.state.clone()).ok_or_else(task_over)
    }

    fn brief(&self, book: &Book) -> Result<Brief, Error> {
        let (image, Place { run, account, .. }) = (book.image(), self.place);
        self.afford_steps(image)?;
        let memos = image.memos.range(self.path.subtree()).map(|(path, memo)| (path.clone(), memo.clone()));
        let children = image.children.range(self.path.beneath()).map(|(path, frame)| (path.clone(), frame.clone()));
        Ok(Brief {
            graph: self.place.path.clone(),
            position: self.position,
            given: self.input.clone().map_or_else(|| self.state(image).map(Given::State), |it| Ok(Given::Input(it)))?,
            cause: self.cause.clone(),
            image: Image {
                incarnation: image.incarnation,
                numbered: image.numbered,
                approvals: image.approvals.clone(),
                metadata: image.metadata.clone(),
                meter: image.meter.clone(),
                memos: memos.collect(),
                children: children.collect(),
                ..Image::default()
            },
            lease_left: run.alerts.lease_left(),
            is_watched: self.place.is_watched(),
            is_limited: account.is_limited() || run.journal.uplink().is_some_and(|uplink| uplink.is_limited),
        })
    }

    fn write(&self, book: &mut Book, records: Vec<Record>, permits: &mut Vec<Permit<'a>>) -> Result<(), Error> {
        let has_step = records.iter().any(|record| matches!(record, Record::Step(_)));
        for record in records {
            match &record {
                // The runner's copy, and the root's time, are no concern of the log's.
                Record::Snapshot(_) => continue,
                Record::Ran { path, .. } if path.is_root() => continue,
                Record::Spend { tool, .. } => {
                    take(permits, tool.is_some()).into_iter().for_each(|mut permit| permit.give_back());
                    self.place.account.book_all_time(book)?;
                }
                Record::Result { .. } | Record::Task { .. } => _ = self.place.run.drafts.discard(&self.path),
                _ => {}
            }
            book.write(record)?;
        }
        if has_step { self.afford_steps(book.image()) } else { Ok(()) }
    }

    /// Holds the graphs that the task calls to this side's budgets. A runner commits before each of their steps.
    fn afford_steps(&self, image: &Image) -> Result<(), Error> {
        let mut called = image.children.range(self.path.beneath());
        if called.any(|(path, frame)| !frame.tasks.is_empty() && !image.is_under_way(path)) {
            self.place.account.check(&image.meter, &Usage { steps: 1, ..Usage::default() })?;
        }
        Ok(())
    }

    async fn stream(&self, Streamed { subgraph, node, task, piece }: Streamed) {
        let (drafts, Some(sink)) = (&self.place.run.drafts, &self.place.run.sink) else { return };
        let kind = match piece {
            Piece::Token(text) => {
                let blank =
                    || PartialText { subgraph: strings(&subgraph), node: node.to_string(), text: String::new() };
                drafts.extend(task.clone(), &text, blank);
                Happening::Token(text)
            }
            Piece::TokensRetracted => (drafts.discard(&task), Happening::TokensRetracted).1,
            Piece::Custom(value) => Happening::Custom(value.to_value()),
        };
        sink.send(Event { subgraph, task: Some((node, task)), kind }).await;
    }
}

fn take<'a>(permits: &mut Vec<Permit<'a>>, for_tool: bool) -> Option<Permit<'a>> {
    permits.iter().position(|permit| permit.is_for_tool() == for_tool).map(|found| permits.swap_remove(found))
}

fn is_progress(request: &Request) -> bool {
    let is_result = |record: &Record| matches!(record, Record::Result { .. } | Record::Task { .. });
    matches!(request, Request::Commit(records) if records.iter().any(is_result))
}
