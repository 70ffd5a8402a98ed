//! The REPL, through a front end that is a script.

use std::collections::VecDeque;

use serde_json::json;
use throughline::prelude::*;
use throughline_nodes::*;
use tokio::sync::Notify;

use crate::models::BreaksOff;
use crate::shelf::{Shelf, answers, mailer, mails, react};

/// Types its lines, keeps a transcript, and interrupts at the token `5 `.
#[derive(Default)]
struct Typist {
    lines: VecDeque<&'static str>,
    seen: String,
    annoyed: Arc<Notify>,
}

impl Person for Typist {
    async fn read(&mut self) -> Result<Option<String>> {
        Ok(self.lines.pop_front().inspect(|line| self.seen += &format!("\n> {line}\n")).map(String::from))
    }

    async fn show(&mut self, output: Output<'_>) -> Result<()> {
        if matches!(output, Output::Token("5 ")) {
            self.annoyed.notify_one();
        }
        self.seen += &match output {
            Output::Token(text) => format!("{text}·"),
            Output::Speaker(name) => format!("<{name}>"),
            Output::ToolCall { name, .. } => format!("({name})"),
            Output::Text(text) | Output::Question(text) => format!("{text}\n"),
            Output::End(turn) => format!("[{}]", turn.usage.model_calls),
            other => format!("{other:?}"),
        };
        Ok(())
    }

    fn interruption(&mut self) -> impl Future<Output = ()> + Send + 'static {
        let annoyed = self.annoyed.clone();
        async move { annoyed.notified().await }
    }
}

