//! The format of a case. `README.md` explains it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub(crate) struct Case {
    pub(crate) id: u64,
    pub(crate) graph: GraphSpec,
    pub(crate) ops: Vec<Operation>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GraphSpec {
    pub(crate) nodes: Vec<NodeSpec>,
    pub(crate) edges: Vec<(String, String)>,
    pub(crate) joins: Vec<Join>,
    pub(crate) branches: Vec<Branch>,
    pub(crate) before: Vec<String>,
    pub(crate) after: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NodeSpec {
    pub(crate) name: String,
    pub(crate) add: i64,
    pub(crate) fails: u32,
    pub(crate) asks: u32,
    pub(crate) sets_last: bool,
    pub(crate) worker: bool,
    pub(crate) defer: bool,
    pub(crate) goto: Option<Table>,
    pub(crate) subgraph: Option<GraphSpec>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Join {
    pub(crate) from: Vec<String>,
    pub(crate) to: String,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Branch {
    pub(crate) from: String,
    pub(crate) table: Table,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Table(pub(crate) Vec<Vec<Cell>>);

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub(crate) enum Cell {
    Name(String),
    Send { send: String, arg: i64 },
}

#[derive(Deserialize)]
pub(crate) struct Operation {
    #[serde(flatten)]
    pub(crate) action: Action,
    pub(crate) expect: Value,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(crate) enum Action {
    Invoke { input: Value },
    Resume,
    Answer { answers: BTreeMap<String, String> },
    Retry,
    Update { update: Value, as_node: String },
    Fork { step: u64 },
}
