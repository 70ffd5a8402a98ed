use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::prelude::*;
use throughline::{Error, IntoNode};
use throughline_nodes::patterns::*;
use throughline_nodes::*;

#[derive(State, Clone, Debug, Default, Serialize, Deserialize)]
struct Page {
    topic: String,
    out: Value,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Side {
    Left,
    Right,
}

fn keep<T: Serialize>(value: T) -> PageUpdate {
    Page::update().out(json!(value))
}

fn only<Form: 'static>(node: impl IntoNode<Page, Arc<Page>, (), Form>) -> StateGraph<Page> {
    StateGraph::new("page").add_node("only", node).add_edge(START, "only")
}

async fn out(graph: StateGraph<Page>) -> Result<Value, Error> {
    Ok(graph.compile()?.invoke(Page::update().topic("{{ tides }}")).await?.out)
}

pub(crate) fn texts<const N: usize>(texts: [&str; N]) -> ScriptedModel {
    ScriptedModel::new(texts.map(Reply::text))
}

pub(crate) fn cut_off(text: &str) -> Response {
    Response::from(Reply::text(text)).with_finish(Finish::Length)
}

fn values<const N: usize>(values: [Value; N]) -> ScriptedModel {
    ScriptedModel::new(values.map(|value| Reply::json(json!({ "value": value }))))
}

async fn tokens(graph: StateGraph<Page>) -> String {
    let (mut events, mut text) = (graph.compile().unwrap().stream(Page::default()), String::new());
    while let Some(event) = events.next().await {
        if let EventKind::Token(token) = event.unwrap().kind {
            text += &token;
        }
    }
    text
}

fn is_good(_: &Page, text: &str) -> Result<(), String> {
    if text == "good" { Ok(()) } else { Err("make it good".into()) }
}

#[tokio::test]
async fn a_prompt_is_filled_from_the_state_which_stays_text() {
    let model = texts(["done"]);
    let call = ModelCall::text(model.clone(), "On {{ topic }}").unwrap().instructions("Be brief.");
    assert_eq!(out(only(call.node(keep))).await.unwrap(), "done");
    assert_eq!(model.requests(), [Request::ask("Be brief.", "On {{ tides }}")]);
}

#[tokio::test]
async fn a_misspelt_field_fails_before_any_call() {
    let model = texts(["done"]);
    let error = out(only(ModelCall::text(model.clone(), "On {{ topik }}").unwrap().node(keep))).await.unwrap_err();
    assert!(error.to_string().contains("topik") && model.requests().is_empty(), "{error}");
}

#[tokio::test]
async fn text_that_is_cut_off_or_empty_is_never_returned() {
    for reply in [cut_off("half a"), Reply::text(" ").into()] {
        let call = ModelCall::text(ScriptedModel::new([reply]), "go").unwrap();
        assert_eq!(out(only(call.node(keep))).await.unwrap_err().find::<InvalidOutput>().unwrap().attempts, 1);
    }
}

#[tokio::test]
async fn a_failed_check_goes_back_to_the_model_a_bounded_number_of_times() {
    let checked = |model| ModelCall::text(model, "go").unwrap().check(|page, text| is_good(page, text));
    let model = texts(["bad"]).then(cut_off("good")).then(Reply::text("good"));
    assert_eq!(out(only(checked(model.clone()).node(keep))).await.unwrap(), "good");
    let told = json!(model.requests()[2].messages).to_string();
    assert!(told.contains("bad") && told.contains("make it good") && told.contains("cut off"), "{told}");

    let error = out(only(checked(texts(["bad", "bad", "good"])).repairs(1).node(keep))).await.unwrap_err();
    assert_eq!(error.find::<InvalidOutput>().map(|it| (it.attempts, &*it.problem)), Some((2, "make it good")));
}

#[tokio::test]
async fn a_retry_after_a_bad_reply_asks_for_another() {
    let call = ModelCall::text(ScriptedModel::new([cut_off("half"), Reply::text("whole").into()]), "go").unwrap();
    let thread = only(call.node(keep)).compile().unwrap().with_checkpointer(Memory::new()).thread("t");
    thread.invoke(Page::default()).await.unwrap_err();
    assert_eq!(thread.retry().await.unwrap().state().out, "whole");
}

