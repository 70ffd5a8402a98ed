//! Forks, shapes and lists, without the graph's code.

use throughline::CheckpointKind;
use throughline::prelude::*;

use crate::harness::{
    Compile, Database, Expect, Fault, Job, Probe, asks, chain, fails, mark, nest, on_stores, single, until_status,
};

#[tokio::test]
async fn a_fork_from_any_checkpoint_shows_its_gate_before_gated_work_runs() {
    let gated = || chain(&["a"]).add_node("ask", asks).add_edge("a", "ask").interrupt_before("ask");
    for graph in [gated(), nest("inner", gated())] {
        let (graph, storage) = (graph.compile().unwrap(), Storage::from(Memory::new()));
        let graph = graph.with_checkpointer(storage.clone());
        let gate = graph.thread("t").invoke(Job::update()).await.paused();
        let question = graph.thread("t").resume(Decision::approve(gate.id())).await.paused();

        // The newest has the approval in it, and waits only for an answer.
        for checkpoint in storage.thread("t").history().await.unwrap() {
            let fork = storage.thread("t").fork(checkpoint.id, format!("fork {}", checkpoint.id)).await.unwrap();
            let stands = fork.inspect().await.unwrap();
            assert_eq!(stands.parent.unwrap().checkpoint, Some(checkpoint.id));
            fails(fork.decide(Decision::approve(gate.id())).await, ErrorKind::Stale, &[]);
            fails(fork.decide(Decision::answer(question.id(), "yes")).await, ErrorKind::Stale, &[]);
            if let Some(open) = stands.pause.filter(|open| open.gates().is_empty()) {
                fork.decide(Decision::answer(open.id(), "yes")).await.unwrap();
            }
            let shown = graph.thread(fork.id()).recover().await.paused();
            assert_eq!(shown.gates()[0].node, "ask", "from {checkpoint:?}");
        }
    }
}

#[tokio::test]
async fn a_worker_shows_a_forks_gate_and_starts_no_other_fork() {
    let storage = Storage::from(Memory::new());
    let graph = chain(&["a", "b"]).interrupt_before("b").compile().unwrap().with_checkpointer(storage.clone());
    let pause = graph.thread("t").invoke(Job::update()).await.paused();
    graph.thread("t").resume(Decision::approve(pause.id())).await.done();

    let (thread, mut statuses) = (storage.thread("t"), Vec::new());
    let history = thread.history().await.unwrap();
    for (checkpoint, id) in history.iter().zip(["ended", "at the gate", "after a", "at the start"]) {
        statuses.push(thread.fork(checkpoint.id, id).await.unwrap().status().await.unwrap());
    }
    assert_eq!(statuses, [Status::Done, Status::Stopped, Status::Stopped, Status::Stopped]);
    assert_eq!(history[1].kind, CheckpointKind::Pause);
    assert!(storage.threads(&Query::new().due()).await.unwrap().iter().map(|it| &it.id).eq(["at the gate"]));
    fails(thread.fork(history[0].id, "ended").await, ErrorKind::ThreadExists, &["ended"]);

    let worker = Worker::new().graph(&graph).start().await.unwrap();
    until_status(&graph.thread("at the gate"), Status::Paused).await;
    worker.shutdown().await;
    assert_eq!(graph.thread("at the gate").state().await.unwrap().values.log, ["a"]);
}

on_stores!([memory, sqlite, postgres]: a_run_leaves_its_shape_for_other_processes, threads_are_counted_and_paged_newest_first);

async fn a_run_leaves_its_shape_for_other_processes(database: Database) {
    let reader = database.open().await;
    assert_eq!((reader.shape("job").await.unwrap(), reader.graphs().await.unwrap()), (None, vec![]));
    for graph in [single(mark), nest("inner", chain(&["a", "b"]))] {
        let graph = graph.compile().unwrap().with_checkpointer(database.open().await);
        graph.thread("t").invoke(Job::update()).await.done();
        let later = graph.clone().with_checkpointer(database.open().await);
        later.thread("t").run_alone("tidy", mark, Job::update()).unwrap().await.done();
        assert_eq!(reader.graphs().await.unwrap(), [graph.shape().clone()]);
        assert_eq!(reader.shape("job").await.unwrap().as_ref(), Some(graph.shape()));
    }
}

#[tokio::test]
async fn a_shape_costs_no_call_of_its_own() {
    let (memory, mut costs) = (Memory::new(), Vec::new());
    for process in 0..2 {
        let probe = Probe::new(memory.clone(), Fault::None);
        let graph = single(mark).compile().unwrap().with_checkpointer(probe.clone());
        for run in 0..3 {
            let before = probe.calls() - probe.appends();
            graph.clone().thread(format!("{process}-{run}")).invoke(Job::update()).await.done();
            costs.push(probe.calls() - probe.appends() - before);
        }
    }
    // Each run loads its thread.
    assert_eq!(costs, [1; 6]);
}

#[tokio::test]
async fn a_shape_that_cannot_be_stored_fails_no_run() {
    let deep = (0..60).fold(single(mark), |graph, _| nest("inner", graph));
    assert_eq!(deep.in_memory().invoke(Job::update()).await.done().log, ["only"]);
}

async fn threads_are_counted_and_paged_newest_first(database: Database) {
    let (storage, gate) = (database.open().await, Gate::before().when(|job: &Job| job.total > 0));
    let graph = single(mark).gate("only", gate).compile().unwrap().with_checkpointer(storage.clone());
    for (id, total) in [("b", 0), ("c", 1), ("a", 0), ("b", 0)] {
        graph.thread(id).invoke(Job::update().add_total(total)).await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(3)).await;
    }
    let first = storage.threads(&Query::new().newest_first().limit(2)).await.unwrap();
    let second = storage.threads(&Query::new().older_than(first[1].updated_at, &first[1].id)).await.unwrap();
    assert!(first.iter().chain(&second).map(|it| &it.id).eq(["b", "a", "c"]));
    assert_eq!(storage.count(&Query::new()).await.unwrap(), [(Status::Paused, 1), (Status::Done, 2)].into());
    fails(storage.count(&Query::new().graph("a\0")).await, ErrorKind::InvalidInput, &["filter"]);
}
