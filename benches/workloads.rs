//! Times one workload on one store with default settings, checks its result, and prints one line of JSON.
//!
//! Usage: `cargo bench -q --bench workloads -- WORKLOAD STORE`. `docs/performance.md` describes both.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use throughline::prelude::*;

const LOOP_STEPS: usize = 1_000;
const CHAT_STEPS: usize = 500;
const FAN_TASKS: usize = 1_000;
const GATE_THREADS: usize = 200;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Counter {
    #[state(add)]
    count: usize,
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Chat {
    #[state(append)]
    messages: Vec<Message>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Message {
    role: String,
    content: String,
}

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Fan {
    #[state(append)]
    items: Vec<usize>,
    seen: usize,
}

/// Times one run. On a store, the state that is returned has been read back from it.
async fn time<S: State + Default>(graph: StateGraph<S>, storage: Option<Storage>) -> Result<(Duration, S)> {
    let graph = graph.compile()?;
    let Some(storage) = storage else {
        let began = Instant::now();
        let state = graph.invoke(S::default()).await?;
        return Ok((began.elapsed(), state));
    };
    let thread = graph.with_checkpointer(storage).thread("t");
    let began = Instant::now();
    thread.invoke(S::default()).await?;
    Ok((began.elapsed(), thread.state().await?.values))
}

async fn count_up(storage: Option<Storage>) -> Result<Duration> {
    let graph = StateGraph::<Counter>::new("loop")
        .add_node("add", async || Ok(Counter::update().add_count(1)))
        .add_edge(START, "add")
        .add_conditional_edges("add", ["add", END], |counter| if counter.count < LOOP_STEPS { "add" } else { END });
    let (took, counter) = time(graph, storage).await?;
    assert_eq!(counter.count, LOOP_STEPS);
    Ok(took / LOOP_STEPS as u32)
}

async fn chat(storage: Option<Storage>) -> Result<Duration> {
    static TEXTS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let mut random = fastrand::Rng::with_seed(1);
        (0..CHAT_STEPS).map(|_| (0..1024).map(|_| random.lowercase()).collect()).collect()
    });
    let texts = &*TEXTS;
    let speak = async move |chat: Arc<Chat>| {
        Ok(Chat::update()
            .push_messages(Message { role: "assistant".into(), content: texts[chat.messages.len()].clone() }))
    };
    let graph =
        StateGraph::<Chat>::new("chat").add_node("speak", speak).add_edge(START, "speak").add_conditional_edges(
            "speak",
            ["speak", END],
            |chat| if chat.messages.len() < CHAT_STEPS { "speak" } else { END },
        );
    let (took, chat) = time(graph, storage).await?;
    assert!(chat.messages.iter().map(|message| &message.content).eq(texts.iter()));
    Ok(took / CHAT_STEPS as u32)
}

async fn fan_out(storage: Option<Storage>) -> Result<Duration> {
    let graph = StateGraph::<Fan>::new("fanout")
        .add_worker("work", async |item: usize| Ok(Fan::update().push_items(item)))
        .add_node("join", async |fan: Arc<Fan>| Ok(Fan::update().seen(fan.items.len())))
        .fan_out(START, "work", |_| 0..FAN_TASKS)
        .add_edge("work", "join");
    let (took, fan) = time(graph, storage).await?;
    assert!(fan.seen == FAN_TASKS && fan.items.into_iter().eq(0..FAN_TASKS));
    Ok(took / FAN_TASKS as u32)
}

async fn gate(storage: Option<Storage>, width: usize) -> Result<Duration> {
    let add = async || Ok(Counter::update().add_count(1));
    let graph =
        ["a", "b", "c"].into_iter().fold(StateGraph::<Counter>::new("gate"), |graph, node| graph.add_node(node, add));
    let graph = graph.add_sequence([START, "a", "b", "c"]).interrupt_before("c").compile()?;
    let graph = graph.with_checkpointer(storage.ok_or("a gate needs a store")?);

    let began = Instant::now();
    let starts = (0..GATE_THREADS).map(|index| graph.thread(format!("t{index}")).invoke(Counter::default()));
    let pauses = in_parallel(starts.collect(), width).await?;
    let approvals = pauses.into_iter().enumerate().map(|(index, outcome)| {
        let pause = outcome.paused().filter(|pause| pause.state().count == 2).expect("the run waits before `c`");
        graph.thread(format!("t{index}")).resume(Decision::approve(pause.id()))
    });
    let outcomes = in_parallel(approvals.collect(), width).await?;
    let took = began.elapsed();
    assert!(outcomes.into_iter().all(|outcome| outcome.done().is_some_and(|counter| counter.count == 3)));
    Ok(took / (3 * GATE_THREADS) as u32)
}

/// Makes the calls from `width` tasks, and returns their outcomes in order.
async fn in_parallel(calls: Vec<throughline::Call<Counter>>, width: usize) -> Result<Vec<Outcome<Counter>>> {
    let calls = Arc::new(std::sync::Mutex::new(calls.into_iter().enumerate()));
    let lanes = (0..width).map(|_| {
        let calls = calls.clone();
        async move {
            let (next, mut outcomes) = (|| calls.lock().unwrap().next(), Vec::new());
            while let Some((index, call)) = next() {
                outcomes.push((index, call.await));
            }
            outcomes
        }
    });
    let mut outcomes: Vec<_> =
        lanes.collect::<tokio::task::JoinSet<_>>().join_all().await.into_iter().flatten().collect();
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| Ok(outcome?)).collect()
}

async fn run(workload: &str, storage: Option<Storage>) -> Result<Duration> {
    match workload {
        "loop" => count_up(storage).await,
        "chat" => chat(storage).await,
        "fanout" => fan_out(storage).await,
        "gate" => gate(storage, 1).await,
        "gate64" => gate(storage, 64).await,
        _ => Err("the workload is loop, chat, fanout, gate or gate64".into()),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [workload, store] = arguments.as_slice() else {
        eprintln!("usage: cargo bench -q --bench workloads -- WORKLOAD none|memory|sqlite|POSTGRES_URL");
        return Ok(());
    };
    let (mut times, mut db_bytes) = (Vec::new(), None);
    if store == "none" || store == "memory" {
        for _ in 0..5 {
            times.push(run(workload, (store == "memory").then(|| Memory::new().into())).await?);
        }
    } else {
        let folder = tempfile::tempdir_in(std::env::var_os("BENCH_DIR").map_or_else(std::env::temp_dir, Into::into))?;
        let file = folder.path().join("bench.db");
        let storage = checkpoint::open(if store == "sqlite" { file.as_path() } else { store.as_ref() }).await?;
        times.push(run(workload, Some(storage.clone())).await?);
        storage.close().await;
        db_bytes = file.metadata().ok().map(|file| file.len());
    }
    times.sort();
    println!(
        "{}",
        serde_json::json!({"us_per_step": times[times.len() / 2].as_nanos() as f64 / 1e3, "db_bytes": db_bytes})
    );
    Ok(())
}
