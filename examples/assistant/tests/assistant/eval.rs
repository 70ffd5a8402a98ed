//! `assistant eval`, on the shipped requests and on small sets.

use std::fs;
use std::process::Output;

use serde_json::{Value, json};

use crate::app::{App, assert_has};
use crate::provider::{self, Provider};

const BASELINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/evals/baseline.json");

fn eval(app: &App, args: &[&str]) -> (Option<i32>, String) {
    let Output { status, stdout, .. } = app.command(&[&["eval"], args].concat()).output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap())
}

fn write_set(app: &App, cases: &[Value]) {
    fs::write(app.dir.path().join("set.jsonl"), cases.iter().map(|case| format!("{case}\n")).collect::<String>())
        .unwrap();
}

#[test]
fn the_shipped_requests_match_their_baseline_and_open_no_database() {
    let app = App::on_sqlite();
    let (code, printed) = eval(&app, &["--json", "--baseline", BASELINE]);
    let comparison = &serde_json::from_str::<Value>(&printed).unwrap()["comparison"];
    let unchanged =
        json!({ "compared": 40, "newly_failing": [], "newly_passing": [], "added": [], "removed": [], "exceeded": [] });
    assert_eq!((code, comparison), (Some(0), &unchanged), "if it has only improved, `--save` the baseline again");
    assert_eq!(fs::read_dir(&app.dir).unwrap().count(), 0);
}

#[tokio::test]
async fn a_worse_planner_is_a_regression() {
    let mut app = App::on_sqlite();
    let provider = Provider::serve(&mut app).await;
    provider.will((0..80).map(|_| provider::text("Sure.")));
    let (code, printed) = eval(&app, &["--baseline", BASELINE]);
    assert_eq!(code, Some(1));
    assert_has(printed.lines().find(|line| line.starts_with("Newly failing")).unwrap(), "cancel-dentist");
}

#[test]
fn each_kind_of_label_can_fail_and_cases_share_no_data() {
    let (app, delete, add) = (App::on_sqlite(), "Delete my meeting with John", "Book tea on Friday at noon");
    let cases = [
        (json!({ "say": delete, "confirm": "yes", "removed": ["John"] }), ""),
        (json!({ "say": delete, "confirm": "yes", "removed": ["John"], "calls": ["x|delete_event"] }), ""),
        (json!({ "say": delete, "confirm": "no" }), ""),
        (json!({ "say": delete }), "pauses: 1, expected 0"),
        (json!({ "say": delete, "confirm": "yes" }), "wrongly removed the event \"Meeting with John\""),
        (json!({ "say": add, "added": [{ "title": "tea", "start": "2027-03-12T12:00" }] }), ""),
        (json!({ "say": add, "added": [{ "title": "tea", "start": "2027-03-12T13:00" }] }), "should have added"),
        (json!({ "say": add, "added": [{ "title": "tea" }] }), "should have added the task"),
        (json!({ "say": "Move the standup to 11am" }), "wrongly changed"),
        (json!({ "say": "Show my tasks", "calls": ["list_events"] }), "no `list_events` in [list_tasks]"),
        (json!({ "say": "Show my tasks", "says": ["visa|ticket"] }), "no `visa|ticket`"),
        (json!({ "say": "Show my tasks", "never_says": ["PASSPORT"] }), "`PASSPORT` is in"),
    ];
    let (mut lines, reasons): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    lines.iter_mut().enumerate().for_each(|(id, line)| line["id"] = id.into());
    write_set(&app, &lines);
    let (code, printed) = eval(&app, &["set.jsonl", "--json"]);
    let report: Value = serde_json::from_str(&printed).unwrap();
    for (id, expected) in reasons.into_iter().enumerate() {
        let reason = report["cases"][id]["failures"][0]["reason"].as_str().unwrap_or_default();
        assert!(reason.contains(expected) && reason.is_empty() == expected.is_empty(), "case {id}: {reason}");
    }
    assert_eq!(code, Some(1));
}

#[tokio::test]
async fn a_recorded_run_replays_without_its_server_and_holds_no_key() {
    let (mut app, key) = (App::on_sqlite(), "sk-test-0123456789abcdef");
    let provider = Provider::serve(&mut app).await;
    provider.will([provider::text(&format!("Hello. Your key is {key}."))]);
    write_set(&app, &[json!({ "id": "hi", "say": "hi", "says": ["hello"] })]);
    let mut record = app.command(&["eval", "set.jsonl", "--record", "calls.jsonl", "--save", "base.json"]);
    assert!(record.env("ASSISTANT_API_KEY", key).output().unwrap().status.success());
    assert_has(&fs::read_to_string(app.dir.path().join("calls.jsonl")).unwrap(), "Your key is [hidden].");

    let (code, printed) = eval(&app, &["set.jsonl", "--replay", "calls.jsonl", "--baseline", "base.json"]);
    assert_has(&printed, "Passed:  1 of 1 (100.0%)\nUsed:    1 model call, 0 tool calls, 100 tokens in, 10 out");
    assert_eq!((code, provider.requests().await.len()), (Some(0), 1));

    let (code, printed) = eval(&app, &["set.jsonl", "--replay", "calls.jsonl", "--now", "2027-03-10T09:31:00-05:00"]);
    assert_has(&printed, "was not recorded: against the nearest that was, `system` is");
    assert_eq!((code, provider.requests().await.len()), (Some(1), 1));
}

#[test]
fn a_slip_in_a_file_name_overwrites_nothing() {
    let app = App::on_sqlite();
    write_set(&app, &[json!({ "id": "hi", "say": "hi" })]);
    assert_has(&app.fail(&["eval", "--save", "set.jsonl"]), "will not be replaced");
    assert_has(&app.fail(&["eval", "--record", "set.jsonl"]), "exists already");
    assert_has(&app.fail(&["eval", "--baseline", "set.jsonl"]), "not a saved report");
    assert_has(&app.fail(&["eval", "--replay", "set.jsonl"]), "line 1: it is not part of a recording");
    assert_eq!(eval(&app, &["set.jsonl"]).0, Some(0));
}
