//! Agents as tools, handoffs and teams.

use serde_json::json;
use throughline::prelude::*;
use throughline_nodes::*;

use crate::shelf::{Shelf, answers, asked, pause, react};

fn saying(text: &'static str) -> Agent {
    Agent::new(ScriptedModel::from_fn(move |_| Reply::text(text)), Toolbox::default())
}

fn delegating(helper: &Agent) -> (Agent, ScriptedModel) {
    let model = ScriptedModel::new([Reply::call("helper", json!({ "task": "tidy up" })), Reply::text("done")]);
    (Agent::new(model.clone(), Toolbox::new([helper.as_tool("helper", "Tidies.")]).unwrap()), model)
}

fn thread(team: &Team) -> Thread<Chat> {
    team.graph::<Chat>("team").compile().unwrap().with_checkpointer(Memory::new()).thread("t")
}

/// Who answered the message.
async fn speakers(thread: &Thread<Chat>, message: &str) -> String {
    let chat = thread.invoke(Chat::say(message)).await.unwrap().done().unwrap();
    let turn = chat.messages.rsplit(|message| message.as_user().is_some()).next().unwrap();
    turn.iter()
        .filter_map(Message::as_reply)
        .filter(|it| it.is_answer())
        .filter_map(|it| it.speaker.as_deref())
        .collect()
}

fn of_three(team: Team) -> Team {
    ["a", "b", "c"].into_iter().fold(team, |team, name| team.member(name, "talks", saying(name)))
}

#[tokio::test]
async fn a_subagent_asks_for_its_own_approval_and_counts_against_its_caller() {
    let script = ScriptedModel::new([Reply::call("delete_note", json!({ "id": 1 })), Reply::text("tidied")]);
    let shelf = Shelf::of(&["a"]);
    let (agent, model) = delegating(&shelf.agent(&script));
    assert!(agent.tools().read_only().tools().is_empty());
    let thread = react(&agent);
    let paused = pause(&thread).await;
    assert_eq!((asked(&paused).question.as_str(), paused.gates().len()), ("Delete \"a\"?", 1));

    thread.resume(Decision::approve(paused.id())).await.unwrap().done().unwrap();
    assert_eq!(
        (answers(&model.requests()[1].messages), shelf.calls()),
        (vec![json!("tidied")], vec!["delete 1".into()])
    );
    assert_eq!(script.requests()[0].messages, [Message::user("tidy up")]);
    let usage = thread.usage().await.unwrap();
    assert_eq!((usage.run.model_calls, usage.run.tool_calls, usage.by_node()["tools/model"].model_calls), (4, 2, 2));
}

#[tokio::test]
async fn an_agent_is_a_worker_for_each_task_of_a_fan_out() {
    #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    struct Survey {
        #[state(append)]
        notes: Vec<String>,
    }
    let shouts = ScriptedModel::from_fn(|request| Reply::text(request.last_user_text().to_uppercase()));
    let worker = Agent::new(shouts, Toolbox::default())
        .worker(|task, answer| Survey::update().push_notes(format!("{task}: {answer}")));
    let graph = StateGraph::<Survey>::new("survey").add_worker("ask", worker);
    let graph = graph.fan_out(START, "ask", |_| ["moon", "sun"].map(String::from)).compile().unwrap();
    assert_eq!(graph.invoke(Survey::default()).await.unwrap().notes, ["moon: MOON", "sun: SUN"]);
}

#[tokio::test]
async fn a_retry_under_a_higher_budget_takes_a_subagent_up_where_it_stopped() {
    let script = ScriptedModel::new([Reply::call("add_note", json!({ "text": "a" })), Reply::text("noted")]);
    let (shelf, store) = (Shelf::default(), Memory::new());
    let thread = |calls| {
        let agent = shelf.agent(&script).confirm(Confirm::Destructive).budget(Budget::new().model_calls(calls));
        let graph = StateGraph::<Chat>::new("caller").add_worker("ask", agent.worker(|_, answer| Chat::say(answer)));
        let graph = graph.fan_out(START, "ask", |_| ["go".to_owned()]).compile().unwrap();
        graph.with_checkpointer(store.clone()).thread("t")
    };
    assert_eq!(thread(1).invoke(Chat::default()).await.unwrap_err().kind(), ErrorKind::OverBudget);
    assert_eq!(thread(2).retry().await.unwrap().state().messages, [Message::user("noted")]);
    assert_eq!((script.requests().len(), shelf.notes()), (2, vec!["a".into()]));
}

