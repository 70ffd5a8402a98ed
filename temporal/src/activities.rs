//! The activities, which call the engine.
// The SDK's macros make their items `pub`.
#![allow(unreachable_pub)]

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use throughline_core::Error;
use throughline_core::fleet::{Advanced, Errand, Station};
use tokio::sync::watch;

#[derive(Clone)]
pub struct Activities {
    pub(crate) station: Arc<dyn Station>,
    /// Each activity holds a receiver.
    pub(crate) at_work: watch::Sender<()>,
}

#[activities]
impl Activities {
    #[activity(name = "throughline.advance")]
    pub async fn advance(self: Arc<Self>, ctx: ActivityContext, thread: String) -> Result<Advanced, ActivityError> {
        self.with_heartbeats(&ctx, self.station.advance(&thread)).await
    }

    #[activity(name = "throughline.cancel")]
    pub async fn cancel(self: Arc<Self>, ctx: ActivityContext, thread: String) -> Result<(), ActivityError> {
        // It may run twice, and a second cancel would stop the run's cleaning up.
        let key = ctx.info().workflow_run_id.as_deref().unwrap_or_default();
        self.with_heartbeats(&ctx, self.station.cancel(&thread, key)).await
    }

    #[activity(name = "throughline.perform")]
    pub async fn perform(self: Arc<Self>, ctx: ActivityContext, errand: Errand) -> Result<(), ActivityError> {
        self.with_heartbeats(&ctx, self.station.perform(&errand)).await
    }
}

impl Activities {
    /// It goes on if Temporal cancels the activity, as it does one that it takes for dead. The store says when to stop.
    async fn with_heartbeats<T>(
        &self,
        ctx: &ActivityContext,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, ActivityError> {
        let (_at_work, mut work) = (self.at_work.subscribe(), pin!(work));
        let period = ctx.info().heartbeat_timeout.map_or(Duration::from_secs(5), |timeout| timeout / 4);
        loop {
            match tokio::time::timeout(period, &mut work).await {
                Ok(done) => return done.map_err(|error| without_text(ctx, &error)),
                Err(_) => ctx.record_heartbeat(()).await?,
            }
        }
    }
}

/// An error's text may quote the state, so only its kind goes to Temporal.
fn without_text(ctx: &ActivityContext, error: &Error) -> ActivityError {
    tracing::warn!(workflow = ctx.info().workflow_id, %error, "this worker cannot do what Temporal gave it");
    ActivityError::application(ApplicationFailure::new(format!("{:?}: see the worker's log", error.kind())))
}
