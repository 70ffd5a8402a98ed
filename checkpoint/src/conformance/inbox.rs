//! Posting and consuming.

use std::time::Duration;

use throughline_core::storage::{Append, Posted, Renewal};

use super::{DONE, HOLD, Stores, assert_refused, together};

pub(super) async fn run(stores: &Stores) {
    mail_keeps_a_thread_due_until_consumed(stores).await;
    a_key_is_posted_once(stores).await;
    a_post_that_races_a_release_wakes_the_thread(stores).await;
}

async fn mail_keeps_a_thread_due_until_consumed(stores: &Stores) {
    let thread = "inbox/due";
    assert_eq!(stores.rival.post(thread, None, b"early").await.unwrap(), Posted::UnknownThread);
    let mut owner = stores.create(thread, HOLD).await;
    for (key, body) in [(None, b"a\0"), (Some("key"), b"b\0"), (None, b"c\0")] {
        assert_eq!(stores.rival.post(thread, key, body).await.unwrap(), Posted::Accepted);
    }
    let renewed = stores.store.renew(&[(thread.into(), owner.fence)], Duration::from_secs(600)).await.unwrap();
    assert_eq!(renewed, [Renewal::Held { has_mail: true }]);
    assert!(!stores.is_due(thread).await, "a held thread is not due");
    let letters = stores.store.inbox(thread).await.unwrap();
    assert!(letters.iter().map(|letter| &letter.body).eq([b"a\0", b"b\0", b"c\0"]), "letters come in order");

    let mut rival = owner.rival(&stores.rival);
    let theft = Append { consume: Some(letters[2].id), ..rival.draft(b"x", HOLD) };
    assert_refused(rival.send(theft).await, "a refused append consumes nothing");
    owner.send(Append { consume: Some(letters[1].id), ..owner.draft(b"x", DONE) }).await.unwrap();
    assert_eq!(stores.store.inbox(thread).await.unwrap(), letters[2..]);
    assert!(stores.is_due(thread).await && stores.load(thread).await.has_mail, "a release leaves unread mail due");

    owner.send(Append { consume: Some(letters[2].id), ..owner.draft(b"x", DONE) }).await.unwrap();
    assert!(!stores.is_due(thread).await && !stores.load(thread).await.has_mail);
    assert_eq!(stores.rival.post(thread, Some("key"), b"again").await.unwrap(), Posted::Duplicate);
    assert!(!stores.is_due(thread).await, "a duplicate wakes nobody");
    stores.rival.post(thread, None, b"d").await.unwrap();
    assert!(stores.load(thread).await.has_mail, "each letter is counted once");
    assert!(stores.store.inbox(thread).await.unwrap()[0].id > letters[2].id, "no id recurs");
}

async fn a_key_is_posted_once(stores: &Stores) {
    for thread in ["inbox/key/1", "inbox/key/2"] {
        stores.create(thread, DONE).await;
        let posts = (0..8).map(|index| {
            let store = stores.nth(index).clone();
            async move { store.post(thread, Some("same"), b"x").await.unwrap() }
        });
        assert_eq!(together(posts).await.iter().filter(|&&posted| posted == Posted::Accepted).count(), 1);
        assert_eq!(stores.store.inbox(thread).await.unwrap().len(), 1);
    }
}

async fn a_post_that_races_a_release_wakes_the_thread(stores: &Stores) {
    for round in 0..30 {
        let thread = format!("inbox/race/{round}");
        let mut owner = stores.create(&thread, HOLD).await;
        stores.rival.post(&thread, None, b"seen").await.unwrap();
        let consume = Some(stores.store.inbox(&thread).await.unwrap()[0].id);
        let release = tokio::spawn(async move { owner.send(Append { consume, ..owner.draft(b"x", DONE) }).await });
        stores.rival.post(&thread, None, b"unseen").await.unwrap();
        release.await.unwrap().unwrap();
        assert!(stores.is_due(&thread).await, "the unseen letter wakes the thread, in round {round}");
    }
}
