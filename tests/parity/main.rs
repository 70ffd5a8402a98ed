//! Replays randomly drawn graphs against what LangGraph did with them. `PARITY_CASES` names another file of cases.

mod build;
mod case;
#[path = "../common/mod.rs"]
mod common;
mod faults;
mod replay;

use throughline::prelude::*;

use self::build::Calls;
use self::case::Case;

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
        let calls = Calls::default();
        let graph =
            async || Ok(build::graph("parity", &case.graph, &calls)?.compile()?.with_checkpointer(open().await));
        if let Err(problem) = replay::run(case, &line.to_string(), &calls, graph, None).await {
            failures.push(format!("case {}: {problem}", case.id));
        }
    }
    assert!(failures.is_empty(), "{} of {} cases differ:\n{}", failures.len(), cases.len(), failures.join("\n"));
    println!("{} cases agree", cases.len());
}
