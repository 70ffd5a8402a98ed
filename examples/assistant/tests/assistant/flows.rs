//! The main flows on the rule-based planner.

use std::io::Write;
use std::process::Stdio;

use crate::app::*;

on_both_databases! {
    the_five_flows_work_one_after_another_on_the_sample,
    the_flows_work_from_an_empty_database,
    a_no_keeps_the_meeting_and_other_text_drops_the_plan,
    an_answer_is_tied_to_its_pause,
    loading_the_sample_again_replaces_it_and_keeps_the_rest,
}

async fn the_five_flows_work_one_after_another_on_the_sample(app: App) {
    let app = app.with_demo();
    let calendar = app.say("What's on my calendar tomorrow?");
    assert_eq!((calendar.status.as_str(), calendar.pause), ("done", None));
    assert_eq!(calendar.path, through("execute_parallel"));
    assert_has(&calendar.reply, JOHN);
    assert!(!calendar.reply.contains("Dentist"));

    let question = app.say("Delete my meeting with John");
    assert_eq!((question.status.as_str(), question.reply), ("paused", format!("Delete {JOHN}?\nAnswer yes or no.")));
    assert!(question.pause.is_some() && app.has_event("Meeting with John").await);
    assert_eq!(app.say("yes").path, ["confirm_actions", "execute_sequential", "synthesize_response"]);
    assert!(!app.has_event("Meeting with John").await);

    assert_eq!(app.say("Find my oldest task and mark it complete").path, through("execute_sequential"));
    assert_eq!(app.sql("SELECT title FROM assistant_tasks WHERE done = 1").await, ["Renew passport"]);

    assert_has(&app.say("Schedule a meeting with Sarah").reply, "When");
    assert!(!app.has_event("Meeting with Sarah").await);
    app.say("Tomorrow at 3pm for 1 hour");

    let both = app.say("Show me my calendar for tomorrow and my unread emails");
    // One round of calls, the closing word and the reply: so both tools were asked for together.
    assert_eq!((both.usage.model_calls, both.path), (3, through("execute_parallel").map(String::from).into()));
    assert_has(&both.reply, "\"Meeting with Sarah\" on Thursday 11 March 2027, 3:00 PM to 4:00 PM");
    assert_has(&both.reply, "2 unread emails");
}

async fn the_flows_work_from_an_empty_database(app: App) {
    for (message, expected) in [
        ("What's on my calendar tomorrow?", "no events on Thursday 11 March 2027"),
        ("Delete my meeting with John", "no event matching \"John\""),
        ("Find my oldest task and mark it complete", "no open task"),
        ("Show me my calendar for tomorrow and my unread emails", "no unread emails"),
        ("Schedule a meeting with John tomorrow at 2pm for 1 hour", "Thursday 11 March 2027, 2:00 PM to 3:00 PM"),
        ("Add a task to buy milk", "Added the task \"buy milk\""),
        ("Add a task to call Zoë", "Added"),
        ("List my tasks", "1. \"buy milk\"\n  2. \"call Zoë\""),
        ("Find my oldest task and mark it complete", "\"buy milk\" as complete"),
        ("Schedule a meeting with John on Friday at noon", "Friday 12 March 2027, 12:00 PM to 1:00 PM"),
        ("Delete my meeting with John", "Which one"),
    ] {
        let turn = app.say(message);
        assert_has(&turn.reply, expected);
        assert_eq!(turn.status, "done");
    }
    assert_has(&app.say("the one on Friday").reply, "Delete \"Meeting with John\" on Friday");
    app.say("yes");
    assert_has(&app.say("Show my calendar").reply, "1 event from today on:\n  1. \"Meeting with John\" on Thursday");
}

async fn a_no_keeps_the_meeting_and_other_text_drops_the_plan(app: App) {
    let app = app.with_demo();
    app.say("Add a task to call John and delete my meeting with John");
    let no = app.say("no");
    assert_eq!(no.path, ["synthesize_response"]);
    assert_has(&no.reply, &format!("I did not delete {JOHN}"));

    app.say("Delete my meeting with John");
    let other = app.say("List my tasks");
    assert_has(&other.reply, "I dropped the plan");
    assert_has(&other.reply, "3 open tasks");
    assert_has(&app.fail(&["yes"]), "nothing is waiting");
    assert_eq!(app.writes().await, 0);
}

