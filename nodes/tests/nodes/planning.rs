use serde_json::json;
use throughline::prelude::*;
use throughline_nodes::*;

use crate::shelf::*;

#[tokio::test]
async fn the_model_sees_three_meta_tools_and_loads_a_schema_on_demand() {
    let model = script([
        vec![ToolCall::new("discover_tools", json!({ "categories": ["Notes"], "actions": ["add"] }))],
        vec![ToolCall::new("get_tool_schema", json!({ "tool_name": "add_note" }))],
    ]);
    let chat = finish(&Shelf::default().agent(&model)).await;

    let first = &model.requests()[0];
    assert_eq!(
        Vec::from_iter(first.tools.iter().map(|it| &it.name)),
        ["discover_tools", "get_tool_schema", "invoke_tool"]
    );
    assert!(first.system.contains("categories: notes") && !json!(first).to_string().contains("add_note"));
    let answers = answers(&chat.messages);
    assert_eq!(
        answers[0],
        json!({ "tools": [{ "name": "add_note", "effect": "write", "description": "Add a note." }] })
    );
    assert_eq!(
        answers[1]["parameters"]["properties"]["text"],
        json!({ "type": "string", "description": "What it says." })
    );
}

#[tokio::test]
async fn reads_run_while_planning_and_changes_are_only_queued() {
    let (shelf, model) = (Shelf::of(&["a"]), script([vec![list(), add("b"), after(list(), "a2")]]));
    let paused = pause(&thread(&shelf.agent(&model))).await;

    assert_eq!(shelf.calls(), ["list"]);
    assert_eq!(
        answers(&paused.state().messages),
        [
            json!({ "id": "a1", "done": { "notes": [{ "id": 1, "text": "a" }] } }),
            json!({ "id": "a2", "queued": true }),
            json!({ "id": "a3", "queued": true }),
        ]
    );
}

#[tokio::test]
async fn a_bad_call_goes_back_to_the_model_which_corrects_it() {
    let bad = [
        (invoke_tool("list_note", json!({})), "try list_notes"),
        (ToolCall::new("list_note", json!({})), "try list_notes"),
        (ToolCall::new("invoke_tool", json!({ "tool_name": "add_note", "text": "x" })), "`parameters`"),
        (ToolCall::new("invoke_tool", json!("{\"tool_na")), "valid JSON object"),
        (add(7), "text: invalid type"),
        (invoke_tool("add_note", json!({})), "missing field `text`"),
        (invoke_tool("list_notes", json!({ "limt": 1 })), "unknown argument `limt`"),
        (after(add("x"), "a9"), "no earlier action `a9`"),
        (pin(Reference::new("a1", "/notes/5/id")), "nothing at `/notes/5/id`"),
        (pin(Reference::new("a1", "notes.0.id")), "JSON Pointer"),
        (pin(json!({ "$from": 1 })), "bad `$from`"),
        (delete(99), "no such note"),
    ];
    let model = script([vec![list()], bad.iter().map(|(call, _)| call.clone()).collect(), vec![add("b")]]);
    let shelf = Shelf::of(&["a"]);
    let chat = finish(&shelf.agent(&model).confirm(Confirm::Destructive)).await;

    for ((_, expected), answer) in bad.iter().zip(&answers(&chat.messages)[1..]) {
        assert!(answer["error"].as_str().unwrap().contains(expected), "{answer} should say {expected}");
    }
    assert_eq!(shelf.calls(), ["list", "add b"]);
    assert_eq!(chat.plan.actions[1].id, "a2");
    assert!(report(&model).problems.iter().all(|it| it.starts_with("pin_note") || it.starts_with("delete_note")));
}

#[tokio::test]
async fn a_bad_call_that_is_never_corrected_reaches_the_reply() {
    let model = script([vec![delete(99)], vec![list()]]);
    finish(&Shelf::default().agent(&model)).await;
    assert_eq!(report(&model).problems, ["delete_note: no such note"]);
}

