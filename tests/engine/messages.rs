//! Signals and topics.

use std::time::Duration;

use throughline::checkpoint::Sqlite;
use throughline::prelude::*;

use crate::harness::{
    Compile, Database, Effects, Expect, Fault, Job, JobUpdate, Probe, WORD, chain, fails, hear, on_stores, single,
    until_due, until_status, with_effects,
};

const NEWS: Topic<String> = Topic::new("news");

async fn two_words(_: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
    Ok(Job::update().push_log(ctx.receive(&WORD).await?).push_log(ctx.receive(&WORD).await?))
}

on_stores!([memory, sqlite, postgres]: a_signal_is_kept_until_the_thread_waits_for_it, a_topic_reaches_waiting_threads_and_starts_subscribers);

async fn a_signal_is_kept_until_the_thread_waits_for_it(database: Database) {
    let storage = database.open().await;
    let (thread, sender) =
        (single(two_words).interrupt_before("only").on(storage.clone()), database.open().await.thread("t"));
    fails(sender.signal(&WORD, "early".into()).await, ErrorKind::UnknownThread, &[]);
    let gate = thread.invoke(Job::update()).await.paused();
    for _ in 0..2 {
        sender.signal(&WORD, "one \0 🦀".into()).key("k").await.unwrap();
    }
    assert_eq!(thread.recover().await.paused().id(), gate.id(), "mail leaves a pause as it is");
    assert_eq!(storage.threads(&Query::new().due()).await.unwrap(), []);

    assert_eq!(thread.resume(Decision::approve(gate.id())).await.paused().listeners()[0].name, "word");
    sender.signal(&WORD, "one again".into()).key("k").await.unwrap();
    sender.signal(&Signal::new("word"), 2).await.unwrap();
    assert!(thread.recover().await.paused().listeners()[0].problem.as_ref().unwrap().contains("wrong type"));
    for word in ["two", "three", "four"] {
        sender.signal(&WORD, word.into()).await.unwrap();
    }
    until_due(&storage).await;
    assert_eq!(thread.recover().await.done().log, ["one \0 🦀", "two"]);
    let gate = thread.invoke(Job::update()).await.paused();
    assert_eq!(thread.resume(Decision::approve(gate.id())).await.done().log[2..], ["three", "four"]);
}

#[tokio::test]
async fn a_signal_that_comes_mid_run_is_taken_without_a_pause_and_only_once() {
    let busy = async |job: Arc<Job>, ctx: Ctx, effects: Arc<Effects>| {
        effects.wait_for("go").await;
        two_words(job, ctx).await
    };
    let (effects, store) = (Effects::default(), Memory::new());
    let run = with_effects(&effects, busy).on(store.clone()).start(Job::update()).await.unwrap();
    let sender = Storage::from(Probe::new(store, Fault::LosesReplies)).thread("t");
    for word in ["one", "two"] {
        sender.signal(&WORD, word.into()).await.unwrap();
    }
    effects.record("go");
    assert_eq!(run.await.done().log, ["one", "two"]);
}

#[tokio::test]
async fn a_message_counts_by_when_it_was_sent() {
    let node = async |_: Arc<Job>, ctx: Ctx| {
        Ok(Job::update().note(ctx.receive_within(&WORD, Duration::from_secs(1)).await?.unwrap_or("nothing".into())))
    };
    let storage = Storage::from(Memory::new());
    let graph = single(node).compile().unwrap().with_checkpointer(storage.clone());
    let (prompt, late) = (graph.thread("prompt"), graph.thread("t"));
    prompt.invoke(Job::update()).await.paused();
    prompt.signal(&WORD, "in time".into()).await.unwrap();
    late.invoke(Job::update()).await.paused();
    until_due(&storage).await;
    late.signal(&WORD, "too late".into()).await.unwrap();
    assert_eq!(
        (prompt.recover().await.done().note, late.recover().await.done().note),
        ("in time".into(), "nothing".into())
    );
}

