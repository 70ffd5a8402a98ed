//! A graph's structure and fields, as LangGraph describes them.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use throughline_core::{END, EdgeKind, START, Shape};

use super::Dialect;
use crate::served::Served;

/// Nodes and edges. Subgraphs are opened up to `depth` levels, their nodes named `outer:inner`.
pub(crate) fn graph(shape: &Shape, depth: usize) -> Value {
    let (mut nodes, mut edges) = (Vec::new(), Vec::new());
    draw(shape, "", depth, &mut nodes, &mut edges);
    json!({ "nodes": nodes, "edges": edges })
}

fn draw(shape: &Shape, prefix: &str, depth: usize, nodes: &mut Vec<Value>, edges: &mut Vec<Value>) {
    let node = |name: &str| json!({ "id": format!("{prefix}{name}"), "type": "runnable", "data": { "name": name } });
    let mut opened = std::collections::HashSet::new();
    nodes.push(node("__start__"));
    for it in &shape.nodes {
        match it.subgraph.as_ref().filter(|_| depth > 0) {
            Some(inner) => {
                opened.insert(it.name.as_str());
                draw(inner, &format!("{prefix}{}:", it.name), depth - 1, nodes, edges);
            }
            None => nodes.push(node(&it.name)),
        }
    }
    nodes.push(node("__end__"));
    let end = |name: &str, port: &str| match name {
        START => format!("{prefix}__start__"),
        END => format!("{prefix}__end__"),
        _ if opened.contains(name) => format!("{prefix}{name}:{port}"),
        _ => format!("{prefix}{name}"),
    };
    let mut link = |from: &str, to: &str, conditional: bool| {
        edges.push(
            json!({ "source": end(from, "__end__"), "target": end(to, "__start__"), "conditional": conditional }),
        );
    };
    shape.edges.iter().for_each(|it| link(&it.from, &it.to, !matches!(it.kind, EdgeKind::Plain | EdgeKind::Join)));
    let leading: std::collections::HashSet<_> = shape.edges.iter().map(|edge| &edge.from).collect();
    shape.nodes.iter().filter(|node| !leading.contains(&node.name)).for_each(|node| link(&node.name, END, false));
}

/// A state has no schema of its own, so this tells what its default shows: each field's name and JSON type.
pub(crate) fn schemas(graph: &Arc<dyn Served>) -> Value {
    let describe = |(field, default): (&String, &Value)| {
        let kind = match default {
            Value::Null => return (field.clone(), json!({})),
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        (field.clone(), json!({ "type": kind, "default": default }))
    };
    let initial = graph.initial().map(|state| Dialect::new(Some(graph), "").values(state));
    let fields = initial.as_ref().and_then(Value::as_object).map(|it| it.iter().map(describe).collect::<Map<_, _>>());
    described(graph.shape(), json!(fields.map(|fields| json!({ "type": "object", "properties": fields }))))
}

fn described(shape: &Shape, state: Value) -> Value {
    json!({
        "graph_id": shape.name, "input_schema": state, "output_schema": state, "state_schema": state,
        "config_schema": null, "context_schema": null,
    })
}

/// The subgraphs by their namespaces.
pub(crate) fn subgraphs(shape: &Shape, recurse: bool) -> Map<String, Value> {
    let mut found = Map::new();
    for (name, inner) in shape.nodes.iter().filter_map(|node| Some((&node.name, node.subgraph.as_ref()?))) {
        found.insert(name.to_string(), described(inner, Value::Null));
        if recurse {
            found.extend(subgraphs(inner, true).into_iter().map(|(path, it)| (format!("{name}|{path}"), it)));
        }
    }
    found
}
