//! Nodes that run in another process than their thread.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use throughline::checkpoint::Postgres;
use throughline::prelude::*;
use throughline::service::{Notice, Observer, Payload};
use throughline::{Usage, WorkerHandle};
use tokio::sync::Barrier;

use crate::stage::{Job, Stage, logs, reaches, until};

/// An owner and a runner, each with the graph that `build` makes for its name.
async fn pair(
    stage: &Stage,
    build: impl Fn(&'static str) -> StateGraph<Job>,
) -> Result<(Graph<Job>, WorkerHandle, WorkerHandle)> {
    let (graph, owner) = stage.serve(build("owner").compile()?, stage.temporal()).await?;
    Ok((graph, owner, stage.serve(build("runner").compile()?, stage.far(16)).await?.1))
}

pub(crate) async fn a_fan_out_spreads_and_only_ids_pass_through_temporal(stage: Stage) -> Result<()> {
    // Past Temporal's limit on a payload.
    let text = "secret ".repeat(500_000);
    let graph = |name: &'static str, together: Arc<Barrier>| {
        StateGraph::<Job>::new("spread")
            .add_node("echo", async |job: Arc<Job>| Ok(Job::update().text(job.text.to_uppercase())))
            .add_worker("item", async move |item: String| (together.wait().await, logs(format!("{item} {name}"))).1)
            .add_edge(START, "echo")
            .fan_out("echo", "item", |_| (0..6).map(|number| format!("secret{number}")))
            .place("echo", "far")
            .place("item", "far")
            .compile()
    };
    let alone = graph("here", Arc::new(Barrier::new(6)))?.with_checkpointer(stage.storage().await?);
    assert_eq!(alone.thread("alone").invoke(Job::update().text("a")).await?.state().log[5], "secret5 here");

    let (together, mut runners) = (Arc::new(Barrier::new(6)), Vec::new());
    for name in ["a", "b", "c"] {
        runners.push(stage.serve(graph(name, together.clone())?, stage.far(2)).await?);
    }
    let (graph, owner) = stage.serve(graph("owner", together)?, stage.temporal()).await?;
    let job = graph.thread("t").invoke(Job::update().text(&text)).on(&owner).await?.done().ok_or("not done")?;
    assert!(job.text == text.to_uppercase());
    let (items, names): (Vec<_>, HashSet<_>) = job.log.iter().filter_map(|line| line.split_once(' ')).unzip();
    assert_eq!(items, Vec::from_iter((0..6).map(|number| format!("secret{number}"))));
    assert_eq!(names, ["a", "b", "c"].into());

    let (client, query) = (stage.client().await?, format!("WorkflowId STARTS_WITH '{}'", stage.prefix().await?));
    until("all are listed", async || Ok(client.count_workflows(&query, Default::default()).await?.count() >= 8))
        .await?;
    for workflow in client.list_workflows(&query, Default::default()).boxed().try_collect::<Vec<_>>().await? {
        let handle = client.get_workflow_handle::<temporalio_client::UntypedWorkflow>(workflow.id());
        let events = handle.fetch_history(Default::default()).into_events().await?;
        let bytes: Vec<u8> = events.iter().flat_map(prost::Message::encode_to_vec).collect();
        let history = String::from_utf8_lossy(&bytes);
        let holds = |word: &str| history.contains(word);
        assert!(holds("\"t\"") && !holds("secret") && !holds("SECRET"), "{history}");
    }
    let (pool, rows) = (stage.effects().await?.0, "SELECT count(*) FROM throughline_keyed WHERE space LIKE 'placed/%'");
    until("no message is left", async || Ok(sqlx::query_scalar::<_, i64>(rows).fetch_one(&pool).await? == 0)).await
}

