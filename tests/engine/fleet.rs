//! What a worker does for a scheduler. The crate `temporal` tests the rest, on a real one.

use std::time::Duration;

use async_trait::async_trait;
use throughline::Error;
use throughline::fleet::{Errand, Fleet, Link, Station};
use throughline::prelude::*;
use tokio::sync::SetOnce;

use crate::harness::*;

/// Schedules nothing, and hands the station to the test.
#[derive(Clone, Default)]
struct Manual(Arc<SetOnce<Arc<dyn Station>>>);

#[async_trait]
impl Fleet for Manual {
    async fn connect(&self, _: &str, _: &Storage, _: Duration) -> Result<Arc<dyn Link>, Error> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Link for Manual {
    async fn wake(&self, _: &str) -> Result<(), Error> {
        Ok(())
    }

    async fn place(&self, _: &Errand) -> Result<(), Error> {
        Ok(())
    }

    async fn serve(&self, station: Arc<dyn Station>) {
        _ = self.0.set(station);
    }
}

#[tokio::test]
async fn a_repeated_cancel_lets_the_run_clean_up() -> Result<()> {
    let graph = marks(&["ship"]).add_node("undo", asks).add_edge(START, "ship").interrupt_before("ship");
    let graph = graph.on_cancel("undo").compile()?.with_checkpointer(Memory::new());
    let (fleet, thread) = (Manual::default(), graph.thread("t"));
    let _worker = Worker::new().graph(&graph).fleet(fleet.clone()).start().await?;
    let station = fleet.0.wait().await;
    thread.invoke(Job::default()).await?;

    for (key, status) in [("one", Status::Paused), ("one", Status::Paused), ("another", Status::Cancelled)] {
        station.cancel("t", key).await?;
        station.advance("t").await?;
        let state = thread.state().await?;
        assert_eq!(thread.status().await?, status);
        assert!(status != Status::Paused || state.next == ["undo"], "{:?}", state.next);
    }
    Ok(())
}
