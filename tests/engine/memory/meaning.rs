//! Search by meaning.

use serde_json::json;
use throughline::nodes::{Embedder, Store};
use throughline::prelude::*;

use super::{ABC, Letters, keys};
use crate::harness::{Database, fails, on_stores};

on_stores!([memory, sqlite, postgres]:
    the_closest_come_first_and_pages_agree,
    another_embedders_vectors_are_refused_until_they_are_made_again,
);

async fn the_closest_come_first_and_pages_agree(database: Database) {
    let store = Store::new(database.open().await).with_embedder(ABC).with_fields(["text"]);
    let note = |n: usize| (format!("{n:03}"), json!({"text": format!("{}b", "a".repeat(n / 30)), "n": n}));
    store.put_all(["notes"], (0..600).map(note)).await.unwrap();
    store.put(["elsewhere"], "best", json!({"text": "a"})).await.unwrap();
    let search = || store.search(["notes"]).query("a");

    assert_eq!(keys(search().limit(2).await), ["570", "571"]);
    assert_eq!(keys(search().offset(29).limit(2).await), ["599", "540"]);
    let best = search().filter(json!({"n": {"$lt": 60}})).await.unwrap().remove(0);
    assert!(best.key == "030" && (best.score.unwrap() - 0.5_f32.sqrt()).abs() < 1e-6);

    store.put(["notes"], "000", json!({"text": "a"})).await.unwrap();
    assert_eq!(keys(search().limit(1).await), ["000"]);
    assert_eq!(store.search([]).query("zzz").await.unwrap()[0].score, Some(0.0));
    assert_eq!(store.search([]).query(" ").await.unwrap()[0].score, None);
}

async fn another_embedders_vectors_are_refused_until_they_are_made_again(database: Database) {
    let plain = Store::new(database.open().await);
    plain.with_fields(["text"]).put([], "k", json!({"text": "a", "other": "bbb"})).await.unwrap();
    plain.with_fields([]).put([], "unembedded", "a").await.unwrap();
    let before = plain.search([]).await.unwrap();
    fails(plain.search([]).query("a").await, ErrorKind::InvalidInput, &["with_embedder"]);

    for (embedder, why) in [
        (ABC, "without an embedder"),
        (Letters { letters: "ab", ..ABC }, "in 3 dimensions"),
        (Letters { name: "reversed", letters: "ba" }, "by `letters`"),
    ] {
        let store = plain.with_embedder(embedder);
        fails(store.search([]).query("a").await, ErrorKind::Mismatch, &["\"k\"", why, "reindex"]);
        assert_eq!((store.reindex().await.unwrap(), store.reindex().await.unwrap()), (1, 0));
        let found = store.search([]).query("a").await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|item| item.score)), [Some(1.0)]);
    }
    assert_eq!(plain.search([]).await.unwrap(), before);
}

#[tokio::test]
async fn each_chosen_field_is_embedded_alone_and_the_closest_counts() {
    let store = Store::new(Memory::new()).with_embedder(ABC);
    let value = json!({"t": "a", "x": {"y": "b", "z": " "}, "list": [{"t": "a"}, {"t": "c"}]});
    for (paths, matched) in [
        (&["t"][..], "a"),
        (&["$.x.y", "t"], "ab"),
        (&["list[*].t"], "ac"),
        (&["list[-1].t", "list[-3]", "list[2]"], "c"),
        (&["list[0].t", "x.*"], "ab"),
        (&["x.z", "missing"], ""),
        (&["$"], ""),
    ] {
        store.with_fields(paths.iter().copied()).put([], "k", &value).await.unwrap();
        for letter in ["a", "b", "c"] {
            let score = store.search([]).query(letter).await.unwrap().pop().and_then(|item| item.score);
            assert_eq!(score == Some(1.0), matched.contains(letter), "{paths:?} {letter}");
        }
    }
    for path in ["", "a..b", "a[", "a[x]", "{a,b}"] {
        fails(store.with_fields([path]).put([], "k", 1).await, ErrorKind::InvalidInput, &["not the path"]);
    }
}

#[tokio::test]
async fn a_faulty_embedder_writes_nothing() {
    struct Gives(Option<Vec<Vec<f32>>>);

    #[async_trait::async_trait]
    impl Embedder for Gives {
        fn name(&self) -> &str {
            "faulty"
        }

        async fn embed(&self, _: &[String]) -> Result<Vec<Vec<f32>>> {
            Ok(self.0.clone().ok_or("offline")?)
        }
    }

    let store = Store::new(Memory::new());
    for (vectors, why) in [
        (None, "offline"),
        (Some(vec![vec![1.0]]), "1 vectors for 2"),
        (Some(vec![vec![1.0], vec![1.0, 2.0]]), "unequal"),
        (Some(vec![vec![1.0], vec![f32::NAN]]), "finite"),
        (Some(vec![vec![], vec![]]), "empty"),
    ] {
        let put = store.with_embedder(Gives(vectors)).put_all([], [("a", "a"), ("b", "b")]).await;
        fails(put, ErrorKind::Failed, &["`faulty`", why]);
    }
    assert_eq!(store.search([]).await.unwrap(), []);
}

#[tokio::test]
async fn a_value_put_during_a_reindex_keeps_its_own_vector() {
    /// Replaces the item while the old value is being embedded.
    struct Meddler(Store);

    #[async_trait::async_trait]
    impl Embedder for Meddler {
        fn name(&self) -> &str {
            ABC.name
        }

        async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
            if texts == ["a"] {
                self.0.put([], "k", "b").await?;
            }
            ABC.embed(texts).await
        }
    }

    let plain = Store::new(Memory::new());
    let store = plain.with_embedder(ABC);
    plain.put([], "k", "a").await.unwrap();
    assert_eq!(plain.with_embedder(Meddler(store.clone())).reindex().await.unwrap(), 0);
    let item = store.search([]).query("b").await.unwrap().remove(0);
    assert_eq!((item.value, item.score), (json!("b"), Some(1.0)));
}
