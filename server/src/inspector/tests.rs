//! Drawings and paths of real graphs. The page itself is tested in a browser, by `scripts/test-inspector`.

use serde_json::{Value, json};
use throughline_core::prelude::*;

use super::layout;
use super::path::Path;

#[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
struct Blank {
    mood: u8,
}

fn graph_of<'a>(names: impl IntoIterator<Item = &'a str>) -> StateGraph<Blank> {
    names.into_iter().fold(StateGraph::new("test"), |graph, name| graph.add_node(name.to_owned(), async || Ok(())))
}

/// The edges that the latest run took, each as `from>to`.
async fn taken(graph: &Graph<Blank>) -> Result<Vec<String>> {
    let path = json!(Path::of(&graph.thread("t").history().trail().await?, graph.shape()));
    let name = |end: &Value| end.as_str().unwrap().trim_matches('_').to_owned();
    let mut edges: Vec<_> =
        list(&path["edges"]).map(|it| format!("{}>{}", name(&it["from"]), name(&it["to"]))).collect();
    edges.sort();
    Ok(edges)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

#[tokio::test]
async fn a_join_and_a_deferred_node_light_the_edges_of_earlier_steps() -> Result<()> {
    let graph = graph_of(["a", "b", "c", "both", "last", "never"])
        .add_conditional_edges(START, ["a", "b", "never"], |_| ["a", "b"])
        .add_edge("b", "c")
        .add_join(["a", "c"], "both")
        .add_edge("b", "last")
        .add_edge("never", "last")
        .defer("last")
        .compile()?
        .with_checkpointer(Memory::new());
    graph.thread("t").invoke(Blank::default()).await?;
    let expected = ["a>both", "b>c", "b>last", "both>end", "c>both", "last>end", "start>a", "start>b"];
    assert_eq!(taken(&graph).await?, expected);
    Ok(())
}

#[tokio::test]
async fn a_path_is_of_the_latest_run_and_follows_an_error() -> Result<()> {
    let picky = async |state: Arc<Blank>| if state.mood == 0 { Ok(()) } else { Err("no".into()) };
    let graph = graph_of(["fine", "sorry"])
        .add_node("try", picky)
        .add_edge(START, "try")
        .add_edge("try", "fine")
        .on_error("try", ["sorry"], |_, _| Ok(Command::goto("sorry")))
        .compile()?
        .with_checkpointer(Memory::new());
    graph.thread("t").invoke(Blank::update()).await?;
    assert_eq!(taken(&graph).await?, ["fine>end", "start>try", "try>fine"]);
    graph.thread("t").invoke(Blank::update().mood(1)).await?;
    assert_eq!(taken(&graph).await?, ["sorry>end", "start>try", "try>sorry"]);
    Ok(())
}

/// A chain with edges forwards, backwards and to the node itself.
fn tangle(nodes: usize, seed: u64) -> Result<Graph<Blank>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let names: Vec<_> = (0..nodes).map(|index| format!("{}{index}", "節".repeat(random.usize(..9)))).collect();
    let mut graph = graph_of(names.iter().map(String::as_str)).add_edge(START, &names[0]);
    for (index, name) in names.iter().enumerate() {
        let next = names.get(index + 1).map_or(END, String::as_str).to_owned();
        let mut other = || names[random.usize(..nodes)].clone();
        let targets = std::collections::BTreeSet::from([next, other()]);
        graph = graph.add_conditional_edges(name, targets, |_| END);
        graph = graph.on_error(name, [&*other()], |_, _| Ok(Command::goto(END)));
    }
    Ok(graph.compile()?)
}

#[test]
fn no_nodes_overlap_and_every_edge_is_routed() -> Result<()> {
    for seed in 0..40 {
        let graph = tangle(1 + seed as usize % 10, seed)?;
        let drawing = json!(layout::draw(graph.shape()));
        let span = |node: &Value, start: &str, size: &str| {
            let start = node[start].as_f64().unwrap();
            start..start + node[size].as_f64().unwrap()
        };
        for (start, size) in [("x", "width"), ("y", "height")] {
            let limit = drawing[size].as_f64().unwrap();
            assert!(
                list(&drawing["nodes"]).map(|it| span(it, start, size)).all(|it| it.start >= 0.0 && it.end <= limit)
            );
        }
        for (a, b) in list(&drawing["nodes"]).flat_map(|a| list(&drawing["nodes"]).map(move |b| (a, b))) {
            let meet = |start, size| {
                span(a, start, size).contains(&span(b, start, size).start)
                    || span(b, start, size).contains(&span(a, start, size).start)
            };
            assert!(a == b || !(meet("x", "width") && meet("y", "height")), "seed {seed}: {a} and {b}");
        }
        assert_eq!(list(&drawing["edges"]).count(), graph.shape().edges.len(), "seed {seed}");
        let is_routed = |edge: &Value| list(&edge["points"]).filter(|it| it[0].is_f64() && it[1].is_f64()).count() >= 2;
        assert!(list(&drawing["edges"]).all(is_routed), "seed {seed}");
    }
    Ok(())
}
