//! The engine and its checkpointers, through the public API.

mod budgets;
mod cancels;
#[path = "../common/mod.rs"]
mod common;
mod compensation;
mod compile;
mod edits;
mod events;
mod evolution;
mod fleet;
mod flow;
mod gates;
mod harness;
mod history;
mod limits;
mod manual;
mod memory;
mod messages;
mod policies;
mod questions;
mod read_model;
mod reload;
mod retention;
mod rows;
mod state;
mod steps;
mod storage;
mod stores;
mod subgraphs;
mod threads;
mod tickets;
mod time;
mod timeline;
mod transactions;
mod worker;
