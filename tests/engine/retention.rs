//! Pruning, expiring, exporting and encrypting.

use std::time::Duration;

use throughline::Keyring;
use throughline::prelude::*;

use crate::harness::{
    Compile, Database, Expect, Fault, Job, JobUpdate, Probe, chain, eventually, fails, mark, nest, on_stores, single,
    until_due,
};

const GO: Signal<String> = Signal::new("go");
const DAY: Duration = Duration::from_hours(24);

/// Takes `steps` steps that each replace 2 KB, and then, in a subgraph, pauses at a gate and waits for a signal.
fn long(steps: i64) -> StateGraph<Job> {
    async fn listen(_: Arc<Job>, ctx: Ctx) -> Result<JobUpdate> {
        Ok(Job::update().push_log(ctx.receive(&GO).await?))
    }
    let child = single(listen).interrupt_before("only").compile().unwrap();
    single(async |job: Arc<Job>| Ok(Job::update().add_total(1).note(format!("secret {}", job.total).repeat(200))))
        .add_subgraph("child", child, |_| Job::update(), |child| Job::update().extend_log(child.log))
        .add_conditional_edges(
            "only",
            ["only", "child"],
            move |job| if job.total % steps == 0 { "child" } else { "only" },
        )
}

async fn finish(thread: &Thread<Job>) -> Job {
    let pause = thread.state().await.unwrap().pause.unwrap();
    thread.resume(Decision::approve(pause.id())).await.done()
}

on_stores!(
    [memory, sqlite, postgres]:
    a_pruned_thread_keeps_its_state_its_pause_and_its_ids,
    maintenance_is_safe_beside_a_live_run,
    only_idle_finished_threads_expire,
    an_export_moves_a_thread_whole,
    encrypted_threads_hold_no_clear_text_and_keys_rotate,
    messages_that_wait_outlive_their_key,
);

