use serde_json::{Value, json};
use throughline::Limit;
use throughline::prelude::*;
use throughline_nodes::patterns::*;
use throughline_nodes::*;

use crate::patterns::{cut_off, texts};

fn steps<const N: usize>(steps: [&str; N]) -> Reply {
    Reply::json(json!({ "status": "continue", "steps": steps.as_slice() }))
}

fn ends(status: &str) -> Reply {
    Reply::json(json!({ "status": status, "answer": "so it is" }))
}

fn pattern(planner: &ScriptedModel, worker: &ScriptedModel) -> PlanAndExecute {
    PlanAndExecute::new(planner.clone(), Agent::new(worker.clone(), Toolbox::default()))
}

async fn run(graph: StateGraph<Mission>) -> Mission {
    graph.compile().unwrap().invoke(Mission::of("the goal")).await.unwrap()
}

fn briefing(planner: &ScriptedModel) -> Value {
    serde_json::from_str(planner.requests().last().unwrap().last_user_text()).unwrap()
}

/// Plans a step that it has not planned before, for ever.
fn tireless() -> ScriptedModel {
    ScriptedModel::from_fn(|request| steps([&format!("step {}", request.last_user_text().len())]))
}

#[tokio::test]
async fn the_plan_is_revised_after_each_step_and_stays_in_view() {
    let planner = ScriptedModel::new([steps(["first", "dropped"]), steps(["second", "third"]), ends("done")]);
    let worker = texts(["found one", "found two"]);
    let mission = run(pattern(&planner, &worker).instructions("It can look.").graph("m")).await;
    assert_eq!((mission.answer().unwrap(), mission.plan.len()), ("so it is", 0));

    let task = worker.requests()[1].last_user_text().to_owned();
    assert!(["the goal", "found one", "third"].iter().all(|it| task.contains(it)) && task.ends_with("second"));
    let done = json!([{ "step": "first", "result": "found one" }, { "step": "second", "result": "found two" }]);
    assert_eq!(briefing(&planner), json!({ "goal": "the goal", "done": done, "plan": ["third"] }));
    assert!(planner.requests()[0].system.starts_with("It can look."));
}

#[tokio::test]
async fn it_stops_at_its_limit_on_steps_unless_the_last_one_was_enough() {
    let worker = ScriptedModel::from_fn(|_| Reply::text("ok"));
    let mission = run(pattern(&tireless(), &worker).graph("m")).await;
    assert_eq!((mission.done.len(), mission.plan.len()), (10, 1));
    assert_eq!(mission.answer().unwrap_err().downcast_ref(), Some(&Unfinished::OutOfSteps));

    let planner = ScriptedModel::new([steps(["only"]), ends("done")]);
    run(pattern(&planner, &worker).max_steps(1).graph("m")).await.answer().unwrap();
}

#[tokio::test]
async fn a_plan_that_makes_no_sense_runs_nothing() {
    let unfinished = Reply::json(json!({ "status": "done", "answer": "all done", "steps": ["a"] }));
    let silent = Reply::json(json!({ "status": "done" }));
    let replies = [steps([]), steps([" "]), steps(["a", "b", "c"]), unfinished, silent].map(Response::from);
    for reply in replies.into_iter().chain([cut_off(&steps(["a"]).content())]) {
        let planner = ScriptedModel::from_fn(move |_| reply.clone());
        let mission = run(pattern(&planner, &texts([])).max_steps(2).graph("m")).await;
        assert!(matches!(mission.outcome, Some(Err(Unfinished::NoPlan(_)))) && mission.done.is_empty());
    }
}

#[tokio::test]
async fn a_step_that_brings_nothing_new_is_refused_the_third_time() {
    let planner = ScriptedModel::from_fn(|_| steps(["again"]));
    let mission = run(pattern(&planner, &texts(["same", "same"])).graph("m")).await;
    assert!(matches!(mission.outcome, Some(Err(Unfinished::NoPlan(_)))) && mission.done.len() == 2);
    assert!(json!(planner.requests()[3].messages).to_string().contains("change course"));
}

#[tokio::test]
async fn a_step_that_is_cut_off_or_over_the_agents_budget_is_reported_as_failed() {
    let worker = ScriptedModel::new([cut_off("half")]).then(Reply::call("missing", json!({})));
    let planner = ScriptedModel::new([steps(["a"]), steps(["b"]), ends("impossible")]);
    let agent = Agent::new(worker, Toolbox::default()).budget(Budget::new().model_calls(1));
    let mission = run(PlanAndExecute::new(planner.clone(), agent).graph("m")).await;

    assert!(matches!(
        [&mission.done[0].result, &mission.done[1].result],
        [Err(Stop::CutOff), Err(Stop::OverBudget(_))]
    ));
    assert_eq!(mission.outcome, Some(Err(Unfinished::Impossible("so it is".into()))));
    assert!(!briefing(&planner).to_string().contains("half"));
}

#[tokio::test]
async fn the_runs_budget_counts_both_models_and_keeps_what_was_done() {
    for (calls, done) in [(3, 1), (4, 2)] {
        let graph = pattern(&tireless(), &texts(["one", "two"])).graph("m").budget(Budget::new().model_calls(calls));
        let mission = run(graph).await;
        let Some(Err(Unfinished::OverBudget(overrun))) = mission.outcome else { panic!("{mission:?}") };
        assert_eq!((overrun.limit, mission.done.len()), (Limit::ModelCalls(calls), done));
    }
}

#[tokio::test]
async fn a_parents_budget_is_the_parents_to_handle() {
    let child = pattern(&tireless(), &texts(["one"])).graph("m").compile().unwrap();
    let parent = StateGraph::<Chat>::new("parent").add_subgraph("m", child, |_| Mission::of("goal"), drop);
    let parent = parent.add_edge(START, "m").budget(Budget::new().model_calls(3)).compile().unwrap();
    assert_eq!(parent.invoke(Chat::default()).await.unwrap_err().kind(), ErrorKind::OverBudget);
}

#[tokio::test]
async fn long_results_are_shortened_oldest_first_and_say_so() {
    let (planner, worker) = (tireless(), ScriptedModel::from_fn(|_| Reply::text("é".repeat(10_000))));
    let mission = run(pattern(&planner, &worker).graph("m")).await;
    let shown = briefing(&planner);
    assert!(shown.to_string().len() < 62_000 && shown["done"][0]["start_of_result"].is_string());
    assert_eq!(shown["done"][9]["result"], mission.done[0].result.as_deref().unwrap());
}

#[tokio::test]
async fn each_run_of_a_thread_starts_afresh_and_needs_a_goal() {
    let planner = ScriptedModel::new([steps(["a"]), ends("done"), ends("done")]);
    let graph = pattern(&planner, &texts(["ok"])).graph("m").compile().unwrap().with_checkpointer(Memory::new());
    graph.thread("t").invoke(Mission::of("one")).await.unwrap();
    graph.thread("t").invoke(Mission::of("two")).await.unwrap();
    assert_eq!(briefing(&planner), json!({ "goal": "two", "done": [], "plan": [] }));
    assert!(graph.invoke(Mission::default()).await.unwrap_err().to_string().contains("no goal"));
}
