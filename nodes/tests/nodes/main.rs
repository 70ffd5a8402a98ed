//! The nodes, tools and models, through their public API.

extern crate throughline_core as throughline;

mod approval;
mod execution;
mod own_graph;
mod planning;
#[cfg(feature = "providers")]
mod providers;
#[cfg(feature = "providers")]
mod providers_embeddings;
mod recovery;
mod shelf;
mod tools;
