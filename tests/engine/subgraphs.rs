//! Graphs inside graphs.

use serde::{Deserialize, Serialize};
use throughline::prelude::*;

use crate::harness::{
    Compile, Database, Effects, Expect, Job, JobUpdate, chain, fails, mark, marks, nest, on_stores, single,
    with_effects,
};

/// Logs its name and the note that it saw. A node named `flaky` fails the first time.
async fn visit(job: Arc<Job>, ctx: Ctx, effects: Arc<Effects>) -> Result<JobUpdate> {
    match (ctx.node(), effects.record(ctx.node())) {
        ("flaky", 1) => Err("broken".into()),
        (node, _) => Ok(Job::update().push_log(format!("{node}{}", job.note))),
    }
}

fn visits(effects: &Effects, nodes: [&str; 2]) -> StateGraph<Job, Effects> {
    let graph = marks(&[]).with_deps(effects.clone()).add_node(nodes[0], visit).add_node(nodes[1], visit);
    graph.add_sequence([START, nodes[0], nodes[1]])
}

#[tokio::test]
async fn only_the_childs_result_reaches_a_shared_list() {
    let graph = nest("child", chain(&["x"])).compile().unwrap();
    assert_eq!(graph.invoke(Job::update().push_log("parent")).await.unwrap().log, ["parent", "x"]);
}

on_stores!([memory, sqlite, postgres]: a_nested_gate_surfaces_at_the_root_and_resumes_in_place, a_step_outlasts_restarts_between_answers);

async fn a_nested_gate_surfaces_at_the_root_and_resumes_in_place(database: Database) {
    let effects = Effects::default();
    let graph = || nest("outer", nest("inner", visits(&effects, ["a", "b"]).interrupt_before("b")));
    let pause = graph().on(database.open().await).invoke(Job::update()).await.paused();
    assert_eq!((pause.gates()[0].subgraph.join("/"), pause.gates()[0].node.as_str()), ("outer/inner".into(), "b"));
    let resumed = graph().on(database.open().await).resume(Decision::approve_with(pause.id(), Job::update().note("!")));
    assert_eq!(
        (resumed.await.done().log, effects.all()),
        (vec!["a".into(), "b!".into()], vec!["a".into(), "b".into()])
    );
}

async fn a_step_outlasts_restarts_between_answers(database: Database) {
    let node = async |_: Arc<Job>, ctx: Ctx, effects: Arc<Effects>| {
        ctx.step("work", async |_| Ok(effects.record("work"))).await?;
        Ok(Job::update().push_log(ctx.ask::<String>("one", 1).await?).push_log(ctx.ask::<String>("two", 2).await?))
    };
    let effects = Effects::default();
    let restart = async || nest("child", with_effects(&effects, node)).on(database.open().await);
    let one = restart().await.invoke(Job::update()).await.paused();
    assert_eq!(one.questions()[0].subgraph, ["child"]);
    let two = restart().await.resume(Decision::answer(one.id(), "1")).await.paused();
    assert_eq!(restart().await.resume(Decision::answer(two.id(), "2")).await.done().log, ["1", "2"]);
    assert_eq!(effects.count("work"), 1);
}

