//! Processes that race, and processes that are killed.

use std::process::Child;

use serde_json::json;

use crate::app::*;
use crate::provider::*;

on_both_databases! {
    of_sixteen_yeses_one_deletes,
    eight_processes_can_set_up_one_empty_database,
    a_turn_killed_after_its_change_is_finished_by_the_next,
    a_yes_never_approves_a_question_that_a_crash_kept_from_the_screen,
}

async fn of_sixteen_yeses_one_deletes(app: App) {
    let app = app.with_demo();
    app.say("Delete my meeting with John");
    let children: Vec<_> = (0..16).map(|_| app.start("yes")).collect();
    let outputs = children.into_iter().map(|child| child.wait_with_output().unwrap());
    let (won, lost): (Vec<_>, Vec<_>) = outputs.partition(|output| output.status.success());

    assert_eq!(won.len(), 1, "{won:?} {lost:?}");
    assert_eq!(printed(&won[0]).reply, format!("Deleted {JOHN}."));
    for error in lost.iter().map(failure) {
        assert!(error.contains("is busy") || error.contains("nothing is waiting"), "{error}");
    }
    assert_eq!((app.writes().await, app.has_event("Meeting with John").await), (1, false));
}

async fn eight_processes_can_set_up_one_empty_database(app: App) {
    let start = |n: u8| app.command(&["--json", "--thread", &n.to_string(), "Add a task to wave"]).spawn().unwrap();
    for child in (0..8).map(start).collect::<Vec<_>>() {
        printed(&child.wait_with_output().unwrap());
    }
    assert_has(&app.say("List my tasks").reply, "8 open tasks");
}

/// Kills the process while it waits for the last response of the script.
async fn kill(mut child: Child, provider: &Provider) {
    provider.drained().await;
    child.kill().unwrap();
    child.wait().unwrap();
}

async fn a_turn_killed_after_its_change_is_finished_by_the_next(mut app: App) {
    let provider = Provider::serve(&mut app).await;
    provider.will([calls([invoke("create_task", json!({ "title": "buy milk" }))]), text("ready"), silence()]);
    kill(app.start("Add a task to buy milk"), &provider).await;

    provider.will([text("Added it."), text("Hello.")]);
    let next = app.say("Hi");
    assert_eq!(next.reply, "I finished the turn that was interrupted:\nAdded it.\nHello.");
    assert_eq!(next.path[..2], ["synthesize_response", "plan_actions"]);
    assert_eq!(app.sql("SELECT title FROM assistant_tasks").await, ["buy milk"]);
    assert_eq!(provider.requests().await.len(), 5);
}

async fn a_yes_never_approves_a_question_that_a_crash_kept_from_the_screen(app: App) {
    let mut app = app.with_demo();
    let provider = Provider::serve(&mut app).await;
    let [search, delete, closing] = delete_john();
    provider.will([search, delete, silence()]);
    kill(app.start("Delete my meeting with John"), &provider).await;

    // Only the call that was in flight is made again.
    provider.will([closing]);
    let question = app.say("yes");
    assert_eq!((question.status.as_str(), app.writes().await), ("paused", 0));
    assert_has(&question.reply, JOHN);

    provider.will([silence()]);
    kill(app.start("yes"), &provider).await;
    provider.will([text("Deleted.")]);
    assert_has(&app.say("yes").reply, "Deleted.");
    assert_eq!((app.writes().await, provider.requests().await.len()), (1, 6));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_that_is_alive_keeps_its_thread_past_the_lease() {
    let mut app = App::on_sqlite();
    let provider = Provider::serve(&mut app).await;
    provider.will([silence()]);
    let slow = app.start("Think hard");
    provider.drained().await;

    let second = app.command(&["Hello?"]).output().unwrap();
    kill(slow, &provider).await;
    assert_has(&failure(&second), "is busy");
    assert_eq!(provider.requests().await.len(), 1);
}
