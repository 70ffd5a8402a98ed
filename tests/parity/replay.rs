//! Replays one case, in this process or on a worker.

use serde_json::{Value, json};
use throughline::prelude::*;
use throughline::{CheckpointKind, Error, WorkerHandle};

use super::build::{self, Calls, Tally};
use super::case::{Action, Case};

/// `graph` is asked for anew before each operation.
pub(crate) async fn run(
    case: &Case,
    id: &str,
    calls: &Calls,
    graph: impl AsyncFn() -> Result<Graph<Tally>>,
    worker: Option<&WorkerHandle>,
) -> Result<()> {
    for (number, operation) in case.ops.iter().enumerate() {
        let mut thread = graph().await?.thread(id);
        let called_before = calls.total();
        let outcome = perform(&mut thread, &operation.action, number, worker).await;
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
async fn perform(
    thread: &mut Thread<Tally>,
    action: &Action,
    number: usize,
    worker: Option<&WorkerHandle>,
) -> Result<Tally, Error> {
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
    Ok(worker.into_iter().fold(call, |call, worker| call.on(worker)).await?.state().clone())
}

async fn describe(thread: &Thread<Tally>, outcome: Result<Tally, Error>) -> Result<Value> {
    let live = match outcome {
        Ok(live) => live,
        // The log keeps an error's text, and not its kind.
        Err(error) if error.kind() == ErrorKind::Conflict || error.to_string().contains("give the field a reducer") => {
            return Ok(json!({"outcome": "conflict"}));
        }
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
