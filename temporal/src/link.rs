//! One graph's connection to Temporal.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{Client, ClientOptions, ConnectionOptions, WorkflowIdConflictPolicy, WorkflowStartOptions};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;
use throughline_core::fleet::{Errand, Link, Station};
use throughline_core::{BoxError, Error, Timestamp};
use tokio::runtime::{Builder, Runtime};

use crate::names::Names;
use crate::poller::{Poller, Takes};
use crate::workflows::{Order, PlacedTask, Thread};
use crate::{Temporal, failure};

/// The SDK has a runtime of its own, so that nodes which keep the user's busy cannot hold up its heartbeats.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).thread_name("throughline-temporal").enable_all().build().expect("a runtime starts")
});

pub(crate) async fn connect((mut connection, options): (ConnectionOptions, ClientOptions)) -> Result<Client, Error> {
    let (namespace, host) = (options.namespace.clone(), connection.target.origin().ascii_serialization());
    let what = format!("cannot use the namespace `{namespace}` of Temporal at {host}");
    connection.connect_timeout.get_or_insert(Duration::from_secs(10));
    let connecting = RUNTIME.spawn(async {
        let mut client = Client::connect(connection, options).await?;
        let described = DescribeNamespaceRequest { namespace, ..Default::default() }.into_request();
        WorkflowService::describe_namespace(&mut client, described)
            .await
            .map_err(|status| status.message().to_owned())?;
        Ok::<_, BoxError>(client)
    });
    connecting.await.unwrap_or_else(|panic| Err(panic.into())).map_err(|cause| failure(what, cause))
}

pub(crate) struct GraphLink {
    pub(crate) client: Client,
    pub(crate) names: Names,
    pub(crate) lease: Duration,
    pub(crate) settings: Temporal,
}

impl GraphLink {
    fn start(&self, queue: String, id: String) -> WorkflowStartOptions {
        // A workflow task that a dying worker took is lost for this long.
        let task_timeout = self.lease.min(Duration::from_secs(10));
        let options = WorkflowStartOptions::new(queue, id).task_timeout(task_timeout);
        options.id_conflict_policy(WorkflowIdConflictPolicy::UseExisting).build()
    }
}

#[async_trait]
impl Link for GraphLink {
    async fn wake(&self, thread: &str) -> Result<(), Error> {
        let order = Order { of: thread.to_owned(), lease: self.lease };
        let start = self.start(self.names.threads(), self.names.within_graph(thread));
        let woken = self.client.signal_with_start_workflow(Thread::run, order, Thread::wake, Timestamp::now(), start);
        woken.await.map(drop).map_err(|cause| failure("Temporal did not take a signal", cause))
    }

    async fn place(&self, errand: &Errand) -> Result<(), Error> {
        let order = Order { of: errand.clone(), lease: self.lease };
        let mut start = self.start(self.names.within_graph(errand.queue()), self.names.errand(&errand.id()));
        // So that a queue which nobody serves does not keep it for ever. A task that has begun outlives its workflow.
        start.execution_timeout = Some(Duration::from_hours(24));
        let started = self.client.start_workflow(PlacedTask::run, order, start);
        started.await.map(drop).map_err(|cause| failure("Temporal did not take a task", cause))
    }

    async fn serve(&self, station: Arc<dyn Station>) {
        let Temporal { queues, runs_threads, .. } = &self.settings;
        let threads = runs_threads.then(|| (self.names.threads(), Takes::Threads, station.concurrency()));
        let tasks = queues.iter().map(|(queue, tasks)| (self.names.within_graph(queue), Takes::Tasks, *tasks));
        let pollers = threads.into_iter().chain(tasks).map(|(queue, takes, slots)| {
            Poller { client: self.client.clone(), station: station.clone(), queue, takes, slots, lease: self.lease }
                .run()
        });
        join_all(pollers).await;
    }
}
