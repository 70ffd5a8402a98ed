//! Namespaces, filters and expiry.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;
use throughline::Timestamp;
use throughline::nodes::{Label, Store};
use throughline::prelude::*;

use super::keys;
use crate::harness::{Database, Fault, Probe, eventually, fails, on_stores};

on_stores!([memory, sqlite, postgres]:
    an_item_reads_back_exactly_and_keeps_its_first_time,
    any_labels_behave_as_lists_of_labels_do,
    filters_compare_values_and_take_keys_literally,
    an_expired_item_is_gone_and_a_sweep_spares_what_was_put_again,
    only_a_refreshing_read_extends_a_life,
);

const HOUR: Duration = Duration::from_secs(3_600);

async fn next_millisecond() {
    let start = Timestamp::now();
    eventually(async || Timestamp::now() > start).await;
}

async fn an_item_reads_back_exactly_and_keeps_its_first_time(database: Database) {
    let (store, other) = (Store::new(database.open().await), Store::new(database.open().await));
    let value = json!({"nul \0": "\0🦀", "big": u64::MAX, "sum": 0.1 + 0.2, "empty": "", "none": null});
    store.put(["\0🦀"], "\0", "first").await.unwrap();
    let first = other.get(["\0🦀"], "\0").await.unwrap().unwrap();
    next_millisecond().await;
    store.put(["\0🦀"], "\0", &value).await.unwrap();
    let item = other.get(["\0🦀"], "\0").await.unwrap().unwrap();
    assert_eq!((&item.value, &item.namespace[..], &*item.key), (&value, &["\0🦀".to_owned()][..], "\0"));
    assert!(item.created_at == first.created_at && item.updated_at > first.updated_at);

    fails(store.put_all([], [("a", 1.0), ("b", f64::NAN)]).await, ErrorKind::Unstorable, &[]);
    fails(store.put([], "a", (0..200).fold(json!(1), |inner, _| json!([inner]))).await, ErrorKind::Unstorable, &[]);
    fails(store.put([], &"k".repeat(3_000), 1).await, ErrorKind::LimitExceeded, &["2048"]);
    other.delete(["\0🦀"], "\0").await.unwrap();
    assert_eq!(store.search([]).await.unwrap(), []);
}

/// Compares the store with a sorted map, over labels that a careless encoding would confuse.
async fn any_labels_behave_as_lists_of_labels_do(database: Database) {
    const LABELS: [&str; 12] = ["a", "b", "ab", "a.b", "", "*", "%", "\0", "a\u{1}", "a\u{2}b", "\u{3}0", "\u{10ffff}"];
    let mut random = fastrand::Rng::with_seed(5);
    let labels = |random: &mut fastrand::Rng, most: usize| -> Vec<String> {
        (0..random.usize(..=most)).map(|_| random.choice(LABELS).unwrap().into()).collect()
    };
    let (root, mut all) = (Store::new(database.open().await), BTreeSet::new());
    for _ in 0..120 {
        let (namespace, count) = (labels(&mut random, 3), random.choice([1, 1, 2, 25]).unwrap());
        let keys = Vec::from_iter((0..count).map(|_| labels(&mut random, 2).concat()));
        let expired = random.u8(..4) == 0;
        root.with_ttl(expired.then_some(Duration::ZERO))
            .put_all(&namespace, keys.iter().map(|key| (key, 1)))
            .await
            .unwrap();
        for place in keys.into_iter().map(|key| (namespace.clone(), key)) {
            _ = if expired { all.remove(&place) } else { all.insert(place) };
        }
    }
    for _ in 0..100 {
        let [scope, prefix, suffix] = [(); 3].map(|()| labels(&mut random, 1));
        let (offset, limit, depth) = (random.choice([0, 0, 3]).unwrap(), random.usize(..60), random.usize(..5));
        let store = root.scoped(&scope);
        let visible =
            all.iter().filter_map(|(labels, key)| Some((labels.strip_prefix(&scope[..])?.to_vec(), key.clone())));
        let visible = Vec::from_iter(visible.filter(|(labels, _)| labels.starts_with(&prefix)));

        let found = store.search(&prefix).offset(offset).limit(limit).await.unwrap();
        let found = Vec::from_iter(found.into_iter().map(|item| (item.namespace, item.key)));
        assert_eq!(found, Vec::from_iter(visible.iter().skip(offset).take(limit).cloned()));

        let kept = visible.iter().map(|(labels, _)| labels).filter(|labels| labels.ends_with(&suffix));
        let cut = BTreeSet::from_iter(kept.map(|labels| labels[..depth.min(labels.len())].to_vec()));
        let listed = store.namespaces().prefix(&prefix).suffix(&suffix).max_depth(depth).offset(offset).limit(limit);
        assert_eq!(listed.await.unwrap(), Vec::from_iter(cut.into_iter().skip(offset).take(limit)));
    }
    let wild =
        BTreeSet::from_iter(all.iter().map(|it| it.0.clone()).filter(|it| it.get(1).is_some_and(|it| it == "a")));
    assert!(!wild.is_empty());
    assert_eq!(root.namespaces().prefix([Label::Any, "a".into()]).await.unwrap(), Vec::from_iter(wild));

    root.scoped(["a"]).clear([]).await.unwrap();
    all.retain(|(labels, _)| labels.first().is_none_or(|first| first != "a"));
    assert_eq!(root.search([]).limit(usize::MAX).await.unwrap().len(), all.len());
}

