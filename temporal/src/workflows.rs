//! The two workflows. Temporal replays their histories against this code, so a change of their course needs
//! `ctx.patched`.
// The SDK's macros make their items `pub`.
#![allow(unreachable_pub)]

use std::time::Duration;

use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, CancellableFuture, LocalActivityOptions, SyncWorkflowContext, WorkflowCancellationToken,
    WorkflowContext, WorkflowResult, WorkflowTermination,
};
use throughline_core::Timestamp;
use throughline_core::fleet::{Advanced, Errand};

use crate::activities::Activities;

/// Far below Temporal's limit of 51,200 events, so that a worker which lacks a workflow replays it quickly.
const HISTORY_EVENTS: u32 = 300;
/// Temporal wants a limit on an activity's time. The graph's own deadlines and timeouts are the real ones.
const NO_LIMIT: Duration = Duration::from_hours(10 * 365 * 24);

/// A workflow's input.
#[derive(Serialize, Deserialize)]
pub struct Order<T> {
    pub(crate) of: T,
    /// How long an activity may be silent.
    pub(crate) lease: Duration,
}

fn activity(lease: Duration) -> ActivityOptions {
    let retries = RetryPolicy::builder().initial_interval(Duration::from_millis(500)).maximum_attempts(5).build();
    ActivityOptions::with_start_to_close_timeout(NO_LIMIT).heartbeat_timeout(lease).retry_policy(retries).build()
}

/// Advances a thread whenever it is woken or its time has come, until its run has ended.
#[workflow]
#[derive(Default)]
pub struct Thread {
    /// When the latest signal was sent, if one has come since the last activity was scheduled.
    woken: Option<Timestamp>,
}

#[workflow_methods]
impl Thread {
    #[run(name = "throughline.thread")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, order: Order<String>) -> WorkflowResult<()> {
        while !ctx.cancellation_token().is_cancelled() {
            // A new run starts by advancing the thread, so no signal needs carrying over.
            if ctx.history_length() > HISTORY_EVENTS {
                match ctx.continue_as_new(order, Default::default())? {}
            }
            ctx.state_mut(|this| this.woken = None);
            // Signals pile up while the activity waits for a slot, so it gives way to the check above now and then.
            let mut options = activity(order.lease);
            options.schedule_to_start_timeout = Some(100 * order.lease);
            let wait = match ctx.execute_activity(Activities::advance, order.of.clone(), options).await {
                Ok(Advanced { as_of, .. }) if ctx.state(|this| this.woken >= Some(as_of)) => continue,
                Ok(Advanced { again_in: Some(wait), .. }) => wait,
                Ok(_) if !ctx.cancellation_token().is_cancelled() => return Ok(()),
                _ => 2 * order.lease,
            };
            ctx.state_mut(|this| this.woken = None);
            if !wait.is_zero() && !ctx.cancellation_token().is_cancelled() {
                let mut timer = std::pin::pin!(ctx.timer(wait));
                temporalio_sdk::workflows::select! {
                    _ = timer => {}
                    _ = ctx.wait_condition(|this: &Self| this.woken.is_some()) => timer.cancel(),
                }
            }
        }
        // A local activity needs none of the slots, which runs may have filled.
        let options = LocalActivityOptions::builder()
            .cancellation_token(WorkflowCancellationToken::new())
            .start_to_close_timeout(Duration::from_secs(60));
        ctx.execute_local_activity(Activities::cancel, order.of, options.build()).await?;
        Err(WorkflowTermination::cancelled())
    }

    #[signal]
    pub fn wake(&mut self, _: &mut SyncWorkflowContext<Self>, sent: Timestamp) {
        self.woken = self.woken.max(Some(sent));
    }
}

/// Finds a process for one task of a placed node. Whatever becomes of it, an owner that still waits starts another.
#[workflow]
#[derive(Default)]
pub struct PlacedTask;

#[workflow_methods]
impl PlacedTask {
    #[run(name = "throughline.task")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, order: Order<Errand>) -> WorkflowResult<()> {
        Ok(ctx.execute_activity(Activities::perform, order.of, activity(order.lease)).await?)
    }
}
