//! Calls that are submitted to a worker, and followed in the log.

use serde_json::value::RawValue;
use serde_json::{Value, json};
use throughline::prelude::*;
use throughline::service::{News, Tail, Ticket};
use throughline::{Error, StoredThread};

use crate::common::probe::{Fault, Probe};
use crate::harness::{Database, Job, eventually, on_stores};

on_stores!([memory, sqlite, postgres]: a_ticket_lasts_until_its_thread_rests, a_tail_reads_across_snapshots, a_tail_reads_each_entry_about_once, a_tail_ends_with_its_thread, a_cache_reads_only_what_is_new, a_cache_spares_recent_history_a_load, a_cache_never_shows_a_thread_that_was_replaced);

fn ticket(key: &str) -> Ticket {
    Ticket::new(key, &json!({ "of": key })).unwrap()
}

fn total(values: &RawValue) -> i64 {
    serde_json::from_str::<Value>(values.get()).unwrap()["total"].as_i64().unwrap()
}

fn counting(storage: Storage) -> Graph<Job> {
    StateGraph::<Job>::new("counting")
        .add_node("add", async || Ok(Job::update().add_total(1)))
        .add_edge(START, "add")
        .add_conditional_edges("add", ["add", END], |job: &Job| if job.total < 0 { "add" } else { END })
        .gate("add", Gate::before().when(|job: &Job| job.note == "gate").named_only())
        .compile()
        .unwrap()
        .with_checkpointer(storage)
}

async fn a_ticket_lasts_until_its_thread_rests(database: Database) {
    let graph = counting(database.open().await);
    let (thread, stopped) = (graph.thread("t"), Worker::new().graph(&graph).start().await.unwrap());
    stopped.stop().await;
    for (key, note) in [("gated", "gate"), ("dropped", ""), ("gated", "a repeat"), ("last", "")] {
        let call = thread.invoke(Job::update().note(note)).if_busy(IfBusy::Enqueue).supersede();
        call.submit(&stopped, ticket(key)).await.unwrap();
    }
    thread.cancel_ticket("dropped").await.unwrap();
    let rival = thread.invoke(Job::update()).supersede().submit(&stopped, ticket("rival")).await;
    assert_eq!(rival.unwrap_err().kind(), ErrorKind::Busy);

    let worker = Worker::new().graph(&graph).start().await.unwrap();
    eventually(async || !thread.survey().await.unwrap().busy).await;
    let survey = thread.survey().await.unwrap();
    let ends: Vec<_> = survey.tickets().map(|it| (it.key.as_str(), it.closed.unwrap().0)).collect();
    assert_eq!(ends, [("gated", Status::Paused), ("dropped", Status::Cancelled), ("last", Status::Done)]);
    assert_eq!(survey.tickets().last().unwrap().note(), Some(json!({ "of": "last" })));
    assert_eq!(total(&survey.values().unwrap()), 1);

    assert_eq!(thread.retry().submit(&worker, ticket("idle")).await.unwrap_err().kind(), ErrorKind::Stale);
    assert_eq!(thread.undo_ticket("gated").await.err().unwrap().kind(), ErrorKind::Stale);
    assert_eq!(thread.undo_ticket("last").await.unwrap().values.total, 0);

    let pause = thread.invoke(Job::update().note("gate")).await.unwrap().paused().unwrap();
    thread.set_metadata([("team".into(), "blue".into())].into()).await.unwrap();
    assert!(pause.gates()[0].named_only && thread.state().await.unwrap().pause.as_ref() == Some(&*pause));
    assert!(thread.copy("copy").await.unwrap().survey().await.unwrap().tickets().next().is_none());
}

async fn a_tail_reads_across_snapshots(database: Database) {
    let thread = counting(database.open().await).thread("t");
    thread.seed(Job::update().add_total(-600), Default::default()).await.unwrap();
    thread.invoke(Job::update()).await.unwrap();
    let totals = async |from| {
        let (mut tail, mut totals, mut more) = (thread.tail(from), Vec::new(), true);
        while more {
            more = tail.fetch().await.unwrap();
            while let Some(logged) = tail.advance(u64::MAX).unwrap() {
                totals.extend((logged.news == News::State).then(|| total(&tail.values("").unwrap())));
            }
        }
        totals
    };
    assert_eq!(totals(2).await, Vec::from_iter(-600..=0));
    assert_eq!(totals(302).await, Vec::from_iter(-300..=0));
    thread.prune(Keep::Last(2)).await.unwrap();
    assert_eq!(totals(2).await, [-1, 0]);
}

async fn news(tail: &mut Tail) -> Result<usize, Error> {
    while tail.fetch().await? {}
    Ok(std::iter::from_fn(|| tail.advance(u64::MAX).unwrap()).filter(|logged| logged.news == News::State).count())
}

