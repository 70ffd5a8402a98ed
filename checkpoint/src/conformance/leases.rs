//! Claims, leases and fencing.

use std::time::Duration;

use throughline_core::storage::{Renewal, StoreError};

use super::{CRASH, DONE, HOLD, Stores, Writer, assert_refused, together};

pub(super) async fn run(stores: &Stores) {
    a_held_thread_refuses_rivals_until_released(stores).await;
    a_superseded_owner_is_fenced_out(stores).await;
    a_lease_expires_unless_renewed(stores).await;
    one_of_many_claimants_wins(stores).await;
}

async fn renew(writers: &[&Writer]) -> Vec<Renewal> {
    let leases: Vec<_> = writers.iter().map(|writer| (writer.thread.as_str().into(), writer.fence)).collect();
    writers[0].store.renew(&leases, Duration::from_secs(600)).await.expect("a renewal succeeds")
}

async fn a_held_thread_refuses_rivals_until_released(stores: &Stores) {
    let mut owner = stores.create("lease/held", HOLD).await;
    assert_refused(owner.rival(&stores.rival).write(b"rival", HOLD).await, "a live lease keeps rivals out");
    owner.write(b"last", DONE).await.unwrap();
    assert_eq!(renew(&[&owner]).await, [Renewal::Lost], "a late heartbeat does not take back a released thread");
    assert!(!stores.load("lease/held").await.held);
    owner.rival(&stores.rival).write(b"next", HOLD).await.expect("a released thread can be claimed");
}

async fn a_superseded_owner_is_fenced_out(stores: &Stores) {
    let mut old = stores.create("lease/fenced", CRASH).await;
    let mut new = old.rival(&stores.rival);
    new.write(b"claim", HOLD).await.expect("an expired lease can be taken");
    assert_refused(old.write(b"late", HOLD).await, "a superseded owner cannot write");
    assert_eq!(renew(&[&old, &new]).await, [Renewal::Lost, Renewal::Held { has_mail: false }]);
    assert_eq!(stores.load("lease/fenced").await.head, new.head);
}

async fn a_lease_expires_unless_renewed(stores: &Stores) {
    let brief = throughline_core::storage::Then::Hold(Duration::from_millis(30));
    let (kept, mut left) = (stores.create("lease/kept", brief).await, stores.create("lease/left", brief).await);
    assert_eq!(renew(&[&kept]).await, [Renewal::Held { has_mail: false }]);
    tokio::time::sleep(Duration::from_millis(60)).await;
    assert_eq!((stores.load("lease/kept").await.held, stores.is_due("lease/kept").await), (true, false));
    assert_eq!((stores.load("lease/left").await.held, stores.is_due("lease/left").await), (false, true));
    left.write(b"still mine", HOLD).await.expect("an owner whom nobody replaced can carry on");
}

async fn one_of_many_claimants_wins(stores: &Stores) {
    let mut seen = Writer::new(&stores.store, "lease/race");
    for round in 1..=10 {
        let claims = (0..16).map(|index| {
            let mut claimant = seen.rival(stores.nth(index));
            async move {
                match claimant.write(&[index as u8], DONE).await {
                    Err(StoreError::Refused) => None,
                    won => Some(won.map(|()| (index as u8, claimant)).expect("a claim wins or is refused")),
                }
            }
        });
        let mut winners: Vec<_> = together(claims).await.into_iter().flatten().collect();
        assert_eq!(winners.len(), 1, "one claim on a head wins, in round {round}");
        let (body, winner) = winners.remove(0);
        let loaded = stores.load("lease/race").await;
        assert_eq!((loaded.head, &loaded.entries[round - 1].body), (winner.head, &vec![body]));
        seen = winner;
    }
}
