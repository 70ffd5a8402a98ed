//! Serves graphs over HTTP to LangGraph's own clients, with an inspector. Start at [`Server`].

// The `State` derive names the facade crate.
#[cfg(test)]
extern crate throughline_core as throughline;

mod agenda;
mod api;
mod app;
mod assistants;
mod caller;
mod cron;
mod drafts;
mod error;
mod guard;
mod inspector;
mod metrics;
mod run;
mod served;
mod server;
mod stream;
mod threads;
mod upkeep;
mod wire;

pub(crate) use app::App;
/// The version of axum that [`Service::router`] is from.
pub use axum;
pub use caller::Caller;
pub use error::ApiError;
pub use server::{Server, Service, told_to_stop};
