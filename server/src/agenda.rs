//! Input that is for later: delayed runs and crons. When its time comes it is submitted like any other, under an id
//! that is the same on every server, so that a repeat starts nothing.

use std::time::Duration;

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline_core::service::Ticket;
use throughline_core::{Rows, Status, Timestamp};

use crate::cron::Cron;
use crate::run::{Place, QUEUE_LIMIT, Run, RunRequest};
use crate::{ApiError, App, Caller, api};

/// The rows share a space, so that one commit writes an item and its place in the order of time.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Row {
    Run(Delayed),
    Cron(Cron),
    /// Under `due/`: the row with this key may be due at this time.
    Due(Timestamp, String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Delayed {
    caller: Caller,
    thread: String,
    graph: String,
    ticket: Ticket,
    request: Value,
    /// A server has begun to submit it, so it can be cancelled only in the log.
    is_taken: bool,
    /// Why it was refused when its time came.
    problem: Option<String>,
}

impl Delayed {
    pub(crate) fn run(&self) -> Run {
        Run {
            thread: self.thread.clone(),
            ticket: self.ticket.clone(),
            place: Place::Agenda(self.problem.clone()),
            latest: None,
        }
    }
}

pub(crate) struct Agenda<'a> {
    app: &'a App,
    rows: Rows<Row>,
}

fn run_key(thread: &str, id: &str) -> String {
    format!("run/{}/{thread}/{id}", thread.len())
}

fn due_key(at: Timestamp, key: &str) -> String {
    format!("due/{:016}/{key}", at.as_millis())
}

impl App {
    pub(crate) fn agenda(&self) -> Agenda<'_> {
        Agenda { app: self, rows: self.storage.rows("throughline.server.agenda") }
    }
}

