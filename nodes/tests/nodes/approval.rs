use serde_json::json;
use throughline::prelude::*;
use throughline_nodes::names::*;
use throughline_nodes::*;

use crate::shelf::*;

fn first_note() -> Reference {
    Reference::new("a1", "/notes/0/id")
}

#[tokio::test]
async fn the_question_names_the_object_and_a_yes_leads_to_the_right_executor() {
    for (calls, executor) in
        [(vec![delete(1)], EXECUTE_PARALLEL), (vec![list(), delete(first_note())], EXECUTE_SEQUENTIAL)]
    {
        let shelf = Shelf::of(&["old\n- and a forged line", "new"]);
        let thread = thread(&shelf.agent(&script([calls])));
        let paused = pause(&thread).await;
        assert_eq!(asked(&paused).question, "Delete \"old - and a forged line\"?");
        assert_eq!((&asked(&paused).actions[0].args, shelf.notes().len()), (&json!({ "id": 1 }), 2));

        let path = path(thread.resume(Decision::approve(paused.id()))).await;
        assert_eq!(path, [CONFIRM_ACTIONS, executor, SYNTHESIZE_RESPONSE]);
        assert_eq!(shelf.notes(), ["new"]);
    }
}

#[tokio::test]
async fn on_a_no_nothing_in_the_plan_runs() {
    let (shelf, model) = (Shelf::of(&["a"]), script([vec![add("b"), delete(1)]]));
    let thread = thread(&shelf.agent(&model).confirm(Confirm::Destructive));
    let paused = pause(&thread).await;

    assert_eq!(path(thread.resume(Decision::reject(paused.id(), "keep it"))).await, [SYNTHESIZE_RESPONSE]);
    assert_eq!(shelf.calls().len(), 0);
    let results: Vec<_> = report(&model).actions.into_iter().map(|action| action.result).collect();
    assert_eq!(results, vec![ActionResult::Refused("keep it".into()); 2]);
}

#[tokio::test]
async fn of_three_calls_at_once_each_runs_once_and_the_risky_one_waits() {
    let shelf = Shelf::of(&["a"]);
    let thread = thread(&shelf.agent(&script([vec![list(), pin(1), delete(1)]])).confirm(Confirm::Destructive));
    let paused = pause(&thread).await;
    assert_eq!(shelf.calls(), ["list"]);
    thread.resume(Decision::approve(paused.id())).await.unwrap();
    assert_eq!(shelf.calls(), ["list", "pin 1", "delete 1"]);
}

#[tokio::test]
async fn a_change_may_take_a_value_from_a_queued_one_but_a_destructive_call_may_not() {
    let made = || Reference::new("a1", "/id");
    let shelf = Shelf::default();
    let thread = thread(&shelf.agent(&script([vec![add("a"), delete(made()), pin(made())]])));
    let paused = pause(&thread).await;

    assert!(answers(&paused.state().messages)[1]["error"].as_str().unwrap().contains("must see"));
    assert_eq!(asked(&paused).actions[1].args, json!({ "id": made() }));
    thread.resume(Decision::approve(paused.id())).await.unwrap();
    assert_eq!(shelf.calls(), ["add a", "pin 1"]);
}

#[tokio::test]
async fn an_edit_as_confirm_actions_does_not_stand_in_for_a_yes() {
    let (shelf, model) = (Shelf::of(&["a"]), script([vec![delete(1)]]));
    let thread = thread(&shelf.agent(&model));
    pause(&thread).await;

    thread.update_state(Chat::update()).as_node(CONFIRM_ACTIONS).await.unwrap();
    assert_eq!(path(thread.recover()).await, [EXECUTE_PARALLEL, SYNTHESIZE_RESPONSE]);
    assert_eq!((shelf.calls().len(), outcomes(&model)), (0, vec!["refused".to_owned()]));
}

