//! The way to a graph's clean-up, beside parallel work, budgets, subgraphs and migrations.

use std::time::Duration;

use throughline::prelude::*;

use crate::harness::{Compile, Effects, Expect, Job, asks, chain, explain, fails, mark, marks, nest, until_due, waits};

async fn broken() -> Result<()> {
    Err("declined".into())
}

fn to_undo(_: &Job, _: throughline::Error) -> Result<Command<Job>> {
    Ok(Command::goto("undo"))
}

fn undoing(graph: StateGraph<Job>) -> StateGraph<Job> {
    graph.add_node("undo", explain).on_cancel("undo").on_timeout("undo")
}

#[tokio::test]
async fn a_way_to_the_clean_up_leaves_no_other_work() {
    let graph = || {
        marks(&["early", "fine", "next", "joined", "last"])
            .add_node("broken", broken)
            .add_node("undo", mark)
            .add_sequence([START, "early", "fine", "next"])
            .add_edge("early", "broken")
            .add_join(["early", "broken"], "joined")
            .add_edge("early", "last")
            .defer("last")
    };
    for graph in
        [graph().on_any_error(["undo"], to_undo), graph().on_error("broken", ["undo"], to_undo).on_cancel("undo")]
    {
        // The gate has the rest of the run read back from the log.
        let thread = graph.interrupt_before("undo").in_memory();
        let pause = thread.invoke(Job::update()).await.paused();
        assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["early", "fine", "undo"]);
    }
}

#[tokio::test]
async fn an_error_after_the_clean_up_does_not_repeat_it() {
    let graph = || {
        let graph = marks(&["undo"]).add_node("pay", broken).add_node("notify", broken);
        graph.add_edge(START, "pay").add_edge("undo", "notify").on_any_error(["undo"], to_undo)
    };
    for graph in [graph(), graph().add_edge("pay", "notify").on_cancel("undo")] {
        let thread = graph.in_memory();
        fails(thread.invoke(Job::update()).await, ErrorKind::Failed, &["notify", "declined"]);
        fails(thread.retry().await, ErrorKind::Failed, &["notify", "declined"]);
        assert_eq!(thread.state().await.unwrap().values.log, ["undo"]);
    }
}

#[tokio::test]
async fn a_budget_does_not_repeat_the_clean_up() {
    let graph = undoing(chain(&["a", "b"])).interrupt_before("b").add_node("last", mark).add_edge("undo", "last");
    let thread = graph.budget(Budget::new().steps(3)).on_over_budget("undo").in_memory();
    thread.invoke(Job::update()).await.paused();
    thread.cancel().await.unwrap();
    assert_eq!(thread.recover().await.done().log, ["a", "Some(Cancelled)", "last"]);
}

#[tokio::test]
async fn a_subgraph_cleans_up_before_its_caller() {
    for cause in ["Some(Cancelled)", "Some(Overdue)"] {
        let child = undoing(chain(&["a"]).add_node("ask", asks).add_edge("a", "ask"));
        let storage = Storage::from(Memory::new());
        let thread = undoing(nest("child", child)).on(storage.clone());
        if cause.contains("Cancelled") {
            thread.invoke(Job::update()).await.paused();
            thread.cancel().await.unwrap();
        } else {
            thread.invoke(Job::update()).deadline(Duration::from_secs(1)).await.paused();
            until_due(&storage).await;
        }
        assert_eq!(thread.recover().await.done().log, ["a", cause, cause]);
    }
}

#[tokio::test]
async fn a_cancel_that_a_migration_bars_does_not_strand_the_thread() {
    let graph = || undoing(chain(&["a"]).add_node("ask", asks).add_edge(START, "ask"));
    let store = Memory::new();
    graph().on(store.clone()).invoke(Job::update()).await.paused();
    let thread = graph().migration(1, |_| Ok(())).on(store);
    fails(thread.invoke(Job::update()).if_busy(IfBusy::Interrupt).await, ErrorKind::Mismatch, &[]);
    assert_eq!(thread.status().await.unwrap(), Status::Paused);
    thread.cancel().await.unwrap();
    fails(thread.recover().await, ErrorKind::Mismatch, &["supersede"]);
    thread.invoke(Job::update()).supersede().await.paused();
}

#[tokio::test]
async fn a_caller_waits_for_a_subgraphs_clean_up_unless_it_is_cancelled_again() {
    for (cancels, expected) in [(1, "a Some(Cancelled) Some(Cancelled)"), (2, "Some(Cancelled)")] {
        let child = undoing(chain(&["a"]).add_node("ask", asks).add_edge("a", "ask")).interrupt_before("undo");
        let thread = undoing(nest("child", child)).in_memory();
        thread.invoke(Job::update()).await.paused();
        thread.cancel().await.unwrap();
        let pause = thread.recover().await.paused();
        fails(thread.invoke(Job::update()).if_busy(IfBusy::Interrupt).await, ErrorKind::Unfinished, &["cleaning up"]);
        if cancels == 1 {
            thread.decide(Decision::approve(pause.id())).await.unwrap();
        } else {
            thread.cancel().await.unwrap();
        }
        assert_eq!(thread.recover().await.done().log.join(" "), expected);
    }
}

#[tokio::test]
async fn a_cancel_in_the_last_step_cleans_up_unless_that_step_was_the_clean_up() {
    for (last, expected) in [("work", "work undo"), ("undo", "undo")] {
        let effects = Effects::default();
        let graph = StateGraph::<Job>::new("job").with_deps(effects.clone()).add_node(last, waits);
        let graph = if last == "undo" { graph } else { graph.add_node("undo", mark) };
        let thread = graph.add_edge(START, last).on_cancel("undo").in_memory();
        let run = thread.start(Job::update()).await.unwrap();
        effects.wait_for("started").await;
        thread.cancel().await.unwrap();
        // Time for the owner to read its inbox.
        tokio::time::sleep(Duration::from_millis(100)).await;
        effects.record("go");
        assert_eq!(run.await.done().log.join(" "), expected);
    }
}

#[tokio::test]
async fn a_handler_that_leads_back_to_the_ordinary_path_covers_it() {
    let act = async |job: Arc<Job>| if job.log.len() < 2 { broken().await } else { Ok(()) };
    let graph = chain(&["plan"]).add_node("act", act).add_edge("plan", "act");
    let thread = graph.on_any_error(["plan"], |_, _| Ok(Command::goto("plan"))).in_memory();
    assert_eq!(thread.invoke(Job::update()).await.done().log, ["plan", "plan"]);
}

#[tokio::test]
async fn a_fork_at_the_clean_up_knows_that_it_is_there() {
    let graph =
        marks(&["undo"]).add_node("pay", broken).add_node("notify", broken).add_sequence([START, "pay", "notify"]);
    let thread = graph.add_edge("undo", "notify").on_any_error(["undo"], to_undo).on_cancel("undo").in_memory();
    thread.invoke(Job::update()).await.unwrap_err();
    let there = thread.history().await.unwrap().into_iter().find(|it| it.next == ["undo"]).unwrap();
    let fork = thread.fork(there.id, "fork").await.unwrap();
    fails(fork.recover().await, ErrorKind::Failed, &["has been to `undo`"]);
    assert_eq!(fork.state().await.unwrap().values.log, ["undo"]);
}
