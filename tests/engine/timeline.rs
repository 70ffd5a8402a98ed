//! Timelines and diffs, read without the graph's code.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::prelude::*;
use throughline::{CallKind, CheckpointKind, Delta, DeltaKind, Moment, Ruling, StoredThread, Usage};

use crate::harness::{Compile, Database, Expect, Fault, Job, Probe, asks, chain, fails, nest, on_stores, single};

#[derive(State, Clone, Debug, Default, Serialize, Deserialize)]
struct Board {
    #[state(append)]
    log: Vec<u8>,
    #[state(add, per_run)]
    turns: u32,
    #[state(merge)]
    tags: BTreeMap<String, Vec<u8>>,
    #[state(by_id)]
    cards: Vec<Card>,
    loose: Vec<BTreeMap<String, u8>>,
    padding: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Card {
    id: u8,
    size: u8,
}

impl Keyed for Card {
    type Id = u8;

    fn id(&self) -> &u8 {
        &self.id
    }
}

fn random_update(seed: u64) -> BoardUpdate {
    let mut dice = fastrand::Rng::with_seed(seed);
    let key = |dice: &mut fastrand::Rng| ["a", "b/c", "~1", ""][dice.usize(..4)].to_owned();
    let start = Board::update().add_turns(1).padding(dice.alphabetic().to_string().repeat(900));
    (0..dice.u8(..8)).fold(start, |update, _| match dice.u8(..12) {
        0 | 1 => update.push_log(dice.u8(..)),
        2 => update.overwrite_log(vec![dice.u8(..2)]),
        3 | 4 => update.merge_tags(BTreeMap::from([(key(&mut dice), vec![dice.u8(..2); dice.usize(..3)])])),
        5..=7 => update.upsert_cards(Card { id: dice.u8(..5), size: dice.u8(..3) }),
        8 | 9 => update.remove_cards(dice.u8(..5)),
        _ => update.loose((0..dice.u8(..5)).map(|_| [(key(&mut dice), dice.u8(..2))].into()).collect::<Vec<_>>()),
    })
}

/// Makes the changes as their documentation says, and checks each old value.
fn patched(mut state: Value, changes: &[Delta]) -> Value {
    for Delta { path, kind, .. } in changes {
        let (parent, key) = path.rsplit_once('/').unwrap();
        let key = key.replace("~1", "/").replace("~0", "~");
        if let DeltaKind::Replace { old, .. } | DeltaKind::Remove { old } = kind {
            assert_eq!(state.pointer(path), Some(old), "{path}");
        }
        match (kind.clone(), state.pointer_mut(parent).unwrap()) {
            (DeltaKind::Add { value }, Value::Array(list)) => list.insert(key.parse().unwrap(), value),
            (DeltaKind::Add { value }, object) => object[key] = value,
            (DeltaKind::Remove { .. }, Value::Array(list)) => _ = list.remove(key.parse().unwrap()),
            (DeltaKind::Remove { .. }, object) => _ = object.as_object_mut().unwrap().remove(&key),
            (DeltaKind::Replace { value, .. }, _) => *state.pointer_mut(path).unwrap() = value,
            (DeltaKind::Append { items }, _) => state.pointer_mut(path).unwrap().as_array_mut().unwrap().extend(items),
        }
    }
    state
}

async fn all_pages(thread: &StoredThread, size: usize) -> Vec<Moment> {
    let (mut all, mut before) = (Vec::new(), None);
    loop {
        let page = thread.history().before(before).limit(size).timeline().await.unwrap();
        all.extend(page.moments);
        before = page.older;
        if before.is_none() {
            return all;
        }
    }
}

on_stores!([memory, sqlite, postgres]: changes_lead_from_each_state_to_the_next_on_any_page);

async fn changes_lead_from_each_state_to_the_next_on_any_page(database: Database) {
    let node = async |board: Arc<Board>| Ok(random_update(u64::from(board.turns) + 100 * board.log.len() as u64));
    let again = |board: &Board| if board.turns < 40 { "only" } else { END };
    let graph = StateGraph::<Board>::new("board").add_node("only", node).add_edge(START, "only");
    let storage = database.open().await;
    let typed = graph.add_conditional_edges("only", ["only", END], again).on(storage.clone());
    typed.invoke(Board { log: vec![7], ..Board::default() }).await.done();
    typed.update_state(random_update(1)).await.unwrap();
    typed.roll_back(typed.history().await.unwrap()[9].id).await.unwrap();
    typed.invoke(random_update(2)).supersede().await.done();
    assert!(storage.checkpointer().load("t", None).await.unwrap().unwrap().entries[0].sequence > 60);

    let thread = storage.thread("t");
    let (moments, states) = (all_pages(&thread, 1_000).await, thread.history().limit(1_000).states().await.unwrap());
    assert_eq!(moments.len(), states.len());
    let mut values = json!({});
    for (moment, past) in moments.iter().zip(&states).rev() {
        values = patched(values, &moment.changes);
        assert_eq!((&moment.checkpoint, &values), (&past.checkpoint, &past.state.values));
        assert_eq!(thread.inspect_at(past.checkpoint.id).await.unwrap(), past.state);
    }
    for size in [1, 7] {
        assert_eq!(all_pages(&thread, size).await, moments);
    }
    for (from, to) in states.iter().zip(states.iter().rev()) {
        let changes = thread.diff(from.checkpoint.id, to.checkpoint.id).await.unwrap();
        assert_eq!(patched(from.state.values.clone(), &changes), to.state.values);
    }
    thread.prune(Keep::Last(5)).await.unwrap();
    let kept = all_pages(&thread, 2).await;
    assert!(kept.len() >= 5 && kept.iter().zip(&moments).all(|(kept, was)| kept.changes == was.changes));
}

#[tokio::test]
async fn an_append_is_its_items_and_a_page_reads_only_back_to_a_snapshot() {
    let again = |job: &Job| if job.total < 10_000 { "only" } else { END };
    let probe = Probe::new(Memory::new(), Fault::None);
    let node =
        async |job: Arc<Job>| Ok(Job::update().add_total(1).extend_log((job.total == 9_999).then(|| "end".to_owned())));
    let thread = single(node).add_conditional_edges("only", ["only", END], again).step_limit(10_000).on(probe.clone());
    thread.invoke(Job::update().push_log("start")).await.done();

    let calls = probe.calls();
    let page = thread.history().limit(20).timeline().await.unwrap();
    assert!(probe.calls() - calls <= 2);
    let expected = json!([
        { "path": "/log", "op": "append", "items": ["end"] },
        { "path": "/total", "op": "replace", "old": 9_999, "value": 10_000 },
    ]);
    assert_eq!(json!(page.moments[0].changes), expected);
    assert_eq!((page.moments.len(), page.older), (20, Some(page.moments[19].checkpoint.id)));
}

#[tokio::test]
async fn calls_in_a_subgraph_are_listed_with_what_they_returned() {
    let node = async |_: Arc<Job>, ctx: Ctx| {
        let failing = ctx.step("first", async |step| {
            step.permit_model_call("small", false).await?.record("small", Usage::model_call(3, 0)).await?;
            Err::<(), _>("overloaded".into())
        });
        assert!(failing.await.is_err());
        let search = ctx.step("search", async |step| {
            step.permit_tool_call().await?.record("search", Usage::tool_call()).await?;
            // Far more than a snapshot of the thread, so that one falls inside this step.
            Ok("x".repeat(20_000))
        });
        Ok(Job::update().add_total(search.await?.len() as i64))
    };
    let thread = nest("research", single(node)).in_memory();
    thread.invoke(Job::update()).await.done();

    let page = thread.history().limit(1).timeline().await.unwrap();
    let activity = &page.moments[0].activity;
    let calls: Vec<_> = activity.calls.iter().map(|it| (it.kind, &*it.name, &*it.node, it.result.clone())).collect();
    let found = Some("x".repeat(20_000).into());
    assert_eq!(
        calls,
        [(CallKind::Model, "small", "research/only", None), (CallKind::Tool, "search", "research/only", found)]
    );
    assert_eq!(activity.usage, Usage::model_call(3, 0) + Usage::tool_call());
    assert!(page.latest.is_empty());
}

#[tokio::test]
async fn decisions_say_who_and_what_they_saw() {
    let thread = nest("inner", single(asks).gate("only", Gate::before().prompt(|_: &Job| "sure?"))).in_memory();
    let gate = thread.invoke(Job::update()).await.paused();
    let question = thread.resume(Decision::approve(gate.id()).by("ops")).await.paused();
    thread.decide(Decision::answer(question.id(), "yes")).await.unwrap();

    let page = thread.history().timeline().await.unwrap();
    let [approval] = &page.moments[0].activity.decisions[..] else { panic!("{page:?}") };
    let expected =
        json!({ "node": "inner/only", "shown": "sure?", "ruling": "approved", "by": "ops", "at": approval.at });
    assert_eq!(json!(approval), expected);
    assert!(page.moments[1].checkpoint.time <= approval.at && approval.at <= page.moments[0].checkpoint.time);
    let answer = &page.latest.decisions[0];
    assert_eq!((&answer.ruling, &answer.shown, &answer.by), (&Ruling::Answered("yes".into()), &json!("ok?"), &None));
    assert!(thread.history().before(page.moments[0].checkpoint.id).timeline().await.unwrap().latest.is_empty());
}

#[tokio::test]
async fn errors_are_listed_whether_handled_or_not() {
    let broken = async || Err::<(), _>("no route".into());
    let graph = single(broken).add_node("last", broken).add_edge("only", "last");
    let thread = graph.on_error("only", [], |_: &Job, _| Ok(Job::update())).in_memory();
    assert!(thread.invoke(Job::update()).await.is_err());

    let page = thread.history().timeline().await.unwrap();
    let (handled, fatal) = (&page.moments[0].activity.errors[0], &page.latest.errors[0]);
    assert!(handled.node.as_deref() == Some("only") && handled.error.contains("no route"), "{handled:?}");
    assert!(fatal.node.is_none() && fatal.error.contains("`last`: no route"), "{fatal:?}");
    fails(Storage::from(Memory::new()).thread("t").history().timeline().await, ErrorKind::UnknownThread, &["`t`"]);
}

#[tokio::test]
async fn a_duration_counts_work_and_leaves_out_a_pause() {
    let slow = async || {
        tokio::time::sleep(Duration::from_millis(30)).await;
        Ok(())
    };
    let thread = chain(&["a"]).add_node("slow", slow).add_edge("a", "slow").interrupt_before("slow").in_memory();
    let pause = thread.invoke(Job::update()).await.paused();
    tokio::time::sleep(Duration::from_millis(30)).await;
    thread.resume(Decision::approve(pause.id())).await.done();

    let [step, paused, ..] = &thread.history().timeline().await.unwrap().moments[..] else { panic!() };
    let elapsed = step.checkpoint.time.as_millis() - paused.checkpoint.time.as_millis();
    assert_eq!(paused.checkpoint.kind, CheckpointKind::Pause);
    assert!((30..=elapsed - 30).contains(&step.duration_ms.cast_signed()), "{} of {elapsed}", step.duration_ms);
}
