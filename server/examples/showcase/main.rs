//! Made-up threads to look at in the inspector. The browser tests run against them.
//!
//! `cargo run -p throughline-server --example showcase -- seed demo.db`, and then the same with `serve`.

// The `State` derive names the facade crate.
extern crate throughline_core as throughline;

mod graphs;
mod notes;
mod seed;

use std::net::SocketAddr;

use axum::Router;
use axum::http::request::Parts;
use throughline::{Result, Storage};
use throughline_server::{ApiError, Caller, Server};
use tokio::net::TcpListener;

const USAGE: &str = "usage: showcase seed|seed-large|relay|serve DATABASE [--no-graphs] [--key] [--users] [--mounted]";

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [command, database, flags @ ..] = arguments.as_slice() else { return Err(USAGE.into()) };
    let storage = throughline_checkpoint::open(database).await?;
    match command.as_str() {
        "seed" => seed::everyday(&storage).await?,
        "seed-large" => seed::large(&storage).await?,
        "relay" => {
            _ = graphs::relay()?
                .with_checkpointer(storage.clone())
                .thread("relay")
                .invoke(graphs::Tally::default())
                .await?
        }
        "serve" => serve(storage.clone(), |flag| flags.iter().any(|it| it == flag)).await?,
        _ => return Err(USAGE.into()),
    }
    storage.close().await;
    Ok(())
}

async fn serve(storage: Storage, has: impl Fn(&str) -> bool) -> Result<()> {
    let mut server = Server::new(storage);
    if !has("--no-graphs") {
        server = server.graph(&notes::agent()?).graph(&graphs::refunds()?).graph(&graphs::research()?);
    }
    if has("--key") {
        server = server.api_key("showcase-key");
    }
    if has("--users") {
        server = server.auth(trust_the_name);
    }
    let service = server.start().await?;
    let prefix = if has("--mounted") { "/apps/agents" } else { "" };
    let router = if prefix.is_empty() { service.router() } else { Router::new().nest(prefix, service.router()) };

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}{prefix}/inspector", listener.local_addr()?);
    Ok(axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

/// Takes the key for its owner's name. A real hook checks it.
async fn trust_the_name(request: Parts) -> Result<Caller, ApiError> {
    let name = request.headers.get("x-api-key").and_then(|key| key.to_str().ok());
    name.map(Caller::user).ok_or_else(|| ApiError::unauthorized("say who you are"))
}