async fn a_tail_reads_each_entry_about_once(database: Database) {
    let storage = database.open().await;
    let (thread, probe) = (counting(storage.clone()).thread("t"), Probe::new(storage, Fault::None));
    // A state this large is never worth a snapshot.
    thread.invoke(Job::update().note("x".repeat(200_000)).add_total(-600)).await.unwrap();
    let mut tail = Storage::from(probe.clone()).thread("t").tail(1);
    assert_eq!(news(&mut tail).await.unwrap(), 601);
    for _ in 0..10 {
        thread.invoke(Job::update()).await.unwrap();
        assert_eq!(news(&mut tail).await.unwrap(), 2);
    }
    assert!(probe.entries_read() as u64 <= tail.fetched() + 3, "{} were read", probe.entries_read());
}

async fn a_tail_ends_with_its_thread(database: Database) {
    let thread = counting(database.open().await).thread("t");
    thread.invoke(Job::update().add_total(-300)).await.unwrap();
    let (mut behind, mut level) = (thread.tail(1), thread.tail(1));
    assert!(behind.fetch().await.unwrap());
    news(&mut level).await.unwrap();
    thread.delete().await.unwrap();
    thread.invoke(Job::update().add_total(-310)).await.unwrap();
    for mut tail in [behind, level] {
        assert_eq!(tail.fetch().await.unwrap_err().kind(), ErrorKind::UnknownThread);
    }
}

async fn a_cache_reads_only_what_is_new(database: Database) {
    let probe = Probe::new(database.open().await, Fault::None);
    let graph = counting(Storage::from(probe.clone()).with_cache(300_000));
    let (cached, other) = (graph.thread("t"), counting(database.open().await).thread("t"));
    other.invoke(Job::update().note("x".repeat(100_000)).add_total(-50)).await.unwrap();
    for (round, thread) in (1..).zip([&other, &cached, &other, &cached]) {
        thread.invoke(Job::update()).await.unwrap();
        let survey = cached.survey().await.unwrap();
        assert_eq!((total(&survey.values().unwrap()), probe.entries_read() as u64), (round, survey.entry));
        let newest = other.history().limit(2).await.unwrap();
        assert_eq!(survey.checkpoint(), Some((&newest[0], newest[1].id)));
    }
    let mut tail = cached.tail(probe.entries_read() as u64 + 1);
    other.invoke(Job::update()).await.unwrap();
    assert_eq!((news(&mut tail).await.unwrap(), probe.entries_read() as u64), (2, tail.fetched()));

    let rival = graph.thread("rival");
    rival.invoke(Job::update().note("x".repeat(250_000))).await.unwrap();
    rival.survey().await.unwrap();
    let before = probe.entries_read() as u64;
    assert_eq!(cached.survey().await.unwrap().entry, probe.entries_read() as u64 - before, "it had to make room");
}

async fn a_cache_never_shows_a_thread_that_was_replaced(database: Database) {
    let cached = counting(database.open().await.with_cache(1 << 20)).thread("t");
    let other = counting(database.open().await).thread("t");
    for (note, steps) in [("first", 2), ("as long", 2), ("longer", 9), ("shorter", 1)] {
        other.delete().await.unwrap();
        other.invoke(Job::update().note(note).add_total(-steps)).await.unwrap();
        assert_eq!(cached.state().await.unwrap().values.note, note);
    }
    other.invoke(Job::update().add_total(-9)).await.unwrap();
    other.prune(Keep::Last(1)).await.unwrap();
    assert_eq!(cached.inspect().await.unwrap(), other.inspect().await.unwrap());
    other.delete().await.unwrap();
    assert_eq!(cached.survey().await.unwrap_err().kind(), ErrorKind::UnknownThread);
}

async fn a_cache_spares_recent_history_a_load(database: Database) {
    let probe = Probe::new(database.open().await, Fault::None);
    let cached = Storage::from(probe.clone()).with_cache(1 << 20).thread("t");
    let other = counting(database.open().await).thread("t");
    let start =
        async |steps: i64| other.invoke(Job::update().note("x".repeat(200_000)).add_total(-steps)).await.unwrap();
    let compare = async || {
        let page = other.history().limit(20).timeline().await.unwrap();
        assert_eq!(cached.history().limit(20).timeline().await.unwrap(), page);
        let older = async |thread: &StoredThread| thread.history().before(page.older).limit(3).states().await.unwrap();
        assert_eq!(older(&cached).await, older(&other).await);
    };
    start(600).await;
    let (head, loaded) = (cached.survey().await.unwrap().entry, probe.entries_read());
    compare().await;
    other.invoke(Job::update()).await.unwrap();
    compare().await;
    assert_eq!(news(&mut cached.tail(head - 9)).await.unwrap(), 12);
    assert!(probe.entries_read() - loaded < 500, "five reads cost less than one load");

    other.delete().await.unwrap();
    start(610).await;
    compare().await;
    cached.survey().await.unwrap();
    other.prune(Keep::Last(5)).await.unwrap();
    compare().await;
}
