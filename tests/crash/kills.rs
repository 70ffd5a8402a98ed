//! SIGKILL at seeded random moments.

use std::collections::HashSet;
use std::time::Duration;

use throughline::prelude::*;
use tokio::io::AsyncReadExt;

use crate::stage::{Actor, Stage, Store, Work, WorkUpdate, complaint};

const ROUNDS_A_THREAD: u32 = 3;
/// Each process waits out its predecessor's lease.
const LEASE: Duration = Duration::from_millis(40);

/// Each round fans out over three recorded steps, passes a gate, and makes an at-most-once step and a SQL step.
fn payments(actor: &Actor, store: &Store) -> Result<Graph<Work>> {
    async fn prepare(item: String, ctx: Ctx, deps: Arc<(Actor, Store)>) -> Result<WorkUpdate> {
        let (actor, label) = (&deps.0, format!("{}.{item}", ctx.thread().unwrap_or_default()));
        actor.note(format_args!("start {label}"));
        let work = async |_| {
            actor.note(format_args!("work {label}"));
            Ok(())
        };
        ctx.step("work", work).await?;
        actor.note(format_args!("worked {label}"));
        Ok(Work::update().push_done(label))
    }

    async fn charge(work: Arc<Work>, ctx: Ctx, deps: Arc<(Actor, Store)>) -> Result<WorkUpdate> {
        let ((actor, store), label) = (&*deps, format!("{}.{}", ctx.thread().unwrap_or_default(), work.round));
        actor.note(format_args!("start {label}"));
        if !ctx.approvals().iter().any(|approval| approval.prompt == work.round) {
            actor.note(format_args!("unapproved {label}"));
        }
        let charge = async |_| {
            actor.note(format_args!("charge {label}"));
            Ok(())
        };
        ctx.step(&label, charge).at_most_once().await?;
        store.book(&ctx, &label).await?;
        Ok(Work::update().push_done(label).add_round(1))
    }

    let items = |work: &Work| -> Route {
        (0..3)
            .filter(|_| work.round < ROUNDS_A_THREAD)
            .map(|item| dispatch("prepare", format!("{}.{item}", work.round)))
            .collect()
    };
    let graph = StateGraph::new("payments")
        .with_deps((actor.clone(), store.clone()))
        .add_worker("prepare", prepare)
        .add_node("charge", charge)
        .add_conditional_edges(START, ["prepare"], items)
        .add_edge("prepare", "charge")
        .add_conditional_edges("charge", ["prepare", END], items)
        .gate("charge", Gate::before().prompt(|work: &Work| work.round));
    Ok(graph.compile()?.with_checkpointer(store.storage().with_lease(LEASE)))
}

/// Takes up the first unfinished thread, and then starts one after another if `forever`.
pub(crate) async fn pay(actor: Actor, forever: bool) -> Result<()> {
    let store = actor.store().await?;
    let graph = payments(&actor, &store)?;
    let finished = store.storage().threads(&Query::new().status(Status::Done).limit(u32::MAX)).await?.len();
    for number in (finished..).take(if forever { usize::MAX } else { 1 }) {
        let thread = graph.thread(format!("t{number}"));
        while thread.status().await.is_ok_and(|status| status == Status::Running) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        println!("ready");
        let mut call = if thread.status().await.is_ok() { thread.recover() } else { thread.invoke(Work::update()) };
        while let Outcome::Paused(pause) = acknowledged(&actor, call).await? {
            call = thread.resume(match pause.doubts().first() {
                None => Decision::approve(pause.id()),
                Some(doubt) => {
                    actor.note("doubt");
                    let happened = actor.has_noted(&format!("charge {}", doubt.key));
                    if happened { Decision::happened(&doubt.id, ()) } else { Decision::did_not_happen(&doubt.id) }
                }
            });
        }
    }
    Ok(())
}

/// Makes the call, and notes each task that the caller is told has finished.
async fn acknowledged(actor: &Actor, call: throughline::Call<Work>) -> Result<Outcome<Work>> {
    let mut events = call.stream();
    loop {
        match events.next().await.ok_or("the stream ended early")??.kind {
            EventKind::Update(update) => actor.note(format_args!("acknowledged {}", update.done.items()[0])),
            EventKind::Finished(outcome) => return Ok(outcome),
            _ => {}
        }
    }
}

