//! Measurements that are made once, at a size that you choose, because they are of memory or take minutes to prepare.
//!
//! Usage: `cargo bench -q -p throughline-benches --features library --bench scale -- WHAT SIZE STORE`.

mod graphs;
mod memory;
mod paused;
mod waiting;

use throughline::prelude::*;

const USAGE: &str = "usage: fanout|chain|waiting|paused|memory SIZE none|memory|sqlite|URL_OF_AN_EMPTY_POSTGRES";

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [what, size, store] = arguments.as_slice() else {
        eprintln!("{USAGE}");
        return Ok(());
    };
    let (size, folder) = (size.parse()?, tempfile::tempdir()?);
    let storage = match store.as_str() {
        "none" => None,
        "memory" => Some(Memory::new().into()),
        "sqlite" => Some(checkpoint::open(folder.path().join("scale.db")).await?),
        url => Some(checkpoint::open(url).await?),
    };
    match what.as_str() {
        "fanout" | "chain" => graphs::one_run(what, size, storage).await,
        "waiting" => waiting::measure(size, storage).await,
        "paused" => paused::time(size, storage.ok_or("a pause needs a store")?).await,
        "memory" => memory::time(size, storage.ok_or("memories need a store")?).await,
        _ => Err(USAGE.into()),
    }
}

/// The most that this process has had resident, on Linux.
fn peak_memory() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")).map_or("unknown", str::trim).into()
}