#[tokio::test]
async fn a_paused_child_can_be_read_and_edited() {
    let effects = Effects::default();
    let thread = nest("child", visits(&effects, ["a", "b"]).interrupt_before("b")).in_memory();
    let shown = thread.invoke(Job::update()).await.paused();
    let child = thread.state().await.unwrap().subgraphs.remove(0);
    assert_eq!(
        (&child.values["log"][0], child.next.concat(), child.path.concat()),
        (&"a".into(), "b".into(), "child".into())
    );

    thread.update_subgraph(&child, Job::update().note("!")).await.unwrap();
    fails(thread.resume(Decision::approve(shown.id())).await, ErrorKind::Stale, &[]);
    let anew = thread.recover().await.paused();
    assert_eq!(thread.resume(Decision::approve(anew.id())).await.done().log, ["a", "b!"]);
    assert_eq!(effects.count("a"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_nested_failure_names_its_path_and_a_retry_repeats_only_that_node() {
    let effects = Effects::default();
    let thread = nest("outer", nest("inner", visits(&effects, ["a", "flaky"]))).in_memory();
    fails(thread.invoke(Job::update()).await, ErrorKind::Failed, &["node `outer`: node `inner`: node `flaky`: broken"]);
    assert_eq!(thread.retry().await.done().log, ["a", "flaky"]);
    assert_eq!(effects.all(), ["a", "flaky", "flaky"]);

    let effects = Effects::default();
    let retried =
        nest("child", visits(&effects, ["a", "flaky"])).default_policy(Policy::new().retry(Retry::attempts(2)));
    assert_eq!(retried.compile().unwrap().invoke(Job::update()).await.unwrap().log, ["a", "flaky"]);
    assert_eq!(effects.all(), ["a", "flaky", "flaky"]);
}

#[tokio::test]
async fn a_nested_rejection_ends_the_run_past_retries_and_handlers() {
    let graph = nest("outer", nest("inner", chain(&["a"]).interrupt_before("a")));
    let thread =
        graph.default_policy(Policy::new().retry(Retry::attempts(9))).on_any_error([], |_, _| Ok(())).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    let outcome = thread.resume(Decision::reject(pause.id(), "no")).await.unwrap();
    std::assert_matches!(&outcome, Outcome::Rejected(_, rejection) if rejection.node == "a");
    assert_eq!(thread.state().await.unwrap().subgraphs, []);
}

#[derive(State, Clone, Serialize, Deserialize)]
struct Parcel {
    weight: u32,
}

#[tokio::test]
async fn gates_in_fanned_out_subgraphs_are_decided_one_by_one() {
    let child = StateGraph::<Parcel>::new("parcel")
        .add_node("send", async || Ok(()))
        .add_node("drop", async || Ok(Parcel::update().weight(0)))
        .add_edge(START, "send")
        .gate(
            "send",
            Gate::before().when(|parcel: &Parcel| parcel.weight > 1).prompt(|it| it.weight).on_reject("drop"),
        );
    let leave = |parcel: Parcel| Job::update().push_log(parcel.weight.to_string());
    let graph =
        marks(&[]).add_subgraph_worker("each", child.compile().unwrap(), |weight: u32| Parcel { weight }, leave);
    let thread = graph.fan_out(START, "each", |_| 1..=4_u32).in_memory();

    let pause = thread.invoke(Job::update()).await.paused();
    let gate = |weight: u32| &pause.gates().iter().find(|gate| gate.prompt == weight).unwrap().id;
    let edit = Parcel::update().weight(20);
    fails(thread.resume(Decision::approve_with(pause.id(), edit)).await, ErrorKind::InvalidInput, &["several"]);
    let rest = thread.resume(Decision::reject(gate(3), "too heavy")).await.paused();
    assert_eq!(rest.gates().iter().map(|gate| &gate.id).collect::<Vec<_>>(), [gate(2), gate(4)]);
    assert_eq!(thread.resume(Decision::approve(rest.id())).await.done().log, ["1", "2", "0", "4"]);
}

#[tokio::test]
async fn a_child_hands_control_to_a_node_of_its_parent() {
    let escalate = async || Ok(Command::goto_parent("human").with(Job::update().push_log("escalated")));
    let child = single(escalate).add_node("unreached", mark).add_edge("only", "unreached");
    let graph = nest("bot", child).add_node("close", mark).add_node("human", mark).add_edge("bot", "close");
    assert_eq!(
        graph.may_goto("bot", ["human"]).in_memory().invoke(Job::update()).await.done().log,
        ["escalated", "human"]
    );
}

#[tokio::test]
async fn graphs_nest_to_the_limit_and_no_further() {
    let nested =
        |depth| (0..depth).fold(chain(&["a", "b"]).interrupt_before("b"), |child, _| nest("in", child)).in_memory();
    let thread = nested(500);
    let pause = thread.invoke(Job::update()).await.paused();
    assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["a", "b"]);
    fails(nested(501).invoke(Job::update()).await, ErrorKind::LimitExceeded, &["limit of 500"]);
}

#[tokio::test]
async fn a_gate_after_a_subgraphs_last_node_holds_the_parent() {
    let graph = nest("child", chain(&["draft"]).interrupt_after("draft"));
    graph.add_node("publish", mark).add_edge("child", "publish").in_memory().invoke(Job::update()).await.paused();
}

#[tokio::test]
async fn a_handoff_from_inside_a_step_outlasts_a_pause() {
    async fn caller(_: Arc<Job>, ctx: Ctx, child: Arc<Graph<Job>>) -> Result<()> {
        ctx.step("outer", |step| async move { step.call("child", &child, Job::update()).await.map(drop) }).await?;
        ctx.ask::<String>("ok", "ok?").await.map(drop)
    }
    let child = single(async || Ok(Command::<Job>::goto_parent("escalate"))).compile().unwrap();
    let graph = marks(&["pay", "escalate"]).with_deps(child).add_node("caller", caller);
    let thread = graph.add_sequence([START, "caller", "pay"]).may_goto("caller", ["escalate"]).in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    assert_eq!(thread.resume(Decision::answer(pause.id(), "yes")).await.done().log, ["escalate"]);
}

/// Two subgraphs side by side, `left` and `right`, each at its own gate.
fn two_gated(gate: fn() -> Gate<Job>) -> StateGraph<Job> {
    ["left", "right"].into_iter().fold(StateGraph::new("pair"), |graph, name| {
        let child = chain(&[name]).gate(name, gate()).compile().unwrap();
        graph
            .add_subgraph(name, child, |_| Job::update(), |child| Job::update().extend_log(child.log))
            .add_edge(START, name)
    })
}

#[tokio::test]
async fn a_run_that_a_subgraphs_gate_ends_keeps_what_its_siblings_finished() {
    let soon = || Gate::before().deadline(std::time::Duration::from_secs(1));
    for (gate, status) in [(Gate::before as fn() -> _, Status::Rejected), (soon, Status::TimedOut)] {
        let storage = Storage::from(Memory::new());
        let thread = two_gated(gate).on(storage.clone());
        let first = thread.invoke(Job::update()).await.paused();
        let done = &first.gates()[0];
        let second = thread.resume(Decision::approve(&done.id)).await.paused();
        match status {
            Status::Rejected => thread.decide(Decision::reject(second.id(), "no")).await.unwrap(),
            _ => crate::harness::until_due(&storage).await,
        }
        let outcome = thread.recover().await.unwrap();
        assert_eq!((outcome.status(), &outcome.state().log), (status, &vec![done.node.clone()]));
        assert_eq!(thread.state().await.unwrap().values.log, outcome.state().log);
    }
}

#[tokio::test]
async fn an_edit_of_the_root_leaves_its_subgraphs_gates_waiting_under_new_ids() {
    let thread = two_gated(Gate::before).in_memory();
    let shown = thread.invoke(Job::update()).await.paused();
    let edited = thread.update_state(Job::update().note("edited")).await.unwrap().pause.unwrap();
    assert_eq!(edited.gates().len(), 2);
    fails(thread.resume(Decision::approve(&shown.gates()[0].id)).await, ErrorKind::Stale, &[]);

    #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    struct Other {
        size: u8,
    }
    let misfit = Decision::approve_with(&edited.gates()[0].id, Other::update().size(1));
    fails(thread.resume(misfit).await, ErrorKind::InvalidInput, &["an update of the subgraph"]);
    assert_eq!(thread.resume(Decision::approve(edited.id())).await.done().log, ["left", "right"]);
}

#[tokio::test]
async fn different_waits_can_be_decided_at_once() {
    let thread = two_gated(Gate::before).on(crate::harness::Probe::new(Memory::new(), crate::harness::Fault::Lags));
    let pause = thread.invoke(Job::update()).await.paused();
    assert_eq!(serde_json::json!(pause)["id"], pause.id().to_string());
    let decisions = pause.gates().iter().map(|gate| thread.decide(Decision::approve(&gate.id)));
    futures_util::future::try_join_all(decisions).await.unwrap();
    assert_eq!(thread.recover().await.done().log, ["left", "right"]);
}

#[tokio::test]
async fn a_copy_and_a_rollback_show_the_gates_of_subgraphs_anew() {
    let thread = two_gated(Gate::before).in_memory();
    let shown = thread.invoke(Job::update()).await.paused();
    let copy = thread.copy("copy").await.unwrap();
    let checkpoint = thread.history().await.unwrap()[0].id;
    thread.resume(Decision::approve(shown.id())).await.done();
    thread.roll_back(checkpoint).await.unwrap();
    for branch in [copy, thread] {
        let pause = branch.state().await.unwrap().pause.unwrap();
        fails(branch.resume(Decision::approve(&shown.gates()[0].id)).await, ErrorKind::Stale, &[]);
        assert_eq!(branch.resume(Decision::approve(pause.id())).await.done().log, ["left", "right"]);
    }
}

#[tokio::test]
async fn a_migration_of_the_root_shows_the_gates_of_subgraphs_anew() {
    let store = Memory::new();
    let shown = two_gated(Gate::before).on(store.clone()).invoke(Job::update()).await.paused();
    let thread = two_gated(Gate::before).migration(1, |_| Ok(())).on(store);
    fails(thread.resume(Decision::approve(shown.id())).await, ErrorKind::Stale, &["migrated"]);
    let pause = thread.state().await.unwrap().pause.unwrap();
    assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["left", "right"]);
}