#[tokio::test]
async fn no_tool_runs_on_a_reply_that_was_cut_off() {
    let cut = Response::from(Reply::calls([list(), add("half a sen")])).with_finish(Finish::Length);
    let model = ScriptedModel::new([cut]).then(Reply::text("ready")).then(Reply::text("done"));
    let shelf = Shelf::default();
    let chat = finish(&shelf.agent(&model).confirm(Confirm::Destructive)).await;

    assert_eq!((shelf.calls(), chat.plan.actions), (vec![], vec![]));
    assert!(answers(&chat.messages).iter().all(|answer| answer["error"].as_str().unwrap().contains("cut off")));
    assert_eq!(report(&model).problems.len(), 2);
}

#[tokio::test]
async fn a_plan_that_reaches_a_limit_changes_nothing_and_says_so() {
    type Limit = fn(Agent) -> Agent;
    let limits: [(Limit, &str); 2] =
        [(|agent| agent.max_rounds(2), "2 model calls"), (|agent| agent.max_actions(2), "2 actions")];
    for (limit, expected) in limits {
        let replies = [Reply::calls([add("a")]), Reply::calls([add("b"), add("c")]), Reply::text("done")];
        let (shelf, model) = (Shelf::default(), ScriptedModel::new(replies));
        let chat = finish(&limit(shelf.agent(&model))).await;

        assert_eq!((shelf.calls().len(), answers(&chat.messages).len()), (0, 3));
        assert!(outcomes(&model).iter().all(|outcome| outcome == "refused"));
        assert!(report(&model).problems.last().unwrap().contains(expected));
        assert_eq!(chat.stopped(), Some(&Stop::PlanTooLong));
    }
}

#[tokio::test]
async fn a_question_is_the_reply_and_the_next_turn_carries_on_from_it() {
    let replies = [Reply::text("Saying what?"), Reply::calls([add("hi")]), Reply::text("ready"), Reply::text("Added.")];
    let (shelf, model) = (Shelf::default(), ScriptedModel::new(replies));
    let thread = thread(&shelf.agent(&model).confirm(Confirm::Destructive));

    let first = thread.invoke(Chat::say("Add a note")).await.unwrap().done().unwrap();
    assert_eq!((first.reply().unwrap().as_str(), thread.usage().await.unwrap().run.model_calls), ("Saying what?", 1));
    let second = thread.invoke(Chat::say("hi")).await.unwrap().done().unwrap();

    assert_eq!(model.requests()[1].messages, [first.messages, vec![Message::user("hi")]].concat());
    assert_eq!((second.reply().unwrap().as_str(), thread.usage().await.unwrap().run.model_calls), ("Added.", 3));
}

#[tokio::test]
async fn each_turn_has_its_own_actions_and_adds_the_same_amount_to_the_conversation() {
    let turn = [Reply::calls([list()]), Reply::text("ready"), Reply::text("done")];
    let (shelf, model) = (Shelf::of(&["a"]), ScriptedModel::new(turn.iter().cycle().take(30).cloned()));
    let thread = thread(&shelf.agent(&model).history_turns(2));
    for turns in 1..=10 {
        let chat = thread.invoke(Chat::say("list")).await.unwrap().done().unwrap();
        assert_eq!((chat.messages.len(), chat.plan.actions.len(), shelf.calls().len()), (4 * turns, 1, turns));
    }
    // Two earlier turns and this one's message, with no call parted from its answer.
    let sent = &model.requests()[27].messages;
    assert_eq!((sent.len(), answers(sent).len()), (9, 2));
}

#[tokio::test]
async fn the_reply_is_written_without_tools_and_cannot_leave_a_call_unanswered() {
    let reply = Reply::new([Part::Text("Here".into()), Part::ToolCall(delete(1))]);
    let model = ScriptedModel::new([Reply::calls([list()]), Reply::text("ready")]);
    let model = model.then(Response::from(reply).with_finish(Finish::Length));
    let chat = finish(&Shelf::of(&["a"]).agent(&model)).await;

    assert_eq!((answers(&chat.messages).len(), answers(&model.requests()[2].messages).len()), (1, 0));
    assert_eq!(chat.reply().unwrap(), "Here\n[The reply was cut off.]");
}

#[tokio::test]
async fn a_turn_with_no_message_is_an_error() {
    let error = thread(&Shelf::default().agent(&script([]))).invoke(Chat::update()).await.unwrap_err();
    assert!(error.to_string().contains("no message"), "{error}");
}