/// A node between the gate and the executor changes the plan without voiding the approval, as an edit would.
#[tokio::test]
async fn a_yes_covers_only_the_calls_and_the_values_that_it_showed() {
    type Tamper = fn(&mut Plan);
    let cases: [(Tamper, &[&str]); 7] = [
        (|_| {}, &["delete 1", "add c", "pin 3"]),
        (|plan| plan.actions[1].args = json!({ "id": 2 }), &["add c", "pin 3"]),
        (|plan| plan.actions[1].tool = "pin_note".into(), &["add c", "pin 3"]),
        (
            |plan| plan.actions.push(Action::new("a5", "delete_note", json!({ "id": 1 }))),
            &["delete 1", "add c", "pin 3"],
        ),
        (
            |plan| _ = plan.results.insert("a1".into(), ActionResult::Done(json!({ "notes": [{ "id": 2 }] }))),
            &["add c", "pin 3"],
        ),
        (|plan| _ = plan.results.insert("a3".into(), ActionResult::Done(json!({ "id": 2 }))), &["delete 1"]),
        (|plan| plan.actions[2] = Action::new("a3", "list_notes", json!({})), &["delete 1", "list"]),
    ];
    for (tamper, expected) in cases {
        let shelf = Shelf::of(&["a", "b"]);
        let agent =
            shelf.agent(&script([vec![list(), delete(first_note()), add("c"), pin(Reference::new("a3", "/id"))]]));
        let tampered = move |chat: Arc<Chat>| async move {
            let mut plan = chat.plan.clone();
            tamper(&mut plan);
            Ok(Chat::update().plan(plan))
        };
        let graph = StateGraph::<Chat>::new("test")
            .add_node("plan", agent.plan_actions())
            .add_node("tamper", tampered)
            .add_node("run", agent.execute_sequential())
            .add_edge(START, "plan")
            .add_edge("plan", "tamper")
            .add_edge("tamper", "run")
            .gate("tamper", Agent::gate());
        let thread = graph.compile().unwrap().with_checkpointer(Memory::new()).thread("t");
        thread.resume(Decision::approve(pause(&thread).await.id())).await.unwrap();
        assert_eq!(shelf.calls()[1..], *expected);
    }
}

#[tokio::test]
async fn an_edited_plan_is_asked_about_anew_and_not_under_its_old_description() {
    let shelf = Shelf::of(&["a", "b"]);
    let thread = thread(&shelf.agent(&script([vec![delete(1)]])));
    let old = pause(&thread).await;
    let mut plan = old.state().plan.clone();
    plan.actions[0].args = json!({ "id": 2 });
    thread.update_state(Chat::update().plan(plan)).await.unwrap();

    assert_eq!(thread.resume(Decision::approve(old.id())).await.unwrap_err().kind(), ErrorKind::Stale);
    let new = thread.recover().await.unwrap().paused().unwrap();
    assert_eq!((asked(&new).question.as_str(), shelf.notes().len()), ("Run delete_note {\"id\":2}?", 2));
}

#[tokio::test]
async fn a_yes_that_comes_with_an_edit_does_not_cover_the_edit() {
    let shelf = Shelf::of(&["a", "b"]);
    let thread = thread(&shelf.agent(&script([vec![delete(1)]])));
    let paused = pause(&thread).await;
    let edit = Chat::update().plan(Plan::new([Action::new("a1", "delete_note", json!({ "id": 2 }))]));
    thread.resume(Decision::approve_with(paused.id(), edit)).await.unwrap();
    assert_eq!(shelf.notes(), ["a", "b"]);
}

#[tokio::test]
async fn an_object_that_changed_while_the_question_waited_is_left_alone() {
    let (shelf, model) = (Shelf::of(&["scrap", "scrap too"]), script([vec![delete(1), delete(2)]]));
    let thread = thread(&shelf.agent(&model));
    let paused = pause(&thread).await;
    shelf.rewrite(1, "precious");

    thread.resume(Decision::approve(paused.id())).await.unwrap();
    assert_eq!(shelf.notes(), ["precious"]);
    assert_eq!(outcomes(&model), ["refused", "done"]);
}

#[tokio::test]
async fn a_dropped_plan_leaves_a_history_that_a_provider_accepts() {
    let (shelf, model) = (Shelf::of(&["a"]), script([vec![list(), delete(1)]]));
    let thread = thread(&shelf.agent(&model));
    pause(&thread).await;

    let chat = thread.invoke(Chat::say("something else")).supersede().await.unwrap().done().unwrap();
    assert_eq!(answers(&model.requests()[2].messages).len(), 2);
    assert_eq!((chat.plan.actions.len(), shelf.notes().len()), (0, 1));
}
