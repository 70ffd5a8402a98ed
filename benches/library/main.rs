//! Criterion benchmarks of the library and its streams. Each uses the public API and checks its result.
//!
//! Usage: `cargo bench -q -p throughline-benches --features library --bench library -- [FILTER]`. Databases are made
//! in `$BENCH_DIR` or the temporary folder, and `$BENCH_POSTGRES` adds the Postgres at that URL.

mod agents;
mod cores;
mod history;
mod nodes;
mod runner;
mod shapes;
mod state;
mod suite;
mod threads;
mod waits;

fn main() -> throughline::Result<()> {
    let mut suite = suite::Suite::new()?;
    shapes::add(&mut suite);
    state::add(&mut suite);
    threads::add(&mut suite);
    cores::add(&mut suite);
    nodes::add(&mut suite);
    waits::add(&mut suite);
    history::add(&mut suite);
    agents::add(&mut suite);
    Ok(())
}