async fn a_topic_reaches_waiting_threads_and_starts_subscribers(database: Database) {
    let reader = async |_: Arc<Job>, ctx: Ctx| {
        Ok(Job::update().push_log(ctx.receive(&NEWS).await?).push_log(ctx.receive(&NEWS).await?))
    };
    let (storage, publisher) = (database.open().await, database.open().await);
    let readers = single(reader).compile().unwrap().with_checkpointer(storage.clone());
    let archive = StateGraph::<Job>::new("archive").add_node("file", crate::harness::mark).add_edge(START, "file");
    let archive = archive
        .subscribe(&NEWS, |news| Job::update().push_log(news))
        .compile()
        .unwrap()
        .with_checkpointer(storage.clone());
    assert_eq!(publisher.publish(&NEWS, "unheard".into()).await.unwrap(), Default::default());

    for id in ["a", "gone"] {
        readers.thread(id).invoke(Job::update()).await.paused();
    }
    readers.thread("a").copy("b").await.unwrap();
    readers.thread("gone").delete().await.unwrap();
    let worker = Worker::new().graph(&readers).graph(&archive).start().await.unwrap();
    let first = publisher.publish(&NEWS, "first".into()).key("1").await.unwrap();
    assert_eq!((first.reached.concat(), first.started.len()), ("ab".into(), 1));
    until_status(&archive.thread(&first.started[0]), Status::Done).await;
    worker.shutdown().await;
    for id in ["a", "b"] {
        readers.thread(id).recover().await.paused();
    }

    let worker = Worker::new().graph(&readers).graph(&archive).start().await.unwrap();
    let repeat = publisher.publish(&NEWS, "first".into()).key("1").await.unwrap();
    assert_eq!((repeat.reached.len(), &repeat.started), (0, &first.started));
    let second = publisher.publish(&NEWS, "second".into()).await.unwrap();
    for thread in [readers.thread("a"), readers.thread("b"), archive.thread(&second.started[0])] {
        until_status(&thread, Status::Done).await;
    }
    worker.shutdown().await;
    assert_eq!(readers.thread("b").state().await.unwrap().values.log, ["first", "second"]);
    assert_eq!(archive.thread(&first.started[0]).state().await.unwrap().values.log, ["first", "file"]);
    assert_eq!(storage.threads(&Query::new().graph("archive").metadata("topic", "news")).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_graph_that_drops_a_subscription_is_no_longer_started() {
    let storage = Storage::from(Memory::new());
    for (graph, started) in [(chain(&["a"]).subscribe(&NEWS, |_| Job::update()), 1), (chain(&["a"]), 0)] {
        Worker::new()
            .graph(&graph.compile().unwrap().with_checkpointer(storage.clone()))
            .start()
            .await
            .unwrap()
            .shutdown()
            .await;
        assert_eq!(storage.publish(&NEWS, "x".into()).await.unwrap().started.len(), started);
    }
}

#[tokio::test]
async fn a_signals_key_moves_with_its_thread() {
    let graph = || single(hear).add_node("again", hear).add_edge("only", "again");
    let (thread, target) = (graph().in_memory(), Storage::from(Memory::new()));
    thread.invoke(Job::update()).await.paused();
    thread.signal(&WORD, "paid".into()).key("payment-1").await.unwrap();
    target.import(&thread.export().await.unwrap()).await.unwrap();
    let moved = graph().on(target);
    moved.signal(&WORD, "paid".into()).key("payment-1").await.unwrap();
    assert_eq!(moved.recover().await.paused().state().log, ["paid"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_signal_without_a_key_leaves_no_row_behind() {
    let database = Database::sqlite();
    let store = Sqlite::open(database.location()).await.unwrap();
    let thread = single(hear).on(store.clone());
    for _ in 0..20 {
        thread.invoke(Job::update()).await.paused();
        thread.signal(&WORD, "x".into()).await.unwrap();
        thread.recover().await.done();
    }
    let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM throughline_inbox");
    assert_eq!(count.fetch_one(store.pool()).await.unwrap(), 0);
}
