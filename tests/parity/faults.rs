//! Runs each case's graph to its end under a fault at every storage call in turn.

use serde_json::Value;
use throughline::Error;
use throughline::prelude::*;

use crate::build::{self, Calls, TallyUpdate};
use crate::case::{Action, Case};
use crate::common::probe::{Fault, Probe};

/// What a fault must not change.
#[derive(Debug, PartialEq)]
struct Account {
    status: Status,
    values: Value,
    /// A task that ran again after it was recorded would be recorded again.
    recorded_tasks: usize,
    /// A gate that was passed unapproved would leave one fewer.
    decisions: usize,
}

#[tokio::test(start_paused = true)]
async fn a_fault_at_any_storage_call_changes_nothing() {
    let mut injected = 0;
    for case in crate::cases() {
        let (expected, calls) = run(&case, Fault::None).await;
        for (call, applied) in (0..calls).flat_map(|call| [(call, false), (call, true)]) {
            for fault in [Fault::Dies { call, applied }, Fault::Stumbles { call, applied }] {
                assert_eq!(run(&case, fault).await.0, expected, "case {} under {fault:?}", case.id);
                injected += 1;
            }
        }
    }
    println!("{injected} faults were injected");
    assert!(injected > 0);
}

async fn run(case: &Case, fault: Fault) -> (Account, usize) {
    let Action::Invoke { input } = &case.ops[0].action else { panic!("a case starts with `invoke`") };
    let (input, store) = (TallyUpdate::from_json(input).unwrap(), Storage::from(Memory::new()));
    // Without its case's edits, a graph may loop for ever.
    let graph = build::graph("parity", &case.graph, &Calls::default()).unwrap().step_limit(50).compile().unwrap();
    let probe = Probe::new(store.clone(), fault);
    let successor = graph.clone().with_checkpointer(store).thread("t");
    if let Err(error) = carry_through(&graph.with_checkpointer(probe.clone()).thread("t"), &input).await {
        assert!(
            matches!(fault, Fault::Dies { .. }) && error.kind() == ErrorKind::Storage,
            "case {}, {fault:?}: {error}",
            case.id
        );
        carry_through(&successor, &input).await.unwrap();
    }
    let (end, log) = (successor.inspect().await.unwrap(), successor.export().await.unwrap());
    let count = |record: &str| log.matches(record).count();
    let account = Account {
        status: end.status,
        values: end.values,
        recorded_tasks: count("{\"task\":"),
        decisions: count("{\"decision\":"),
    };
    (account, probe.calls())
}

/// Sends the input, approves, answers and retries, from wherever the thread stands.
async fn carry_through(thread: &Thread<build::Tally>, input: &TallyUpdate) -> Result<(), Error> {
    let mut outcome = thread.invoke(input.clone()).key("input").await;
    loop {
        outcome = match outcome {
            Ok(Outcome::Paused(pause)) if pause.gates().is_empty() => {
                thread.resume(pause.questions().iter().map(|it| Decision::answer(&it.id, &it.payload)).collect()).await
            }
            Ok(Outcome::Paused(pause)) => thread.resume(Decision::approve(pause.id())).await,
            Err(error) if error.kind() == ErrorKind::Failed => thread.retry().await,
            Err(error)
                if !matches!(error.kind(), ErrorKind::Conflict | ErrorKind::StuckJoin | ErrorKind::StepLimit) =>
            {
                return Err(error);
            }
            _ => return Ok(()),
        };
    }
}
