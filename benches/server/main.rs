//! Times the HTTP server and the command line.
//!
//! Usage, after `cargo bench -q -p throughline-benches --features server --bench server --`:
//!
//! - criterion's own arguments: requests to `$BENCH_SERVER`, which is `memory` (the default), `sqlite`, a Postgres URL,
//!   or the `http://` address of a server that has the graph in `graph.py`.
//! - `seed FOLDER`: writes databases with small and large threads.
//! - `routes FOLDER [FILTER]`, `commands FOLDER BINARY [FILTER]`: times routes, or `throughline`, on copies of those.

mod client;
mod commands;
mod graphs;
mod process;
mod requests;
mod routes;
mod seed;
mod table;

use throughline::Result;
use tokio::runtime::{Builder, Runtime};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    // One thread, so that the clients take as little as they can from the server.
    let clients = Builder::new_current_thread().enable_all().build()?;
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", store] => Runtime::new()?.block_on(process::serve(store)),
        ["seed", folder] => Runtime::new()?.block_on(seed::write(folder.as_ref())),
        ["routes", folder, ref filter @ ..] => clients.block_on(routes::time(folder.as_ref(), &filter.concat())),
        ["commands", folder, binary, ref filter @ ..] => {
            clients.block_on(commands::time(folder.as_ref(), binary.as_ref(), &filter.concat()))
        }
        _ => requests::time(&clients, &std::env::var("BENCH_SERVER").unwrap_or("memory".into())),
    }
}
