//! Each failure is a clear error with a non-zero exit, which loses nothing and prints no secret.

use crate::app::*;

on_both_databases!(a_database_of_a_newer_format_is_left_alone, an_answer_on_an_unknown_thread_creates_nothing);

async fn a_database_of_a_newer_format_is_left_alone(app: App) {
    let app = app.with_demo();
    app.say("Delete my meeting with John");
    app.sql("UPDATE throughline_schema SET version = version + 1000").await;
    assert_has(&app.fail(&["yes"]), "has format version 100");

    app.sql("UPDATE throughline_schema SET version = version - 1000").await;
    assert_has(&app.say("yes").reply, "Deleted");
}

async fn an_answer_on_an_unknown_thread_creates_nothing(app: App) {
    for args in [&["yes"][..], &["no"], &["--pause", "p", "yes"], &["--pause", "p", "List my tasks"]] {
        assert_has(&app.fail(&[&["--thread", "ghost"], args].concat()), "there is no thread `ghost`");
    }
}

#[test]
fn an_unreachable_database_is_reported_without_its_password() {
    // Bound but not listening, so the port refuses connections and nothing else can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    for db in [format!("postgres://me:hunter2@{address}/db"), format!("postgresql://me@{address}/db?password=hunter2")]
    {
        let error = App { db, ..App::on_sqlite() }.fail(&["List my tasks"]);
        assert_has(&error, &address.to_string());
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_url_that_cannot_be_used_is_reported_without_its_password() {
    for db in [
        "mysql://me:hunter2@127.0.0.1/db",
        "postgres://me:hunter2@127.0.0.1:port/db",
        "postgres:/me:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
    ] {
        let app = App { db: db.into(), ..App::on_sqlite() };
        let error = app.fail(&["List my tasks"]);
        assert!(!error.contains("hunter2"), "{error}");
        assert_eq!(std::fs::read_dir(&app.dir).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_file_that_is_not_ours_is_left_as_it_was() {
    let (text, foreign) = (App::on_sqlite(), App::on_sqlite());
    std::fs::write(&text.db, "Dear diary, today I typed the wrong path. ".repeat(50)).unwrap();
    std::fs::write(&foreign.db, "").unwrap();
    foreign.sql("CREATE TABLE recipes (name TEXT)").await;

    for app in [text, foreign] {
        let before = std::fs::read(&app.db).unwrap();
        assert_has(&app.fail(&["List my tasks"]), "assistant.db");
        app.fail(&["demo"]);
        assert!(std::fs::read(&app.db).unwrap() == before);
    }
}

#[test]
fn bad_options_are_named() {
    let app = App::on_sqlite();
    assert_has(&app.fail(&["--now", "teatime", "hi"]), "--now");
    assert_has(&app.fail(&["--now", "9999-12-30T00:00:00Z", "Show my calendar"]), "--now");
    assert_has(&app.fail(&["--base-url", "http://127.0.0.1/v1", "hi"]), "--model");
    assert_has(&app.fail(&["--model", "acme::x", "hi"]), "unknown provider");
    assert_has(&app.fail(&["--thread", "", "hi"]), "thread");
    assert_has(&app.fail(&["  "]), "empty");
    assert_has(&failure(&app.command(&["hi"]).env("TZ", "Mars/Olympus").output().unwrap()), "not a known time zone");
}
