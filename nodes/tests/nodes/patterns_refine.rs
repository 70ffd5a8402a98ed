use serde::{Deserialize, Serialize};
use serde_json::json;
use throughline::prelude::*;
use throughline_nodes::patterns::*;
use throughline_nodes::*;

use crate::patterns::{cut_off, texts};

/// A draft that holds `x` fails one check, and one that holds `y` another.
fn writer(model: &ScriptedModel) -> Refine<String, String> {
    let without = |letter| {
        move |_: &String, draft: &String| {
            if draft.contains(letter) { Err(format!("drop the {letter}")) } else { Ok(()) }
        }
    };
    Refine::new(ModelCall::text(model.clone(), "Write {{ input }}").unwrap()).check(without('x')).check(without('y'))
}

/// Only a 10 passes.
fn scores<const N: usize>(scores: [u8; N]) -> ScriptedModel {
    let verdict = |score| json!({ "feedback": format!("only {score}"), "score": score, "passed": score == 10 });
    ScriptedModel::new(scores.map(verdict).map(Reply::json))
}

async fn refined(refine: Refine<String, String>) -> Refinement<String, String> {
    refine.graph("refine").compile().unwrap().invoke(Refinement::of("a poem".to_owned())).await.unwrap()
}

#[tokio::test]
async fn checks_come_before_the_judge_and_all_feedback_reaches_the_generator() {
    let (model, judge) = (texts(["xy", "dull", "fine"]), scores([4, 10]));
    assert_eq!(refined(writer(&model).judge(judge.clone(), "It rhymes.")).await.result().unwrap(), "fine");

    let judged = judge.requests();
    assert_eq!(judged[0].last_user_text(), json!({ "task": "a poem", "draft": "dull" }).to_string());
    assert!(judged.len() == 2 && judged[0].system.contains("It rhymes."));
    let told = json!(model.requests()[2].messages).to_string();
    assert!(["Write a poem", "xy", "drop the x", "drop the y", "dull", "only 4"].iter().all(|it| told.contains(it)));
}

#[tokio::test]
async fn the_cap_is_hard_and_the_best_attempt_is_kept() {
    let model = texts(["low", "high", "middle", "x", "unused"]);
    let gave_up = refined(writer(&model).judge(scores([2, 8, 5]), "").max_attempts(4)).await.result().unwrap_err();
    assert_eq!((gave_up.best.as_deref(), &*gave_up.feedback, gave_up.attempts), (Some("high"), "only 8", 4));
    assert_eq!(model.remaining(), 1);

    assert_eq!(refined(writer(&texts(["xy", "x", "yx"]))).await.result().unwrap_err().best.unwrap(), "x");
}

#[tokio::test]
async fn a_draft_that_was_cut_off_costs_an_attempt_and_is_never_the_best() {
    let model = ScriptedModel::new([cut_off("half"), Reply::text("whole").into()]);
    assert_eq!(refined(writer(&model)).await.result().unwrap(), "whole");
    assert!(json!(model.requests()[1].messages).to_string().contains("cut off"));

    let gave_up = refined(writer(&ScriptedModel::from_fn(|_| cut_off("half")))).await.result().unwrap_err();
    assert_eq!((gave_up.best, gave_up.attempts), (None, 3));
}

#[tokio::test]
async fn a_judge_with_no_valid_verdict_passes_nothing() {
    let judge = ScriptedModel::from_fn(|_| Reply::json(json!({ "feedback": "", "score": 99, "passed": true })));
    let gave_up = refined(writer(&texts(["one"])).judge(judge, "").max_attempts(0)).await.result().unwrap_err();
    assert!(gave_up.best.unwrap() == "one" && gave_up.feedback.contains("could not be judged"));
}

#[tokio::test]
async fn an_outage_fails_the_run_and_a_retry_keeps_the_attempts() {
    let model = texts(["x"]).then_fail("overloaded").then(Reply::text("fine")).then(Reply::text("sung"));
    let thread = writer(&model).graph("refine").compile().unwrap().with_checkpointer(Memory::new()).thread("t");
    thread.invoke(Refinement::of("a poem".to_owned())).await.unwrap_err();
    assert_eq!(thread.retry().await.unwrap().state().attempts.len(), 2);

    let next = thread.invoke(Refinement::update().task("a song".to_owned())).await.unwrap().done().unwrap();
    assert_eq!((next.attempts.len(), next.result().unwrap()), (1, "sung".into()));
}

#[tokio::test]
async fn a_typed_draft_is_shown_to_its_model_again() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
    struct Offer {
        cents: u32,
    }
    let model = ScriptedModel::new([900, 400].map(|cents| Reply::json(json!({ "cents": cents }))));
    let refine = Refine::new(ModelCall::typed(model.clone(), "Offer up to {{ input }}").unwrap())
        .check(|most: &u32, offer: &Offer| if offer.cents <= *most { Ok(()) } else { Err("too dear".into()) });
    let refined = refine.graph("offer").compile().unwrap().invoke(Refinement::of(500)).await.unwrap();
    assert_eq!(refined.result().unwrap(), Offer { cents: 400 });
    assert_eq!(model.requests()[1].messages[1], Message::assistant(r#"{"cents":900}"#));
}

#[tokio::test]
async fn as_a_node_it_pauses_its_parent_and_routes_when_it_gives_up() {
    #[derive(State, Clone, Default, Serialize, Deserialize)]
    struct Job {
        best: Option<usize>,
    }
    let refine = Refine::from_fn(async |state: Arc<Refinement<(), usize>>, _| Ok(state.attempts.len() + 1))
        .judge_with(async |(), draft, ctx: Ctx| ctx.ask("verdict", draft).await)
        .max_attempts(2);
    let leave = |refined: Refinement<(), usize>| match refined.result() {
        Ok(_) => Command::goto(END),
        Err(gave_up) => Command::goto("give_up").with(Job::update().best(gave_up.best)),
    };
    let graph = StateGraph::<Job>::new("job")
        .add_subgraph("write", refine.graph("refine").compile().unwrap(), |_| Refinement::of(()), leave)
        .add_node("give_up", async || Ok(()))
        .add_edge(START, "write")
        .may_goto("write", ["give_up", END])
        .interrupt_before("give_up");
    let thread = graph.compile().unwrap().with_checkpointer(Memory::new()).thread("t");

    let mut pause = thread.invoke(Job::default()).await.unwrap().paused().unwrap();
    for (draft, score) in [(1, 6), (2, 3)] {
        assert_eq!(pause.questions()[0].payload, draft);
        let verdict = Verdict { feedback: "no".into(), score, passed: false };
        pause = thread.resume(Decision::answer(pause.id(), verdict)).await.unwrap().paused().unwrap();
    }
    assert_eq!((&*pause.gates()[0].node, pause.state().best), ("give_up", Some(1)));
}

#[tokio::test]
async fn its_own_cap_and_not_the_step_limit_ends_a_long_loop() {
    let refine = Refine::from_fn(async |_, _| Ok(0)).check(|(), _: &u8| Err("no".into())).max_attempts(2_000);
    let refined = refine.graph("refine").compile().unwrap().invoke(Refinement::of(())).await.unwrap();
    assert_eq!(refined.result().unwrap_err().attempts, 2_000);
}
