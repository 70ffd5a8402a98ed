//! `ui`.

use std::net::Ipv4Addr;

use clap::Args;
use serde_json::json;
use throughline::server::Server;
use throughline::{Result, Storage};
use tokio::net::TcpListener;

use crate::output::Output;

#[derive(Args)]
pub(crate) struct Ui {
    /// The port, or 0 for any that is free
    #[arg(long, short, default_value_t = 2025)]
    port: u16,
}

impl Ui {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let taken = |cause| format!("cannot listen on port {}: {cause}; choose another with --port", self.port);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await.map_err(taken)?;
        let url = format!("http://{}/", listener.local_addr()?);
        out.print(&json!({ "url": url }), || format!("The inspector is at {url} until Ctrl-C."))?;
        Server::new(storage.clone()).serve_on(listener, async { _ = tokio::signal::ctrl_c().await }).await
    }
}
