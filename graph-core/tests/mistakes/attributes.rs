use serde::{Deserialize, Serialize};
use throughline::prelude::*;

#[derive(State, Clone, Serialize, Deserialize)]
struct Unknown {
    #[state(concat)]
    list: Vec<u8>,
}

#[derive(State, Clone, Serialize, Deserialize)]
struct Twice {
    #[state(append, by_id)]
    list: Vec<u8>,
}

#[derive(State, Clone, Serialize, Deserialize)]
struct Skipped {
    #[serde(skip)]
    client: u8,
}

#[derive(State, Clone, Serialize, Deserialize)]
struct Flattened {
    #[serde(flatten)]
    rest: std::collections::BTreeMap<String, u8>,
}

#[derive(State, Clone, Serialize, Deserialize)]
enum NoStruct {}

fn main() {}
