use throughline::prelude::*;

#[derive(State, Clone)]
struct Post {
    draft: String,
}

fn main() {}
