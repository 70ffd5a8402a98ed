//! Assistants: a graph, with a name and values for its input. Each graph has one of its own, which is not stored.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use throughline_core::{Metadata, Rows, Timestamp};

use crate::wire::{derived_id, time};
use crate::{ApiError, App, Caller};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Assistant {
    pub(crate) id: String,
    /// Oldest first. Their numbers start at 1.
    pub(crate) versions: Vec<Version>,
    pub(crate) current: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) graph_id: String,
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) config: Map<String, Value>,
    pub(crate) context: Map<String, Value>,
    pub(crate) metadata: Metadata,
    pub(crate) created_at: Timestamp,
}

impl Assistant {
    fn of_graph(graph: &str) -> Self {
        let metadata = [("created_by".into(), "system".into())].into();
        let version = Version { graph_id: graph.into(), name: graph.into(), metadata, ..Version::default() };
        Self { id: derived_id(&["assistant", graph]), versions: vec![version], current: 1 }
    }

    pub(crate) fn settings(&self) -> &Version {
        &self.versions[self.current - 1]
    }

    pub(crate) fn show(&self) -> Value {
        let mut shown = self.show_version(self.current);
        shown["updated_at"] = shown["created_at"].take();
        shown["created_at"] = time(self.versions[0].created_at).into();
        shown
    }

    pub(crate) fn show_version(&self, number: usize) -> Value {
        let mut shown = json!(self.versions[number - 1]);
        (shown["assistant_id"], shown["version"]) = (json!(self.id), json!(number));
        shown["created_at"] = time(self.versions[number - 1].created_at).into();
        shown
    }
}

impl App {
    pub(crate) fn assistant_rows(&self) -> Rows<Assistant> {
        self.storage.rows("throughline.server.assistants")
    }

    /// A graph's own assistant, by its id or by the graph's name.
    pub(crate) fn own_assistant(&self, id: &str) -> Option<Assistant> {
        let by_id = || self.graph_names().map(Assistant::of_graph).find(|assistant| assistant.id == id);
        self.graphs.contains_key(id).then(|| Assistant::of_graph(id)).or_else(by_id)
    }

    pub(crate) async fn assistant(&self, caller: &Caller, id: &str) -> Result<Assistant, ApiError> {
        if let Some(own) = self.own_assistant(id) {
            return Ok(own);
        }
        let found = self.assistant_rows().get(id).await?.filter(|it| caller.may_see(&it.settings().metadata));
        found.ok_or_else(|| ApiError::not_found("assistant or graph", id))
    }

    pub(crate) async fn assistants(&self, caller: &Caller) -> Result<Vec<Assistant>, ApiError> {
        let stored = self.assistant_rows().scan("").all().await?.into_iter().map(|(_, assistant)| assistant);
        let stored = stored.filter(|assistant| caller.may_see(&assistant.settings().metadata));
        Ok(self.graph_names().map(Assistant::of_graph).chain(stored).collect())
    }
}
