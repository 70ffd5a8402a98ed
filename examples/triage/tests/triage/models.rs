//! What a provider is sent, and what its failures do.

use serde_json::{Value, json};

use crate::app::{App, assert_has, field, gate};
use crate::provider::{Provider, call, plan, priority, read, refusal, silence, text};

#[tokio::test]
async fn the_model_reads_its_own_case_and_no_other() {
    let mut app = App::new();
    let script = [call("read_case", json!({ "id": "C-2" })), read(), priority("Payments fail")];
    let provider = Provider::serve(&mut app, script).await;
    app.ok(&["start", "C-1"]);

    let requests = provider.requests().await;
    let tools = serde_json::from_str::<Value>(&requests[0]).unwrap()["tools"].take();
    assert_eq!((tools.as_array().unwrap().len(), &tools[0]["function"]["name"]), (1, &json!("read_case")));
    assert!(!requests[0].contains("card payment"));
    assert_has(&requests[2], "card payment");
    assert!(!requests.concat().contains("4417"));
}

#[tokio::test]
async fn a_priority_proposed_without_reading_is_not_shown() {
    let mut app = App::new();
    let provider = Provider::serve(&mut app, [priority("A guess"), priority("Payments fail")]).await;
    assert_eq!(field(&app.ok(&["start", "C-1"]), "Priority"), "high: Payments fail");
    assert_has(&provider.requests().await[1], "card payment");
}

#[tokio::test]
async fn execute_refuses_an_untriaged_case_without_a_model_call() {
    let mut app = App::new();
    let provider = Provider::serve(&mut app, [read(), priority("Payments fail")]).await;
    app.fails(&["execute", "C-1"], "no approved priority");
    assert_eq!((provider.requests().await.len(), &*app.status()), (0, "new"));

    let proposed = gate(&app.ok(&["start", "C-1"]));
    app.fails(&["execute", "C-1"], "no approved priority");
    app.ok(&["reject", "C-1", &proposed, "--reason", "Too low"]);
    app.fails(&["execute", "C-1"], "no approved priority");
    assert_eq!((provider.requests().await.len(), &*app.status()), (2, "rejected"));
}

#[tokio::test]
async fn each_reason_reaches_the_next_attempt_and_usage_adds_up() {
    let mut app = App::new();
    let script = [read(), priority("One"), read(), priority("Two"), plan("Patch it"), plan("Roll back")];
    let provider = Provider::serve(&mut app, script).await;
    app.ok(&["reject", "C-1", &gate(&app.ok(&["start", "C-1"])), "--reason", "Think of the shop", "--by", "ben"]);
    app.ok(&["return", "C-1", &app.planned(), "--reason", "A patch is too slow"]);

    let requests = provider.requests().await;
    assert_has(&requests[2], "Think of the shop");
    assert_has(&requests[5], "A patch is too slow");
    assert_has(&requests[5], "Patch it");
    assert_has(&app.ok(&["events", "C-1"]), "priority_rejected  ben         Think of the shop");

    let usage = app.ok(&["usage", "C-1"]);
    assert_has(&usage, "node   assess/model: 4 model calls, 0 tool calls, 400 tokens in, 40 out");
    assert_has(&usage, "node   draft: 2 model calls");
    assert_has(&usage, "model  openai::gpt-test: 6 model calls");
    assert_has(&usage, "total  6 model calls, 2 tool calls, 600 tokens in, 60 out");
}

#[tokio::test]
async fn the_budget_counts_across_processes() {
    let mut app = App::new();
    app.env.push(("TRIAGE_MAX_CALLS", "3".into()));
    let provider = Provider::serve(&mut app, [read(), priority("Why"), plan("One"), plan("Two")]).await;
    app.fails(&["return", "C-1", &app.planned(), "--reason", "No"], "budget of 3 model calls");
    assert_eq!((provider.requests().await.len(), &*app.status()), (3, "gave up"));
    assert_eq!(field(&app.ok(&["execute", "C-1"]), "Plan"), "Two");
}

