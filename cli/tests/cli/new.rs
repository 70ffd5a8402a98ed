//! Starting a project.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::{fails, has, succeeds, throughline};

#[test]
fn a_new_project_builds_pauses_and_finishes_once_approved() {
    let folder = tempfile::tempdir().unwrap();
    let project = folder.path().join("refund-desk");
    succeeds(throughline(&["new", "refund-desk"]).current_dir(&folder));
    // The workspace's versions are downloaded already, and many of them built.
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("../Cargo.lock"), project.join("Cargo.lock")).unwrap();
    let run = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["run", "--quiet", "--offline", "--config", "profile.dev.debug=false", "--target-dir"]);
        let output =
            cargo.arg(Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()).current_dir(&project).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };

    let said = run();
    let advice: Vec<_> = said.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(advice[..4], ["throughline", "--db", "refund-desk.db", "approve"]);
    succeeds(throughline(&advice[1..]).current_dir(&project));
    has(&run(), &["refund-1 is done", "paid 12000 cents"]);
    has(&succeeds(throughline(&["--db", "refund-desk.db", "graph", "refunds"]).current_dir(&project)), &["before pay"]);
}

#[test]
fn the_dependency_points_where_the_command_came_from_unless_told() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let installed = root.path().join("bin").join(format!("throughline{}", std::env::consts::EXE_SUFFIX));
    fs::create_dir(root.path().join("bin")).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_throughline"), &installed).unwrap();
    let id = format!("throughline-cli {} (git+https://example.com/t.git?branch=main#0abc)", env!("CARGO_PKG_VERSION"));
    fs::write(root.path().join(".crates2.json"), json!({ "installs": { id: {} } }).to_string()).unwrap();

    let manifest = |arguments: &[&str]| {
        succeeds(Command::new(&installed).arg("new").args(arguments).current_dir(&root));
        fs::read_to_string(root.path().join(arguments[0]).join("Cargo.toml")).unwrap()
    };
    has(&manifest(&["a"]), &[r#"throughline = { git = "https://example.com/t.git", rev = "0abc" }"#]);
    has(&manifest(&["b", "--git", "https://example.com/u"]), &[r#"throughline = { git = "https://example.com/u" }"#]);
    has(&manifest(&["c", "--path", concat!(env!("CARGO_MANIFEST_DIR"), "/..")]), &["throughline = { path = "]);
}

#[test]
fn a_bad_name_or_source_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("mine")).unwrap();
    for (arguments, why) in [
        (&["mine"][..], "cannot create `mine`"),
        (&["a/b"], "starts with a letter"),
        (&["tokio"], "could not build"),
        (&["fine", "--path", "mine"], "not a checkout"),
    ] {
        fails(throughline(&["new"]).args(arguments).current_dir(&folder), why);
    }
    assert_eq!([folder.path(), &folder.path().join("mine")].map(|it| fs::read_dir(it).unwrap().count()), [1, 0]);
}
