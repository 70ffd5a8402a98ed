//! The store that threads share.

mod items;
mod meaning;
mod tools;

use throughline::nodes::{Embedder, Item};
use throughline::prelude::*;

/// Counts each of its letters in a text.
struct Letters {
    name: &'static str,
    letters: &'static str,
}

const ABC: Letters = Letters { name: "letters", letters: "abc" };

#[async_trait::async_trait]
impl Embedder for Letters {
    fn name(&self) -> &str {
        self.name
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let count = |text: &String| self.letters.chars().map(|letter| text.matches(letter).count() as f32).collect();
        Ok(texts.iter().map(count).collect())
    }
}

#[track_caller]
fn keys(found: Result<Vec<Item>, throughline::Error>) -> Vec<String> {
    found.unwrap().into_iter().map(|item| item.key).collect()
}
