//! A thread as a workflow.

use std::time::Duration;

use temporalio_common::protos::temporal::api::enums::v1::EventType;
use throughline::prelude::*;
use throughline::temporal::Temporal;
use tokio::sync::{Barrier, Semaphore};

use crate::stage::{Job, Stage, logs, reaches, until};

const NOTE: Signal<String> = Signal::new("note");
const ORDERS: Topic<String> = Topic::new("orders");

pub(crate) async fn sleeps_and_deadlines_are_the_workflows_timers(stage: Stage) -> Result<()> {
    let graph = StateGraph::<Job>::new("timed")
        .add_node("nap", async |_: Arc<Job>, ctx: Ctx| ctx.sleep("nap", Duration::from_secs(3)).await)
        .add_node("ship", async || logs("shipped"))
        .add_node("late", async || logs("late"))
        .add_sequence([START, "nap", "ship"])
        .gate("ship", Gate::before().deadline(Duration::from_secs(3)).on_timeout("late"))
        .compile()?
        .with_checkpointer(stage.storage().await?);
    // So that nothing but Temporal can notice the time.
    let worker = Worker::new().graph(&graph).poll_interval(Duration::from_hours(1));
    let worker = worker.fleet(stage.temporal()).start().await?;

    let thread = graph.thread("t");
    thread.start(Job::default()).on(&worker).await?;
    reaches(&thread, Status::Done).await?;
    assert_eq!(thread.state().await?.values.log, ["late"]);
    let workflow = stage.workflow("timed", "t").await?;
    workflow.get_result(Default::default()).await?;
    let events = workflow.fetch_history(Default::default()).into_events().await?;
    assert!(events.iter().any(|event| event.event_type() == EventType::TimerFired));
    Ok(())
}

/// As the `throughline` command and the inspector work, and as a process leaves things that dies before it signals.
pub(crate) async fn what_only_the_store_was_told_reaches_a_workflow(stage: Stage) -> Result<()> {
    let graph = StateGraph::<Job>::new("orders")
        .add_node("ship", async |job: Arc<Job>| logs(&job.text))
        .add_node("hear", async |_: Arc<Job>, ctx: Ctx| logs(ctx.receive(&NOTE).await?))
        .add_sequence([START, "ship", "hear"])
        .interrupt_before("ship")
        .subscribe(&ORDERS, |item| Job::update().text(item));
    let (graph, _worker) = stage.serve(graph.compile()?, stage.temporal()).await?;

    let outside = stage.storage().await?;
    let thread = outside.thread(&outside.publish(&ORDERS, "kettle".into()).await?.started[0]);
    reaches(&thread, Status::Paused).await?;
    thread.decide(Decision::approve(thread.inspect().await?.pause.ok_or("no pause")?.id())).await?;
    until("it listens", async || Ok(thread.inspect().await?.next == ["hear"])).await?;
    reaches(&thread, Status::Paused).await?;

    // Nor does it matter what becomes of the workflow.
    stage.workflow("orders", thread.id()).await?.terminate(Default::default()).await?;
    thread.signal(&NOTE, "thanks".into()).await?;
    reaches(&thread, Status::Done).await?;
    assert_eq!(graph.thread(thread.id()).state().await?.values.log, ["kettle", "thanks"]);
    Ok(())
}

pub(crate) async fn a_cancel_stops_the_run_from_either_side(stage: Stage) -> Result<()> {
    let graph = StateGraph::<Job>::new("stuck")
        .add_node("hang", async || std::future::pending::<Result<()>>().await)
        .add_node("undo", async || logs("undone"))
        .add_edge(START, "hang");
    let hung = StateGraph::<Job>::new("hung").add_node("hang", async || std::future::pending::<Result<()>>().await);
    let (hung, worker) = stage.serve(hung.add_edge(START, "hang").compile()?, stage.temporal()).await?;
    for side in ["store", "temporal"] {
        let run = hung.thread(side).start(Job::default()).on(&worker).await?;
        reaches(&hung.thread(side), Status::Running).await?;
        match side {
            "store" => assert!(stage.storage().await?.thread(side).cancel().await?),
            _ => stage.workflow("hung", side).await?.cancel(Default::default()).await?,
        }
        assert_eq!(run.await?.status(), Status::Cancelled);
    }

    let graph = graph.interrupt_before("hang").on_cancel("undo").compile()?;
    let (graph, worker) = stage.serve(graph, stage.temporal()).await?;
    let thread = graph.thread("paused");
    assert_eq!(thread.invoke(Job::default()).on(&worker).await?.status(), Status::Paused);
    stage.workflow("stuck", "paused").await?.cancel(Default::default()).await?;
    until("it has cleaned up", async || Ok(thread.state().await?.values.log == ["undone"])).await
}

