//! A Temporal worker on one task queue.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use temporalio_client::Client;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use throughline_core::Result;
use throughline_core::fleet::Station;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::activities::Activities;
use crate::link::RUNTIME;
use crate::workflows::{PlacedTask, Thread};

/// How long a shutdown waits for Temporal, once the work is done. It learns the rest from its timeouts.
const GRACE: Duration = Duration::from_secs(5);
const RESTART_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(crate) enum Takes {
    Threads,
    Tasks,
}

pub(crate) struct Poller {
    pub(crate) client: Client,
    pub(crate) station: Arc<dyn Station>,
    pub(crate) queue: String,
    pub(crate) takes: Takes,
    pub(crate) slots: usize,
    pub(crate) lease: Duration,
}

impl Poller {
    /// Returns once the station has stopped and its activities have ended.
    pub(crate) async fn run(self) {
        let (station, at_work, (ended, end)) = (self.station.clone(), watch::Sender::new(()), oneshot::channel::<()>());
        let activities = Activities { station: station.clone(), at_work: at_work.clone() };
        // The SDK's worker cannot move between threads.
        std::thread::spawn(move || {
            RUNTIME.block_on(self.keep_polling(activities));
            drop(ended);
        });
        station.stopped().await;
        at_work.closed().await;
        _ = timeout(GRACE, end).await;
    }

    async fn keep_polling(&self, activities: Activities) {
        while let Err(error) = self.poll(activities.clone()).await {
            tracing::error!(queue = self.queue, %error, "a Temporal worker failed, and will start again");
            tokio::select! {
                () = self.station.stopped() => return,
                () = sleep(RESTART_AFTER) => {}
            }
        }
    }

    async fn poll(&self, activities: Activities) -> Result<()> {
        let runtime = Runtime::from_current_tokio(Default::default())?;
        let mut worker = Worker::new(&runtime, self.client.clone(), self.options(activities)?)?;
        let shut_down = worker.shutdown_handle();
        let mut running = pin!(worker.run());
        tokio::select! {
            ran = &mut running => return Ok(ran?),
            () = self.station.stopped() => shut_down(),
        }
        Ok(running.await?)
    }

    fn options(&self, activities: Activities) -> Result<WorkerOptions> {
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.slots))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(100))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(100))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        // The workflows are this crate's, so its version says more than the default, a checksum of the whole program.
        let build = WorkerDeploymentOptions::from_build_id(concat!("throughline-", env!("CARGO_PKG_VERSION")).into());
        let options = WorkerOptions::new(&self.queue)
            .tuner(tuner.build())
            .deployment_options(build)
            .max_heartbeat_throttle_interval(self.lease / 4)
            // Histories are short, so another worker replays one sooner than a dead one is waited for.
            .sticky_queue_schedule_to_start_timeout(Duration::from_secs(2))
            .register_activities(activities);
        Ok(match self.takes {
            Takes::Threads => options.register_workflow::<Thread>()?.build(),
            Takes::Tasks => options.register_workflow::<PlacedTask>()?.build(),
        })
    }
}
