//! The keyed table.

use throughline_core::storage::RowWrite::{self, Insert, Put, Remove, Swap};
use throughline_core::storage::{Append, StoreError};

use super::{DONE, Store, Stores, Writer, assert_refused, together};

pub(super) async fn run(stores: &Stores) {
    rows_are_found_by_key_and_in_byte_order(stores).await;
    a_batch_is_made_whole_or_not_at_all(stores).await;
    one_of_many_conditional_writes_wins(stores).await;
    a_shape_is_stored_with_its_append(stores).await;
}

async fn write<const N: usize>(store: &Store, space: &str, writes: [(&str, RowWrite); N]) -> Result<(), StoreError> {
    store.write(space, &writes.map(|(key, write)| (key.to_owned(), write))).await
}

fn pair(key: &str, value: &[u8]) -> (String, Vec<u8>) {
    (key.to_owned(), value.to_vec())
}

async fn rows_are_found_by_key_and_in_byte_order(Stores { store, rival }: &Stores) {
    let odd = "é%\"\\\u{1}🦀";
    write(store, "one", [("B", Put(vec![])), ("a", Put(b"old".into())), (odd, Put(vec![0]))]).await.unwrap();
    write(store, "one2", [("a", Put(b"other".into()))]).await.unwrap();
    write(rival, "one", [("a", Put(b"new".into()))]).await.unwrap();
    let all = [pair("B", b""), pair("a", b"new"), pair(odd, b"\0")];
    assert_eq!(rival.scan("one", "", None, 10).await.unwrap(), all);
    assert_eq!(rival.scan("one", "a", None, 1).await.unwrap(), all[1..2], "a scan starts at its first key");
    assert_eq!(rival.scan("one", "B", Some(odd), 10).await.unwrap(), all[..2], "a scan stops short of its last");

    let mut found = rival.get("one", &[odd, "missing", "b", "B"]).await.unwrap();
    found.sort();
    assert_eq!(found, [pair("B", b""), pair(odd, b"\0")]);
    assert_eq!(rival.get("one", &[]).await.unwrap(), []);

    assert_eq!(rival.next_space("").await.unwrap().as_deref(), Some("one"));
    assert_eq!(rival.next_space("one").await.unwrap().as_deref(), Some("one2"));
    for _ in 0..2 {
        write(store, "one2", [("a", Remove)]).await.expect("a removal can be repeated");
    }
    assert_eq!(rival.next_space("one").await.unwrap(), None, "a space with no rows is not listed");
    assert_eq!(rival.scan("one", "", None, 10).await.unwrap(), all);
}

async fn a_batch_is_made_whole_or_not_at_all(Stores { store, rival }: &Stores) {
    let swap = |old: u8, new: Option<u8>| Swap { old: vec![old], new: new.map(|new| vec![new]) };
    write(store, "batch", [("b", Insert(vec![1])), ("c", Insert(vec![1]))]).await.unwrap();
    for (key, failing) in [("c", Insert(vec![2])), ("c", swap(9, Some(2))), ("c", swap(9, None)), ("d", swap(1, None))]
    {
        assert_refused(write(rival, "batch", [(key, failing.clone())]).await, "a failed condition refuses a write");
        let batch = [("a", Put(vec![2])), ("b", Remove), (key, failing)];
        assert_refused(write(rival, "batch", batch).await, "a failed condition refuses its batch");
        assert_eq!(store.scan("batch", "", None, 10).await.unwrap(), [pair("b", &[1]), pair("c", &[1])]);
    }
    write(rival, "batch", [("a", Remove), ("b", swap(1, None)), ("c", swap(1, Some(2)))]).await.unwrap();
    assert_eq!(store.scan("batch", "", None, 10).await.unwrap(), [pair("c", &[2])]);
}

async fn one_of_many_conditional_writes_wins(stores: &Stores) {
    let mut old: Option<Vec<u8>> = None;
    for round in 0..3 {
        let racers = (0..8).map(|racer| {
            let (store, new) = (stores.nth(racer.into()).clone(), vec![round, racer]);
            let claim = old.clone().map_or(Insert(new.clone()), |old| Swap { old, new: Some(new.clone()) });
            async move { write(&store, "race", [("a", claim), ("b", Put(new.clone()))]).await.map(|()| new) }
        });
        let (mut won, lost): (Vec<_>, Vec<_>) = together(racers).await.into_iter().partition(Result::is_ok);
        assert_eq!(won.len(), 1, "exactly one racer wins");
        lost.into_iter().for_each(|result| assert_refused(result, "the others are refused"));
        let winner = won.remove(0).unwrap();
        assert_eq!(stores.store.scan("race", "", None, 10).await.unwrap(), [pair("a", &winner), pair("b", &winner)]);
        old = Some(winner);
    }
}

async fn a_shape_is_stored_with_its_append(stores: &Stores) {
    let carry = async |mut writer: Writer, shape: &[u8]| {
        let append = Append { graph: "drawn".into(), shape: Some(shape.into()), ..writer.draft(b"x", DONE) };
        writer.send(append).await
    };
    let stored = async || stores.rival.get(Append::SHAPES, &["drawn"]).await.unwrap();
    let first = |n: usize| carry(Writer::new(&stores.store, &format!("shape/{n}")), b"first");
    assert!(futures_util::future::join_all((0..8).map(first)).await.iter().all(Result::is_ok));
    assert_eq!(stored().await, [pair("drawn", b"first")]);
    assert_refused(carry(Writer::new(&stores.store, "shape/0"), b"refused").await, "a thread is created once");
    assert_eq!(stored().await, [pair("drawn", b"first")], "a refused append stores no shape");
    carry(stores.create("shape/later", DONE).await, b"second").await.unwrap();
    stores.create("shape/none", DONE).await;
    assert_eq!(stored().await, [pair("drawn", b"second")]);
}
