//! Typed rows in the keyed table.

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use throughline::Keyring;
use throughline::prelude::*;
use throughline::storage::{ROW_KEY_BYTES, RowWrite};

use crate::harness::{Database, Fault, Probe, fails, on_stores};

on_stores!([memory, sqlite, postgres]:
    a_scan_keeps_to_its_prefix_and_space,
    racing_updates_lose_nothing,
    an_update_whose_reply_is_lost_is_made_once,
    what_cannot_be_stored_or_read_is_an_error,
    rows_are_encrypted_and_keys_rotate_beside_writers,
);

async fn a_scan_keeps_to_its_prefix_and_space(database: Database) {
    let storage = database.open().await;
    let rows = storage.rows::<u8>("subscriptions");
    let keys = ["a", "a%", "a/1", "a/2", "a0", "b\u{d7ff}", "b\u{d7ff}x", "b\u{e000}", "\u{10ffff}", "\u{10ffff}z"];
    rows.write(keys.map(|key| (key, Some(&1)))).await.unwrap();
    storage.rows("subscriptions2").put("a/3", &1).await.unwrap();
    for prefix in ["", "c", "a/", "a_"].into_iter().chain(keys) {
        let found: Vec<_> = rows.scan(prefix).all().await.unwrap().into_iter().map(|(key, _)| key).collect();
        assert_eq!(found, keys.into_iter().filter(|key| key.starts_with(prefix)).collect::<Vec<_>>(), "{prefix:?}");
    }
    let mut scan = rows.scan("a").after("a%");
    assert_eq!(scan.page(2).await.unwrap(), [("a/1".into(), 1), ("a/2".into(), 1)]);
    assert_eq!(scan.page(2).await.unwrap(), [("a0".into(), 1)]);
    assert_eq!(scan.page(2).await.unwrap(), []);
    assert_eq!(rows.scan("a/").after("a").all().await.unwrap().len(), 2);
    assert_eq!(rows.scan("a").after("z").all().await.unwrap(), []);

    rows.write([("a", Some(&2)), ("a", None), ("a0", Some(&3))]).await.unwrap();
    assert_eq!((rows.get("a").await.unwrap(), rows.get("a0").await.unwrap()), (None, Some(3)));
}

async fn racing_updates_lose_nothing(database: Database) {
    let handles = [database.open().await, database.open().await];
    let racers = (0..8).map(|racer| {
        let rows = handles[racer % 2].rows::<usize>("counts");
        tokio::spawn(async move {
            let won = rows.insert("first", &racer).await.unwrap();
            for _ in 0..5 {
                let keys = if racer < 4 { ["a", "b"] } else { ["b", "a"] };
                rows.update_all(&keys, |_, count| *count.get_or_insert(0) += 1).await.unwrap();
            }
            won.then_some(racer)
        })
    });
    let winners: Vec<_> = try_join_all(racers).await.unwrap().into_iter().flatten().collect();
    assert_eq!(winners.len(), 1);
    let all = handles[0].rows::<usize>("counts").scan("").all().await.unwrap();
    assert_eq!(all, [("a".into(), 40), ("b".into(), 40), ("first".into(), winners[0])]);
}

async fn an_update_whose_reply_is_lost_is_made_once(database: Database) {
    let storage = database.open().await;
    for (round, applied) in [(1, true), (2, true), (3, false)] {
        let rows =
            Storage::from(Probe::new(storage.clone(), Fault::Stumbles { call: 1, applied })).rows::<u8>("counts");
        rows.update("a", |count| *count.get_or_insert(0) += 1).await.unwrap();
        assert_eq!(rows.get("a").await.unwrap(), Some(round));
    }
}