pub(crate) async fn calls_on_a_worker_queue_and_repeat_as_any_do(stage: Stage) -> Result<()> {
    for (name, worker) in [("built in", Worker::new()), ("fleet", Worker::new().fleet(stage.temporal()))] {
        let door = Arc::new(Semaphore::new(0));
        let opened = door.clone();
        let say = async move |job: Arc<Job>| opened.acquire().await.map_err(Into::into).and(logs(&job.text));
        let graph = StateGraph::<Job>::new(name).add_node("say", say).add_edge(START, "say").compile()?;
        let graph = graph.with_checkpointer(stage.storage().await?);
        let (thread, worker) = (graph.thread(name), worker.graph(&graph).start().await?);
        let start = |text: &str| thread.start(Job::update().text(text)).key(text).on(&worker);

        let first = start("a").await?;
        reaches(&thread, Status::Running).await?;
        assert_eq!(start("refused").await.err().map(|error| error.kind()), Some(ErrorKind::Busy));
        let (second, repeat) = (start("b").if_busy(IfBusy::Enqueue).await?, start("a").await?);
        assert!(repeat.is_duplicate() && !second.is_duplicate());
        door.add_permits(1);
        assert_eq!(second.await?.state().log, ["a", "b"]);
        assert_eq!([first.await?.state().log.len(), repeat.await?.state().log.len()], [1, 1]);
        let lax = start("c").durability(Durability::AtExit).await;
        assert_eq!(lax.err().map(|error| error.kind()), Some(ErrorKind::InvalidInput));
    }
    Ok(())
}

pub(crate) async fn a_long_thread_continues_as_new(stage: Stage) -> Result<()> {
    const ROUNDS: usize = 60;
    let graph = StateGraph::<Job>::new("long")
        .add_node("round", async || logs("round"))
        .add_edge(START, "round")
        .add_conditional_edges("round", ["round", END], |job| if job.log.len() < ROUNDS { "round" } else { END })
        .interrupt_before("round");
    let (graph, worker) = stage.serve(graph.compile()?, stage.temporal()).await?;

    let thread = graph.thread("t");
    let mut outcome = thread.invoke(Job::default()).on(&worker).await?;
    while let Outcome::Paused(pause) = outcome {
        outcome = thread.resume(Decision::approve(pause.id())).on(&worker).await?;
    }
    assert_eq!(outcome.done().ok_or("not done")?.log.len(), ROUNDS);
    let (client, id) = (stage.client().await?, format!("{}/long/t", stage.prefix().await?));
    let query = format!("WorkflowId = '{id}' AND ExecutionStatus = 'ContinuedAsNew'");
    until("it has continued", async || Ok(client.count_workflows(&query, Default::default()).await?.count() > 0)).await
}

pub(crate) async fn a_shutdown_hands_runs_over(stage: Stage) -> Result<()> {
    let door = Arc::new(Barrier::new(2));
    let graph = |name: &'static str| {
        let door = door.clone();
        StateGraph::<Job>::new("relay")
            .add_node("first", async move || {
                door.wait().await;
                door.wait().await;
                // A run hears of a shutdown when it next waits.
                tokio::task::yield_now().await;
                logs(name)
            })
            .add_node("second", async move || logs(name))
            .add_node("far", async move || logs(name))
            .add_sequence([START, "first", "second", "far"])
            .place("far", "far")
            .compile()
    };
    let (old_graph, old) = stage.serve(graph("old")?, stage.temporal()).await?;
    let thread = old_graph.thread("t");
    let run = thread.start(Job::default()).on(&old).await?;
    door.wait().await;
    let stopped = old.stop();
    door.wait().await;
    stopped.await;
    assert_eq!(thread.status().await?, Status::Stopped);

    // Nobody serves the queue yet, and that does not hold up a shutdown either.
    let (_, next) = stage.serve(graph("next")?, stage.temporal()).await?;
    until("it waits for the queue", async || Ok(thread.state().await?.next == ["far"])).await?;
    next.shutdown().await;
    let _last = stage.serve(graph("last")?, stage.temporal().queue("far", 1)).await?;
    assert_eq!(run.await?.state().log, ["old", "next", "last"]);
    Ok(())
}

