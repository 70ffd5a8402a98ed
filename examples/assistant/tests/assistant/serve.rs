//! `assistant serve`.

use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::{Value, json};

use crate::app::*;

on_both_databases!(a_delete_waits_for_a_yes_over_http);

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

async fn a_delete_waits_for_a_yes_over_http(app: App) {
    let app = app.with_demo();
    let mut server = Server(app.command(&["serve", "--port", "0"]).spawn().unwrap());
    let mut lines = BufReader::new(server.0.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    let url = lines.find_map(|line| line.split([' ', ',']).find(|word| word.starts_with("http")).map(String::from));
    let (url, client) = (url.unwrap(), reqwest::Client::builder().no_proxy().build().unwrap());
    let run = async |field: &str, value: Value| -> Value {
        let body = json!({ "assistant_id": "assistant", "if_not_exists": "create", field: value });
        client.post(format!("{url}/threads/default/runs/wait")).json(&body).send().await.unwrap().json().await.unwrap()
    };
    let request = json!({ "messages": [{ "role": "user", "content": "Delete my meeting with John" }] });

    for (answer, stays) in [("no", true), ("yes", false)] {
        let paused = run("input", request.clone()).await;
        assert_has(paused["__interrupt__"][0]["value"]["question"].as_str().unwrap(), JOHN);
        run("command", json!({ "resume": answer })).await;
        assert_eq!(app.has_event("Meeting with John").await, stays);
    }
    let values = run("input", json!({ "messages": "List my tasks" })).await;
    let messages = values["messages"].as_array().unwrap();
    assert_eq!(Vec::from_iter(messages.iter().map(|it| it["type"].as_str().unwrap())), ["human", "ai"].repeat(3));
    assert_eq!(messages[3]["content"], format!("Deleted {JOHN}."));
}
