//! What Temporal calls a graph's workflows and task queues.

use throughline_core::{Error, Storage};
use uuid::Uuid;

/// Temporal's default is 1,000, and the settings that it suggests for SQL stores make it this.
const NAME_BYTES: usize = 255;

pub(crate) struct Names {
    /// `throughline-` and the store's mark, so that fleets on different stores can share a namespace.
    store: String,
    graph: String,
}

impl Names {
    pub(crate) async fn of(graph: &str, storage: &Storage) -> Result<Self, Error> {
        let new = format!("{:08x}", Uuid::new_v4().as_fields().0);
        let marks = storage.rows::<String>("throughline.temporal");
        let mark = marks.update("mark", |mark| mark.get_or_insert_with(|| new.clone()).clone()).await?;
        Ok(Self { store: format!("throughline-{mark}"), graph: graph.replace('%', "%25").replace('/', "%2F") })
    }

    /// The task queue of the graph's threads.
    pub(crate) fn threads(&self) -> String {
        self.fitted(format!("{}/{}", self.store, self.graph))
    }

    /// A thread's workflow, or the task queue of the nodes that are placed on a queue.
    pub(crate) fn within_graph(&self, name: &str) -> String {
        self.fitted(format!("{}/{}/{name}", self.store, self.graph))
    }

    /// A placed task's workflow.
    pub(crate) fn errand(&self, id: &str) -> String {
        format!("{}-task-{id}", self.store)
    }

    fn fitted(&self, name: String) -> String {
        if name.len() <= NAME_BYTES {
            return name;
        }
        format!("{}-{}", self.store, Uuid::new_v5(&Uuid::nil(), name.as_bytes()))
    }
}