async fn talk(repl: &Repl<Chat>, lines: &[&'static str]) -> String {
    let mut typist = Typist { lines: lines.iter().copied().collect(), ..Typist::default() };
    _ = repl.run(&mut typist).await.unwrap();
    typist.seen.trim().into()
}

fn repl(agent: &Agent) -> Repl<Chat> {
    Repl::new(agent, react(agent))
}

fn echo() -> (ScriptedModel, Agent) {
    let model = ScriptedModel::from_fn(|request| match request.system.starts_with("Summarise") {
        true => Reply::text("they counted"),
        false => Reply::text(format!("{}!", request.last_user_text())),
    });
    (model.clone(), Agent::new(model, Toolbox::default()))
}

fn last_sent(model: &ScriptedModel) -> String {
    json!(model.requests().last().unwrap().messages).to_string()
}

#[tokio::test]
async fn a_turn_streams_asks_inline_and_ends_with_its_usage() {
    let model = ScriptedModel::new([
        Reply::call("ask_user", json!({ "question": "Which one?" })),
        Reply::call("delete_note", json!({ "id": 2 })),
        Reply::text("It is gone."),
    ]);
    let shelf = Shelf::of(&["a", "b"]);
    let agent = shelf.agent(&model);
    agent.tools().insert(Tool::ask_user()).unwrap();
    assert_eq!(
        talk(&repl(&agent), &["delete one", "no", "yes please", "exit", "unread"]).await,
        "> delete one\n(ask_user)Which one?\n[1]\n> no\n(ask_user)Delete \"b\"?\nAnswer yes or no.\n[1]\n\
         > yes please\n(delete_note)It ·is ·gone.·[1]\n> exit"
    );
    assert_eq!(
        (answers(&model.requests()[2].messages), shelf.notes()),
        (vec![json!("no"), json!("b")], vec!["a".into()])
    );
}

#[tokio::test]
async fn another_request_at_a_gate_tells_the_model_that_the_call_was_not_made() {
    let model = ScriptedModel::new([Reply::call("delete_note", json!({ "id": 1 })), Reply::text("Hello.")]);
    let shelf = Shelf::of(&["a"]);
    let seen = talk(&repl(&shelf.agent(&model)), &["delete it", "yes, but first say hello"]).await;
    assert!(seen.ends_with("did none of it: Delete \"a\".\nHello.·[1]") && shelf.calls().is_empty(), "{seen}");
    assert!(answers(&model.requests()[1].messages)[0]["failed"].as_str().unwrap().contains("did not allow"));
}

#[tokio::test]
async fn a_typed_question_takes_what_the_text_means() {
    let (_, agent) = echo();
    let ask = async |_: Arc<Chat>, ctx: Ctx| {
        let (seats, aisle) = (ctx.ask::<u8>("seats", "How many?").await?, ctx.ask::<bool>("aisle", "Aisle?").await?);
        Ok(Chat::update().push_messages(Message::assistant(format!("{seats} {aisle}"))))
    };
    let graph = StateGraph::<Chat>::new("book").add_node("ask", ask).add_edge(START, "ask").compile().unwrap();
    let repl = Repl::new(&agent, graph.with_checkpointer(Memory::new()).thread("t"));
    let seen = talk(&repl, &["book", "a few", "2", "yes"]).await;
    assert!(seen.contains("wrong type") && seen.ends_with("> 2\nAisle?\n[0]\n> yes\n2 true\n[0]"), "{seen}");
}

#[tokio::test]
async fn an_interrupted_turn_is_not_resumed_and_the_model_hears_what_it_had_said() {
    let (model, _) = echo();
    let after = model.clone();
    let breaks_once = BreaksOff { hangs: true }.around(async move |request, next| match request.messages.len() {
        1 => next.complete(&request).await,
        _ => after.complete(&request).await,
    });
    let seen = talk(&repl(&Agent::new(breaks_once, Toolbox::default())), &["count", "enough"]).await;
    assert_eq!(seen, "> count\n1 ·2 ·3 ·4 ·5 ·[Stopped.]\n[0]\n> enough\nenough!·[1]");
    assert_eq!(model.requests()[0].messages[1], Message::assistant("1 2 3 4 5 \n[The user stopped me here.]"));
}

#[tokio::test]
async fn commands_that_only_look_call_no_model_and_change_nothing() {
    let (model, agent) = echo();
    let repl = repl(&agent).command("key", "set a key", async |_, _| Ok(CommandOutput::private("Saved.")));
    let seen =
        talk(&repl, &["/undo", "one", "/help", "/USAGE", "/history", "/key 1234", "/nope", "/clear all", "/etc/hosts"])
            .await;
    for expected in [
        "Nothing has been said yet.",
        "/key      set a key",
        "In all: 1 model call, 0 tool calls",
        "user: one\nassistant: one!",
        "there is no command /nope",
        "/clear takes nothing after it",
    ] {
        assert!(seen.contains(expected), "expected {expected:?} in {seen}");
    }
    assert_eq!((model.requests().len(), model.requests()[1].messages.len()), (2, 3));
    assert_eq!(model.requests()[1].last_user_text(), "/etc/hosts");
}

#[tokio::test]
async fn the_model_is_told_of_undo_clear_compact_and_the_users_own_commands() {
    let (model, agent) = echo();
    let thread = react(&agent);
    let repl = Repl::new(&agent, thread.clone()).command("unit", "", async |unit, _| Ok(format!("Now in {unit}.")));
    let after = async |lines: &[&'static str]| {
        talk(&repl, lines).await;
        last_sent(&model)
    };
    let sent = after(&["/unit feet", "one", "two", "three", "/unit yards", "/undo", "/undo", "four"]).await;
    assert!(sent.contains("one!") && !sent.contains("two!") && !sent.contains("three!"), "{sent}");
    assert!(
        ["/unit feet: Now in feet.", "/unit yards", "took back \\\"three", "took back \\\"two"]
            .iter()
            .all(|it| sent.contains(it)),
        "{sent}"
    );

    let sent = after(&["/compact", "five"]).await;
    assert!(sent.contains("they counted") && !sent.contains("four"), "{sent}");
    let sent = after(&["/clear", "six"]).await;
    assert!(sent.contains("/clear") && !sent.contains("five") && !sent.contains("they counted"), "{sent}");
    assert!(after(&["/undo", "/undo", "seven"]).await.contains("five!"));
    assert_eq!(thread.usage().await.unwrap().thread.model_calls, 8, "the summary counts, and so do undone turns");
}

#[tokio::test]
async fn a_command_at_a_gate_leaves_the_question_open() {
    let model = ScriptedModel::new([Reply::call("delete_note", json!({ "id": 1 })), Reply::text("Gone.")]);
    let shelf = Shelf::of(&["a"]);
    let repl = repl(&shelf.agent(&model)).command("mood", "", async |_, _| Ok("Calm.".to_owned()));
    let seen = talk(&repl, &["delete it", "/usage", "/mood", "yes"]).await;
    assert!(seen.matches("Delete \"a\"?").count() == 3 && shelf.notes().is_empty(), "{seen}");
    assert_eq!(answers(&model.requests()[1].messages), ["a"]);
}

#[tokio::test]
async fn a_team_shows_its_speakers_and_an_address_must_name_a_member() {
    let team = Team::round_robin(2).member("ada", "adds", echo().1).member("max", "maximises", echo().1);
    let thread = team.graph::<Chat>("team").compile().unwrap().with_checkpointer(Memory::new()).thread("t");
    assert_eq!(
        talk(&Repl::for_team(&team, thread), &["hi", "@max you", "@min you"]).await,
        "> hi\n<ada>hi!·<max>hi!·[2]\n> @max you\n<max>@max ·you!·[1]\n\
         > @min you\nError(\"that is nobody here: the team is @ada, @max\")"
    );
}

#[tokio::test]
async fn a_clear_gives_the_conversation_back_to_the_first_member() {
    let team = Team::handoff().member("ada", "adds", echo().1).member("max", "maximises", echo().1);
    let thread = team.graph::<Chat>("team").compile().unwrap().with_checkpointer(Memory::new()).thread("t");
    let seen = talk(&Repl::for_team(&team, thread), &["@max one", "/compact", "two", "/clear", "three"]).await;
    assert!(seen.contains("<max>two!") && seen.contains("<ada>three!"), "{seen}");
}

#[tokio::test]
async fn a_yes_approves_nothing_that_another_process_asked_while_the_person_was_typing() {
    struct Slow(Typist, Thread<Chat>);
    impl Person for Slow {
        async fn read(&mut self) -> Result<Option<String>> {
            if !self.0.lines.is_empty() {
                crate::shelf::pause(&self.1).await;
            }
            self.0.read().await
        }

        async fn show(&mut self, output: Output<'_>) -> Result<()> {
            self.0.show(output).await
        }
    }
    let shelf = Shelf::of(&["a"]);
    let agent = shelf.agent(&ScriptedModel::new([Reply::call("delete_note", json!({ "id": 1 }))]));
    let mut person = Slow(Typist { lines: ["yes"].into(), ..Typist::default() }, react(&agent));
    _ = Repl::new(&agent, person.1.clone()).run(&mut person).await.unwrap();
    assert!(shelf.calls().is_empty() && person.0.seen.contains("> yes\nDelete \"a\"?"), "{}", person.0.seen);
}

#[tokio::test]
async fn nothing_from_before_a_clear_comes_back_after_a_command() {
    let (model, agent) = echo();
    let repl = repl(&agent).command("unit", "", async |_, _| Ok("Feet.".to_owned()));
    let seen = talk(&repl, &["secret", "/clear", "/unit", "/history", "/compact"]).await;
    assert!(!seen.contains("user: secret") && !last_sent(&model).contains("secret"), "{seen}");
}

#[tokio::test(start_paused = true)]
async fn a_doubt_in_a_subagent_names_the_call() {
    let tools = Toolbox::new([mailer(&Shelf::default())]).unwrap();
    let helper = Agent::new(ScriptedModel::new([mails(&["lost"])]), tools).as_tool("helper", "Mails.");
    let model = ScriptedModel::new([Reply::call("helper", json!({ "task": "mail" }))]);
    let repl =
        repl(&Agent::new(model, Toolbox::new([helper]).unwrap())).command("x", "", async |_, _| Ok(String::new()));
    let seen = talk(&repl, &["go", "/x", "yes", "skip"]).await;
    for expected in ["whether this was done: Run mail", "may not have been done: Run mail"] {
        assert!(seen.contains(expected), "{seen}");
    }
}

#[tokio::test]
async fn a_turn_that_is_stopped_after_its_changes_tells_of_them() {
    let (shelf, model) = (Shelf::default(), crate::shelf::script([vec![crate::shelf::list(), crate::shelf::add("a")]]));
    let planner = model.clone();
    let stalls = BreaksOff { hangs: true }.around(async move |request, next| match request.tools.is_empty() {
        true => next.complete(&request).await,
        false => planner.complete(&request).await,
    });
    let agent = Agent::new(stalls, Toolbox::new(shelf.tools()).unwrap());
    let seen = talk(&Repl::new(&agent, crate::shelf::thread(&agent)), &["add", "yes", "well?"]).await;
    assert!(seen.contains("[Stopped.]\nThis was done first: Run add_note"), "{seen}");
    assert!(last_sent(&model).contains("This was done first: Run add_note"));
}

#[tokio::test]
async fn a_command_reaches_the_model_after_a_compact_that_was_stopped() {
    let (model, _) = echo();
    let (mut typist, after) = (Typist::default(), model.clone());
    let annoyed = typist.annoyed.clone();
    let hangs = model.clone().around(async move |request, _| {
        if request.system.starts_with("Summarise") {
            annoyed.notify_one();
            std::future::pending::<()>().await;
        }
        after.complete(&request).await
    });
    typist.lines = ["one", "/compact", "/unit", "two"].into();
    let repl = repl(&Agent::new(hangs, Toolbox::default())).command("unit", "", async |_, _| Ok("Feet.".to_owned()));
    _ = repl.run(&mut typist).await.unwrap();
    assert!(last_sent(&model).contains("Feet.") && !typist.seen.contains("changes"), "{}", typist.seen);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_stopped_midway_goes_on_as_the_person_says() {
    for (verdict, calls) in [("done", 1), ("retry", 2)] {
        let (shelf, mut typist) = (Shelf::default(), Typist::default());
        let (annoyed, calm) = (typist.annoyed.clone(), shelf.clone());
        let tool = mailer(&shelf).around(async move |call| {
            calm.calls().is_empty().then(|| annoyed.notify_one());
            call.run().await
        });
        let model = ScriptedModel::new([mails(&["a"]), Reply::text("Sent.")]);
        typist.lines = ["go", "yes", verdict].into();
        _ = repl(&Agent::new(model, Toolbox::new([tool]).unwrap())).run(&mut typist).await.unwrap();
        assert!(typist.seen.contains("cannot tell") && typist.seen.ends_with("Sent.·[1]"), "{}", typist.seen);
        assert_eq!(shelf.calls().len(), calls);
    }
}

#[tokio::test]
async fn a_member_who_is_stopped_while_only_talking_has_changed_nothing() {
    let team = Team::round_robin(1).member("ada", "", Agent::new(BreaksOff { hangs: true }, Toolbox::default()));
    let thread = team.graph::<Chat>("team").compile().unwrap().with_checkpointer(Memory::new()).thread("t");
    assert_eq!(talk(&Repl::for_team(&team, thread), &["count"]).await, "> count\n<ada>1 ·2 ·3 ·4 ·5 ·[Stopped.]\n[0]");
}
