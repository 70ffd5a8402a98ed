//! A seeded property test: whatever is done to a random graph, each state that is reloaded equals the live one.

use std::sync::Mutex;

use fastrand::Rng;
use throughline::prelude::*;
use throughline::{CheckpointKind, Error};

use crate::state::{Every, EveryUpdate, Item};

const NODES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Parallel tasks may all return this, since it replaces nothing.
fn reducing(random: &mut Rng) -> EveryUpdate {
    (0..random.usize(0..40)).take(if random.u8(..8) == 0 { 40 } else { 5 }).fold(Every::update(), |update, _| {
        match random.u8(..8) {
            0 => update.extend_list((0..random.u8(..3)).map(i32::from)),
            1 => update.add_tries(random.f64()),
            2 => update.merge_map([(random.u8(..4), "x".repeat(random.usize(..1_500)))]),
            3 => update.reduce_best(random.i32(..)),
            4 | 5 => update.upsert_items(Item { id: random.u8(..6), value: random.i32(..) }),
            _ => update.remove_items(random.u8(..6)),
        }
    })
}

/// The long text makes the log outgrow the state, which forces snapshots.
fn replacing(random: &mut Rng) -> EveryUpdate {
    let update = reducing(random).plain_text(random.alphabetic().to_string().repeat(random.usize(..6_000)));
    match random.u8(..6) {
        0 => update.overwrite_list(vec![7]).push_list(8),
        1 => update.overwrite_items(vec![Item { id: 1, value: 0 }]).remove_items(random.u8(..2)),
        2 => update.overwrite_map([(9, String::new())].into()),
        _ => update,
    }
}

/// The state that routers have seen beside the one that they should have, which checks the undo as well.
type Mistakes = Arc<Mutex<Vec<String>>>;

fn graph(random: &mut Rng, depth: u8, mistakes: &Mistakes) -> Graph<Every> {
    let mut builder = StateGraph::<Every>::new("random").add_edge(START, "a").step_limit(40);
    for (index, name) in NODES.into_iter().enumerate() {
        let (seed, asks) = (random.u64(..), random.u8(..6) == 0);
        let child = (depth > 0 && random.u8(..5) == 0).then(|| graph(random, depth - 1, mistakes));
        let expected = Arc::new(Mutex::new(Vec::new()));
        let (promised, mistakes) = (expected.clone(), mistakes.clone());
        builder = builder.add_node(name, move |state: Arc<Every>, ctx: Ctx| {
            let (child, promised) = (child.clone(), promised.clone());
            async move {
                let mut random = Rng::with_seed(seed ^ state.tries.to_bits());
                let mut update = if name == "a" { replacing(&mut random) } else { reducing(&mut random) };
                if asks {
                    update = update.reduce_best(ctx.ask("number", name).await?);
                }
                if let Some(child) = &child {
                    update = update
                        .reduce_best(ctx.call("child", child, Every::update().add_tries(state.tries)).await?.best);
                }
                let mut after = Every::clone(&state);
                after.apply(update.clone())?;
                promised.lock().unwrap().push(after);
                Ok(update)
            }
        });
        let later = &NODES[index + 1..];
        if !later.is_empty() {
            builder = builder.add_edge(name, later[0]).add_edge(name, later[random.usize(..later.len())]);
        }
        if depth == 1 && random.bool() {
            builder = builder.add_conditional_edges(name, ["b", END], move |state| {
                let edited = state.sum > 0;
                if !edited && !expected.lock().unwrap().contains(state) {
                    mistakes.lock().unwrap().push(format!("the router of {name} saw {state:?}"));
                }
                if state.best % 5 == 0 && state.list.len() % 4 == 1 { "b" } else { END }
            });
        }
        builder = match random.u8(..10) {
            0 => builder.interrupt_before(name),
            1 => builder.interrupt_after(name),
            2 => builder.defer(name),
            _ => builder,
        };
    }
    builder.compile().unwrap()
}

/// Makes the call, and compares every state that it went through with what the log gives back.
async fn run(thread: &Thread<Every>, call: throughline::Call<Every>) -> Result<(), Error> {
    let (mut events, mut live) = (call.stream().values(), Vec::new());
    while let Some(event) = events.next().await {
        match event {
            Ok(throughline::Event { kind: EventKind::Values(state), .. }) => live.push(state),
            Err(error) if error.kind() != ErrorKind::StepLimit => return Err(error),
            _ => {}
        }
    }
    let Some(last) = live.last() else { return Ok(()) };
    assert_eq!(thread.state().await?.values, **last);
    let steps = thread.history().await?.into_iter().filter(|checkpoint| checkpoint.kind == CheckpointKind::Step);
    for (checkpoint, live) in steps.zip(live[1..].iter().rev()) {
        assert_eq!(thread.state_at(checkpoint.id).await?.values, **live);
    }
    Ok(())
}

async fn act(random: &mut Rng, thread: &mut Thread<Every>) -> Result<(), Error> {
    let before = thread.state().await?;
    let checkpoint = random.choice(thread.history().await?).unwrap().id;
    let mut expected = before.values;
    match (random.u8(..10), before.pause) {
        (0, _) => {
            expected = thread.state_at(checkpoint).await?.values;
            *thread = thread.fork(checkpoint, random.u64(..).to_string()).await?;
        }
        (1, _) => {
            expected = thread.state_at(checkpoint).await?.values;
            thread.roll_back(checkpoint).await?;
        }
        (2, _) => *thread = thread.copy(random.u64(..).to_string()).await?,
        (3, _) => {
            let update = replacing(random).overwrite_sum(1);
            expected.apply(update.clone())?;
            let edit = thread.update_state(update);
            // A plain edit is refused at a gate whose step has a subgraph under way.
            let as_node = random.bool() || !before.subgraphs.is_empty();
            if as_node { edit.as_node(random.choice(NODES).unwrap()) } else { edit }.await?;
        }
        (_, Some(pause)) => {
            let decision = match pause.questions().first() {
                Some(question) => Decision::answer(&question.id, random.i32(..)),
                None => Decision::approve(pause.id()),
            };
            return run(thread, thread.resume(decision)).await;
        }
        _ if before.status == Status::Stopped => return run(thread, thread.recover()).await,
        _ => return run(thread, thread.invoke(replacing(random)).supersede()).await,
    }
    assert_eq!(thread.state().await?.values, expected);
    Ok(())
}

#[tokio::test]
async fn every_reloaded_state_equals_the_live_one() {
    let mut snapshots = 0;
    for seed in 0..60 {
        println!("seed {seed}");
        let (mut random, storage, mistakes) = (Rng::with_seed(seed), Storage::from(Memory::new()), Mistakes::default());
        let mut thread = graph(&mut random, 1, &mistakes).with_checkpointer(storage.clone()).thread("t");
        run(&thread, thread.invoke(Every::update())).await.unwrap();
        for _ in 0..20 {
            act(&mut random, &mut thread).await.unwrap();
            let start = storage.checkpointer().load(thread.id(), None).await.unwrap().unwrap().entries.remove(0);
            snapshots +=
                usize::from(start.sequence > 1 && !String::from_utf8_lossy(&start.body).contains("{\"branch\""));
        }
        assert_eq!(*mistakes.lock().unwrap(), [""; 0]);
    }
    assert!(snapshots > 100, "only {snapshots} loads started at an amortised snapshot");
}