async fn an_answer_is_tied_to_its_pause(app: App) {
    let app = app.with_demo();
    let old = app.say("Delete my meeting with John").pause.unwrap();
    let new = app.say("Cancel lunch with Priya").pause.unwrap();
    app.run(&["--thread", "other", "List my tasks"]);

    assert_has(&app.fail(&["--pause", &old, "yes"]), "stale");
    assert_has(&app.fail(&["--pause", &old, "List my tasks"]), "stale");
    assert_has(&app.fail(&["--pause", "made-up", "no"]), "no such pause");
    assert_has(&app.fail(&["--thread", "other", "--pause", &new, "yes"]), "`other` is not waiting on it");
    assert_eq!(app.writes().await, 0);

    // The yes comes a month later.
    assert_has(
        &app.run(&["--now", "2027-04-10T00:00:00Z", "--pause", &new, "yes"]).reply,
        "Deleted \"Lunch with Priya\"",
    );
    assert_has(&app.fail(&["--pause", &new, "yes"]), "has been answered");
    assert!(app.has_event("Meeting with John").await);
}

async fn loading_the_sample_again_replaces_it_and_keeps_the_rest(app: App) {
    let app = app.with_demo();
    app.say("Add a task to buy milk");
    app.say("Delete my meeting with John");
    let app = app.with_demo();

    assert_has(&app.say("List my tasks").reply, "4 open tasks");
    assert_eq!(app.say("Delete my meeting with John").status, "paused");
}

#[test]
fn an_answer_on_a_later_day_keeps_the_day_that_was_meant() {
    let app = App::on_sqlite();
    assert_has(&app.say("Schedule a meeting with Sarah tomorrow").reply, "What time on Thursday");
    assert_has(&app.run(&["--now", "2027-03-11T08:00:00-05:00", "3pm"]).reply, "Thursday 11 March 2027, 3:00 PM");
}

#[test]
fn days_and_hours_are_those_of_the_systems_zone() {
    let app = App::on_sqlite();
    app.say("Schedule a call with Aiko tomorrow at 8pm");
    let in_tokyo = printed(&app.command(&["--json", "Show my calendar"]).env("TZ", "Asia/Tokyo").output().unwrap());
    assert_has(&in_tokyo.reply, "Friday 12 March 2027, 10:00 AM");
    let unset = printed(&app.command(&["--json", "Show my calendar"]).env_remove("TZ").output().unwrap());
    assert_has(&unset.reply, "Call with Aiko");
}

#[test]
fn with_no_message_it_reads_turns_until_the_input_ends() {
    let app = App::on_sqlite().with_demo();
    let mut child = app.command(&[]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"yes\n\nDelete my meeting with John\nyes\n").unwrap();
    let output = child.wait_with_output().unwrap();

    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        format!("Delete {JOHN}?\nAnswer yes or no.\nDeleted {JOHN}.\n")
    );
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        ["rule-based planner", "error: ", "  delete_event {", " model call"].map(|it| errors.matches(it).count()),
        [1, 1, 1, 2]
    );
    assert_eq!(output.status.code(), Some(1), "the first yes answered nothing");
}

#[tokio::test]
async fn slash_commands_work_one_process_at_a_time() {
    let app = App::on_sqlite().with_demo();
    app.say("Add a task to buy milk");
    assert_has(&app.say("/usage").reply, "In all: 3 model calls, 1 tool call");
    assert_has(&app.say("/undo").reply, "Took back \"Add a task to buy milk\"");
    assert_has(&app.say("Show my tasks").reply, "uy milk");

    app.say("Schedule a meeting with Ana");
    assert_has(&app.say("/history").reply, "user: Schedule a meeting with Ana");
    for command in ["/compact", "/clear"] {
        app.say(command);
        assert!(!app.say("/history").reply.contains("Ana"));
        assert_has(&app.say("What's on my calendar tomorrow?").reply, "John");
        app.say("Schedule a meeting with Ana");
    }
    assert_has(&app.say("Tomorrow at 3pm").reply, "Ana");
}
