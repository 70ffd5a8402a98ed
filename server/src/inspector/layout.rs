//! Where a graph's nodes and edges go on the page.

use dagre::graph::{Graph, GraphOptions};
use dagre::layout::types::LabelPos;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};
use serde::Serialize;
use throughline_core::{END, NodeShape, START, Shape, Side};
use unicode_width::UnicodeWidthStr;

use super::link::{Link, Stroke};

/// The widths of a column in the fonts that `graph.css` sets.
const NAME_COLUMN: f64 = 7.3;
const NOTE_COLUMN: f64 = 6.1;
const LONGEST_NAME: usize = 32;
/// The strip at the top of a subgraph's box, which holds its name.
const TITLE: f64 = 26.0;

/// A graph, laid out from top to bottom.
#[derive(Debug, Serialize)]
pub(super) struct Drawing {
    width: f64,
    height: f64,
    nodes: Vec<Place>,
    edges: Vec<Line>,
}

/// A node, whose `x` and `y` are its top left corner.
#[derive(Debug, Serialize)]
struct Place {
    name: String,
    label: String,
    x: f64,
    y: f64,
    width: f64,
    height: f64,
    gates: Vec<Side>,
    deferred: bool,
    subgraph: Option<Drawing>,
}

#[derive(Debug, Serialize)]
struct Line {
    #[serde(flatten)]
    link: Link,
    points: Vec<(f64, f64)>,
    note_at: Option<(f64, f64)>,
}

/// How many nodes and edges there are to draw, those of subgraphs included.
pub(super) fn size(shape: &Shape) -> usize {
    let within = shape.nodes.iter().filter_map(|node| node.subgraph.as_deref()).map(size);
    shape.nodes.len() + shape.edges.len() + within.sum::<usize>()
}

/// A subgraph is laid out first, and then takes its place as one large node.
pub(super) fn draw(shape: &Shape) -> Drawing {
    let links = Link::all(shape);
    let end = links.iter().any(|link| link.to == END).then(|| Place::terminal(END, "end"));
    let start = Place::terminal(START, "start");
    let mut nodes: Vec<_> = [start].into_iter().chain(shape.nodes.iter().map(Place::of)).chain(end).collect();

    // Dagre has names of its own for the nodes that it adds, so ours all get a prefix.
    let key = |name: &str| format!("node {name}");
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: false });
    for Place { name, width, height, .. } in &nodes {
        graph.set_node(key(name), Some(NodeLabel { width: *width, height: *height, ..NodeLabel::default() }));
    }
    for link in &links {
        graph.set_edge(key(&link.from), key(&link.to), Some(link.label()), Some(&link.name()));
    }
    let spacing = LayoutOptions { nodesep: 28.0, edgesep: 16.0, ranksep: 36.0, ..LayoutOptions::default() };
    dagre::layout(&mut graph, Some(LayoutOptions { marginx: 18.0, marginy: 14.0, ..spacing }));

    for place in &mut nodes {
        let (x, y) = graph.node(&key(&place.name)).and_then(|node| node.x.zip(node.y)).unwrap_or_default();
        (place.x, place.y) = (x - place.width / 2.0, y - place.height / 2.0);
    }
    let line = |link: Link| {
        let routed = graph.edge(&key(&link.from), &key(&link.to), Some(&link.name()))?;
        let points = routed.points.iter().map(|point| (point.x, point.y)).collect();
        Some(Line { points, note_at: routed.x.zip(routed.y), link })
    };
    let edges: Vec<_> = links.into_iter().filter_map(line).collect();
    let corners = nodes.iter().map(|place| (place.x + place.width, place.y + place.height));
    let notes = edges.iter().filter_map(|line| line.note_at.map(|(x, y)| (x + line.link.label().width / 2.0, y)));
    let reach = corners.chain(notes).chain(edges.iter().flat_map(|line| line.points.iter().copied()));
    let (width, height) = reach.fold((0.0, 0.0), |(width, height), (x, y)| (x.max(width), y.max(height)));
    Drawing { width: width + 18.0, height: height + 14.0, nodes, edges }
}

impl Place {
    fn of(node: &NodeShape) -> Self {
        let mut label: String = node.name.chars().take(LONGEST_NAME).collect();
        label.extend((label.len() < node.name.len()).then_some('…'));
        let subgraph = node.subgraph.as_deref().map(draw);
        let (least, height) = subgraph.as_ref().map_or((72.0, 34.0), |inner| (inner.width, inner.height + TITLE));
        let width = (label.width() as f64 * NAME_COLUMN + 32.0).max(least);
        let (gates, deferred) = (node.gates.clone(), node.deferred);
        Self { name: node.name.to_string(), label, x: 0.0, y: 0.0, width, height, gates, deferred, subgraph }
    }

    fn terminal(name: &str, label: &str) -> Self {
        let (name, label, gates) = (name.into(), label.into(), Vec::new());
        Self { name, label, x: 0.0, y: 0.0, width: 54.0, height: 22.0, gates, deferred: false, subgraph: None }
    }
}

impl Link {
    /// Tells apart the edges between two nodes.
    fn name(&self) -> String {
        format!("{:?} {}", self.stroke, self.note)
    }

    fn label(&self) -> EdgeLabel {
        let (width, height) = match self.note.len() {
            0 => (0.0, 0.0),
            columns => (columns as f64 * NOTE_COLUMN + 8.0, 14.0),
        };
        // Heavy edges are kept short and straight, which leaves the exceptions to bend around them.
        let weight = if self.stroke == Stroke::Exceptional { 1 } else { 4 };
        EdgeLabel { width, height, weight, labelpos: LabelPos::Center, ..EdgeLabel::default() }
    }
}
