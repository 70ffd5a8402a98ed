//! The tools over real tables.

use serde_json::{Value, json};
use throughline::nodes::{Effect, Toolbox};

use crate::app::*;

on_both_databases! {
    a_change_repeated_under_its_key_happens_once_and_answers_the_same,
    text_is_never_sql_or_a_pattern,
    an_id_is_never_given_out_again,
    a_long_list_says_that_there_is_more,
}

struct Tools(Toolbox);

impl Tools {
    async fn of(app: &App) -> Self {
        Self(Toolbox::new(app.store().await.tools()).unwrap())
    }

    async fn call(&self, key: &str, name: &str, args: Value) -> Result<Value, String> {
        self.0.get(name).unwrap().call_unrecorded(key, &args).await.map_err(|error| error.to_string())
    }

    async fn add_task(&self, title: &str) -> Value {
        self.call(title, "create_task", json!({ "title": title })).await.unwrap()
    }

    async fn find_tasks(&self, query: &str) -> Vec<Value> {
        let found = self.call("", "list_tasks", json!({ "query": query })).await.unwrap();
        found["tasks"].as_array().unwrap().iter().map(|task| task["title"].clone()).collect()
    }
}

async fn a_change_repeated_under_its_key_happens_once_and_answers_the_same(app: App) {
    let tools = Tools::of(&app).await;
    let changes = [
        ("add_event", json!({ "title": "Tea", "start": "tomorrow 4pm" })),
        ("update_event", json!({ "id": 1, "start": "Friday", "title": "High tea" })),
        ("delete_event", json!({ "id": 1 })),
        ("create_task", json!({ "title": "Buy tea" })),
        ("update_task", json!({ "id": 1, "due": "Friday 5pm" })),
        ("complete_task", json!({ "id": 1 })),
        ("reopen_task", json!({ "id": 1 })),
        ("delete_task", json!({ "id": 1 })),
    ];
    assert_eq!(tools.0.tools().iter().filter(|tool| tool.effect() != Effect::Read).count(), changes.len());
    for (name, args) in changes {
        let (first, second) = tokio::join!(tools.call(name, name, args.clone()), tools.call(name, name, args.clone()));
        let first = first.unwrap();
        assert_eq!([&second.unwrap(), &tools.call(name, name, args).await.unwrap()], [&first; 2], "{name}");
        if name == "delete_event" {
            assert_eq!(first["when"], "Friday 12 March 2027, 4:00 PM to 5:00 PM");
        }
    }
    assert_eq!(app.sql("SELECT title FROM assistant_events UNION SELECT title FROM assistant_tasks").await.len(), 0);
    assert_has(&tools.call("new key", "delete_task", json!({ "id": 1 })).await.unwrap_err(), "does not exist");
}

async fn text_is_never_sql_or_a_pattern(app: App) {
    let tools = Tools::of(&app).await;
    let titles =
        ["100% done", "1000 done", "a_b", "axb", "c|d \\", "'); DROP TABLE assistant_tasks; -- $1?", "ÉCOLE 🎉"];
    for title in titles {
        assert_eq!(tools.add_task(title).await["title"], title);
    }
    for (query, title) in [("100%", 0), ("a_b", 2), ("c|d \\", 4), ("drop table", 5), ("ecole 🎉", 6)] {
        assert_eq!(tools.find_tasks(query).await, [titles[title]], "{query}");
    }
    for query in ["%", "_", "...", "' OR 1=1 --", "\0"] {
        assert_eq!(tools.find_tasks(query).await.len(), 0, "{query}");
    }
    let pasted = tools.call("pasted", "create_task", json!({ "title": "two\nlines\0\u{1b}" })).await;
    assert_eq!(pasted.unwrap()["title"], "two lines");
    assert_has(&tools.call("blank", "create_task", json!({ "title": " " })).await.unwrap_err(), "a title needs");
}

async fn an_id_is_never_given_out_again(app: App) {
    let tools = Tools::of(&app).await;
    let first = tools.add_task("first").await;
    tools.call("delete", "delete_task", json!({ "id": first["id"] })).await.unwrap();
    assert_ne!(tools.add_task("second").await["id"], first["id"]);
}

async fn a_long_list_says_that_there_is_more(app: App) {
    let tools = Tools::of(&app).await;
    for number in 0..101 {
        tools.add_task(&format!("chore {number}")).await;
    }
    assert_has(&app.say("List my tasks").reply, "more than 100 open tasks");
    assert_has(&app.say("Delete all my tasks").reply, "Too many");
    assert_has(&app.say("Complete my newest task").reply, "\"chore 100\"");
}

#[tokio::test]
async fn a_mail_cannot_drive_the_terminal() {
    let app = App::on_sqlite().with_demo();
    app.sql("UPDATE assistant_mail SET subject = 'a\u{1b}]0;x\u{7}\nb', body = 'c\u{1b}[2J\rd\u{9b}\ne'").await;
    for args in [&["Read my latest email"][..], &["--json", "Read my latest email"]] {
        let output = String::from_utf8(app.command(args).output().unwrap().stdout).unwrap();
        assert_has(&output, "c\u{fffd}[2J\u{fffd}d\u{fffd}");
        assert!(!output.contains(|c: char| c.is_control() && c != '\n'), "{output:?}");
    }
}

#[tokio::test]
async fn a_blank_argument_is_one_left_out() {
    let app = App::on_sqlite().with_demo();
    let tools = Tools::of(&app).await;
    let event = tools.call("move", "update_event", json!({ "id": 3, "title": "", "start": "4pm", "duration": "" }));
    assert_eq!(event.await.unwrap()["title"], "Meeting with John");
    let task = tools.call("date", "update_task", json!({ "id": 1, "title": "", "due": "Friday" }));
    assert_eq!(task.await.unwrap()["title"], "Renew passport");
    let listed = tools.call("", "list_tasks", json!({ "query": "", "due": "", "limit": 0 })).await.unwrap();
    assert_eq!(listed["tasks"].as_array().unwrap().len(), 3);
}
