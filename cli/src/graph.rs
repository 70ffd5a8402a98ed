//! `graph`.

use clap::{Args, ValueEnum};
use throughline::{EdgeKind, Result, START, Shape, Side, Storage};

use crate::output::Output;
use crate::text::Table;

#[derive(Args)]
pub(crate) struct Graph {
    /// The graph's name [default: list the graphs]
    name: Option<String>,
    /// Print a drawing's source in place of the table
    #[arg(long, requires = "name")]
    format: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Mermaid,
    Dot,
}

impl Graph {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let Some(name) = self.name else {
            let graphs = storage.graphs().await?;
            let row = |it: &Shape| [it.name.to_string(), it.version.to_string(), it.nodes.len().to_string()];
            return out.print(&graphs, || match graphs.is_empty() {
                true => "No graph has run on this database.".into(),
                false => Table::new(["GRAPH", "VERSION", "NODES"], graphs.iter().map(row)).numbers_from(1).text(),
            });
        };
        let unknown =
            || format!("no graph `{name}` has run on this database: `throughline graph` lists those that have");
        let shape = storage.shape(&name).await?.ok_or_else(unknown)?;
        out.print(&shape, || match self.format {
            Some(Format::Mermaid) => shape.to_mermaid(),
            Some(Format::Dot) => shape.to_dot(),
            None => Table::new(["FROM", "TO", "WHEN", "GATE"], rows(&shape, "")).text(),
        })
    }
}

/// A row for each edge, those from `START` first, and then the subgraphs' under their nodes' names.
fn rows(shape: &Shape, prefix: &str) -> Vec<[String; 4]> {
    let gated = |name: &str, side| {
        let node = shape.nodes.binary_search_by(|node| node.name.as_str().cmp(name));
        node.is_ok_and(|node| shape.nodes[node].gates.contains(&side))
    };
    let mut edges: Vec<_> = shape.edges.iter().collect();
    edges.sort_by_key(|edge| edge.from != START);
    let own = edges.into_iter().map(|edge| {
        let after = gated(&edge.from, Side::After).then(|| format!("after {}", edge.from));
        let before = gated(&edge.to, Side::Before).then(|| format!("before {}", edge.to));
        let gates = after.into_iter().chain(before).collect::<Vec<_>>().join(", ");
        [format!("{prefix}{}", edge.from), format!("{prefix}{}", edge.to), when(edge.kind).into(), gates]
    });
    let nested = shape.nodes.iter().filter_map(|node| Some((&node.name, node.subgraph.as_ref()?)));
    own.chain(nested.flat_map(|(name, shape)| rows(shape, &format!("{prefix}{name}/")))).collect()
}

fn when(kind: EdgeKind) -> &'static str {
    match kind {
        EdgeKind::Plain => "always",
        EdgeKind::FanOut => "for each item",
        EdgeKind::Join => "once all have joined",
        EdgeKind::Error => "on an error",
        EdgeKind::Reject => "on a rejection",
        EdgeKind::Timeout => "on a timeout",
        EdgeKind::Cancel => "on a cancel",
        EdgeKind::OverBudget => "over budget",
        _ => "if chosen",
    }
}
