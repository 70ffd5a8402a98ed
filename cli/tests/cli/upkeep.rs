//! Exporting, importing and pruning.

use std::fs::{self, File};

use serde_json::json;

use crate::harness::{Database, Shop, column, fails, has, on_both, succeeds, throughline};

on_both!(threads_move_to_another_database, nothing_is_pruned_without_a_rule);

async fn threads_move_to_another_database(database: Database) {
    let source = Shop::new(Database::sqlite(), &[("a", "gate \u{9b}é"), ("b", "plain"), ("c", "ask")]).await;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("threads.jsonl");
    let export = || source.command(&["export", "--status", "paused", "-o", "threads.jsonl"]);
    has(&succeeds(export().current_dir(&folder)), &["Exported 2 threads"]);
    fails(export().current_dir(&folder), "exists already");

    let import = || throughline(&["--db", &database.location(), "import", file.to_str().unwrap()]);
    fails(&mut import(), "database");
    has(&succeeds(import().arg("--create")), &["Imported 2 threads"]);
    fails(&mut import(), "exists already");

    let target = Shop::new(database, &[]).await;
    assert_eq!(target.json(&["pending"]), source.json(&["pending"]));
    assert_eq!(target.json(&["history", "a"]), source.json(&["history", "a"]));

    let lines = source.text(&["export", "b"]);
    fs::write(&file, &lines[..lines.len() - 30]).unwrap();
    fails(target.command(&["import", "-"]).stdin(File::open(&file).unwrap()), "not a whole export");
    let as_powershell_writes: Vec<_> =
        format!("\u{feff}{}", lines.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(&file, as_powershell_writes).unwrap();
    succeeds(target.command(&["import", "-"]).stdin(File::open(&file).unwrap()));
    assert_eq!(target.json(&["show", "b"]), source.json(&["show", "b"]));
}

async fn nothing_is_pruned_without_a_rule(database: Database) {
    let shop = Shop::new(database, &[("a", "plain"), ("b", "plain"), ("c", "gate")]).await;
    let checkpoints = |thread| shop.json(&["history", thread])["moments"].as_array().unwrap().len();
    shop.refuses(&["prune"], "--keep-last");
    shop.refuses(&["prune", "--delete-ended", "3M"], "minutes or months");
    shop.refuses(&["prune", "--delete-ended", "1d ago"], "negative");
    shop.refuses(&["prune", "--delete-ended", "30"], "such as");
    shop.refuses(&["prune", "a", "typo", "--delete-ended", "0s"], "`typo`");
    let lenient = ["prune", "--delete-ended", "6 months", "--keep-newer-than", "1h"];
    assert_eq!(shop.json(&lenient), json!({ "deleted": 0, "kept": 3 }));

    shop.text(&["prune", "a", "--keep-last", "1"]);
    assert_eq!((checkpoints("a"), checkpoints("b")), (1, 3));
    has(&shop.text(&["prune", "--delete-ended", "0s"]), &["Deleted 2 threads. Kept 1 thread."]);
    assert_eq!(column(&shop.json(&["threads"]), "id"), json!(["c"]));
}