pub(crate) async fn steps_questions_sleeps_and_gates_work_as_in_place(stage: Stage) -> Result<()> {
    let effects = stage.effects().await?;
    let build = |name: &'static str| {
        let effects = effects.clone();
        let ask = async move |_: Arc<Job>, ctx: Ctx| {
            ctx.step("once", |step| async move { effects.make(&step, name).await }).at_most_once().await?;
            let answer: String = ctx.ask("colour", "Which?").await?;
            ctx.sleep("nap", Duration::from_millis(1_500)).await?;
            Ok(Command::goto(dispatch("echo", answer)))
        };
        let approved = async move |_: Arc<Job>, ctx: Ctx| logs(format!("{name} {}", ctx.approvals().len()));
        let inner = |graph: &str| {
            let graph = StateGraph::<Job>::new(graph).add_node("approved", approved).add_edge(START, "approved");
            graph.interrupt_before("approved").place("approved", "far").compile().unwrap()
        };
        let leave = |job: Job| Job::update().extend_log(job.log);
        StateGraph::<Job>::new("waits")
            .add_node("ask", ask)
            .add_worker("echo", async |answer: String| logs(answer))
            .add_subgraph("within", inner("within"), |_| Job::default(), leave)
            .add_subgraph("whole", inner("whole"), |_| Job::default(), leave)
            .add_edge(START, "ask")
            .may_goto("ask", ["echo"])
            .add_sequence(["echo", "within", "whole"])
            .place("ask", "far")
            .place("whole", "far")
    };
    let (graph, owner, _runner) = pair(&stage, build).await?;

    for (id, last) in [("approved", Status::Done), ("rejected", Status::Rejected)] {
        let thread = graph.thread(id);
        let pause = thread.invoke(Job::default()).on(&owner).await?.paused().ok_or("no question")?;
        thread.resume(Decision::answer(&pause.questions()[0].id, "blue")).on(&owner).await?;
        until("the gate is shown", async || Ok(thread.state().await?.pause.is_some_and(|it| it.gates().len() == 1)))
            .await?;
        let gate = thread.state().await?.pause.ok_or("no gate")?;
        let gate = thread.resume(Decision::approve(gate.id())).on(&owner).await?.paused().ok_or("no second gate")?;
        assert_eq!(gate.gates()[0].subgraph, ["whole"]);
        let decision =
            if last == Status::Done { Decision::approve(gate.id()) } else { Decision::reject(gate.id(), "") };
        let outcome = thread.resume(decision).on(&owner).await?;
        assert_eq!(outcome.status(), last);
        assert_eq!(outcome.state().log, ["blue", "runner 1", "runner 2"][..if last == Status::Done { 3 } else { 2 }]);
        assert_eq!(effects.of(id).await?, ["runner"]);
    }
    Ok(())
}

pub(crate) async fn retries_and_handlers_see_the_errors_own_type(stage: Stage) -> Result<()> {
    let is_io = |error: &throughline::Error| error.find::<std::io::Error>().is_some();
    let build = |name: &'static str| {
        let fail = async |item: String, ctx: Ctx| -> Result<()> {
            match item.as_str() {
                "slow" => std::future::pending().await,
                _ => Err(std::io::Error::other(format!("{item} {}", ctx.attempt())).into()),
            }
        };
        let retry = Retry::attempts(3).backoff(Duration::from_millis(1), Duration::from_millis(1)).when(is_io);
        StateGraph::<Job>::new("errors")
            .add_worker("fail", fail)
            .fan_out(START, "fail", |job| [job.text.clone()])
            .policy("fail", Policy::new().retry(retry).timeout(Duration::from_secs(1)))
            .on_error("fail", [], move |job, error| match job.text.as_str() {
                "fatal" => Err(format!("{name} gave up on {error}").into()),
                _ => logs(format!("{name} {:?} {}", error.kind(), is_io(&error))),
            })
            .place("fail", "far")
    };
    let (graph, owner, _runner) = pair(&stage, build).await?;

    let run = |text: &str| graph.thread(text).invoke(Job::update().text(text)).on(&owner);
    assert_eq!(run("io").await?.state().log, ["runner Failed true"]);
    assert_eq!(run("slow").await?.state().log, ["runner Timeout false"]);
    let error = run("fatal").await.err().ok_or("it did not fail")?.to_string();
    assert!(error.ends_with("node `fail`: runner gave up on fatal 3"), "{error}");
    Ok(())
}

