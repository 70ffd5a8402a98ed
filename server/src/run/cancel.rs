//! Stopping a run, wherever it is.

use std::time::Duration;

use serde::Deserialize;
use throughline_core::Status;

use super::{Place, Run};
use crate::{ApiError, App, Caller};

/// What becomes of a cancelled run's progress.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    #[default]
    Interrupt,
    Rollback,
}

impl App {
    /// A rollback waits for the run to stop whether or not `wait` says so.
    pub(crate) async fn cancel(&self, caller: &Caller, run: Run, action: Action, wait: bool) -> Result<(), ApiError> {
        let (thread, id) = (run.thread.clone(), run.id().to_owned());
        let has_started = run.ticket.entry.is_some();
        if action == Action::Rollback && has_started && self.thread(caller, &thread).await?.queued().next().is_some() {
            return Err(ApiError::conflict("queued runs would start before the rollback: cancel those first"));
        }
        let (mut run, mut is_sent, mut pause) = (run, false, Duration::from_millis(2));
        while run.ticket.closed.is_none() {
            match run.place {
                Place::Agenda(_) if self.agenda().cancel(&thread, &id).await? => return Ok(()),
                Place::Log(_) if !is_sent => {
                    self.storage.thread(thread.clone()).cancel_ticket(&id).await?;
                    is_sent = true;
                }
                _ => {}
            }
            if is_sent && !wait && action == Action::Interrupt {
                return Ok(());
            }
            self.sleep(pause).await?;
            pause = (pause * 2).min(Duration::from_millis(250));
            run = self.run(caller, &thread, &id).await?;
        }
        let was_cancelled = matches!(run.ticket.closed, Some((Status::Cancelled, _)));
        if !is_sent && !was_cancelled {
            return Err(ApiError::conflict(format!("the run has ended already, as `{}`", run.status())));
        }
        if action == Action::Rollback
            && run.ticket.entry.is_some()
            && let Some(survey) = self.thread(caller, &thread).await?.survey()
        {
            self.graph(&survey.graph)?.undo(&thread, &id).await?;
        }
        Ok(())
    }
}
