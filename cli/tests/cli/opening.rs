//! Finding the database, and keeping its secrets.

use std::fs;

use throughline::Keyring;
use throughline::prelude::*;

use crate::harness::{Database, Order, Shop, fails, has, on_both, orders, succeeds, throughline};

on_both!(a_typo_creates_nothing, keys_come_from_the_environment);

async fn a_typo_creates_nothing(database: Database) {
    for _ in 0..2 {
        fails(throughline(&["threads"]).env("THROUGHLINE_DB", database.location()), "database");
    }
    if let Database::Sqlite(folder) = &database {
        assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
        fs::write(database.location(), "").unwrap();
        fails(&mut throughline(&["--db", &database.location(), "threads"]), "is not a Throughline database");
        assert_eq!(fs::read(database.location()).unwrap(), b"");
    }
    fails(&mut throughline(&["threads"]), "--db");
}

async fn keys_come_from_the_environment(database: Database) {
    let graph = orders(database.open().await.with_encryption(Keyring::new(2, &[0xab; 32])));
    let pause = graph.thread("t").invoke(Order::update().note("gate")).await.unwrap().paused().unwrap();
    let (shop, approve) = (Shop { database, graph }, ["approve", "t", pause.id()]);
    let (right, wrong) = (format!("1:{}, 2:{}", "00".repeat(32), "AB".repeat(32)), format!("2:{}", "cd".repeat(32)));

    for arguments in [&["show", "t"][..], &["import", "-"], &approve] {
        shop.refuses(arguments, "THROUGHLINE_KEYS");
    }
    fails(shop.command(&approve).env("THROUGHLINE_KEYS", &wrong), "the key is wrong");
    assert!(!fails(shop.command(&approve).env("THROUGHLINE_KEYS", "2:cdcd"), "64 hex digits").contains("cdcd"));
    // As while encryption is rolled out.
    orders(shop.database.open().await).thread("clear").invoke(Order::update()).await.unwrap();
    succeeds(shop.command(&approve).env("THROUGHLINE_KEYS", &right));
    assert_eq!(shop.graph.thread("t").recover().await.unwrap().status(), Status::Done);

    let plain = Shop::new(Database::sqlite(), &[("t", "gate")]).await;
    fails(plain.command(&["approve", "t", &plain.pending("t")]).env("THROUGHLINE_KEYS", &right), "is not encrypted");
    has(&succeeds(plain.command(&["show", "t"]).env("THROUGHLINE_KEYS", &right)), &["Status paused"]);
}

#[test]
fn no_message_repeats_a_password() {
    // None of these gets as far as a connection.
    let (url, folder) = ("postgres://app:hunter2@127.0.0.1:port/db", tempfile::tempdir().unwrap());
    for arguments in [
        &["--db", url, "threads"][..],
        &["--db", "mysql://app:hunter2@127.0.0.1/db", "threads"],
        &["--db", "postgres:/app:hunter2@127.0.0.1/db", "threads"],
        &["--db", "user=app password=hunter2", "threads"],
        &[url, "threads"],
        &["threads", url],
        &["threads", &format!("--status={url}")],
    ] {
        assert!(!fails(throughline(arguments).current_dir(&folder), "error").contains("hunter2"), "{arguments:?}");
    }
    assert!(!succeeds(throughline(&["--help"]).env("THROUGHLINE_DB", url)).contains("hunter2"));
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}

#[tokio::test]
#[ignore = "needs Postgres: run scripts/test"]
async fn a_refused_password_is_not_repeated() {
    let url = Database::postgres().await.location();
    let url = format!("postgres://postgres:hunter2@{}", url.split_once('@').unwrap().1);
    assert!(!fails(&mut throughline(&["--db", &url, "threads"]), "cannot open Postgres").contains("hunter2"));
}
