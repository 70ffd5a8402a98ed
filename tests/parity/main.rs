//! Replays randomly drawn graphs against what LangGraph did with them. `PARITY_CASES` names another file of cases.

mod build;
mod case;
#[path = "../common/mod.rs"]
mod common;
mod faults;

use serde_json::{Value, json};
use throughline::prelude::*;
use throughline::{CheckpointKind, Error};

use self::build::{Calls, Tally};
use self::case::{Action, Case};

#[tokio::test(flavor = "multi_thread")]
async fn in_memory() {
    let storage = Storage::from(Memory::new());
    run_all(async || storage.clone()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_sqlite_reopened_before_every_operation() {
    let folder = tempfile::tempdir().unwrap();
    run_all(async || checkpoint::open(folder.path().join("parity.db")).await.unwrap()).await;
}

fn cases() -> Vec<Case> {
    let file = std::env::var("PARITY_CASES")
        .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parity/cases.jsonl").into());
    let text = std::fs::read_to_string(&file).unwrap_or_else(|error| panic!("cannot read {file}: {error}"));
    let cases: Vec<Case> = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>().unwrap();
    assert!(!cases.is_empty(), "{file} has no cases");
    cases
}

async fn run_all(open: impl AsyncFn() -> Storage) {
    let (cases, mut failures) = (cases(), Vec::new());
    for (line, case) in cases.iter().enumerate() {
        if let Err(problem) = run(case, &line.to_string(), &open).await {
            failures.push(format!("case {}: {problem}", case.id));
        }
    }
    assert!(failures.is_empty(), "{} of {} cases differ:\n{}", failures.len(), cases.len(), failures.join("\n"));
    println!("{} cases agree", cases.len());
}

async fn run(case: &Case, id: &str, open: &impl AsyncFn() -> Storage) -> Result<()> {
    let calls = Calls::default();
    for (number, operation) in case.ops.iter().enumerate() {
        let storage = open().await;
        let mut thread = build::graph(&case.graph, &calls)?.compile()?.with_checkpointer(storage.clone()).thread(id);
        let called_before = calls.total();
        let outcome = perform(&mut thread, &operation.action, number).await;
        let mut seen = describe(&thread, outcome).await?;
        if operation.expect.get("ran").is_some() {
            seen["ran"] = json!(calls.total() - called_before);
        }
        if seen != operation.expect {
            return Err(format!(
                "operation {number}, {:?}:\n  want {}\n  got  {seen}",
                operation.action, operation.expect
            )
            .into());
        }
    }
    Ok(())
}

/// Returns the live state that the operation ended on. After a fork, `thread` is the fork.
async fn perform(thread: &mut Thread<Tally>, action: &Action, number: usize) -> Result<Tally, Error> {
    let call = match action {
        Action::Invoke { input } => thread.invoke(build::TallyUpdate::from_json(input)?),
        Action::Resume => match thread.state().await?.pause {
            Some(pause) => thread.resume(Decision::approve(pause.id())),
            None => thread.recover(),
        },
        Action::Answer { answers } => {
            let pause = thread.state().await?.pause;
            let questions = pause.iter().flat_map(|pause| pause.questions());
            let answer =
                |it: &throughline::Question| Some(Decision::answer(&it.id, answers.get(it.payload.as_str()?)?));
            thread.resume(questions.filter_map(answer).collect())
        }
        Action::Retry => thread.retry(),
        Action::Update { update, as_node } => {
            return Ok(thread.update_state(build::TallyUpdate::from_json(update)?).as_node(as_node).await?.values);
        }
        Action::Fork { step } => {
            let history = thread.history().limit(usize::MAX).await?;
            let stepped = history.iter().filter(|it| matches!(it.kind, CheckpointKind::Input | CheckpointKind::Step));
            let checkpoint =
                stepped.rev().find(|it| (it.run, it.step) == (1, *step)).expect("the first run took that step");
            *thread = thread.fork(checkpoint.id, format!("{}/{number}", thread.id())).await?;
            thread.recover()
        }
    };
    Ok(call.await?.state().clone())
}

async fn describe(thread: &Thread<Tally>, outcome: Result<Tally, Error>) -> Result<Value> {
    let live = match outcome {
        Ok(live) => live,
        Err(error) if error.kind() == ErrorKind::Conflict => return Ok(json!({"outcome": "conflict"})),
        Err(error) if error.to_string().ends_with("scripted failure") => return Ok(json!({"outcome": "failed"})),
        Err(error) => return Err(error.into()),
    };
    let mut stored = thread.state().await?;
    if stored.values != live {
        return Err(format!("the live state is {live:?}, but {:?} was stored", stored.values).into());
    }
    let questions = stored.pause.iter().flat_map(|pause| pause.questions());
    let mut questions: Vec<_> = questions.filter_map(|question| question.payload.as_str()).collect();
    questions.sort_unstable();
    stored.next.sort_unstable();
    Ok(match stored.status {
        Status::Done => json!({"outcome": "done", "state": live}),
        Status::Paused if !questions.is_empty() => json!({"outcome": "asking", "questions": questions}),
        Status::Paused | Status::Stopped => json!({"outcome": "paused", "state": live, "next": stored.next}),
        other => json!({"outcome": other}),
    })
}
