//! Keeping requests within a size.

use serde_json::json;
use throughline::prelude::*;
use throughline_nodes::*;

use crate::shelf::{answers, react};

const TOKENS: usize = 1_000;

#[derive(serde::Deserialize, JsonSchema)]
struct Page {
    number: usize,
    bytes: usize,
}

fn reader(model: &ScriptedModel, context: Context) -> Thread<Chat> {
    let read = async |Page { number, bytes }| Ok(format!("page {number}: {}", "é\"".repeat(bytes / 3)));
    let tools = Toolbox::new([Tool::new("read", Effect::Read, read)]).unwrap();
    react(&Agent::new(model.clone(), tools).context(context).budget(Budget::new().model_calls(200)))
}

/// States a plan, reads `rounds` times a few pages of random sizes, and answers. It summarises when asked to.
fn reading(seed: u64, rounds: usize, largest: usize) -> ScriptedModel {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut round = |number: usize| {
        let read =
            |part| ToolCall::new("read", json!({ "number": number * 10 + part, "bytes": random.usize(..largest) }));
        let plan = (number == 0).then(|| Part::Text("My plan: read it all.".into()));
        Reply::new(plan.into_iter().chain((0..=number % 3).map(read).map(Part::ToolCall)))
    };
    let replies: Vec<_> = (0..rounds).map(&mut round).chain([Reply::text("done")]).collect();
    let replies = std::sync::Mutex::new(replies.into_iter().cycle());
    ScriptedModel::from_fn(move |request| match request.tools.is_empty() {
        true => Reply::text("My plan: read it all. Some pages are read."),
        false => replies.lock().unwrap().next().unwrap(),
    })
}

#[tokio::test]
async fn every_request_fits_with_its_pairs_whole_and_keeps_the_request_the_plan_and_the_latest_results() {
    for (seed, context) in (0..40).zip([Context::Trim(TOKENS), Context::Summarise(TOKENS)].into_iter().cycle()) {
        let model = reading(seed, 12, [300, 900, 9_000][seed as usize % 3]);
        let thread = reader(&model, context);
        for turn in ["first", "second"] {
            let asked_before = model.requests().len();
            let chat = thread.invoke(Chat::say(turn)).await.unwrap().done().unwrap();
            assert_eq!(chat.reply().unwrap(), "done", "seed {seed}");

            let requests = model.requests().split_off(asked_before);
            for (round, request) in requests.iter().filter(|request| !request.tools.is_empty()).enumerate() {
                let (text, results) = (json!(request).to_string(), answers(&request.messages));
                assert!(text.len() <= 3 * TOKENS, "seed {seed}: {} bytes", text.len());
                assert_eq!(request.last_user_text(), turn, "seed {seed}");
                assert!(request.messages[0].as_reply().is_none(), "seed {seed}");
                if let Some(last) = round.checked_sub(1) {
                    let newest = format!("page {}: ", last * 10 + last % 3);
                    assert!(results.last().unwrap().as_str().unwrap().starts_with(&newest), "seed {seed}: {text}");
                    assert!(text.contains("My plan") && !text.contains("interrupted"), "seed {seed}: {text}");
                }
            }
        }
        let stored = thread.state().await.unwrap().values.messages;
        assert_eq!(stored.iter().filter_map(Message::as_tool_result).count(), 48);
        let summarised = stored.iter().any(|message| matches!(message, Message::Summary { .. }));
        assert_eq!(summarised, matches!(context, Context::Summarise(_)), "seed {seed}");
    }
}

#[tokio::test]
async fn a_result_that_is_cut_says_so_and_a_request_that_cannot_fit_is_an_error() {
    let model = ScriptedModel::new([Reply::call("read", json!({ "number": 1, "bytes": 90_000 })), Reply::text("ok")]);
    let thread = reader(&model, Context::Trim(TOKENS));
    thread.invoke(Chat::say("go")).await.unwrap();
    assert!(answers(&model.requests()[1].messages)[0].as_str().unwrap().ends_with("of 90008 bytes.]"));

    let error = thread.invoke(Chat::say("word ".repeat(2_000))).await.unwrap_err().to_string();
    assert!(error.contains("the request alone takes about") && model.requests().len() == 2, "{error}");
}

#[tokio::test]
async fn the_report_for_a_planned_turn_fits_too() {
    let read = async |Page { number, bytes }| Ok("x".repeat(number * bytes));
    let model = crate::shelf::script([vec![invoke_tool("read", json!({ "number": 1, "bytes": 90_000 }))]]);
    let agent = Agent::new(model.clone(), Toolbox::new([Tool::new("read", Effect::Read, read)]).unwrap());
    crate::shelf::finish(&agent.context(Context::Trim(2 * TOKENS))).await;
    assert!(model.requests().iter().all(|request| json!(request).to_string().len() <= 7 * TOKENS));
    assert_eq!(crate::shelf::outcomes(&model), ["done"]);
}

#[tokio::test]
async fn a_round_of_many_large_results_takes_few_calls_to_summarise() {
    let read = |number| ToolCall::new("read", json!({ "number": number, "bytes": 90_000 }));
    let model = ScriptedModel::from_fn(|_| Reply::text("ok")).then(Reply::calls((0..60).map(read)));
    let thread = reader(&model, Context::Summarise(20 * TOKENS));
    for turn in ["first", "second"] {
        thread.invoke(Chat::say(turn)).await.unwrap().done().unwrap();
    }
    assert!((4..=5).contains(&model.requests().len()), "{} calls", model.requests().len());
}
