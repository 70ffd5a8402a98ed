//! Processes that die, or are cut off from Temporal or from Postgres.

use std::time::Duration;

use temporalio_client::Url;
use throughline::WorkerHandle;
use throughline::prelude::*;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::stage::{Effects, Job, JobUpdate, LEASE, Stage, logs, reaches, until};

/// If its role is `mortal`, the process dies where the thread's text says.
async fn pay(job: Arc<Job>, ctx: Ctx, deps: Arc<(Effects, String)>) -> Result<JobUpdate> {
    let (effects, role) = &*deps;
    let reach = |place: &str| (role == "mortal" && job.text == place).then(|| std::process::exit(9));
    reach("start");
    ctx.step("quote", |_| effects.make(&ctx, "quote")).await?;
    let charge = async {
        effects.make(&ctx, "charge").await?;
        reach("charge");
        while job.text == "outage" && effects.of("t").await?.len() < 3 {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok("paid".to_owned())
    };
    logs(ctx.step("charge", |_| charge).at_most_once().await?)
}

fn graph(effects: Effects, role: &str) -> Result<Graph<Job>> {
    let graph = StateGraph::new("pay").with_deps((effects, role.to_owned()));
    Ok(graph.add_node("pay", pay).add_edge(START, "pay").place("pay", "far").compile()?)
}

pub(crate) async fn runner(stage: &Stage, role: &str) -> Result<WorkerHandle> {
    Ok(stage.serve(graph(stage.effects().await?, role)?, stage.far(1)).await?.1)
}

pub(crate) async fn a_dead_runner_repeats_no_step_and_leaves_its_doubt(stage: Stage) -> Result<()> {
    let effects = stage.effects().await?;
    let (graph, owner) = stage.serve(graph(effects.clone(), "owner")?, stage.temporal()).await?;
    let (thread, mut mortal) = (graph.thread("t"), stage.spawn("mortal")?);
    let run = thread.start(Job::update().text("charge")).on(&owner).await?;
    let _stdin = mortal.stdin.take();
    assert_eq!(mortal.wait().await?.code(), Some(9));

    let _runner = runner(&stage, "sound").await?;
    let pause = run.await?.paused().ok_or("no doubt")?;
    let outcome = thread.resume(Decision::happened(&pause.doubts()[0].id, "found")).on(&owner).await?;
    assert_eq!(outcome.state().log, ["found"]);
    assert_eq!(effects.of("t").await?, ["quote", "charge"]);
    Ok(())
}

pub(crate) async fn a_task_that_kills_every_runner_fails(stage: Stage) -> Result<()> {
    let (graph, owner) = stage.serve(graph(stage.effects().await?, "owner")?, stage.temporal()).await?;
    let run = graph.thread("t").start(Job::update().text("start")).on(&owner).await?;
    for _ in 0..3 {
        let mut mortal = stage.spawn("mortal")?;
        let _stdin = mortal.stdin.take();
        assert_eq!(mortal.wait().await?.code(), Some(9));
    }
    let _runner = runner(&stage, "sound").await?;
    let error = run.await.err().ok_or("it did not fail")?.to_string();
    assert!(error.ends_with("the process that ran it died 3 times in a row"), "{error}");
    assert_eq!(graph.thread("t").retry().on(&owner).await?.state().log, ["paid"]);
    Ok(())
}

/// Temporal takes the activities for dead, and starts them again. Neither the thread nor the task runs twice.
pub(crate) async fn a_placed_task_outlasts_an_outage_of_temporal(stage: Stage) -> Result<()> {
    let effects = stage.effects().await?;
    let (graph, owner) = stage.serve(graph(effects.clone(), "owner")?, stage.temporal()).await?;
    let _runners = (runner(&stage, "sound").await?, runner(&stage, "sound").await?);
    let run = graph.thread("t").start(Job::update().text("outage")).on(&owner).await?;
    until("it charges", async || Ok(effects.of("t").await?.len() == 2)).await?;

    let meanwhile = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        graph.thread("meanwhile").start(Job::default()).on(&owner).await
    };
    let (restarted, meanwhile) =
        tokio::join!(stage.restart_temporal(LEASE + Duration::from_secs(1), "keep"), meanwhile);
    assert_eq!(restarted.and(Ok(meanwhile?))?.await?.state().log, ["paid"]);
    sqlx::query("INSERT INTO effects (thread, what) VALUES ('t', 'back')").execute(&effects.0).await?;
    assert_eq!(run.await?.done().ok_or("not done")?.log, ["paid"]);
    assert_eq!(effects.of("t").await?, ["quote", "charge", "back"]);
    Ok(())
}

pub(crate) async fn an_owner_that_loses_postgres_and_not_temporal_is_replaced(stage: Stage) -> Result<()> {
    let graph = |name: &'static str| {
        let work = async move || {
            if name == "cut off" {
                std::future::pending::<()>().await;
            }
            logs(name)
        };
        StateGraph::<Job>::new("partition").add_node("work", work).add_edge(START, "work").compile()
    };
    let (listener, mut url) = (TcpListener::bind("127.0.0.1:0").await?, Url::parse(&stage.url)?);
    let postgres = ("127.0.0.1", url.port().ok_or("no port")?);
    _ = url.set_port(Some(listener.local_addr()?.port()));
    let forwarder = tokio::spawn(async move {
        let mut links = JoinSet::new();
        while let (Ok((mut near, _)), Ok(mut far)) = (listener.accept().await, TcpStream::connect(postgres).await) {
            links.spawn(async move { copy_bidirectional(&mut near, &mut far).await });
        }
    });
    let cut_off = Stage { url: url.into(), address: stage.address.clone() };
    let (first, worker) = cut_off.serve(graph("cut off")?, stage.temporal()).await?;
    first.thread("t").start(Job::default()).on(&worker).await?;
    reaches(&first.thread("t"), Status::Running).await?;
    forwarder.abort();

    let (second, _worker) = stage.serve(graph("second")?, stage.temporal()).await?;
    reaches(&second.thread("t"), Status::Done).await?;
    assert_eq!(second.thread("t").state().await?.values.log, ["second"]);
    Ok(())
}
