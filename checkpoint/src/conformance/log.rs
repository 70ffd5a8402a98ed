//! Appending, loading and deleting.

use throughline_core::storage::{Append, Entry, Fence, Head};

use super::{DONE, HOLD, Stores, Writer, assert_refused, together};

pub(super) async fn run(stores: &Stores) {
    entries_read_back_exactly(stores).await;
    a_load_starts_at_a_snapshot(stores).await;
    a_load_goes_on_from_an_entry(stores).await;
    several_threads_load_as_each_would(stores).await;
    loads_at_once_each_get_their_own(stores).await;
    an_append_must_follow_the_head(stores).await;
    a_repeated_append_changes_nothing(stores).await;
    a_deleted_thread_leaves_nothing(stores).await;
    a_conflict_spares_its_neighbours(stores).await;
    a_load_is_consistent_under_writes(stores).await;
}

async fn entries_read_back_exactly(stores: &Stores) {
    let thread = "log/'\"%_\\ é 🦀";
    assert!(stores.store.load(thread, None).await.unwrap().is_none(), "an unknown thread loads as nothing");
    let bodies = [(0..=255).collect(), vec![0], vec![7; 3 << 20]];
    let mut writer = Writer::new(&stores.store, thread);
    for body in &bodies {
        writer.write(body, HOLD).await.unwrap();
    }
    let loaded = stores.load(thread).await;
    let expected: Vec<_> = (1..).zip(bodies).map(|(sequence, body)| Entry { sequence, body }).collect();
    assert!(loaded.entries == expected, "entries read back byte for byte");
    assert_eq!((loaded.head, loaded.held, loaded.has_mail), (writer.head, true, false));
}

async fn a_load_starts_at_a_snapshot(stores: &Stores) {
    let mut writer = stores.create("log/snapshots", HOLD).await;
    for sequence in 2..=7 {
        writer.send(Append { snapshot: sequence % 3 == 0, ..writer.draft(b"x", HOLD) }).await.unwrap();
    }
    for (until, expected) in
        [(None, 6..8), (Some(6), 6..7), (Some(5), 3..6), (Some(2), 1..3), (Some(u64::MAX), 6..8), (Some(0), 0..0)]
    {
        let loaded = stores.rival.load("log/snapshots", until).await.unwrap().unwrap();
        let sequences: Vec<_> = loaded.entries.iter().map(|entry| entry.sequence).collect();
        assert_eq!((sequences, loaded.head), (expected.collect(), writer.head), "loading until {until:?}");
    }
}

async fn a_load_goes_on_from_an_entry(stores: &Stores) {
    let mut writer = stores.create("log/after", DONE).await;
    let first = writer.head;
    writer = writer.rival(&stores.store);
    for sequence in 2..=5 {
        writer.send(Append { snapshot: sequence == 4, ..writer.draft(b"x", HOLD) }).await.unwrap();
    }
    let anyones = Head { sequence: 2, fence: Fence::default() };
    for (seen, until, expected) in
        [(first, u64::MAX, 2..6), (first, 3, 2..4), (anyones, 4, 3..5), (writer.head, 9, 0..0)]
    {
        let loaded = stores.rival.load_after("log/after", seen, until).await.unwrap().unwrap();
        let sequences: Vec<_> = loaded.entries.iter().map(|entry| entry.sequence).collect();
        assert_eq!((sequences, loaded.head, loaded.held), (expected.collect(), writer.head, true), "after {seen:?}");
    }
    let (anothers, unwritten) = (Head { sequence: 2, ..first }, Head { sequence: 6, ..writer.head });
    for (thread, seen) in [("log/after", anothers), ("log/after", unwritten), ("log/absent", anyones)] {
        let loaded = stores.rival.load_after(thread, seen, 9).await.unwrap();
        assert!(loaded.is_none(), "nothing follows an entry that is not in the log");
    }
}

async fn several_threads_load_as_each_would(stores: &Stores) {
    let threads = ["log/snapshots", "log/after", "log/large", "log/absent"].map(String::from);
    stores.create("log/large", HOLD).await.write(&vec![7; 1 << 20], DONE).await.unwrap();
    for (thread, loaded) in stores.store.load_some(&threads).await.unwrap() {
        let alone = stores.load(&thread).await;
        assert!(threads.contains(&thread) && loaded.entries == alone.entries, "{thread} has the same entries");
        assert_eq!((loaded.head, loaded.held, loaded.has_mail), (alone.head, alone.held, alone.has_mail));
    }
}