pub(crate) async fn stores_and_odd_names_share_a_namespace(stage: Stage) -> Result<()> {
    let (other, long) = (Stage::new().await?, "é".repeat(256));
    let graph = |store: &'static str| {
        let graph = StateGraph::<Job>::new(&long).add_node("say", async move || logs(store));
        graph.add_edge(START, "say").place("say", "far").compile()
    };
    let one = stage.serve(graph("one")?, stage.temporal().queue("far", 4)).await?;
    let two = other.serve(graph("two")?, other.temporal().queue("far", 4)).await?;
    for id in [&long, " a/b \n'\"", "%2F"] {
        for ((graph, worker), store) in [(&one, "one"), (&two, "two")] {
            assert_eq!(graph.thread(id).invoke(Job::default()).on(worker).await?.state().log, [store]);
        }
    }
    Ok(())
}

pub(crate) async fn bad_settings_are_refused_at_the_start(stage: Stage) -> Result<()> {
    let graph = StateGraph::<Job>::new("any").add_node("say", async || logs("")).add_edge(START, "say").compile()?;
    for (temporal, words) in [
        (stage.temporal().namespace("missing"), "cannot use the namespace `missing` of Temporal at http://127.0.0.1:"),
        (Temporal::at("no address"), "Temporal's settings"),
    ] {
        let error = stage.serve(graph.clone(), temporal).await.err().ok_or("it started")?.to_string();
        assert!(error.contains(words), "{error}");
    }
    let graph = graph.with_checkpointer(stage.storage().await?);
    let twice = Worker::new().graph(&graph).graph(&graph).fleet(stage.temporal()).start().await;
    assert!(twice.is_err_and(|error| error.to_string().contains("two graphs are named `any`")));
    Ok(())
}

pub(crate) async fn a_front_end_runs_no_node(stage: Stage) -> Result<()> {
    let graph = |name: &'static str| {
        let graph = StateGraph::<Job>::new("front").add_node("ship", async || logs("shipped"));
        let graph = graph.add_node("undo", async move || logs(name)).add_edge(START, "ship");
        graph.interrupt_before("ship").on_cancel("undo").compile()
    };
    let _worker = stage.serve(graph("worker")?, stage.temporal()).await?;
    let (graph, front) = stage.serve(graph("front")?, stage.temporal().without_threads()).await?;
    let thread = graph.thread("t");
    thread.invoke(Job::default()).on(&front).await?;
    assert_eq!(thread.invoke(Job::update()).if_busy(IfBusy::Interrupt).on(&front).await?.state().log, ["worker"]);
    Ok(())
}

pub(crate) async fn a_full_worker_leaves_its_other_graphs_threads_to_others(stage: Stage) -> Result<()> {
    let storage = stage.storage().await?;
    let hung = StateGraph::<Job>::new("hung").add_node("hang", async || std::future::pending::<Result<()>>().await);
    let hung = hung.add_edge(START, "hang").compile()?.with_checkpointer(storage.clone());
    let quick = StateGraph::<Job>::new("quick").add_node("say", async || logs("said")).add_edge(START, "say");
    let quick = quick.compile()?.with_checkpointer(storage);
    let full = Worker::new().concurrency(1).graph(&hung).graph(&quick).fleet(stage.temporal()).start().await?;
    hung.thread("hung").start(Job::default()).on(&full).await?;
    reaches(&hung.thread("hung"), Status::Running).await?;

    let run = quick.thread("quick").start(Job::default()).on(&full).await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let _idle = stage.serve(quick.clone(), stage.temporal()).await?;
    reaches(&quick.thread("quick"), Status::Done).await?;
    assert_eq!(run.await?.state().log, ["said"]);
    Ok(())
}
