//! Crowded and restarting databases.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use throughline::prelude::*;

use crate::common::eventually;
use crate::stage::{Actor, Stage, Work, complaint};

const THREADS: usize = 25;

/// Uses every kind of write, on threads of its own.
pub(crate) async fn share(actor: Actor, name: &str) -> Result<()> {
    const GO: Signal<u32> = Signal::new("go");
    let storage = actor.store().await?.storage();
    let node = async |_: Arc<Work>, ctx: Ctx| Ok(Work::update().add_round(ctx.receive(&GO).await?));
    let graph = StateGraph::new("shared").add_node("listen", node).add_edge(START, "listen").interrupt_before("listen");
    let graph = graph.compile()?.with_checkpointer(storage);
    let runs = (0..THREADS).map(async |number| {
        let thread = graph.thread(format!("{name}/{number}"));
        let pause = thread.invoke(Work::update()).await?.paused().ok_or("no pause")?;
        thread.signal(&GO, 1).await?;
        thread.resume(Decision::approve(pause.id())).await?;
        thread.copy(format!("{name}/{number}/copy")).await?.delete().await?;
        Ok(thread.prune(Keep::Last(1)).await?)
    });
    futures_util::future::try_join_all(runs).await.map(drop)
}

pub(crate) async fn eight_processes_share_one_new_database(stage: Stage) {
    for child in (0..8).map(|name| stage.spawn(&format!("sharer {name}"))).collect::<Vec<_>>() {
        assert_eq!(complaint(child).await, None);
    }
    let threads = stage.database.open().await.threads(&Query::new().limit(u32::MAX)).await.unwrap();
    assert!(threads.len() == 8 * THREADS && threads.iter().all(|thread| thread.status == Status::Done));
}

pub(crate) async fn runs_carry_on_through_a_restart(stage: Stage) {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    static STOP_AT: AtomicU32 = AtomicU32::new(u32::MAX);
    let count = async || {
        CALLS.fetch_add(1, SeqCst);
        Ok(Work::update().add_round(1))
    };
    let again = |_: &Work| if CALLS.load(SeqCst) < STOP_AT.load(SeqCst) { "count" } else { END };
    let graph = StateGraph::new("counting").add_node("count", count).add_edge(START, "count").step_limit(u64::MAX);
    let graph = graph.add_conditional_edges("count", ["count", END], again).compile().unwrap();
    let graph = graph.with_checkpointer(stage.database.open().await);
    let mut runs = Vec::new();
    for number in 0..8 {
        let thread = graph.thread(format!("t{number}"));
        runs.push((thread.start(Work::update()).await.unwrap(), thread));
    }
    eventually(async || CALLS.load(SeqCst) > 100).await;

    let restart = std::env::var("THROUGHLINE_TEST_POSTGRES_RESTART").expect("scripts/test sets the restart command");
    assert!(tokio::process::Command::new("bash").arg(restart).status().await.unwrap().success());
    STOP_AT.store(CALLS.load(SeqCst) + 100, SeqCst);
    let mut stored = 0;
    for (run, thread) in runs {
        let live = run.await.unwrap().done().unwrap();
        assert_eq!(thread.state().await.unwrap().values, live);
        stored += live.round;
    }
    assert_eq!(stored, CALLS.load(SeqCst), "no step was lost or repeated");
}