pub(crate) async fn sigkill_loses_nothing_and_repeats_nothing(stage: Stage) {
    let store = stage.actor.store().await.unwrap();
    stage.database.execute("CREATE TABLE booked (label text)").await;
    let kills = std::env::var("CRASH_ROUNDS").map_or(40, |rounds| rounds.parse().expect("CRASH_ROUNDS is a number"));
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..kills {
        let mut child = stage.spawn("payer");
        _ = child.stdout.as_mut().unwrap().read_u8().await;
        std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
        child.kill().await.unwrap();
        assert_eq!(complaint(child).await.unwrap(), "", "the process ends by the kill alone");
    }
    assert_eq!(complaint(stage.spawn("payer once")).await, None);

    let (ledger, mut seen) = (stage.actor.ledger(), HashSet::new());
    for line in &ledger {
        let (what, label) = line.split_once(' ').unwrap_or((line, ""));
        let forbidden_after = match what {
            "start" => "acknowledged",
            "work" => "worked",
            "charge" => "charge",
            _ => "",
        };
        assert!(what != "unapproved" && !seen.contains(&(forbidden_after, label)), "`{line}` must not happen here");
        seen.insert((what, label));
    }
    let (graph, mut charges) = (payments(&stage.actor, &store).unwrap(), Vec::new());
    let threads = store.storage().threads(&Query::new().limit(u32::MAX)).await.unwrap();
    for id in threads.iter().map(|thread| &thread.id) {
        let rounds = (0..ROUNDS_A_THREAD).map(|round| format!("{id}.{round}"));
        let expected: Vec<_> =
            rounds.clone().flat_map(|round| [".0", ".1", ".2", ""].map(|item| format!("{round}{item}"))).collect();
        assert_eq!(graph.thread(id).state().await.unwrap().values.done, expected);
        charges.extend(rounds);
    }
    assert!(charges.iter().all(|label| seen.contains(&("charge", label))), "every charge happened");
    let mut booked = store.booked().await;
    booked.sort();
    charges.sort();
    assert_eq!(booked, charges, "each SQL step happened exactly once");
    let doubts = ledger.iter().filter(|line| *line == "doubt").count();
    print!("{kills} kills over {} threads, {} charges, {doubts} doubts ", threads.len(), charges.len());
}

/// The thread named `killer` takes the process down, and any other takes a while.
fn hazardous(storage: Storage) -> Result<Graph<Work>> {
    let node = async |_: Arc<Work>, ctx: Ctx| {
        let is_killer = ctx.thread() == Some("killer");
        tokio::time::sleep(Duration::from_millis(if is_killer { 100 } else { 600 })).await;
        if is_killer { std::process::exit(9) } else { Ok(()) }
    };
    let graph = StateGraph::new("hazardous").add_node("run", node).add_edge(START, "run").interrupt_before("run");
    Ok(graph.compile()?.with_checkpointer(storage))
}

/// Works until no thread has anything left to do.
pub(crate) async fn work(actor: Actor) -> Result<()> {
    let storage = actor.store().await?.storage().with_lease(5 * LEASE);
    let worker = Worker::new().graph(&hazardous(storage.clone())?).poll_interval(LEASE).start().await?;
    while storage.threads(&Query::new()).await?.iter().any(|it| !matches!(it.status, Status::Done | Status::Failed)) {
        tokio::time::sleep(LEASE).await;
    }
    worker.shutdown().await;
    Ok(())
}

pub(crate) async fn a_thread_that_keeps_killing_its_worker_is_parked(stage: Stage) {
    let graph = hazardous(stage.database.open().await).unwrap();
    for thread in [graph.thread("killer"), graph.thread("bystander")] {
        let pause = thread.invoke(Work::update()).await.unwrap().paused().unwrap();
        thread.decide(Decision::approve(pause.id())).await.unwrap();
    }
    let mut deaths = 0;
    while let Some(complaint) = complaint(stage.spawn("worker")).await {
        deaths += 1;
        assert!(deaths <= 4 && complaint.is_empty(), "death {deaths}: {complaint}");
    }
    assert!(graph.thread("killer").state().await.unwrap().error.unwrap().contains("parked"));
    assert_eq!((deaths, graph.thread("bystander").status().await.unwrap()), (4, Status::Done));
}
