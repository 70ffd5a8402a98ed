//! Decisions, deadlines and the record, on the scripted model.

use crate::app::{App, assert_has, field, gate};

#[tokio::test]
async fn two_approvals_write_one_record_and_its_audit_line() {
    let app = App::new();
    let shown = app.ok(&["start", "C-1"]);
    assert_eq!(field(&shown, "Priority"), "urgent: [scripted model] The case mentions outage.");
    let shown = app.ok(&["approve", "C-1", &gate(&shown), "--reason", "Sales have stopped"]);
    assert_eq!(field(&shown, "Status"), "awaiting plan approval");
    assert_eq!(app.written().await, (0, 0));

    let plan = gate(&shown);
    assert_eq!(field(&app.ok(&["approve", "C-1", &plan, "--by", "ben"]), "Status"), "recorded");
    let record = app.sql("SELECT priority || ' ' || (plan ->> 'summary') FROM records").await;
    assert_eq!(record, ["urgent [scripted model] Resolve: Checkout is down"]);
    let audit = format!("priority urgent approved by ana; plan {plan} approved by ben");
    assert_eq!(app.sql("SELECT line FROM audit").await, [audit]);

    let events = app.ok(&["events", "C-1"]);
    assert_has(&events, "priority_approved  ana         Sales have stopped\n");
    assert_has(&events, "plan_approved      ben\n");
    app.fails(&["start", "C-1"], "is recorded");
    app.fails(&["execute", "C-1"], "is recorded");
}

#[tokio::test]
async fn a_decision_counts_only_for_what_was_shown_and_only_once() {
    let app = App::new();
    let priority = gate(&app.ok(&["start", "C-1"]));
    let other = gate(&app.ok(&["start", "C-2"]));
    app.fails(&["approve", "C-1", &other], &other);
    app.fails(&["start", "C-1"], "is awaiting priority approval");

    let first = gate(&app.ok(&["approve", "C-1", &priority]));
    app.fails(&["approve", "C-1", &priority], "decided");
    let second = gate(&app.ok(&["return", "C-1", &first, "--reason", "Roll back first"]));
    assert_eq!(gate(&app.fails(&["approve", "C-1", &first], "decided")), second);
    assert_eq!(gate(&app.ok(&["resume", "C-1"])), second);
    assert_eq!(app.written().await, (0, 0));
}

#[tokio::test]
async fn of_many_approvals_at_once_one_writes() {
    let app = App::new();
    let plan = app.planned();
    let rivals = ["ben", "cy", "di", "ed"].map(|name| (name, app.spawn(&["approve", "C-1", &plan, "--by", name])));
    let won =
        |(name, rival): (_, std::process::Child)| rival.wait_with_output().unwrap().status.success().then_some(name);
    let winners: Vec<_> = rivals.into_iter().filter_map(won).collect();
    assert_eq!((winners.len(), app.written().await), (1, (1, 1)));
    assert!(field(&app.ok(&["show", "C-1"]), "Audit").ends_with(winners[0]));
}

#[tokio::test]
async fn no_record_stays_without_its_audit_line_and_the_approval_outlasts_the_failure() {
    let app = App::new();
    let plan = app.planned();
    app.sql("CREATE TRIGGER broken BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'audit is full'); END").await;
    app.fails(&["approve", "C-1", &plan, "--by", "ben"], "audit is full");
    assert_eq!((&*app.status(), app.written().await), ("failed", (0, 0)));

    app.sql("DROP TRIGGER broken").await;
    assert_has(field(&app.ok(&["resume", "C-1"]), "Audit"), "approved by ben");
    assert_eq!((&*app.status(), app.written().await), ("recorded", (1, 1)));
}

#[test]
fn three_returned_plans_end_the_run_and_execute_starts_another() {
    let app = App::new();
    let second = gate(&app.ok(&["return", "C-1", &app.planned(), "--reason", "One"]));
    let third = gate(&app.ok(&["return", "C-1", &second, "--reason", "Two"]));
    let shown = app.fails(&["return", "C-1", &third, "--reason", "Three"], "3 plans were returned");
    assert_eq!((field(&shown, "Status"), field(&shown, "Next")), ("gave up", "triage execute C-1"));

    let shown = app.ok(&["execute", "C-1"]);
    assert_has(&shown, "6. Three");
    gate(&app.ok(&["return", "C-1", &gate(&shown), "--reason", "Four"]));
    assert_eq!(app.events().iter().filter(|kind| *kind == "priority_proposed").count(), 1);
}

#[test]
fn a_gate_left_too_long_times_out_and_the_case_can_start_again() {
    let app = App::new();
    // Seen at a gate that is still open, and left until after its deadline with no process running.
    let leave = |args: &[&str]| {
        let shown = app.ok(&[args, &["--wait", "5s"]].concat());
        std::thread::sleep(std::time::Duration::from_secs(5));
        gate(&shown)
    };
    let late = leave(&["start", "C-1"]);
    assert_has(&app.ok(&["list"]), "timed out");
    app.fails(&["approve", "C-1", &late], &late);
    app.fails(&["execute", "C-1"], "no approved priority");

    let late = leave(&["approve", "C-1", &gate(&app.ok(&["start", "C-1"]))]);
    let shown = app.fails(&["approve", "C-1", &late], "deadline");
    assert_eq!((field(&shown, "Status"), field(&shown, "Why")), ("timed out", "nobody decided on the plan in time"));

    app.ok(&["approve", "C-1", &gate(&app.ok(&["execute", "C-1"]))]);
    assert_eq!(app.status(), "recorded");
    let events = "priority_proposed timed_out priority_proposed priority_approved plan_drafted timed_out plan_drafted";
    assert_eq!(app.events().join(" "), format!("{events} plan_approved"));
}