async fn a_pruned_thread_keeps_its_state_its_pause_and_its_ids(database: Database) {
    let storage = database.open().await;
    let thread = long(50).on(storage.clone());
    thread.invoke(Job::update()).await.paused();
    let (state, history) = (thread.state().await.unwrap(), thread.history().await.unwrap());
    for (keep, kept) in [
        (Keep::NewerThan(DAY), 52),
        (Keep::Last(999), 52),
        (Keep::Last(20), 20),
        (Keep::Last(9), 9),
        (Keep::Last(0), 1),
    ] {
        storage.prune(keep).await.unwrap();
        assert_eq!((&thread.state().await.unwrap(), &thread.history().await.unwrap()[..]), (&state, &history[..kept]));
        thread.state_at(history[kept - 1].id).await.unwrap();
    }
    fails(thread.state_at(history[1].id).await, ErrorKind::UnknownCheckpoint, &[]);
    for thread in [thread.copy("copy").await.unwrap(), thread] {
        if thread.id() == "copy" {
            thread.recover().await.paused();
        }
        thread.signal(&GO, "on".into()).await.unwrap();
        assert_eq!(finish(&thread).await.log, ["on"]);
        thread.prune(Keep::NewerThan(Duration::ZERO)).await.unwrap();
        assert_eq!(thread.history().await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn pruned_space_is_used_again() {
    let (database, mut sizes) = (Database::sqlite(), Vec::new());
    for _ in 0..3 {
        let storage = database.open().await;
        let thread = long(200).on(storage.clone());
        thread.invoke(Job::update()).supersede().await.paused();
        thread.prune(Keep::Last(1)).await.unwrap();
        storage.close().await;
        sizes.push(std::fs::metadata(database.location()).unwrap().len());
    }
    assert!(sizes[2] <= sizes[1] + 16_384 && sizes[1] < sizes[0] * 3 / 2, "{sizes:?}");
}

async fn maintenance_is_safe_beside_a_live_run(database: Database) {
    let keys = || Keyring::new(1, &[1; 32]);
    let (thread, janitor) = (long(300).on(database.open().await.with_encryption(keys())), database.open().await);
    let janitor = janitor.with_encryption(keys());
    let run = tokio::spawn(thread.start(Job::update()).await.unwrap().into_future());
    while !run.is_finished() {
        let (pruned, again, expired) =
            tokio::join!(janitor.prune(Keep::Last(9)), janitor.prune(Keep::Last(3)), janitor.expire(Duration::ZERO));
        assert!(matches!((&pruned, &again, &expired), (Ok(()), Ok(()), Ok(0))), "{pruned:?} {again:?} {expired:?}");
        Storage::from(Memory::new()).import(&janitor.thread("t").export().await.unwrap()).await.unwrap();
    }
    assert_eq!(run.await.unwrap().paused().state(), &thread.state().await.unwrap().values);
}

async fn only_idle_finished_threads_expire(database: Database) {
    let storage = database.open().await;
    let graph = chain(&["a"])
        .gate("a", Gate::before().when(|job: &Job| job.total > 0))
        .compile()
        .unwrap()
        .with_checkpointer(storage.clone());
    for (id, total) in [("done", 0), ("has mail", 0), ("paused", 1), ("rejected", 1)] {
        if let (Outcome::Paused(pause), "rejected") =
            (graph.thread(id).invoke(Job::update().add_total(total)).await.unwrap(), id)
        {
            graph.thread(id).resume(Decision::reject(pause.id(), "no")).await.unwrap();
        }
    }
    graph.thread("has mail").signal(&GO, "x".into()).await.unwrap();
    assert_eq!((storage.expire(DAY).await.unwrap(), storage.expire(Duration::ZERO).await.unwrap()), (0, 2));
    assert_eq!(
        storage.threads(&Query::new()).await.unwrap().into_iter().map(|it| it.id).collect::<Vec<_>>(),
        ["has mail", "paused"]
    );
}

async fn an_export_moves_a_thread_whole(database: Database) {
    let sqlite = Database::sqlite();
    let source = long(30).on(sqlite.open().await);
    source.invoke(Job::update()).metadata("owner", "ops").await.paused();
    source.signal(&GO, "nul \0 🦀".into()).await.unwrap();
    let export = source.export().await.unwrap();

    let storage = database.open().await;
    let lines: Vec<_> = export.lines().collect();
    for (damaged, kind) in [
        (lines[..lines.len() - 1].join("\n"), ErrorKind::InvalidInput),
        ([&lines[..5], &lines[6..]].concat().join("\n"), ErrorKind::InvalidInput),
        (export[..export.len() / 3].into(), ErrorKind::InvalidInput),
        (export.replace("\"format\":1", "\"format\":2"), ErrorKind::NewerFormat),
        (export.replace("\"task\":[0,", "\"task\":[7,"), ErrorKind::Corrupt),
        (export.repeat(2), ErrorKind::ThreadExists),
        (String::new(), ErrorKind::InvalidInput),
    ] {
        fails(storage.import(&damaged).await, kind, &[]);
    }
    assert_eq!(storage.import(&format!("\u{feff}{}", export.replace('\n', "\r\n\r\n"))).await.unwrap(), ["t"]);
    fails(storage.import(&export).await, ErrorKind::ThreadExists, &["`t`"]);

    let moved = long(30).on(storage.clone());
    assert_eq!(moved.state().await.unwrap(), source.state().await.unwrap());
    assert_eq!(moved.history().await.unwrap(), source.history().await.unwrap());
    assert_eq!(storage.threads(&Query::new().status(Status::Paused).metadata("owner", "ops")).await.unwrap().len(), 1);
    assert_eq!(finish(&moved).await.log, ["nul \0 🦀"]);
}

#[tokio::test]
async fn a_thread_that_was_exported_mid_run_arrives_due() {
    let thread = nest("child", single(std::future::pending::<Result<()>>)).in_memory();
    let _run = thread.start(Job::update()).await.unwrap();
    let storage = Storage::from(Memory::new());
    storage.import(&thread.export().await.unwrap()).await.unwrap();
    assert_eq!(storage.threads(&Query::new().due()).await.unwrap().len(), 1);
    assert_eq!(nest("child", single(mark)).on(storage).recover().await.done().log, ["only"]);
}

async fn holds_clear_text(storage: &Storage) -> bool {
    let (store, mut bodies) = (storage.checkpointer(), Vec::new());
    for until in 1..=store.load("t", None).await.unwrap().unwrap().head.sequence {
        bodies.extend(store.load("t", Some(until)).await.unwrap().unwrap().entries.pop().map(|entry| entry.body));
    }
    bodies.extend(store.inbox("t").await.unwrap().into_iter().map(|letter| letter.body));
    bodies.iter().any(|body| String::from_utf8_lossy(body).contains("secret"))
}

async fn encrypted_threads_hold_no_clear_text_and_keys_rotate(database: Database) {
    let plain = database.open().await;
    let with = |keys| plain.clone().with_encryption(keys);
    let (first, both, second) =
        (Keyring::new(1, &[1; 32]), Keyring::new(2, &[2; 32]).with(1, &[1; 32]), Keyring::new(2, &[2; 32]));
    long(20).on(plain.clone()).invoke(Job::update()).await.paused();
    let thread = long(20).on(with(first.clone()));
    thread.invoke(Job::update()).supersede().await.paused();
    assert!(holds_clear_text(&plain).await);
    with(first).reencrypt().await.unwrap();
    thread.signal(&GO, "secret".into()).await.unwrap();
    assert!(!holds_clear_text(&plain).await);

    fails(long(20).on(plain.clone()).state().await, ErrorKind::Encrypted, &["key 1"]);
    fails(long(20).on(with(Keyring::new(1, &[9; 32]))).state().await, ErrorKind::Encrypted, &["the key is wrong"]);
    assert_eq!(finish(&long(20).on(with(both.clone()))).await.log, ["secret"]);
    let rotated = long(20).on(with(second));
    fails(rotated.history().await, ErrorKind::Encrypted, &["key 1"]);
    with(both).reencrypt().await.unwrap();
    assert_eq!(rotated.copy("copy").await.unwrap().history().await.unwrap().len(), 46);

    let stolen = plain.checkpointer().load("t", None).await.unwrap().unwrap().entries.pop().unwrap();
    let own = plain.checkpointer().load("copy", Some(stolen.sequence)).await.unwrap().unwrap().entries.pop().unwrap();
    let swap = throughline::storage::Rewrite { expect: vec![own], put: vec![(stolen, false)], drop_before: 0 };
    plain.checkpointer().rewrite("copy", &swap).await.unwrap();
    let copy = long(20).compile().unwrap().with_checkpointer(with(Keyring::new(2, &[2; 32]))).thread("copy");
    fails(copy.history().await, ErrorKind::Encrypted, &["altered"]);
}

async fn messages_that_wait_outlive_their_key(database: Database) {
    const NEWS: Topic<String> = Topic::new("news");
    let plain = database.open().await;
    let [old, both, new] =
        [Keyring::new(1, &[1; 32]), Keyring::new(2, &[2; 32]).with(1, &[1; 32]), Keyring::new(2, &[2; 32])]
            .map(|keys| plain.clone().with_encryption(keys));
    let reader = |storage: &Storage| {
        let graph = StateGraph::<Job>::new("reader").add_node("only", mark).add_edge(START, "only");
        let graph = graph.subscribe(&NEWS, |news| Job::update().note(news));
        graph.compile().unwrap().with_checkpointer(storage.clone())
    };
    Worker::new().graph(&reader(&old)).start().await.unwrap().shutdown().await;
    let started = old.publish(&NEWS, "published".into()).await.unwrap().started;
    let thread = long(1).on(old);
    thread.invoke(Job::update()).await.paused();
    thread.signal(&GO, "signalled".into()).await.unwrap();

    both.reencrypt().await.unwrap();
    assert_eq!(finish(&long(1).on(new.clone())).await.log, ["signalled"]);
    let worker = Worker::new().graph(&reader(&new)).start().await.unwrap();
    let read = reader(&new).thread(&started[0]);
    eventually(async || read.status().await.ok() == Some(Status::Done)).await;
    assert_eq!(read.state().await.unwrap().values.note, "published");
    worker.shutdown().await;
}

#[tokio::test]
async fn a_rotation_is_unfinished_while_a_crashed_run_has_a_message_under_the_old_key() {
    let (store, old) = (Memory::new(), Keyring::new(1, &[1; 32]));
    let dying = Storage::from(Probe::new(store.clone(), Fault::DiesAfterAppends(1))).with_encryption(old.clone());
    chain(&["a", "b"]).on(dying).invoke(Job::update()).await.unwrap_err();
    let storage = Storage::from(store).with_encryption(old.clone());
    storage.thread("t").signal(&GO, "late".into()).await.unwrap();

    let storage = storage.with_encryption(old.with(2, &[2; 32]));
    fails(storage.reencrypt().await, ErrorKind::Encrypted, &["key 1", "waits for its run"]);
    until_due(&storage).await;
    chain(&["a", "b"]).on(storage.clone()).recover().await.done();
    storage.reencrypt().await.unwrap();
}
