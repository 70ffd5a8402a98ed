//! The server that the clients' tests start. It takes a database and a port, and prints its URL.

extern crate throughline_core as throughline;

#[path = "../api/graphs.rs"]
mod graphs;

use std::time::Duration;

use throughline::Result;

#[tokio::main]
async fn main() -> Result<()> {
    let [_, database, port] =
        <[String; 3]>::try_from(Vec::from_iter(std::env::args())).map_err(|_| "usage: DATABASE PORT")?;
    let storage = throughline_checkpoint::open(&database).await?.with_lease(Duration::from_secs(3));
    let (listener, stop) =
        (tokio::net::TcpListener::bind(("127.0.0.1", port.parse()?)).await?, throughline_server::told_to_stop());
    println!("http://{}", listener.local_addr()?);
    graphs::server(storage)?.serve_on(listener, stop).await
}
