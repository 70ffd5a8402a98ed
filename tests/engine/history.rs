//! History, forks, copies and rollbacks.

use throughline::CheckpointKind::{self, Branch, Input, Pause, Step};
use throughline::prelude::*;
use throughline::{Checkpoint, CheckpointId};

use crate::harness::{Compile, Database, Effects, Expect, Job, chain, fails, on_stores, single, with_effects};

async fn newest(thread: &Thread<Job>, kind: CheckpointKind) -> CheckpointId {
    thread.history().await.unwrap().into_iter().find(|checkpoint| checkpoint.kind == kind).unwrap().id
}

async fn all_pages(thread: &Thread<Job>, size: usize) -> Vec<Checkpoint> {
    let mut all = thread.history().limit(size).await.unwrap();
    while let page = thread.history().before(all.last().unwrap().id).limit(size).await.unwrap()
        && !page.is_empty()
    {
        all.extend(page);
    }
    all
}

on_stores!([memory, sqlite, postgres]: history_pages_across_snapshots_and_a_copy_keeps_it);

async fn history_pages_across_snapshots_and_a_copy_keeps_it(database: Database) {
    let node = async || Ok(Job::update().add_total(1).note("x".repeat(2_000)));
    let again = |job: &Job| if job.total < 60 { "only" } else { END };
    let storage = database.open().await;
    let thread = single(node).add_conditional_edges("only", ["only", END], again).on(storage.clone());
    thread.invoke(Job::update()).metadata("owner", "ops").await.done();
    assert!(storage.checkpointer().load("t", None).await.unwrap().unwrap().entries[0].sequence > 30);

    let history = all_pages(&thread, 7).await;
    assert!(history.iter().map(|checkpoint| checkpoint.step).eq((0..=60).rev()));
    for checkpoint in &history {
        let then = thread.state_at(checkpoint.id.to_string().parse().unwrap()).await.unwrap();
        assert_eq!((then.values.total, &then.next), (checkpoint.step as i64, &checkpoint.next));
    }
    for id in ["0.0", "1.99", "999.0"] {
        fails(thread.state_at(id.parse().unwrap()).await, ErrorKind::UnknownCheckpoint, &[id]);
    }

    let copy = thread.copy("copy").await.unwrap();
    let copied = all_pages(&copy, 50).await;
    assert_eq!((copied[0].kind, &copied[1..]), (Branch, &history[..]));
    assert_eq!(copy.invoke(Job::update()).await.done().total, 61);
    fails(thread.copy("copy").await, ErrorKind::ThreadExists, &["`copy`"]);
    fails(thread.fork(history[0].id, "copy").await, ErrorKind::ThreadExists, &["`copy`"]);
    let owned = storage.threads(&Query::new().status(Status::Done).metadata("owner", "ops")).await.unwrap();
    assert_eq!(owned.iter().map(|thread| thread.id.as_str()).collect::<Vec<_>>(), ["copy", "t"]);
}

#[tokio::test]
async fn a_fork_copy_or_rollback_pauses_anew_at_a_gate_on_either_side() {
    for gated in [chain(&["a", "b"]).interrupt_before("b"), chain(&["a", "b"]).interrupt_after("a")] {
        let thread = gated.in_memory();
        let shown = thread.invoke(Job::update()).await.paused();
        let (stepped, paused) = (newest(&thread, Step).await, newest(&thread, Pause).await);
        let copy = thread.copy("copy").await.unwrap();
        thread.resume(Decision::approve(shown.id())).await.done();
        let forks = [thread.fork(stepped, "stepped").await.unwrap(), thread.fork(paused, "paused").await.unwrap()];
        let rolled_back = thread.roll_back(paused).await.unwrap();
        assert_eq!((rolled_back.status, rolled_back.parent.unwrap().checkpoint), (Status::Paused, Some(paused)));

        for branch in forks.into_iter().chain([copy, thread]) {
            fails(branch.resume(Decision::approve(shown.id())).await, ErrorKind::Stale, &[]);
            let pause = branch.recover().await.paused();
            assert_eq!(branch.resume(Decision::approve(pause.id())).await.done().log, ["a", "b"]);
        }
    }
}

#[tokio::test]
async fn a_fork_at_a_question_can_be_answered_otherwise_and_needs_its_own_approval() {
    let node = async |_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>| {
        ctx.step("draft", async |_| Ok(effects.record("draft"))).await?;
        Ok(Job::update().note(ctx.ask::<String>("send", "Send it?").await?))
    };
    let effects = Effects::default();
    let thread = with_effects(&effects, node).interrupt_before("only").in_memory();
    let gate = thread.invoke(Job::update()).await.paused();
    let asked = thread.resume(Decision::approve(gate.id())).await.paused();
    thread.resume(Decision::answer(asked.id(), "yes")).await.done();

    let fork = thread.fork(newest(&thread, Pause).await, "fork").await.unwrap();
    let pause = fork.resume(Decision::answer(fork.recover().await.paused().id(), "no")).await.paused();
    assert_eq!(fork.resume(Decision::approve(pause.id())).await.done().note, "no");
    assert_eq!((thread.state().await.unwrap().values.note.as_str(), effects.count("draft")), ("yes", 1));
}

#[tokio::test]
async fn a_rollback_keeps_the_history_and_the_keys_of_what_it_undid() {
    let thread = chain(&["a"]).in_memory();
    thread.invoke(Job::update()).await.done();
    let first_end = newest(&thread, Step).await;
    thread.invoke(Job::update()).key("undone").await.done();
    assert_eq!(thread.roll_back(first_end).await.unwrap().values.log, ["a"]);

    assert!(thread.start(Job::update()).key("undone").await.unwrap().is_duplicate());
    let kinds: Vec<_> = thread.history().await.unwrap().iter().map(|checkpoint| checkpoint.kind).collect();
    assert_eq!(kinds, [Branch, Step, Input, Step, Input]);
}

#[tokio::test]
async fn a_fork_has_the_threads_present_metadata() {
    let thread = chain(&["a"]).in_memory();
    thread.invoke(Job::update()).metadata("owner", "ops").await.done();
    let first = thread.history().await.unwrap().pop().unwrap();
    assert_eq!(thread.fork(first.id, "fork").await.unwrap().state().await.unwrap().metadata["owner"], "ops");
}
