//! Serves graphs over HTTP to LangGraph's own clients, with an inspector. Start at [`Server`].

// Until the routes that use these have landed.
#![allow(dead_code)]

mod app;
mod caller;
mod error;
mod guard;
mod inspector;
mod server;

pub(crate) use app::App;
pub use caller::Caller;
pub use error::ApiError;
pub use server::{Server, Service};
