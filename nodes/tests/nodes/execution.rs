use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;
use throughline::prelude::*;
use throughline_nodes::names::*;
use throughline_nodes::*;
use tokio::sync::Barrier;

use crate::shelf::*;

/// Runs a plan that no planner would make through one executor.
async fn execute(shelf: &Shelf, actions: impl IntoIterator<Item = Action>) -> Result<Chat, throughline::Error> {
    let agent = shelf.agent(&ScriptedModel::default()).confirm(Confirm::Destructive);
    let graph = StateGraph::<Chat>::new("test").add_node("run", agent.execute_sequential()).add_edge(START, "run");
    graph.compile()?.invoke(Chat::update().plan(Plan::new(actions))).await
}

fn adding(id: &str) -> Action {
    Action::new(id, "add_note", json!({ "text": id }))
}

#[tokio::test]
async fn the_route_follows_the_effects_and_the_dependencies() {
    let first = || Reference::new("a1", "/notes/0/id");
    for (calls, confirm, next) in [
        (vec![list(), list()], Confirm::Changes, Some(EXECUTE_PARALLEL)),
        (vec![add("b")], Confirm::Changes, None),
        (vec![add("b")], Confirm::Destructive, Some(EXECUTE_PARALLEL)),
        (vec![list(), pin(first())], Confirm::Destructive, Some(EXECUTE_SEQUENTIAL)),
        (vec![add("b"), delete(1)], Confirm::Destructive, None),
    ] {
        let thread = thread(&Shelf::of(&["a"]).agent(&script([calls])).confirm(confirm));
        let mut expected = vec![PLAN_ACTIONS, ROUTE_EXECUTION];
        expected.extend(next.into_iter().flat_map(|next| [next, SYNTHESIZE_RESPONSE]));
        assert_eq!(path(thread.invoke(Chat::say("go"))).await, expected);
    }
}

/// Each call waits until three are running, so the run ends only if they overlap.
#[tokio::test(start_paused = true)]
async fn reads_and_writes_overlap_up_to_the_limit() {
    for effect in [Effect::Read, Effect::Write] {
        let shared = Arc::new((Barrier::new(3), AtomicUsize::new(0), AtomicUsize::new(0)));
        let seen = shared.clone();
        let meet = Tool::new("meet", effect, move |Nothing {}| {
            let shared = shared.clone();
            async move {
                let (barrier, running, most) = &*shared;
                most.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
                barrier.wait().await;
                tokio::time::sleep(Duration::from_millis(1)).await;
                Ok(running.fetch_sub(1, Ordering::SeqCst))
            }
        });
        let model = script([vec![invoke_tool("meet", json!({})); 9]]);
        let agent = Agent::new(model.clone(), Toolbox::new([meet]).unwrap()).confirm(Confirm::Destructive);
        tokio::time::timeout(Duration::from_secs(5), finish(&agent.concurrency(3))).await.expect("no overlap");
        assert_eq!((outcomes(&model), seen.2.load(Ordering::SeqCst)), (vec!["done".to_owned(); 9], 3));
    }
}

#[tokio::test]
async fn results_are_injected_and_finished_actions_do_not_run_again() {
    let calls =
        vec![list(), add(Reference::new("a1", "/notes/0/text")), pin(Reference::new("a2", "/id")), after(list(), "a3")];
    let (shelf, model) = (Shelf::of(&["a"]), script([calls]));
    let chat = finish(&shelf.agent(&model).confirm(Confirm::Destructive)).await;

    assert_eq!(shelf.calls(), ["list", "add a", "pin 2", "list"]);
    assert_eq!(chat.plan.actions[2].depends_on, ["a2"]);
}

#[tokio::test]
async fn a_result_that_looks_like_a_reference_is_only_data() {
    #[derive(serde::Deserialize, JsonSchema)]
    struct Any {
        value: serde_json::Value,
    }
    let lure = json!({ "$from": "a1", "path": "/secret" });
    let found = json!({ "secret": "s", "lure": lure });
    let read = Tool::new("read", Effect::Read, move |Nothing {}| std::future::ready(Ok(found.clone())));
    let echo = Tool::new("echo", Effect::Read, async |Any { value }| Ok(value));
    let model = script([vec![
        invoke_tool("read", json!({})),
        invoke_tool("echo", json!({ "value": [Reference::new("a1", "/lure")] })),
    ]]);
    let chat = finish(&Agent::new(model, Toolbox::new([read, echo]).unwrap())).await;
    assert_eq!(chat.plan.results["a2"], ActionResult::Done(json!([lure])));
}

#[tokio::test]
async fn a_failed_action_skips_its_dependents_and_all_of_it_is_reported() {
    let calls = vec![add("broken"), pin(Reference::new("a1", "/id")), after(add("b"), "a2"), add("c")];
    let (shelf, model) = (Shelf::default(), script([calls]));
    finish(&shelf.agent(&model).confirm(Confirm::Destructive)).await;

    assert_eq!(shelf.calls(), ["add broken", "add c"]);
    assert_eq!(outcomes(&model), ["failed", "skipped", "skipped", "done"]);
    assert_eq!(report(&model).actions[0].result, ActionResult::Failed("the shelf is broken".into()));
}

#[tokio::test]
async fn a_dry_run_reports_the_changes_and_makes_none() {
    let calls = vec![list(), delete(Reference::new("a1", "/notes/0/id")), add("b"), pin(Reference::new("a3", "/id"))];
    let (shelf, model) = (Shelf::of(&["a"]), script([calls]));
    let chat = finish(&shelf.agent(&model).dry_run()).await;

    assert_eq!(shelf.calls(), ["list"]);
    assert_eq!(outcomes(&model), ["done", "dry_run", "dry_run", "dry_run"]);
    assert_eq!(chat.plan.results["a2"], ActionResult::DryRun(json!({ "id": 1 })));
}

#[tokio::test]
async fn actions_run_in_the_plans_order_except_where_a_dependency_comes_later() {
    let shelf = Shelf::default();
    execute(&shelf, [adding("x").after("z"), adding("y"), adding("z"), adding("last")]).await.unwrap();
    assert_eq!(shelf.notes(), ["y", "z", "x", "last"]);
}

#[tokio::test]
async fn a_plan_that_cannot_be_ordered_is_an_error_before_anything_runs() {
    let refers = Action::new("y", "pin_note", json!({ "id": Reference::new("x", "/id") }));
    for (actions, expected) in [
        (vec![adding("x").after("y"), refers], "form a cycle: x, y"),
        (vec![adding("x").after("x")], "form a cycle: x"),
        (vec![adding("x").after("ghost")], "`x` depends on `ghost`, which is not in the plan"),
        (vec![adding("x"), adding("x")], "two actions have the id `x`"),
    ] {
        let shelf = Shelf::default();
        let error = execute(&shelf, [adding("fine")].into_iter().chain(actions)).await.unwrap_err();
        assert!(error.to_string().ends_with(expected) && error.find::<PlanError>().is_some(), "{error}");
        assert_eq!(shelf.calls().len(), 0);
    }
}

#[tokio::test]
async fn an_action_whose_tool_has_gone_fails_by_name() {
    let chat = execute(&Shelf::default(), [Action::new("x", "gone", json!({}))]).await.unwrap();
    assert_eq!(chat.plan.results["x"], ActionResult::Failed("there is no tool `gone`".into()));
}