#[tokio::test]
async fn a_subagents_own_budget_fails_its_call_and_its_callers_stops_the_caller() {
    let endless = || {
        let model =
            ScriptedModel::from_fn(|it| Reply::call("add_note", json!({ "text": it.messages.len().to_string() })));
        Shelf::default().agent(&model).confirm(Confirm::Destructive)
    };
    let (agent, model) = delegating(&endless().budget(Budget::new().model_calls(3)));
    let chat = react(&agent).invoke(Chat::say("go")).await.unwrap().done().unwrap();
    assert_eq!((chat.stopped(), chat.reply().unwrap().as_str()), (None, "done"));
    let told = answers(&model.requests()[1].messages)[0].to_string();
    assert!(told.contains("3 model calls; it may have done part"), "{told}");

    let thread = react(&delegating(&endless()).0.budget(Budget::new().model_calls(5)));
    let chat = thread.invoke(Chat::say("go")).await.unwrap().done().unwrap();
    std::assert_matches!(chat.stopped(), Some(Stop::OverBudget(overrun)) if overrun.subgraph.is_empty());
    assert_eq!(thread.usage().await.unwrap().run.model_calls, 5);
}

#[tokio::test]
async fn a_handoff_goes_to_any_node_and_does_not_return() {
    let model =
        ScriptedModel::new([Reply::calls(["transfer_to_a_person"; 2].map(|name| ToolCall::new(name, json!({}))))]);
    let agent = Agent::new(model.clone(), Toolbox::default()).hands_off_to("a person", "complaints");
    let graph = agent
        .react::<Chat>("desk")
        .add_node("a person", async || Ok(Chat::update().push_messages(Message::assistant("Hello."))));
    let chat = graph.compile().unwrap().invoke(Chat::say("go")).await.unwrap();
    assert_eq!(
        (chat.reply().unwrap().as_str(), answers(&chat.messages).len(), model.requests().len()),
        ("Hello.", 2, 1)
    );
}

#[tokio::test]
async fn a_member_who_is_handed_the_conversation_keeps_it_and_sees_no_foreign_calls() {
    let front = ScriptedModel::new([Reply::call("transfer_to_billing", json!({ "note": "order 7" }))]);
    let billing = ScriptedModel::from_fn(|_| Reply::text("Refunded."));
    let member = |model: &ScriptedModel| Agent::new(model.clone(), Toolbox::default());
    let thread =
        thread(&Team::handoff().member("front", "greets", member(&front)).member("billing", "pays", member(&billing)));
    assert_eq!([speakers(&thread, "refund").await, speakers(&thread, "thanks").await], ["billing"; 2]);
    assert_eq!(billing.requests()[0].messages, [Message::user("refund"), Message::note("front said: order 7")]);
}

#[tokio::test]
async fn round_robin_goes_in_order_until_its_cap_or_its_condition_and_an_address_overrides_it() {
    let capped = thread(&of_three(Team::round_robin(5)));
    assert_eq!([speakers(&capped, "go").await, speakers(&capped, " @B, and you?").await], ["abcab", "b"]);
    assert_eq!(speakers(&capped, "@bob is a name").await, "abcab");
    assert_eq!(speakers(&thread(&of_three(Team::round_robin(5)).until(|it| it.content() == "b")), "go").await, "ab");
}