#[test]
fn the_budget_covers_the_agent() {
    let app = App::new();
    app.fails(&["start", "C-1", "--max-calls", "1"], "budget of 1 model call");
    assert_eq!(app.events(), ["gave_up"]);
}

#[tokio::test]
async fn a_failure_at_any_call_is_resumed_without_repeating_a_recorded_one() {
    let mut app = App::new();
    let replies = [read(), text("High, I think"), priority("Why"), text("No plan"), plan("Roll back")];
    let provider = Provider::serve(&mut app, replies.map(|reply| [refusal(), reply]).concat()).await;
    let shown = app.fails(&["start", "C-1"], "out of order");
    assert_eq!((field(&shown, "Status"), field(&shown, "Next")), ("failed", "triage resume C-1"));
    app.fails(&["resume", "C-1"], "out of order");
    app.fails(&["resume", "C-1"], "out of order");
    app.fails(&["approve", "C-1", &gate(&app.ok(&["resume", "C-1"]))], "out of order");
    app.fails(&["resume", "C-1"], "out of order");
    assert_eq!(field(&app.ok(&["resume", "C-1"]), "Plan"), "Roll back");

    let requests = provider.requests().await;
    assert_eq!(requests.len(), 10);
    assert!(requests.chunks(2).all(|pair| pair[0] == pair[1]));
}

#[tokio::test]
async fn a_killed_process_is_resumed_without_repeating_a_recorded_call() {
    let mut app = App::new();
    let script = [read(), silence(), priority("Why"), text("No plan"), silence(), plan("Roll back")];
    let provider = Provider::serve(&mut app, script).await;
    let kill_at = async |args: &[&str], request| {
        let mut process = app.spawn(args);
        provider.wait_for_request(request).await;
        process.kill().unwrap();
        process.wait().unwrap();
    };
    kill_at(&["start", "C-1"], 2).await;
    kill_at(&["approve", "C-1", &gate(&app.ok(&["resume", "C-1"]))], 5).await;
    while app.status() == "running" {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
    assert_eq!(app.status(), "interrupted");
    assert_eq!(field(&app.ok(&["resume", "C-1"]), "Plan"), "Roll back");

    let requests = provider.requests().await;
    assert_eq!((requests.len(), &requests[1], &requests[4]), (6, &requests[2], &requests[5]));
    assert_eq!(app.events(), ["priority_proposed", "priority_approved", "plan_drafted"]);
}

#[tokio::test]
async fn useless_replies_end_the_run_and_a_failed_run_can_be_started_afresh() {
    let mut app = App::new();
    let script = [read(), text("Hm"), text("Hm"), text("Hm"), refusal(), read(), priority("Why")];
    let _provider = Provider::serve(&mut app, script).await;
    let shown = app.fails(&["start", "C-1"], "no valid answer in 3 attempts");
    assert_eq!((field(&shown, "Status"), field(&shown, "Next")), ("gave up", "triage start C-1"));
    app.fails(&["start", "C-1"], "out of order");
    assert_eq!(field(&app.ok(&["start", "C-1"]), "Priority"), "high: Why");
}

#[tokio::test]
async fn text_stays_text_in_the_terminal_and_in_sql() {
    let odd = "'); DROP TABLE audit; --\x1b[2J\r\u{9b}\u{202e}\nStatus    recorded";
    let mut app = App::new();
    let _provider = Provider::serve(&mut app, [read(), priority(odd), plan(odd)]).await;
    app.ok(&["add", "N-1", odd, odd]);
    let mut all = app.ok(&["start", "N-1"]);
    let planned = app.ok(&["approve", "N-1", &gate(&all), "--by", odd, "--reason", odd]);
    assert_eq!(field(&planned, "Status"), "awaiting plan approval");
    all += &app.ok(&["approve", "N-1", &gate(&planned), "--by", odd]);
    all += &(app.ok(&["list"]) + &app.ok(&["events", "N-1"]));
    app.fails(&["show", odd], "--\u{fffd}[2J");

    assert!(!all.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']), "{all:?}");
    assert_eq!(app.sql("SELECT reason FROM records").await, [odd]);
    assert_eq!(app.written().await, (1, 1));
}
