//! The routes and their guards, over real connections on loopback.

extern crate throughline_core as throughline;

mod branches;
mod graphs;
mod guards;
mod harness;
mod paging;
mod resumes;
mod runs;
mod streams;
