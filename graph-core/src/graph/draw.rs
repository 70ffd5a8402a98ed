//! Graphs as Mermaid and DOT text.
//!
//! Nodes get numbered ids, so a name appears only inside an escaped label.

use std::collections::HashMap;

use crate::{END, NodeShape, START, Shape, Side};

impl Shape {
    /// A Mermaid flowchart. Gated nodes are hexagons, edges that may not be taken are dotted, and subgraphs are boxes.
    pub fn to_mermaid(&self) -> String {
        format!("flowchart TD\n{}", draw(&Mermaid, self, "n", 1))
    }

    /// A Graphviz digraph, marked as in [`to_mermaid`](Self::to_mermaid).
    pub fn to_dot(&self) -> String {
        format!("digraph {{\n{}}}\n", draw(&Dot, self, "n", 1))
    }
}

#[derive(Clone, Copy)]
enum Outline {
    Terminal,
    Plain,
    Gated,
}

trait Syntax {
    fn node(&self, id: &str, label: &str, outline: Outline) -> String;
    fn edge(&self, from: &str, to: &str, dotted: bool, label: Option<&str>) -> String;
    /// The lines that open and close a box.
    fn cluster(&self, id: &str, label: &str) -> (String, &'static str);
}

fn draw(syntax: &dyn Syntax, shape: &Shape, prefix: &str, depth: usize) -> String {
    let line = |text: &str| format!("{}{text}\n", "  ".repeat(depth));
    let (start, end) = (format!("{prefix}_start"), format!("{prefix}_end"));
    let mut text = line(&syntax.node(&start, "start", Outline::Terminal));
    // For each name, the ids at which edges arrive and leave. A subgraph's are its own start and end.
    let mut ports = HashMap::from([(START, (start.clone(), start)), (END, (end.clone(), end.clone()))]);
    for (index, node) in shape.nodes.iter().enumerate() {
        let id = format!("{prefix}_{index}");
        if let Some(child) = &node.subgraph {
            let (open, close) = syntax.cluster(&id, &label(node));
            text += &(line(&open) + &draw(syntax, child, &id, depth + 1) + &line(close));
            ports.insert(&node.name, (format!("{id}_start"), format!("{id}_end")));
        } else {
            text += &line(&syntax.node(
                &id,
                &label(node),
                if node.gates.is_empty() { Outline::Plain } else { Outline::Gated },
            ));
            ports.insert(&node.name, (id.clone(), id));
        }
    }
    text += &line(&syntax.node(&end, "end", Outline::Terminal));

    for edge in &shape.edges {
        let (Some((_, from)), Some((to, _))) = (ports.get(&*edge.from), ports.get(&*edge.to)) else { continue };
        text += &line(&syntax.edge(from, to, !edge.kind.is_unconditional(), edge.kind.label()));
    }
    for node in shape.last_nodes() {
        text += &line(&syntax.edge(&ports[&*node.name].1, &end, false, None));
    }
    text
}

fn label(node: &NodeShape) -> String {
    let gates = node.gates.iter().map(|side| if *side == Side::Before { "gate before" } else { "gate after" });
    let notes: Vec<_> = gates.chain(node.deferred.then_some("deferred")).collect();
    let name = node.name.replace(char::is_control, " ");
    if notes.is_empty() { name } else { format!("{name} ({})", notes.join(", ")) }
}

struct Mermaid;

impl Mermaid {
    /// Labels are read as HTML and as Markdown, so all punctuation that could mean something becomes an entity.
    fn quote(label: &str) -> String {
        let plain = |c: char| c.is_alphanumeric() || " _(),".contains(c);
        let escaped = label.chars().map(|c| if plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) });
        format!("\"{}\"", escaped.collect::<String>())
    }
}

impl Syntax for Mermaid {
    fn node(&self, id: &str, label: &str, outline: Outline) -> String {
        let (open, close) = match outline {
            Outline::Terminal => ("([", "])"),
            Outline::Plain => ("[", "]"),
            Outline::Gated => ("{{", "}}"),
        };
        format!("{id}{open}{}{close}", Self::quote(label))
    }

    fn edge(&self, from: &str, to: &str, dotted: bool, label: Option<&str>) -> String {
        let label = label.map(|label| format!("|{label}|")).unwrap_or_default();
        format!("{from} {}{label} {to}", if dotted { "-.->" } else { "-->" })
    }

    fn cluster(&self, id: &str, label: &str) -> (String, &'static str) {
        (format!("subgraph {id}[{}]", Self::quote(label)), "end")
    }
}

struct Dot;

impl Dot {
    fn quote(label: &str) -> String {
        format!("\"{}\"", label.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
    }
}

impl Syntax for Dot {
    fn node(&self, id: &str, label: &str, outline: Outline) -> String {
        let shape = match outline {
            Outline::Terminal => "oval",
            Outline::Plain => "box",
            Outline::Gated => "hexagon",
        };
        format!("{id} [label={}, shape={shape}]", Self::quote(label))
    }

    fn edge(&self, from: &str, to: &str, dotted: bool, label: Option<&str>) -> String {
        let label = label.map(|label| format!(", label=\"{label}\"")).unwrap_or_default();
        format!("{from} -> {to} [style={}{label}]", if dotted { "dotted" } else { "solid" })
    }

    fn cluster(&self, id: &str, label: &str) -> (String, &'static str) {
        (format!("subgraph cluster_{id} {{ label={}", Self::quote(label)), "}")
    }
}