async fn what_cannot_be_stored_or_read_is_an_error(database: Database) {
    let storage = database.open().await;
    let rows = storage.rows::<Option<f64>>("numbers");
    fails(rows.write([("a", Some(&None)), ("b", Some(&Some(f64::NAN)))]).await, ErrorKind::Unstorable, &[]);
    for key in ["", "a\0", &"k".repeat(ROW_KEY_BYTES + 1)] {
        fails(rows.put(key, &None).await, ErrorKind::InvalidInput, &["key"]);
    }
    fails(rows.scan("\0").all().await, ErrorKind::InvalidInput, &["NUL"]);
    fails(rows.update_all(&["a", "a"], |_, _| ()).await, ErrorKind::InvalidInput, &["twice"]);
    fails(storage.rows::<u8>("").get("a").await, ErrorKind::InvalidInput, &["space"]);
    assert_eq!(rows.scan("").all().await.unwrap(), []);

    // Random, so that Postgres cannot compress them to fit.
    let mut random = fastrand::Rng::with_seed(1);
    let [space, key]: [String; 2] = [512, ROW_KEY_BYTES].map(|n| (0..n).map(|_| random.alphanumeric()).collect());
    storage.rows(&space).put(&key, &1).await.unwrap();

    #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
    struct Older {}
    storage.rows("things").put("a", &json!({"added": "\0🦀"})).await.unwrap();
    fails(storage.rows::<Older>("things").update("a", |_| ()).await, ErrorKind::Mismatch, &["row `a`", "added"]);

    let table = storage.checkpointer();
    let (key, mut bytes) = table.get("rows/things", &["a"]).await.unwrap().remove(0);
    *bytes.last_mut().unwrap() ^= 1;
    table.write("rows/things", &[(key, RowWrite::Put(bytes))]).await.unwrap();
    fails(storage.rows::<Value>("things").get("a").await, ErrorKind::Corrupt, &["row `a` of `things`"]);
}

async fn rows_are_encrypted_and_keys_rotate_beside_writers(database: Database) {
    let plain = database.open().await;
    let with = |keys| plain.clone().with_encryption(keys);
    let (first, second) = (with(Keyring::new(1, &[1; 32])), with(Keyring::new(2, &[2; 32])));
    let both = with(Keyring::new(2, &[2; 32]).with(1, &[1; 32]));
    let secret = ("secret".to_owned(), 0);
    first.rows("a").write((0..300).map(|n| (n.to_string(), Some(&secret)))).await.unwrap();
    plain.rows("b").put("clear", &secret).await.unwrap();
    with(Keyring::new(7, &[7; 32])).rows("a").put("0-lost", &secret).await.unwrap();
    fails(plain.rows::<Value>("a").get("1").await, ErrorKind::Encrypted, &["row `1` of `a`", "key 1"]);

    let rows = both.rows::<(String, u8)>("a");
    let writer = async {
        for key in (0..300).step_by(10) {
            rows.update(&key.to_string(), |row| row.as_mut().unwrap().1 += 1).await.unwrap();
        }
    };
    fails(tokio::join!(both.reencrypt(), writer).0, ErrorKind::Encrypted, &["0-lost", "key 7"]);
    rows.remove("0-lost").await.unwrap();
    let rotated = second.rows::<(String, u8)>("a").scan("").all().await.unwrap();
    assert_eq!((rotated.len(), rotated.iter().map(|(_, (_, count))| count).sum::<u8>()), (300, 30));

    let table = plain.checkpointer();
    let (_, sealed) = table.get("rows/b", &["clear"]).await.unwrap().remove(0);
    assert!(!String::from_utf8_lossy(&sealed).contains("secret"));
    table.write("rows/b", &[("moved".into(), RowWrite::Put(sealed))]).await.unwrap();
    fails(second.rows::<Value>("b").get("moved").await, ErrorKind::Encrypted, &["altered"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres: run scripts/test"]
async fn postgres_reads_only_the_rows_asked_for_while_its_statistics_are_stale() {
    let fill = |space: &str| {
        format!(
            "INSERT INTO throughline_keyed SELECT '{space}', md5(n::text), repeat('x', 1000)::bytea FROM generate_series(1, 20000) n;"
        )
    };
    for earlier in [String::new(), fill("old") + "ANALYZE;"] {
        let database = Database::postgres().await;
        let storage = database.open().await;
        database
            .execute(&format!(
                "ALTER TABLE throughline_keyed SET (autovacuum_enabled = off); {earlier} {}",
                fill("new")
            ))
            .await;
        assert_eq!(storage.checkpointer().scan("new", "0", Some("z"), 256).await.unwrap().len(), 256);
        assert_eq!(storage.checkpointer().get("new", &["a", "b"]).await.unwrap(), []);
        storage.close().await;

        let read = database
            .statistic("SELECT idx_tup_read FROM pg_stat_user_indexes WHERE relname = 'throughline_keyed'")
            .await;
        assert!((256..300).contains(&read), "{read} rows were read");
    }
}
