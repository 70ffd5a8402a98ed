//! Adding and listing cases.

use std::fs;

use crate::app::{App, assert_has};

#[test]
fn the_list_shows_each_status_and_only_approved_priorities() {
    let app = App::new();
    app.planned();
    app.ok(&["start", "c-2"]);
    let list = app.ok(&["list"]);
    let rows: Vec<_> = list.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        rows,
        [
            "C-1 awaiting plan approval urgent Checkout is down",
            "C-2 awaiting priority approval - Charged twice for one order",
            "C-3 new - Typo on the returns page",
        ]
    );
}

#[test]
fn loading_twice_adds_nothing_and_a_case_cannot_be_changed() {
    let app = App::new();
    assert_eq!(app.ok(&["load"]), "Added 0 of 3.\n");
    app.fails(&["add", "c-1", "Other", "Other"], "a different case has the id");
    assert_has(&app.ok(&["show", "C-1"]), "Checkout is down");
}

#[test]
fn a_file_is_loaded_whole_or_not_at_all() {
    let app = App::new();
    let write = |text: String| fs::write(app.dir.path().join("cases.json"), text).unwrap();
    let good = r#"{"id": "N-1", "title": "Café", "text": "Cold"}"#;

    write(format!(r#"[{good}, {{"id": "C-1", "title": "Other", "text": "Other"}}]"#));
    app.fails(&["load", "cases.json"], "nothing was added");
    write(format!("[{good},\n{{\"id\": \"N-2\"}}]"));
    app.fails(&["load", "cases.json"], "missing field `title` at line 2");
    app.fails(&["show", "N-1"], "there is no case `N-1`");

    write(format!("\u{feff}[\r\n{good}\r\n]\r\n"));
    assert_eq!(app.ok(&["load", "cases.json"]), "Added 1 of 1.\n");
    assert_has(&app.ok(&["show", "N-1"]), "N-1: Café");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let app = App::new();
    app.fails(&["add", "a;b", "Title", "Text"], "an id is a letter or digit");
    app.fails(&["add", "N-1", " ", "Text"], "it needs a title and a text");
    app.fails(&["add", "N-1", "Title", &"x".repeat(50_000)], "longer than 50000 bytes");
    app.fails(&["start", "C-1", "--wait", "soon"], "write it like 48h");
    app.fails(&["reject", "C-1", "id", "--reason", " "], "cannot be blank");
    assert_eq!(app.ok(&["list"]).matches(" new ").count(), 3);
}
