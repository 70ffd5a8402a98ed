//! Times the memory store with SIZE items of about 100 bytes, each with one vector.
//!
//! Usage: `cargo bench -q -p throughline-benches --features nodes --bench memory -- SIZE DIMENSIONS memory|sqlite|POSTGRES_URL`. Give it an empty database.

use std::time::Instant;

use serde_json::json;
use throughline::nodes::{Embedder, Store};
use throughline::prelude::*;

struct Random(usize);

#[async_trait::async_trait]
impl Embedder for Random {
    fn name(&self) -> &str {
        "random"
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        Ok(texts.iter().map(|_| (0..self.0).map(|_| fastrand::f32() - 0.5).collect()).collect())
    }
}

/// Prints the median of three tries.
async fn time<T>(what: &str, work: impl AsyncFn() -> Result<T, throughline::Error>) -> Result<()> {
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

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let [size, dimensions, place] = &args[..] else {
        println!("usage: SIZE DIMENSIONS memory|sqlite|POSTGRES_URL");
        return Ok(());
    };
    let (size, folder): (usize, _) = (size.parse()?, tempfile::tempdir()?);
    let storage = match place.as_str() {
        "memory" => Memory::new().into(),
        "sqlite" => checkpoint::open(folder.path().join("memory.db").display().to_string()).await?,
        url => checkpoint::open(url).await?,
    };
    let store = Store::new(storage).with_embedder(Random(dimensions.parse()?));
    let item = |n: usize| (n.to_string(), json!({"n": n, "text": "word ".repeat(16)}));

    let began = Instant::now();
    for first in (0..size).step_by(250) {
        store.put_all(["large"], (first..size.min(first + 250)).map(item)).await?;
    }
    println!("put all: {:.2?}", began.elapsed());
    store.put_all(["small"], (0..100).map(item)).await?;

    time("get", async || store.get(["large"], "7").await).await?;
    time("first page", async || store.search(["large"]).await).await?;
    time("namespaces", async || store.namespaces().await).await?;
    time("by meaning, 100 items beside", async || store.search(["small"]).query("word").await).await?;
    time("filter that nothing fits", async || store.search(["large"]).filter(json!({"n": -1})).await).await?;
    time("by meaning", async || store.search(["large"]).query("word").await).await
}