#[tokio::test]
async fn only_unchecked_text_streams() {
    let call = |model| ModelCall::text(model, "go").unwrap();
    assert_eq!(tokens(only(call(texts(["one two"])).node(keep))).await, "one two");
    assert_eq!(tokens(only(call(texts(["one two"])).quiet().node(keep))).await, "");
    assert_eq!(tokens(only(call(texts(["bad", "good"])).check(|page, text| is_good(page, text)).node(keep))).await, "");
    assert_eq!(tokens(only(Vote::new([call(texts(["yes"]))]).node(keep))).await, "");
}

#[tokio::test]
async fn a_route_outside_the_enum_is_sent_back() {
    let call = ModelCall::<_, Side>::typed(values([json!("Up"), json!("Right")]), "go").unwrap();
    assert_eq!(out(only(call.node(keep))).await.unwrap(), "Right");
}

#[tokio::test]
async fn a_list_has_one_item_at_least_and_no_more_than_its_limit() {
    let list = |model| only(ModelCall::<_, Vec<u8>>::list(model, "go", 2).unwrap().node(keep));
    assert_eq!(out(list(values([json!([]), json!([1, 2, 3]), json!([1, 2])]))).await.unwrap(), json!([1, 2]));
    let error = out(list(values([0; 3].map(|_| json!([1, 2, 3]))))).await.unwrap_err();
    assert_eq!(error.find::<InvalidOutput>().unwrap().problem, "list 1 to 2 items");
}

/// A voter for each letter, who answers with it. `!` fails, and `~` is cut off after a `y`.
fn vote(ballots: &str) -> Vote<Page, String> {
    Vote::new(ballots.chars().map(|ballot| {
        let model = match ballot {
            '!' => ScriptedModel::default().then_fail("overloaded"),
            '~' => ScriptedModel::new([cut_off("y")]),
            _ => ScriptedModel::new([Reply::text(ballot)]),
        };
        ModelCall::text(model, "vote").unwrap()
    }))
}

async fn tally(vote: Vote<Page, String>) -> Tally<String> {
    serde_json::from_value(out(only(vote.node(keep))).await.unwrap()).unwrap()
}

#[tokio::test]
async fn a_winner_needs_most_of_all_the_voters() {
    for (ballots, winner) in [
        ("nyy", Ok("y")),
        ("y!y", Ok("y")),
        ("nnnnyyyyyyyy", Ok("y")),
        ("yn", Err(Undecided::Tie)),
        ("yn!", Err(Undecided::Tie)),
        ("y!!", Err(Undecided::TooFewVotes)),
        ("y~~", Err(Undecided::TooFewVotes)),
        ("yyab", Err(Undecided::TooFewVotes)),
    ] {
        let tally = tally(vote(ballots)).await;
        assert_eq!(tally.winner().map(String::as_str), winner, "{ballots}");
        assert_eq!(tally.failures.len(), ballots.matches(['!', '~']).count());
    }
}

#[tokio::test]
async fn the_votes_needed_can_be_set_but_break_no_tie() {
    assert_eq!(tally(vote("yyab").needs(2)).await.winner().unwrap(), "y");
    assert_eq!(tally(vote("yyn").needs(3)).await.winner(), Err(Undecided::TooFewVotes));
    assert_eq!(tally(vote("yn").needs(1)).await.winner(), Err(Undecided::Tie));
}

#[tokio::test]
async fn a_vote_fails_if_it_cannot_be_won_or_all_fail_or_the_budget_ends() {
    for (vote, why) in [(vote(""), "1 of 0"), (vote("y").needs(2), "2 of 1"), (vote("!!"), "overloaded")] {
        assert!(out(only(vote.node(keep))).await.unwrap_err().to_string().contains(why));
    }
    let short = only(vote("yyn").node(keep)).budget(Budget::new().model_calls(2));
    assert_eq!(out(short).await.unwrap_err().kind(), ErrorKind::OverBudget);
}
