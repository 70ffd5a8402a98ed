//! Three worker processes and a thousand threads, while workers are killed and Temporal restarts.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use throughline::prelude::*;
use throughline::{Error, WorkerHandle};

use crate::stage::{Effects, Stage};

const THREADS: u64 = 1_000;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Order {
    number: u64,
    /// What each task was, and the number of the effect by which the run of it that was recorded is known.
    #[state(append)]
    done: Vec<(String, i64)>,
}

async fn work(ctx: &Ctx, effects: &Effects, what: String) -> Result<OrderUpdate> {
    let number = effects.make(ctx, &what).await?;
    tokio::time::sleep(Duration::from_millis(400)).await;
    Ok(Order::update().push_done((what, number)))
}

async fn plain(order: Arc<Order>, ctx: Ctx, effects: Arc<Effects>) -> Result<OrderUpdate> {
    if order.number % 20 == 1 {
        ctx.sleep("nap", Duration::from_millis(1_200)).await?;
    }
    work(&ctx, &effects, ctx.node().into()).await
}

async fn pack(parcel: u64, ctx: Ctx, effects: Arc<Effects>) -> Result<OrderUpdate> {
    let label = format!("label {parcel}");
    let number = ctx.step("label", |_| effects.make(&ctx, &label)).await?;
    Ok(work(&ctx, &effects, format!("pack {parcel}")).await?.push_done((label, number)))
}

async fn ship(_: Arc<Order>, ctx: Ctx, effects: Arc<Effects>) -> Result<OrderUpdate> {
    assert_eq!(ctx.approvals().len(), 1);
    let number = ctx.step("ship", |_| effects.make(&ctx, "ship")).at_most_once().await?;
    Ok(Order::update().push_done(("ship".into(), number)))
}

fn parcels(number: u64) -> u64 {
    if number.is_multiple_of(10) { 2 } else { 0 }
}

fn graph(effects: Effects) -> Result<Graph<Order>, Error> {
    StateGraph::<Order>::new("orders")
        .with_deps(effects)
        .add_node("check", plain)
        .add_worker("pack", pack)
        .add_node("ship", ship)
        .add_node("bill", plain)
        .add_edge(START, "check")
        .fan_out("check", "pack", |order| 0..parcels(order.number))
        .add_sequence(["pack", "ship", "bill"])
        .place("pack", "far")
        .interrupt_before("ship")
        .compile()
}

pub(crate) async fn worker(stage: &Stage) -> Result<WorkerHandle> {
    Ok(stage.serve(graph(stage.effects().await?)?, stage.temporal().queue("far", 16)).await?.1)
}