pub(crate) async fn budgets_hold_across_processes(stage: Stage) -> Result<()> {
    let effects = stage.effects().await?;
    let build = |_| {
        let effects = effects.clone();
        let call = async move |_: usize, ctx: Ctx| {
            let permit = ctx.permit_model_call("small", true).await?;
            effects.make(&ctx, "call").await?;
            tokio::time::sleep(Duration::from_millis(200)).await;
            Ok(permit.record("small", Usage::model_call(5, 5)).await?)
        };
        let endless = StateGraph::<Job>::new("endless").add_node("spin", async || Ok(())).add_edge(START, "spin");
        let endless = endless.add_conditional_edges("spin", ["spin", END], |_| "spin").compile().unwrap();
        let route = |job: &Job| match job.text.parse() {
            Ok(calls) => Route::from_iter((0..calls).map(|number: usize| dispatch("call", number))),
            Err(_) => "endless".into(),
        };
        StateGraph::<Job>::new("budgets")
            .add_worker("call", call)
            .add_subgraph("endless", endless, |_| Job::default(), |_| ())
            .add_node("wrap_up", async || logs("over"))
            .add_conditional_edges(START, ["call", "endless"], route)
            .budget(Budget::new().model_calls(4).steps(10))
            .on_over_budget("wrap_up")
            .place("call", "far")
            .place("endless", "far")
    };
    let (graph, owner, _runner) = pair(&stage, build).await?;

    for (id, calls, log) in [("4", 4, &[][..]), ("12", 4, &["over"]), ("spin", 0, &["over"])] {
        let thread = graph.thread(id);
        assert_eq!(thread.invoke(Job::update().text(id)).on(&owner).await?.state().log, log);
        let used = thread.state().await?.usage.run;
        assert_eq!((effects.of(id).await?.len() as u64, used.model_calls, used.tokens()), (calls, calls, 10 * calls));
        assert!(used.steps <= 11, "{used:?}");
    }
    Ok(())
}

#[derive(Default)]
struct Heard(Mutex<Vec<Payload>>);

impl Observer for Heard {
    fn notice<'a>(&'a self, _: &'a str, _: u64, notice: Notice) -> BoxFuture<'a, ()> {
        if let Notice::Sent(sent) = notice {
            self.0.lock().unwrap().push(sent.payload);
        }
        Box::pin(async {})
    }
}

pub(crate) async fn tokens_reach_the_owner_and_a_cancel_reaches_the_runner(stage: Stage) -> Result<()> {
    let (heard, alive) = (Arc::<Heard>::default(), Arc::new(()));
    let weak = Arc::downgrade(&alive);
    let talk = async move |_: Arc<Job>, ctx: Ctx| -> Result<()> {
        let _alive = weak.upgrade();
        ctx.emit_token("Roses ").await;
        ctx.emit(7).await;
        ctx.emit_token("are").await;
        std::future::pending().await
    };
    let graph = StateGraph::<Job>::new("talk").add_node("talk", talk).add_edge(START, "talk").place("talk", "far");
    let (graph, _runner) = stage.serve(graph.compile()?, stage.far(1)).await?;
    let graph = graph.with_checkpointer(stage.storage().await?);
    let owner = Worker::new().graph(&graph).observe(heard.clone()).fleet(stage.temporal()).start().await?;

    let thread = graph.thread("t");
    thread.start(Job::default()).on(&owner).await?;
    let sent = [Payload::Token("Roses ".into()), Payload::Custom(7.into()), Payload::Token("are".into())];
    until("all is heard", async || Ok(*heard.0.lock().unwrap() == sent)).await?;
    assert_eq!(Arc::strong_count(&alive), 2);
    thread.cancel().await?;
    reaches(&thread, Status::Cancelled).await?;
    assert_eq!(thread.state().await?.partial[0].text, "Roses are");
    until("the node is dropped", async || Ok(Arc::strong_count(&alive) == 1)).await
}

pub(crate) async fn what_only_an_owner_can_do_is_refused(stage: Stage) -> Result<()> {
    let postgres = Postgres::connect(&stage.url).await?;
    let build = |_| {
        let called = StateGraph::<Job>::new("called").add_node("inner", async || Ok(())).add_edge(START, "inner");
        let (called, postgres) = (called.place("inner", "far").compile().unwrap(), postgres.clone());
        let sql = async move |_: Arc<Job>, ctx: Ctx| postgres.step(&ctx, "sql", async |_| Ok(())).await;
        StateGraph::<Job>::new("refusals")
            .add_node("receive", async |_: Arc<Job>, ctx: Ctx| ctx.receive(&Signal::<()>::new("go")).await)
            .add_node("sql", sql)
            .add_node("call", async move |_: Arc<Job>, ctx: Ctx| ctx.call("", &called, Job::default()).await.map(drop))
            .add_conditional_edges(START, ["receive", "sql", "call"], |job| job.text.clone())
            .place("receive", "far")
            .place("sql", "far")
    };
    let (graph, owner, _runner) = pair(&stage, build).await?;

    for (node, words) in [("receive", "cannot receive"), ("sql", "cannot make a SQL step"), ("call", "`add_subgraph`")]
    {
        let error = graph.thread(node).invoke(Job::update().text(node)).on(&owner).await.err().ok_or("it ran")?;
        assert!(error.to_string().contains(words), "{error}");
    }
    let unnamed = build("").place("sql", "").compile().err().ok_or("it compiled")?;
    assert!(unnamed.to_string().contains("node `sql`: a queue's name"), "{unnamed}");
    Ok(())
}

