//! Tests of the real binary. Every command is a new process.

mod app;
mod cases;
mod gates;
mod models;
mod provider;
