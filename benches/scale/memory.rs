//! The memory store, with items of about 100 bytes that each have one vector.

use std::time::Instant;

use serde_json::json;
use throughline::nodes::{Embedder, Store};
use throughline::prelude::*;

const DIMENSIONS: usize = 384;

struct Random;

#[async_trait::async_trait]
impl Embedder for Random {
    fn name(&self) -> &str {
        "random"
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        Ok(texts.iter().map(|_| (0..DIMENSIONS).map(|_| fastrand::f32() - 0.5).collect()).collect())
    }
}

/// Prints the median of three tries.
async fn show<T>(what: &str, work: impl AsyncFn() -> Result<T, throughline::Error>) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..3 {
        let began = Instant::now();
        work().await?;
        times.push(began.elapsed());
    }
    times.sort();
    println!("{what}: {:.2?}", times[1]);
    Ok(())
}

pub(crate) async fn time(size: usize, storage: Storage) -> Result<()> {
    let store = Store::new(storage).with_embedder(Random);
    let item = |n: usize| (n.to_string(), json!({"n": n, "text": "word ".repeat(16)}));

    let began = Instant::now();
    for first in (0..size).step_by(250) {
        store.put_all(["large"], (first..size.min(first + 250)).map(item)).await?;
    }
    println!("put all: {:.2?}", began.elapsed());
    store.put_all(["small"], (0..100).map(item)).await?;

    show("get", async || store.get(["large"], "7").await).await?;
    show("first page", async || store.search(["large"]).await).await?;
    show("namespaces", async || store.namespaces().await).await?;
    show("by meaning, 100 items beside", async || store.search(["small"]).query("word").await).await?;
    show("filter that nothing fits", async || store.search(["large"]).filter(json!({"n": -1})).await).await?;
    show("by meaning", async || store.search(["large"]).query("word").await).await
}