pub(crate) async fn a_task_waits_for_a_worker_with_its_version(stage: Stage) -> Result<()> {
    let graph = |name: &'static str| {
        let graph = StateGraph::<Job>::new("versions").add_node("say", async move || logs(name)).add_edge(START, "say");
        if name == "old" { graph } else { graph.migration(1, |_| Ok(())) }.place("say", "far").compile()
    };
    waits_for_the_new_worker(&stage, graph).await
}

async fn waits_for_the_new_worker(
    stage: &Stage,
    build: impl Fn(&'static str) -> Result<Graph<Job>, throughline::Error>,
) -> Result<()> {
    let _old = stage.serve(build("old")?, stage.far(1)).await?;
    let (graph, owner) = stage.serve(build("owner")?, stage.temporal()).await?;

    let run = graph.thread("t").start(Job::default()).on(&owner).await?;
    let (client, prefix) = (stage.client().await?, stage.prefix().await?);
    let query = format!("WorkflowId STARTS_WITH '{prefix}-task' AND ExecutionStatus = 'Failed'");
    until("it is declined", async || Ok(client.count_workflows(&query, Default::default()).await?.count() > 0)).await?;
    let _new = stage.serve(build("new")?, stage.far(1)).await?;
    assert_eq!(run.await?.state().log, ["new"]);
    Ok(())
}

pub(crate) async fn a_subgraph_is_declined_by_a_worker_with_another_version(stage: Stage) -> Result<()> {
    let graph = |name: &'static str| {
        let inner = StateGraph::<Job>::new("inner").add_node("say", async move || logs(name)).add_edge(START, "say");
        let inner = if name == "old" { inner } else { inner.migration(1, |_| Ok(())) };
        let leave = |job: Job| Job::update().extend_log(job.log);
        let outer = StateGraph::<Job>::new("outer").add_subgraph("sub", inner.compile()?, |_| Job::default(), leave);
        outer.add_edge(START, "sub").place("sub", "far").compile()
    };
    waits_for_the_new_worker(&stage, graph).await
}

pub(crate) async fn a_subgraphs_handler_gets_its_placed_nodes_error(stage: Stage) -> Result<()> {
    let build = |name: &'static str| {
        let inner = StateGraph::<Job>::new("inner").add_node("fail", async || Err::<(), _>("no luck".into()));
        let inner = inner.add_edge(START, "fail").place("fail", "far").compile().unwrap();
        let outer = StateGraph::<Job>::new("outer").add_subgraph("sub", inner, |_| Job::default(), |_| ());
        outer.add_edge(START, "sub").on_error("sub", [], move |_, _| logs(name))
    };
    let (graph, owner, _runner) = pair(&stage, build).await?;
    assert_eq!(graph.thread("t").invoke(Job::default()).on(&owner).await?.state().log, ["owner"]);
    Ok(())
}

pub(crate) async fn a_routed_deadline_or_cancel_ends_the_wait_for_a_queue(stage: Stage) -> Result<()> {
    let graph = StateGraph::<Job>::new("unserved")
        .add_node("work", async || logs("worked"))
        .add_node("late", async || logs("late"))
        .add_node("undo", async || logs("undone"))
        .add_edge(START, "work")
        .place("work", "nobody")
        .on_timeout("late")
        .on_cancel("undo");
    let (graph, owner) = stage.serve(graph.compile()?, stage.temporal()).await?;
    let late = graph.thread("late").invoke(Job::default()).deadline(Duration::from_secs(2));
    assert_eq!(late.on(&owner).await?.state().log, ["late"]);

    let thread = graph.thread("cancelled");
    let run = thread.start(Job::default()).on(&owner).await?;
    reaches(&thread, Status::Running).await?;
    thread.cancel().await?;
    assert_eq!(run.await?.state().log, ["undone"]);
    Ok(())
}
