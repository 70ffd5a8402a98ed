//! A graph with its state's type erased, in which a runner finds a placed node.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Errand;
use super::message::{Brief, Ended, Given};
use crate::error::error;
use crate::graph::plan::Plan;
use crate::machine::Task;
use crate::run::Place;
use crate::run::task::{Ending, Job};
use crate::state::codec;
use crate::{Error, Graph, Name, State};

/// The subgraphs that have placed nodes, by the node that each is.
pub(crate) type Hosts = Vec<(Name, Box<dyn Host>)>;

pub(crate) trait Host: Send + Sync {
    fn subgraph(&self, node: &str) -> Option<&(dyn Host + 'static)>;

    /// Whether this is the graph that the errand was made by.
    fn fits(&self, errand: &Errand) -> bool;

    /// Runs the task, with its retries and its error handler.
    fn perform<'a>(&'a self, node: &'a str, brief: Brief, place: &'a Arc<Place>)
    -> BoxFuture<'a, Result<Ended, Error>>;
}

impl dyn Host {
    pub(super) fn find(&self, errand: &Errand) -> Option<&Self> {
        errand.subgraph.iter().try_fold(self, |host, node| host.subgraph(node)).filter(|host| host.fits(errand))
    }
}

/// The versions of the states that a node's task reads: its graph's, and those of the subgraphs within it.
pub(super) fn versions<S: State>(plan: &Plan<S>, node: usize) -> Vec<u32> {
    let (mut versions, mut within) = (vec![plan.version()], Vec::from_iter(plan.nodes[node].subgraph.as_deref()));
    while let Some(shape) = within.pop() {
        versions.push(shape.version);
        within.extend(shape.nodes.iter().filter_map(|node| node.subgraph.as_deref()));
    }
    versions
}

impl<S: State> Graph<S> {
    pub(crate) fn has_placed_nodes(&self) -> bool {
        self.hosts.is_some() || self.plan.nodes.iter().any(|node| node.policy.queue.is_some())
    }
}

impl<S: State> Host for Graph<S> {
    fn subgraph(&self, node: &str) -> Option<&(dyn Host + 'static)> {
        self.hosts.as_deref()?.iter().find(|(name, _)| *name == node).map(|(_, host)| &**host)
    }

    fn fits(&self, errand: &Errand) -> bool {
        self.plan.name == errand.graph
            && self.plan.find(&errand.node).is_some_and(|node| versions(&self.plan, node) == errand.versions)
    }

    fn perform<'a>(
        &'a self,
        node: &'a str,
        brief: Brief,
        place: &'a Arc<Place>,
    ) -> BoxFuture<'a, Result<Ended, Error>> {
        Box::pin(async move {
            let (plan, Brief { position: (step, index), given, cause, .. }) = (&*self.plan, brief);
            let misfit = || error!(Mismatch, "its input does not fit the code of the worker that took it");
            let node = plan.find(node).ok_or_else(misfit)?;
            let (state, input) = match (given, plan.nodes[node].input) {
                (Given::State(state), None) => (Some(Arc::new(codec::from_document::<S>(&state)?)), None),
                (Given::Input(json), Some(expected)) => {
                    (None, Some((expected.decode)(&json).map_err(|cause| misfit().caused_by(cause))?))
                }
                _ => return Err(misfit()),
            };
            let task = Task { node, input, cause };
            let job = Job { plan, state: state.as_ref(), place, step, index, task: &task };
            let error = match job.retried().await.unwrap_or_else(Ending::Failed) {
                Ending::Failed(error) if job.would_handle(&error) => error,
                ending => return Ended::of(ending),
            };
            // Only now, so that a fan-out's tasks do not each cost the whole state.
            let state = match (&state, place.run.journal.uplink()) {
                (None, Some(uplink)) => Arc::new(codec::from_document::<S>(&uplink.state().await?)?),
                _ => state.clone().ok_or_else(misfit)?,
            };
            Ended::of(Job { state: Some(&state), ..job }.handle(error)?)
        })
    }
}