#[tokio::test]
async fn a_random_draw_is_stored_so_a_resume_agrees_with_it() {
    let team = of_three(Team::random(30));
    let gated = ["a", "b", "c"].into_iter().fold(team.graph::<Chat>("team"), StateGraph::interrupt_before);
    let thread = gated.compile().unwrap().with_checkpointer(Memory::new()).thread("t");
    let (mut outcome, mut announced) = (thread.invoke(Chat::say("go")).await.unwrap(), Vec::new());
    while let Outcome::Paused(paused) = outcome {
        announced.push(paused.gates()[0].node.clone());
        outcome = thread.resume(Decision::approve(paused.id())).await.unwrap();
    }
    let spoke: Vec<_> = outcome.state().messages.iter().filter_map(Message::as_reply).map(Reply::content).collect();
    assert!(spoke == announced && spoke.len() == 30 && spoke.windows(2).all(|pair| pair[0] != pair[1]), "{spoke:?}");
    assert!(spoke.windows(3).any(|three| three[0] == three[2]), "it went round in order");
}

#[tokio::test]
async fn a_model_chooses_speakers_and_a_wrong_choice_is_sent_back() {
    let chair =
        ScriptedModel::new(["nobody", "C", "d", "a", "nobody"].map(|name| Reply::json(json!({ "value": name }))));
    assert_eq!(speakers(&thread(&of_three(Team::chosen_by(chair.clone(), 9))), "go").await, "ca");
    assert_eq!(chair.requests()[4].messages[1..], [Message::note("c said: c"), Message::note("a said: a")]);
}

#[tokio::test]
async fn the_strictest_members_budget_limits_the_team() {
    let budgeted = |calls| saying("x").budget(Budget::new().model_calls(calls));
    let thread = thread(&Team::round_robin(9).member("a", "", budgeted(2)).member("b", "", budgeted(7)));
    assert_eq!(speakers(&thread, "go").await, "ab");
    assert!(thread.state().await.unwrap().values.stopped().is_some());
}

#[tokio::test]
async fn a_yes_to_one_subagent_is_none_to_its_twin() {
    let pins = ScriptedModel::from_fn(|request| match request.messages.len() {
        1 => Reply::call("pin_note", json!({ "id": 1 })),
        _ => Reply::text("pinned"),
    });
    let shelf = Shelf::of(&["a"]);
    let model = ScriptedModel::new(["pin", "again"].map(|task| Reply::call("helper", json!({ "task": task }))));
    let thread = react(&Agent::new(model, Toolbox::new([shelf.agent(&pins).as_tool("helper", "Pins.")]).unwrap()));
    let again = thread.resume(Decision::approve(pause(&thread).await.id())).await;
    assert_eq!(shelf.calls(), ["pin 1"]);
    assert_eq!(asked(&again.unwrap().paused().unwrap()).actions[0].tool, "pin_note");
}

#[tokio::test]
async fn a_member_is_never_sent_two_replies_in_a_row_or_its_own_last() {
    let model = ScriptedModel::from_fn(|_| Reply::text("mine"));
    let passes = ScriptedModel::from_fn(|_| Reply::call("transfer_to_a", json!({})));
    let a = Agent::new(model.clone(), Toolbox::default());
    let b = Agent::new(passes, Toolbox::default()).hands_off_to("a", "knows");
    assert_eq!(speakers(&thread(&Team::round_robin(3).member("a", "", a).member("b", "", b)), "go").await, "aaa");
    let replies = Vec::from_iter(model.requests()[2].messages.iter().map(|message| message.as_reply().is_some()));
    assert_eq!(replies, [false, true, false, true, false]);
}

#[tokio::test]
async fn what_teammates_said_is_trimmed_like_any_other_part_of_a_turn() {
    let wordy = Agent::new(ScriptedModel::from_fn(|_| Reply::text("word ".repeat(200))), Toolbox::default());
    let model = ScriptedModel::from_fn(|_| Reply::text("brief"));
    let last = Agent::new(model.clone(), Toolbox::default()).context(Context::Trim(1_000));
    let team = ["a", "b", "c", "d"].iter().fold(Team::round_robin(5), |team, it| team.member(it, "", wordy.clone()));
    assert_eq!(speakers(&thread(&team.member("e", "", last)), "go").await, "abcde");
    let sent = json!(model.requests()[0].messages).to_string();
    assert!(sent.contains("left out") && sent.contains("d said") && !sent.contains("a said"), "{sent}");
}
