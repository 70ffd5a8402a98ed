//! The engine and its checkpointers, through the public API.

mod compile;
mod events;
mod flow;
mod gates;
mod harness;
mod history;
mod policies;
mod questions;
mod reload;
mod state;
mod steps;
mod storage;
mod stores;
mod subgraphs;
mod threads;
