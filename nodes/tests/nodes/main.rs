//! The nodes, tools and models, through their public API.

extern crate throughline_core as throughline;

mod approval;
mod context;
#[cfg(feature = "evals")]
mod evals;
mod execution;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "mcp")]
mod mcp;
mod models;
mod own_graph;
mod patterns;
mod patterns_mission;
mod patterns_recovery;
mod patterns_refine;
mod patterns_table;
mod planning;
#[cfg(feature = "providers")]
mod providers;
#[cfg(feature = "providers")]
mod providers_embeddings;
#[cfg(feature = "providers")]
mod providers_requests;
#[cfg(feature = "providers")]
mod providers_retries;
#[cfg(feature = "providers")]
mod providers_samples;
#[cfg(feature = "providers")]
mod providers_server;
#[cfg(feature = "providers")]
mod providers_streams;
mod react;
#[cfg(feature = "evals")]
mod recording;
mod recovery;
mod repl;
mod shelf;
mod teams;
mod tools;