async fn filters_compare_values_and_take_keys_literally(database: Database) {
    let store = Store::new(database.open().await);
    let items = [
        ("a", json!({"n": 1, "day": "2027-01-02", "by": {"name": "x", "age": 30}, "tags": ["p", 2], "$ref": 1})),
        ("b", json!({"n": 2.5, "day": "2027-02-01", "by": {"name": "y", "age": 17}, "a.\"b'%": "\0"})),
        ("c", json!({"n": u64::MAX, "by.name": "x", "a.\"b'zz": "\0"})),
        ("d", json!({"n": "3"})),
    ];
    store.put_all(["things"], items).await.unwrap();
    for (filter, expected) in [
        (json!({}), "abcd"),
        (json!({"n": 1.0}), "a"),
        (json!({"n": u64::MAX - 1}), ""),
        (json!({"n": {"$gt": u64::MAX - 1}}), "c"),
        (json!({"n": {"$gte": 1, "$lt": 2.5}}), "a"),
        (json!({"n": {"$gt": 1, "$lte": 3}}), "b"),
        (json!({"day": {"$gt": "2027-01-15"}}), "b"),
        (json!({"day": {"$ne": "2027-01-02"}}), "bcd"),
        (json!({"day": null}), "cd"),
        (json!({"by": {"name": "x"}}), "a"),
        (json!({"by": {"age": {"$lt": 18}}, "n": 2.5}), "b"),
        (json!({"by": {"$eq": {"name": "x"}}}), ""),
        (json!({"by.name": "x"}), "c"),
        (json!({"tags": ["p", 2.0]}), "a"),
        (json!({"a.\"b'%": "\0"}), "b"),
        (json!({"$$ref": 1}), "a"),
    ] {
        assert_eq!(keys(store.search([]).filter(filter.clone()).await).concat(), expected, "{filter}");
    }
    assert_eq!(keys(store.search([]).filter(json!({"day": null})).offset(1).limit(1).await), ["d"]);
    for (filter, word) in
        [(json!({"n": {"$in": [1]}}), "$in"), (json!({"n": {"$gt": []}}), "$gt"), (json!(1), "object")]
    {
        fails(store.search(["empty"]).filter(filter).await, ErrorKind::InvalidInput, &[word]);
    }
}

async fn an_expired_item_is_gone_and_a_sweep_spares_what_was_put_again(database: Database) {
    let store = Store::new(Probe::new(database.open().await, Fault::Lags));
    let brief = store.with_ttl(Duration::from_millis(1));
    brief.put_all(["old"], (0..300).map(|n| (format!("{n:03}"), n))).await.unwrap();
    brief.put(["other"], "a", 1).await.unwrap();
    store.with_ttl(Duration::MAX).put(["young"], "a", 1).await.unwrap();
    next_millisecond().await;
    assert_eq!(store.with_refresh().get(["old"], "001").await.unwrap(), None);
    assert_eq!(store.namespaces().await.unwrap(), [["young"]]);
    assert_eq!(store.scoped(["other"]).sweep().await.unwrap(), 1);

    let revive = async {
        for n in 0..20 {
            store.put(["old"], &format!("{n:03}"), "again").await.unwrap();
        }
    };
    assert!((280..=300).contains(&tokio::join!(store.sweep(), revive).0.unwrap()));
    let revived = store.search(["old"]).limit(300).await.unwrap();
    assert!(revived.len() == 20 && revived.iter().all(|it| it.created_at == it.updated_at && it.expires_at.is_none()));
    assert_eq!(store.clear([]).await.unwrap(), 21);
}

async fn only_a_refreshing_read_extends_a_life(database: Database) {
    let store = Store::new(database.open().await);
    store.with_ttl(HOUR).put_all([], [("a", 1), ("b", 2), ("c", 3)]).await.unwrap();
    let read = async || BTreeMap::from_iter(store.search([]).await.unwrap().into_iter().map(|it| (it.key.clone(), it)));
    let before = read().await;
    next_millisecond().await;
    let got = store.with_refresh().get([], "a").await.unwrap().unwrap();
    store.with_refresh().search([]).offset(1).limit(1).await.unwrap();
    let after = read().await;
    assert!(["a", "b"].iter().all(|&key| after[key].expires_at > before[key].expires_at));
    assert_eq!((&after["a"], &after["c"], got.updated_at), (&got, &before["c"], before["a"].updated_at));
}

#[tokio::test]
async fn a_read_costs_the_same_however_large_other_namespaces_are() {
    let mut costs = Vec::new();
    for size in [100, 2_000] {
        let probe = Probe::new(Memory::new(), Fault::None);
        let store = Store::new(probe.clone());
        for (namespace, size) in [(["a", "x"], size), (["m", "x"], 30), (["mm", "x"], size)] {
            store.put_all(namespace, (0..size).map(|n| (n.to_string(), n))).await.unwrap();
        }
        let before = probe.rows_read();
        store.get(["m", "x"], "1").await.unwrap().unwrap();
        assert_eq!(store.search(["m"]).limit(100).await.unwrap().len(), 30);
        assert_eq!(store.search([]).await.unwrap().len(), 10);
        assert_eq!(store.namespaces().await.unwrap().len(), 3);
        costs.push(probe.rows_read() - before);
    }
    assert_eq!(costs[0], costs[1]);
}
