//! Graphs' shapes, kept beside their threads so that they can be drawn without their code.

use std::sync::atomic::Ordering;

use crate::error::error;
use crate::json::Json;
use crate::{Error, Graph, Rows, Shape, State, Storage};

impl Storage {
    /// The shape of the graph with this name, as the last process that started to run it had it.
    pub async fn shape(&self, graph: &str) -> Result<Option<Shape>, Error> {
        self.shape_rows().get(graph).await
    }

    /// The shape of every graph that has run here, in the order of their names.
    pub async fn graphs(&self) -> Result<Vec<Shape>, Error> {
        Ok(self.shape_rows().scan("").all().await?.into_iter().map(|(_, shape)| shape).collect())
    }

    fn shape_rows(&self) -> Rows<Shape> {
        self.rows("throughline.shapes")
    }
}

impl<S: State> Graph<S> {
    /// Leaves the graph's [`shape`](Self::shape) in its storage, unless it is there already.
    ///
    /// A graph's first run in a process does this, so call it only to list a graph that has not run.
    pub async fn save_shape(&self) -> Result<(), Error> {
        let storage = self.storage.as_ref();
        let rows = storage.ok_or_else(|| error!(NoCheckpointer, "the graph needs `with_checkpointer`"))?.shape_rows();
        let shape = self.shape();
        match rows.get(&shape.name).await {
            Ok(Some(stored)) if stored == *shape => Ok(()),
            _ => rows.put(&shape.name, shape).await,
        }
    }

    /// The shape as a row, unless a run in this process has taken it to the store already. No run fails for want of
    /// a drawing.
    pub(crate) fn unsaved_shape(&self) -> Option<Vec<u8>> {
        let unsaved = || !self.shape_saved.load(Ordering::Relaxed) && !self.shape_saved.swap(true, Ordering::Relaxed);
        let seal = |storage: &Storage| storage.shape_rows().seal(&self.plan.name, &Json::encode(self.shape())?);
        let sealed: Result<_, Error> = self.storage.as_ref().filter(|_| unsaved()).map(seal)?;
        sealed
            .inspect_err(
                |error| tracing::warn!(%error, graph = self.plan.name.as_str(), "could not store a graph's shape"),
            )
            .ok()
    }
}
