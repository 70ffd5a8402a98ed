//! The `throughline` command, through its real binary.

#[path = "../../../tests/common/mod.rs"]
mod common;
mod deciding;
mod harness;
mod new;
mod opening;
mod reading;
mod upkeep;
