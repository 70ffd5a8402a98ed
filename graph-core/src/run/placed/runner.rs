//! The runner's side of a placed task.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{Either, select};
use tokio::task::JoinSet;
use tracing::{Instrument, info_span};

use super::message::Ended;
use super::uplink::Wire;
use super::{Errand, Exchange, Host, Placing, Uplink};
use crate::error::error;
use crate::events::Sink;
use crate::log::Book;
use crate::observer::Line;
use crate::run::{Journal, Ledger, Place};
use crate::storage::Head;
use crate::{Durability, Error, ErrorKind, Timestamp};

impl Exchange {
    /// Runs an errand's task, if its owner still wants that. After an error, another process should try.
    pub(crate) async fn perform(self: &Arc<Self>, errand: &Errand) -> Result<(), Error> {
        let span = info_span!("placed", thread = errand.thread.as_str(), node = errand.node.as_str());
        match self.attempt(errand).instrument(span).await {
            Err(error) if error.kind() == ErrorKind::LeaseLost => Ok(()),
            performed => performed,
        }
    }

    async fn attempt(self: &Arc<Self>, errand: &Errand) -> Result<(), Error> {
        let (uplink, mut wire) = Wire::new(self.storage.clone(), errand.clone());
        wire.check_owner().await?;
        let Errand { graph, versions, node, .. } = errand;
        let lacking = || {
            error!(Mismatch, "this worker lacks node `{node}` of graph `{graph}` at the state versions {versions:?}")
        };
        let host = self.host.find(errand).ok_or_else(lacking)?;
        // On a task of its own, so that a node that blocks does not silence it.
        let mut carrier = JoinSet::new();
        carrier.spawn(wire.run());
        let carried = match select(pin!(self.work(host, errand, uplink)), pin!(carrier.join_next())).await {
            Either::Left((Err(error), _)) if error.kind() != ErrorKind::LeaseLost => return Err(error),
            Either::Left((_, carried)) => carried.await,
            Either::Right((carried, _)) => carried,
        };
        carried.expect("the set has a task").map_err(|cause| error!(Failed, "").caused_by(cause))?
    }

    async fn work(self: &Arc<Self>, host: &dyn Host, errand: &Errand, mut uplink: Uplink) -> Result<(), Error> {
        let asked = Timestamp::now();
        let mut brief = uplink.brief().await?;
        uplink.is_limited = brief.is_limited;
        let ledger = Ledger {
            storage: self.storage.clone(),
            thread: errand.thread.clone(),
            fence: errand.owner,
            durability: Durability::EachStep,
            alerts: Arc::default(),
            placing: Some(Placing { exchange: self.clone(), uplink: Some(uplink.clone()) }),
        };
        let journal = Journal::new(
            Book::loaded(std::mem::take(&mut brief.image), Default::default()),
            Head::default(),
            Some(ledger),
        );
        journal.alerts.extend_lease(asked.after(brief.lease_left));
        let line = brief.is_watched.then(|| Line::new(Arc::new(uplink.clone()), errand.thread.clone()));
        let root = Arc::into_inner(Place::root(journal, line.map(Sink::observed), None)).expect("it is not yet shared");
        let place = Arc::new(Place { path: brief.graph.clone(), subgraph: errand.subgraph.clone(), ..root });
        let ended = host.perform(&errand.node, brief, &place).await;
        place.run.spawned.closed().await;
        place.run.journal.commit().await?;
        uplink.end(ended.unwrap_or_else(|error| Ended::Failed(error.into())));
        Ok(())
    }
}