pub(crate) async fn a_thousand_threads_outlive_their_workers_and_temporal(stage: Stage) -> Result<()> {
    let (effects, storage) = (stage.effects().await?, stage.storage().await?);
    let graph = graph(effects.clone())?.with_checkpointer(storage.clone());
    // This process is never killed, so it must do none of the fleet's work, relaying included.
    let front = Worker::new().graph(&graph).poll_interval(Duration::from_hours(1));
    let front = front.fleet(stage.temporal().without_threads()).start().await?;
    let (approvals, outside) = (RefCell::new(HashMap::<String, u32>::new()), stage.storage().await?);
    let done =
        async || storage.count(&Query::new()).await.map(|counts| counts.get(&Status::Done).copied().unwrap_or(0));

    // Two people approve at once, one of them through the store alone.
    let decide = async |id: String| -> Result<()> {
        let Some(pause) = graph.thread(&id).state().await?.pause else { return Ok(()) };
        if let Some(doubt) = pause.doubts().first() {
            let find = sqlx::query_scalar("SELECT number FROM effects WHERE thread = $1 AND what = 'ship'");
            let verdict = match find.bind(&id).fetch_optional(&effects.0).await? {
                Some::<i64>(number) => Decision::happened(&doubt.id, number),
                None => Decision::did_not_happen(&doubt.id),
            };
            return was_first(outside.thread(&id).decide(verdict).await).map(drop);
        }
        let Some(approval) = pause.gates().first().map(|gate| Decision::approve(&gate.id)) else { return Ok(()) };
        let (one, other) = (outside.thread(&id), graph.thread(&id).resume(approval.clone()).detach().on(&front));
        let (one, other) = tokio::join!(one.decide(approval), other.into_future());
        *approvals.borrow_mut().entry(id).or_default() += u32::from(was_first(one)?) + u32::from(was_first(other)?);
        Ok(())
    };
    let parked = Cell::new(0);
    let people = async {
        let mut started = 0;
        while done().await? < THREADS {
            // Orders keep coming, so that each kill finds threads at every stage.
            let wanted = THREADS.min(done().await? + 200);
            for number in std::mem::replace(&mut started, wanted)..wanted {
                graph.thread(number.to_string()).start(Order { number, done: Vec::new() }).on(&front).await?;
            }
            let paused = storage.threads(&Query::new().status(Status::Paused).limit(1_000)).await?;
            stream::iter(paused).map(|info| decide(info.id)).buffer_unordered(8).try_collect::<()>().await?;
            let failed = storage.threads(&Query::new().status(Status::Failed)).await?;
            for info in failed {
                let error = storage.thread(&info.id).inspect().await?.error;
                // A thread that four kills in a row have hit looks as if it caused them, so a person retries it.
                assert!(error.as_ref().is_some_and(|it| it.contains("workers have parked it")), "{error:?}");
                graph.thread(&info.id).retry().detach().on(&front).await?;
                parked.set(parked.get() + 1);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Result::<()>::Ok(())
    };
    let mut workers = [stage.spawn("shipper")?, stage.spawn("shipper")?, stage.spawn("shipper")?];
    let havoc = async {
        let mut random = fastrand::Rng::with_seed(8);
        // By progress and not by time, so that a slow machine sees as many kills, and still finishes.
        for kill in 1..=15 {
            while done().await? < kill * 55 + random.u64(..25) - 25 {
                tokio::time::sleep(Duration::from_millis(random.u64(20..80))).await;
            }
            let victim = &mut workers[random.usize(..3)];
            assert!(victim.try_wait()?.is_none(), "a worker died by itself");
            victim.kill().await?;
            if let 5 | 10 = kill {
                stage.restart_temporal(Duration::from_secs(1), if kill == 5 { "keep" } else { "wipe" }).await?;
            }
            // Only now, since a worker does not start without Temporal.
            *victim = stage.spawn("shipper")?;
        }
        Ok(())
    };
    tokio::try_join!(people, havoc)?;

    let latest = "SELECT thread, what, max(number), count(*) FROM effects GROUP BY 1, 2";
    let rows: Vec<(String, String, i64, i64)> = sqlx::query_as(latest).fetch_all(&effects.0).await?;
    assert!(rows.iter().all(|(_, what, _, runs)| what != "ship" || *runs == 1), "something was shipped twice");
    let cut_short: i64 = rows.iter().map(|(.., runs)| runs - 1).sum();
    assert!(cut_short > 0, "no kill came in the middle of a task");
    let mut latest: HashMap<_, _> =
        rows.into_iter().map(|(thread, what, number, _)| ((thread, what), number)).collect();
    for number in 0..THREADS {
        let id = number.to_string();
        let tasks = graph.thread(&id).state().await?.values.done;
        assert_eq!((tasks.len() as u64, approvals.borrow()[&id]), (3 + 2 * parcels(number), 1), "thread {id}");
        for (what, recorded) in tasks {
            assert_eq!(
                latest.remove(&(id.clone(), what.clone())),
                Some(recorded),
                "{what} of {id} ran after its record"
            );
        }
    }
    assert!(latest.is_empty(), "{latest:?}");
    assert!(parked.get() <= 20, "{} threads were parked", parked.get());
    println!("{cut_short} runs of tasks were cut short, and {} threads parked", parked.get());
    Ok(())
}

fn was_first<T>(decided: Result<T, Error>) -> Result<bool> {
    match decided {
        Err(error) if !matches!(error.kind(), ErrorKind::Busy | ErrorKind::AlreadyDecided) => Err(error.into()),
        decided => Ok(decided.is_ok()),
    }
}
