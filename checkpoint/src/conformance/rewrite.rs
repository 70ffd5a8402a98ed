//! Changing old entries.

use throughline_core::storage::{Entry, Rewrite};

use super::{DONE, HOLD, Stores, Writer, assert_refused};

pub(super) async fn run(stores: &Stores) {
    a_prune_leaves_the_owner_undisturbed(stores).await;
    a_history_can_be_filled_in_behind_a_thread(stores).await;
}

fn entry(sequence: u64, body: &[u8]) -> Entry {
    Entry { sequence, body: body.into() }
}

async fn a_prune_leaves_the_owner_undisturbed(stores: &Stores) {
    let thread = "rewrite/prune";
    let mut owner = stores.create(thread, HOLD).await;
    owner.write(b"second", HOLD).await.unwrap();
    let third = owner.draft(b"third", HOLD);
    owner.send(third.clone()).await.unwrap();

    let prune = Rewrite { expect: vec![entry(3, b"third")], put: vec![(entry(3, b"whole"), true)], drop_before: 3 };
    let mistaken = Rewrite { expect: vec![entry(3, b"other")], ..prune.clone() };
    assert_refused(stores.rival.rewrite(thread, &mistaken).await, "a rewrite checks the bytes that it expects");
    assert_refused(stores.rival.rewrite("rewrite/absent", &prune).await, "a rewrite needs its thread");
    assert_eq!(stores.load(thread).await.entries.len(), 3);
    for _ in 0..2 {
        stores.rival.rewrite(thread, &prune).await.expect("a rewrite can be repeated");
    }

    stores.store.append(&third).await.expect("a rewritten entry keeps its writer");
    owner.write(b"fourth", HOLD).await.expect("the owner carries on");
    assert_eq!(stores.load(thread).await.entries, [entry(3, b"whole"), entry(4, b"fourth")]);
    assert_eq!(stores.rival.load(thread, Some(2)).await.unwrap().unwrap().entries, []);
}

async fn a_history_can_be_filled_in_behind_a_thread(stores: &Stores) {
    let thread = "rewrite/history";
    let mut creator = Writer::new(&stores.store, thread);
    creator.head.sequence = 2;
    creator.write(b"third", DONE).await.expect("a thread can start at any sequence");
    let put = vec![(entry(1, b"first"), true), (entry(2, b"second"), false)];
    stores.rival.rewrite(thread, &Rewrite { expect: vec![entry(3, b"third")], put, drop_before: 0 }).await.unwrap();

    let loaded = stores.load(thread).await;
    assert_eq!((loaded.head, loaded.entries), (creator.head, vec![entry(3, b"third")]));
    let earlier = stores.rival.load(thread, Some(2)).await.unwrap().unwrap().entries;
    assert_eq!(earlier, [entry(1, b"first"), entry(2, b"second")]);
}