impl Agenda<'_> {
    pub(crate) async fn delay(
        &self,
        caller: &Caller,
        thread: &str,
        ticket: Ticket,
        graph: &str,
        request: &RunRequest,
    ) -> Result<Run, ApiError> {
        let (mut ended, waiting): (Vec<_>, Vec<_>) =
            self.runs(thread).await?.into_iter().partition(|it| it.ticket.closed.is_some());
        if waiting.len() >= QUEUE_LIMIT {
            let message = format!("the thread has {QUEUE_LIMIT} delayed runs already");
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        let at = Timestamp::from_millis(ticket.issued_at.as_millis() + (request.after_seconds * 1e3).ceil() as i64);
        let (key, mut request) = (run_key(thread, &ticket.key), json!(request));
        (request["after_seconds"], request["if_not_exists"]) = (Value::Null, Value::Null);
        let (caller, thread, graph) = (caller.clone(), thread.into(), graph.into());
        let delayed = Delayed { caller, thread, graph, ticket, request, is_taken: false, problem: None };
        let (run, due) = (delayed.run(), Row::Due(at, key.clone()));
        ended.sort_by_key(|it| it.ticket.issued_at);
        let forgotten = ended.iter().rev().skip(QUEUE_LIMIT).map(|it| (run_key(&it.thread, &it.ticket.key), None));
        let row = Row::Run(delayed);
        let changes: Vec<_> = forgotten.chain([(due_key(at, &key), Some(&due)), (key, Some(&row))]).collect();
        self.rows.write(changes).await?;
        Ok(run)
    }

    pub(crate) async fn run(&self, thread: &str, id: &str) -> Result<Option<Delayed>, ApiError> {
        Ok(if let Some(Row::Run(delayed)) = self.rows.get(&run_key(thread, id)).await? { Some(delayed) } else { None })
    }

    pub(crate) async fn runs(&self, thread: &str) -> Result<Vec<Delayed>, ApiError> {
        let rows = self.rows.scan(&run_key(thread, "")).all().await?.into_iter();
        Ok(rows.filter_map(|(_, row)| if let Row::Run(delayed) = row { Some(delayed) } else { None }).collect())
    }

    /// The threads that have a delayed run.
    pub(crate) async fn threads(&self) -> Result<Vec<String>, ApiError> {
        let rows = self.rows.scan("run/").all().await?.into_iter();
        Ok(rows.filter_map(|(_, row)| if let Row::Run(delayed) = row { Some(delayed.thread) } else { None }).collect())
    }

    /// Says whether it was in time.
    pub(crate) async fn cancel(&self, thread: &str, id: &str) -> Result<bool, ApiError> {
        let cancel = |row: &mut Option<Row>| match row {
            Some(Row::Run(delayed)) if !delayed.is_taken => {
                delayed.ticket.closed.get_or_insert((Status::Cancelled, Timestamp::now()));
                true
            }
            _ => false,
        };
        Ok(self.rows.update(&run_key(thread, id), cancel).await?)
    }

    /// Cancels the delayed runs that were accepted before this one, which may have been delayed itself.
    pub(crate) async fn cancel_before(&self, run: &Run) -> Result<(), ApiError> {
        let delayed: Vec<_> = self.runs(&run.thread).await?.into_iter().map(|it| it.ticket).collect();
        let own = delayed.iter().find(|it| it.key == run.id()).unwrap_or(&run.ticket);
        let is_earlier = |it: &&Ticket| it.closed.is_none() && (it.issued_at, &it.key) < (own.issued_at, &own.key);
        for earlier in delayed.iter().filter(is_earlier).collect::<Vec<_>>() {
            self.cancel(&run.thread, &earlier.key).await?;
        }
        Ok(())
    }

    pub(crate) async fn forget_run(&self, thread: &str, id: &str) -> Result<(), ApiError> {
        Ok(self.rows.remove(&run_key(thread, id)).await?)
    }

    pub(crate) async fn forget_thread(&self, thread: &str) -> Result<(), ApiError> {
        let keys: Vec<_> = self.runs(thread).await?.iter().map(|it| (run_key(thread, &it.ticket.key), None)).collect();
        Ok(self.rows.write(keys).await?)
    }

    pub(crate) async fn cron(&self, id: &str) -> Result<Option<Cron>, ApiError> {
        Ok(if let Some(Row::Cron(cron)) = self.rows.get(&format!("cron/{id}")).await? { Some(cron) } else { None })
    }

    pub(crate) async fn crons(&self) -> Result<Vec<Cron>, ApiError> {
        let rows = self.rows.scan("cron/").all().await?.into_iter();
        Ok(rows.filter_map(|(_, row)| if let Row::Cron(cron) = row { Some(cron) } else { None }).collect())
    }

    /// Puts `new` in the place of `old`, and says whether that was still there.
    pub(crate) async fn swap_cron(&self, old: Option<&Cron>, new: &Cron) -> Result<bool, ApiError> {
        let key = format!("cron/{}", new.id);
        let due = new.next.map(|at| (due_key(at, &key), Row::Due(at, key.clone())));
        let keys: Vec<&str> = [&key].into_iter().chain(due.iter().map(|(key, _)| key)).map(String::as_str).collect();
        let mut is_current = false;
        let swap = |at: &str, row: &mut Option<Row>| {
            if at == key {
                is_current = old == if let Some(Row::Cron(found)) = &*row { Some(found) } else { None };
            }
            if is_current {
                *row = if at == key { Some(Row::Cron(new.clone())) } else { due.clone().map(|(_, row)| row) };
            }
        };
        self.rows.update_all(&keys, swap).await?;
        Ok(is_current)
    }

    pub(crate) async fn forget_cron(&self, id: &str) -> Result<(), ApiError> {
        Ok(self.rows.remove(&format!("cron/{id}")).await?)
    }

    /// Submits all that is due. What cannot be now, for want of storage or of its graph, stays due.
    pub(crate) async fn attend(&self) -> Result<(), ApiError> {
        const PAGE: usize = 64;
        let (mut scan, now) = (self.rows.scan("due/"), Timestamp::now());
        loop {
            let due = scan.page(PAGE as u32).await?.into_iter().filter_map(|(hint, row)| match row {
                Row::Due(at, key) if at <= now => Some(async move {
                    let fired = tokio::time::timeout(Duration::from_secs(10), self.fire(at, &key)).await;
                    if fired.unwrap_or(Ok(false))? { Ok(self.rows.remove(&hint).await?) } else { Ok::<_, ApiError>(()) }
                }),
                _ => None,
            });
            let results = futures_util::future::join_all(due).await;
            results
                .iter()
                .filter_map(|it| it.as_ref().err())
                .for_each(|error| tracing::warn!(%error, "a run is overdue"));
            if results.len() < PAGE {
                return Ok(());
            }
        }
    }

    /// Says whether nothing remains to be done for this time.
    async fn fire(&self, at: Timestamp, key: &str) -> Result<bool, ApiError> {
        match self.rows.get(key).await? {
            Some(Row::Run(Delayed { graph, .. }) | Row::Cron(Cron { graph, .. }))
                if self.app.graph(&graph).is_err() =>
            {
                Ok(false)
            }
            Some(Row::Run(_)) => self.fire_run(key).await.map(|()| true),
            Some(Row::Cron(cron)) if cron.next == Some(at) => cron.fire(self.app, at).await,
            _ => Ok(true),
        }
    }

    async fn fire_run(&self, key: &str) -> Result<(), ApiError> {
        let take = |row: &mut Option<Row>| match row {
            Some(Row::Run(delayed)) if delayed.ticket.closed.is_none() => {
                delayed.is_taken = true;
                Some(delayed.clone())
            }
            _ => None,
        };
        let Some(mut delayed) = self.rows.update(key, take).await? else { return Ok(()) };
        let Delayed { caller, thread, ticket, request, .. } = &delayed;
        match self.app.start(caller, Some(thread), &api::parse(request.clone())?, &ticket.key).await {
            Ok(_) => Ok(self.rows.remove(key).await?),
            Err(error) if !error.is_passing() => {
                (delayed.ticket.closed, delayed.problem) =
                    (Some((Status::Failed, Timestamp::now())), Some(error.to_string()));
                let refuse = |row: &mut Option<Row>| row.iter_mut().for_each(|row| *row = Row::Run(delayed.clone()));
                Ok(self.rows.update(key, refuse).await?)
            }
            Err(error) => Err(error),
        }
    }
}