#[tokio::test]
async fn slips_with_one_meaning_are_taken_as_meant() {
    let invoke = |args| ToolCall::new("invoke_tool", args);
    let model = script([vec![
        ToolCall::new("discover_tools", json!("")),
        ToolCall::new("discover_tools", json!({ "categories": "notes", "actions": "[\"create\"]" })),
        invoke_tool("list_notes", json!(null)),
        invoke_tool("add_note", json!(r#"{"text":"a"}"#)),
        invoke(json!(add("b").args.to_string())),
        invoke(json!({ "tool_name": "add_note", "parameters": { "text": "c" }, "depends_on": "a3" })),
        ToolCall::new("add_note", json!({ "text": "d" })),
    ]]);
    let shelf = Shelf::default();
    let chat = finish(&shelf.agent(&model).confirm(Confirm::Destructive)).await;

    assert_eq!(shelf.calls(), ["list", "add a", "add b", "add c", "add d"]);
    assert_eq!(chat.plan.actions[3].depends_on, ["a3"]);
    assert!(answers(&chat.messages)[..2].iter().all(|answer| answer["tools"][0]["name"] == "add_note"));
}

#[tokio::test]
async fn a_tool_that_is_called_by_its_own_name_still_waits_for_a_yes() {
    let (shelf, model) = (Shelf::of(&["a"]), script([vec![ToolCall::new("delete_note", json!({ "id": 1 }))]]));
    let paused = pause(&thread(&shelf.agent(&model))).await;
    assert_eq!((asked(&paused).question.as_str(), shelf.calls().len()), ("Delete \"a\"?", 0));
}

#[tokio::test]
async fn a_change_that_is_asked_for_again_runs_once_unless_that_is_meant() {
    let model = script([vec![add("a"), add("b"), add("b")], vec![add("a")], vec![after(add("b"), "a3")]]);
    let shelf = Shelf::default();
    let chat = finish(&shelf.agent(&model).confirm(Confirm::Destructive)).await;

    assert_eq!(shelf.notes(), ["a", "b", "b", "b"]);
    assert_eq!(answers(&chat.messages)[3]["id"], "a1");
}

#[tokio::test]
async fn repeated_call_ids_are_made_distinct() {
    let same = || list().with_id("call_0");
    let chat = finish(&Shelf::default().agent(&script([vec![same(), same()], vec![same()]]))).await;

    let ids = chat.messages.iter().filter_map(Message::as_tool_result).map(|result| result.call_id.as_str());
    let ids = std::collections::BTreeSet::from_iter(ids);
    assert_eq!((ids.len(), ids.contains("call_0"), answers(&chat.messages).len()), (3, true, 3));
}

#[tokio::test]
async fn the_word_that_ends_planning_is_never_the_reply() {
    let model = ScriptedModel::new([Reply::text("Ready."), Reply::text("Hello!")]);
    assert_eq!(finish(&Shelf::default().agent(&model)).await.reply().unwrap(), "Hello!");
}

#[tokio::test]
async fn what_was_done_is_told_even_if_the_model_writes_no_reply() {
    let replies = [Reply::calls([add("a"), add("broken")]), Reply::text("ready"), Reply::calls([list()])];
    let chat = finish(&Shelf::default().agent(&ScriptedModel::new(replies)).confirm(Confirm::Destructive)).await;
    assert_eq!(
        chat.reply().unwrap(),
        "[The model wrote no reply.]\nDone: add_note\nNot done: add_note (the shelf is broken)"
    );
    assert_eq!(chat.stopped(), Some(&Stop::NoReply));
}

#[tokio::test]
async fn the_stream_has_the_cost_of_a_node_that_fails() {
    let model = ScriptedModel::new([Response::from(Reply::calls([list()])).with_tokens(70, 7)]);
    let mut events = thread(&Shelf::default().agent(&model)).invoke(Chat::say("go")).stream();
    let mut costs = Vec::new();
    while let Ok(event) = events.next().await.expect("the run did not fail") {
        if let EventKind::Spent(spent) = event.kind {
            costs.extend(spent.model.map(|_| spent.usage.input_tokens));
        }
    }
    assert_eq!(costs, [70, 0]);
}