async fn loads_at_once_each_get_their_own(stores: &Stores) {
    let mut long = stores.create("log/long", HOLD).await;
    for step in 0..70 {
        long.write(&[step], HOLD).await.unwrap();
    }
    let threads = ["log/after", "log/large", "log/long", "log/absent", "log/snapshots", "log/'\"%_\\ é 🦀"].repeat(15);
    let read = async |thread: &&str| {
        let loaded = stores.store.load(thread, None).await.unwrap();
        loaded.map(|loaded| (loaded.head, loaded.held, loaded.has_mail, loaded.entries))
    };
    for (thread, loaded) in threads.iter().zip(futures_util::future::join_all(threads.iter().map(read)).await) {
        assert!(loaded == read(thread).await, "{thread} loads among others as it does alone");
    }
}

async fn an_append_must_follow_the_head(stores: &Stores) {
    let mut writer = stores.create("log/head", DONE).await;
    let mut late = writer.rival(&stores.rival);
    writer.write(b"second", DONE).await.unwrap();
    assert_refused(late.write(b"late", HOLD).await, "an append on an old head is refused");
    assert_refused(Writer::new(&stores.rival, "log/head").write(b"again", HOLD).await, "a thread is created once");
    writer.head.sequence += 1;
    assert_refused(writer.write(b"gap", HOLD).await, "an append leaves no gap");
    writer.thread = "log/absent".into();
    assert_refused(writer.write(b"orphan", HOLD).await, "only a first entry creates a thread");
    assert_eq!(stores.load("log/head").await.entries.len(), 2);
}

async fn a_repeated_append_changes_nothing(stores: &Stores) {
    let mut writer = Writer::new(&stores.store, "log/repeat");
    let first = writer.draft(b"first", HOLD);
    writer.send(first.clone()).await.unwrap();
    let release = writer.draft(b"second", DONE);
    writer.send(release.clone()).await.unwrap();
    let mut next = writer.rival(&stores.rival);
    next.write(b"third", HOLD).await.unwrap();
    for append in [first, release] {
        stores.store.append(&append).await.expect("an append whose reply was lost can be repeated");
    }
    let loaded = stores.load("log/repeat").await;
    assert_eq!((loaded.head, loaded.held, loaded.entries.len()), (next.head, true, 3));
}

async fn a_deleted_thread_leaves_nothing(stores: &Stores) {
    let mut writer = stores.create("log/delete", HOLD).await;
    stores.store.post("log/delete", Some("key"), b"mail").await.unwrap();
    assert_refused(stores.rival.delete("log/delete", None).await, "a held thread cannot be deleted");
    let mut stale = writer.rival(&stores.rival);
    writer.write(b"second", DONE).await.unwrap();
    assert_refused(stores.rival.delete("log/delete", Some(writer.head)).await, "a thread with mail is not idle");
    assert!(stores.rival.delete("log/delete", None).await.unwrap());
    assert!(!stores.rival.delete("log/delete", None).await.unwrap());

    let remade = stores.create("log/delete", DONE).await;
    assert_refused(stores.rival.delete("log/delete", Some(stale.head)).await, "a delete at another head is refused");
    assert_refused(stale.write(b"stale", HOLD).await, "a head from before a delete does not fit the new thread");
    let loaded = stores.load("log/delete").await;
    assert_eq!((loaded.entries.len(), loaded.has_mail), (1, false));
    assert_eq!(stores.store.inbox("log/delete").await.unwrap(), []);
    assert!(stores.rival.delete("log/delete", Some(remade.head)).await.unwrap());
}

async fn a_conflict_spares_its_neighbours(stores: &Stores) {
    const STEPS: u8 = 5;
    let writers = (0..100).map(|index| {
        let mut writer = Writer::new(stores.nth(index), &format!("log/many/{index}"));
        async move {
            for step in 0..STEPS {
                writer.write(&[index as u8, step], HOLD).await.expect("a neighbour's conflict does not fail an append");
                if index % 7 == 0 {
                    assert_refused(
                        writer.rival(&writer.store).write(b"rival", HOLD).await,
                        "a held thread refuses rivals",
                    );
                }
            }
        }
    });
    together(writers).await;
    for index in 0..100 {
        let bodies = stores.load(&format!("log/many/{index}")).await.entries.into_iter().map(|entry| entry.body);
        assert!(bodies.eq((0..STEPS).map(|step| vec![index, step])), "thread {index} holds its own entries in order");
    }
}

async fn a_load_is_consistent_under_writes(stores: &Stores) {
    let mut writer = stores.create("log/moving", HOLD).await;
    let writing = tokio::spawn(async move {
        for step in 0..100 {
            writer.send(Append { snapshot: step % 10 == 0, ..writer.draft(b"x", HOLD) }).await.unwrap();
        }
    });
    while !writing.is_finished() {
        let loaded = stores.load("log/moving").await;
        let sequences = loaded.entries.iter().map(|entry| entry.sequence);
        assert!(sequences.eq(loaded.entries[0].sequence..=loaded.head.sequence), "a load runs unbroken to its head");
        tokio::task::yield_now().await;
    }
    writing.await.unwrap();
}
