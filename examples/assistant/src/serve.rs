//! The assistant over HTTP.

use std::net::Ipv4Addr;

use assistant::Assistant;
use throughline::server::{Server, told_to_stop};
use throughline::{Result, Storage};
use tokio::net::TcpListener;

/// Serves the graph `assistant` on loopback, until Ctrl-C or SIGTERM.
pub(crate) async fn serve(assistant: &Assistant, storage: &Storage, port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let (listener, stop) =
        (listener.map_err(|cause| format!("cannot listen on port {port}: {cause}"))?, told_to_stop());
    eprintln!("Serving the graph `assistant` at http://{}, with an inspector at /inspector", listener.local_addr()?);
    Server::new(storage.clone()).graph(assistant.graph()).serve_on(listener, stop).await
}
