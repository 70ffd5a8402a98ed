//! Runs Throughline graphs on many machines, with [Temporal](https://temporal.io) to share out the work.
//!
//! Give a [`Temporal`] to a worker or a server, and leave the graphs as they are. Each thread is then one workflow,
//! whose activity runs the ordinary engine. Only ids pass through Temporal, and the store keeps all the rest.

mod activities;
mod link;
mod names;
mod poller;
mod workflows;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use temporalio_client::envconfig::{ClientConfigProfile, ConfigError};
use temporalio_client::{ClientOptions, ConnectionOptions};
use throughline_core::fleet::{Fleet, Link};
use throughline_core::{BoxError, Error, ErrorKind, Storage};

/// A Temporal service, and what this process takes from it. It connects when its worker or server starts.
///
/// ```no_run
/// # use throughline::prelude::*;
/// # use throughline::temporal::Temporal;
/// # async fn example<S: State>(graph: Graph<S>, input: S) -> Result<()> {
/// let worker = Worker::new().graph(&graph).fleet(Temporal::at("127.0.0.1:7233")).start().await?;
/// let outcome = graph.thread("job-1").invoke(input).on(&worker).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "pass it to `Worker::fleet` or `Server::fleet`"]
pub struct Temporal {
    address: Option<String>,
    namespace: Option<String>,
    queues: BTreeMap<String, usize>,
    runs_threads: bool,
}

impl Temporal {
    /// The service at `host:port`, without TLS, in the namespace `default`.
    pub fn at(address: impl Into<String>) -> Self {
        Self { address: Some(address.into()), ..Self::from_env() }
    }

    /// The service that the `temporal` command would use, with its namespace, TLS settings and API key: the one in
    /// `TEMPORAL_ADDRESS` and its fellow variables, or else in `temporal.toml`.
    pub fn from_env() -> Self {
        Self { address: None, namespace: None, queues: BTreeMap::new(), runs_threads: true }
    }

    /// Uses this namespace, which must exist.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Also runs the nodes that are [placed](throughline_core::StateGraph::place) on `queue`, this many `tasks` of each
    /// graph at once, and at least one.
    pub fn queue(mut self, queue: impl Into<String>, tasks: usize) -> Self {
        self.queues.insert(queue.into(), tasks.max(1));
        self
    }

    /// Leaves threads to other processes. This one can still submit them, and runs its [queues](Self::queue).
    pub fn without_threads(self) -> Self {
        Self { runs_threads: false, ..self }
    }

    fn options(&self) -> Result<(ConnectionOptions, ClientOptions), ConfigError> {
        let (connection, mut client) = match &self.address {
            None => ClientOptions::load_from_config(Default::default())?,
            Some(address) => {
                let mut profile = ClientConfigProfile::default();
                profile.address = Some(address.clone());
                (profile.try_into()?, ClientOptions::new("default").build())
            }
        };
        self.namespace.iter().for_each(|namespace| client.namespace.clone_from(namespace));
        Ok((connection, client))
    }
}

#[async_trait]
impl Fleet for Temporal {
    async fn connect(&self, graph: &str, storage: &Storage, lease: Duration) -> Result<Arc<dyn Link>, Error> {
        let misconfigured = |cause| Error::new(ErrorKind::InvalidInput, format!("Temporal's settings: {cause}"));
        let options = self.options().map_err(misconfigured)?;
        let client = link::connect(options).await?;
        let names = names::Names::of(graph, storage).await?;
        // Temporal's timers are good to about a second.
        let lease = lease.max(Duration::from_secs(2));
        Ok(Arc::new(link::GraphLink { client, names, lease, settings: self.clone() }))
    }
}

fn failure(what: impl Into<String>, cause: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::Storage, what).caused_by(cause)
}

/// The manual's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/temporal.md")]
struct Manual;
