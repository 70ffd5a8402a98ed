//! Finding threads. These checks come first, while the store holds nothing else.

use std::cmp::Reverse;
use std::time::Duration;

use serde_json::json;
use throughline_core::storage::{Append, Then};
use throughline_core::{Metadata, Query, Status, Timestamp};

use super::{CRASH, DONE, HOLD, Stores, Writer};

pub(super) async fn run(stores: &Stores) {
    threads_are_listed_by_status_in_byte_order(stores).await;
    threads_are_counted_by_status(stores).await;
    metadata_is_matched_literally(stores).await;
    the_last_written_come_first(stores).await;
}

async fn threads_are_listed_by_status_in_byte_order(stores: &Stores) {
    let paused = |offset: i64| {
        let wake_at = Some(Timestamp::from_millis(Timestamp::now().as_millis() + offset));
        Then::Release { status: Status::Paused, wake_at }
    };
    for (thread, then) in [("é", DONE), ("a", HOLD), ("B", CRASH), ("b", paused(-600_000)), ("_", paused(600_000))] {
        stores.create(thread, then).await;
    }
    assert_eq!(stores.ids(Query::new()).await, ["B", "_", "a", "b", "é"]);
    assert_eq!(stores.ids(Query::new().after("_").limit(2)).await, ["a", "b"]);
    assert_eq!(stores.ids(Query::new().due()).await, ["B", "b"]);
    assert_eq!(stores.ids(Query::new().graph("graph").status(Status::Paused)).await, ["_", "b"]);
    let mut waking = Query::new();
    waking.waking = true;
    assert_eq!(stores.ids(waking).await, ["_", "b"]);
    assert_eq!(stores.ids(Query::new().graph("other")).await, [""; 0]);
    for (status, thread) in [(Status::Running, "a"), (Status::Crashed, "B"), (Status::Done, "é")] {
        let listed = stores.store.list(&Query::new().status(status)).await.unwrap();
        assert!(listed.iter().map(|info| (info.id.as_str(), info.status)).eq([(thread, status)]), "{listed:?}");
        let age = Timestamp::now().as_millis() - listed[0].created_at.as_millis();
        assert!(age.abs() < 600_000 && listed[0].updated_at >= listed[0].created_at, "times are Unix milliseconds");
    }
}

async fn threads_are_counted_by_status(stores: &Stores) {
    use Status::{Crashed, Done, Paused, Running};
    for (query, expected) in [
        (Query::new().limit(1), vec![(Running, 1), (Crashed, 1), (Paused, 2), (Done, 1)]),
        (Query::new().graph("graph").status(Paused), vec![(Paused, 2)]),
        (Query::new().status(Crashed), vec![(Crashed, 1)]),
        (Query::new().due(), vec![(Crashed, 1), (Paused, 1)]),
        (Query::new().graph("other"), vec![]),
    ] {
        assert_eq!(stores.store.count(&query).await.unwrap(), expected.into_iter().collect(), "{query:?}");
    }
}

async fn the_last_written_come_first(stores: &Stores) {
    let mut writer = Writer::new(&stores.store, "m");
    writer.write(b"x", DONE).await.unwrap();
    stores.create("n", DONE).await;
    // Only a later millisecond puts it ahead of every other id.
    tokio::time::sleep(Duration::from_millis(5)).await;
    writer.write(b"again", DONE).await.unwrap();

    let mut expected = stores.store.list(&Query::new()).await.unwrap();
    expected.sort_by_key(|info| Reverse(info.updated_at));
    assert_eq!(expected[0].id, "m", "each append sets `updated_at`");
    let (mut query, mut listed) = (Query::new().newest_first().limit(3), Vec::new());
    while let page = stores.store.list(&query).await.unwrap()
        && let Some(last) = page.last()
    {
        query = query.older_than(last.updated_at, &last.id);
        listed.extend(page);
        assert!(listed.len() <= expected.len(), "no thread is listed twice");
    }
    assert_eq!(listed, expected);
    let tied = Query::new().older_than(expected[0].updated_at, "l").status(Status::Done).limit(1);
    assert_eq!(stores.ids(tied).await, ["m"], "ids break a tie");
}

async fn metadata_is_matched_literally(stores: &Stores) {
    let (key, value) = ("a.\"b\"'%_\\", json!("nul \0 🦀\n\"n\":1\n"));
    let metadata =
        Metadata::from([(key.into(), value.clone()), ("n".into(), json!(10)), ("o".into(), json!({"x": 1, "y": 2}))]);
    let mut writer = Writer::new(&stores.store, "tagged");
    writer.send(Append { metadata: Some(metadata.clone()), ..writer.draft(b"x", HOLD) }).await.unwrap();
    writer.write(b"keeps the metadata", DONE).await.unwrap();

    let exact = Query::new().metadata(key, value).metadata("n", 10).metadata("o", json!({"y": 2, "x": 1}));
    let found = stores.rival.list(&exact).await.unwrap();
    assert!(found.iter().map(|info| &info.metadata).eq([&metadata]), "metadata reads back exactly: {found:?}");
    for (key, value) in [("n", json!(1)), ("n", json!("10")), ("%", json!(10)), ("N", json!(10)), ("x", json!(1))] {
        assert_eq!(stores.ids(Query::new().metadata(key, value)).await, [""; 0], "only `{key}` itself matches");
    }
    writer.send(Append { metadata: Some(Metadata::new()), ..writer.draft(b"x", DONE) }).await.unwrap();
    assert_eq!(stores.ids(exact).await, [""; 0], "new metadata replaces the old");
}
