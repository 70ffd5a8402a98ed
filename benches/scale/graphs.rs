//! One run of a very large graph.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use throughline::prelude::*;

#[derive(State, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    #[state(append)]
    items: Vec<usize>,
}

pub(crate) async fn one_run(shape: &str, size: usize, storage: Option<Storage>) -> Result<()> {
    let began = Instant::now();
    let graph = StateGraph::<Tally>::new(shape).step_limit(u64::MAX);
    let graph = if shape == "fanout" {
        graph.add_worker("work", async |item: usize| Ok(Tally::update().push_items(item))).fan_out(
            START,
            "work",
            move |_| 0..size,
        )
    } else {
        let names = (0..size).map(|node| node.to_string());
        let graph = graph.add_sequence([START.into()].into_iter().chain(names));
        (0..size).fold(graph, |graph, node| {
            graph.add_node(node.to_string(), async move || Ok(Tally::update().push_items(node)))
        })
    };
    let (graph, built) = (graph.compile()?, began.elapsed());
    let tally = match storage {
        Some(storage) => {
            graph.with_checkpointer(storage).thread("t").invoke(Tally::update()).await?.done().ok_or("it paused")?
        }
        None => graph.invoke(Tally::update()).await?,
    };
    let ran = began.elapsed() - built;
    assert!(tally.items.into_iter().eq(0..size));
    println!("{shape} of {size}: built in {built:.1?}, ran in {ran:.1?}, peak memory {}", crate::peak_memory());
    Ok(())
}
