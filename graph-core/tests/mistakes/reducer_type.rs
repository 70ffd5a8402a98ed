use serde::{Deserialize, Serialize};
use throughline::prelude::*;

#[derive(State, Clone, Serialize, Deserialize)]
struct Sums {
    #[state(add)]
    title: String,
}

#[derive(State, Clone, Serialize, Deserialize)]
struct Appends {
    #[state(append)]
    count: u32,
}

fn main() {}
