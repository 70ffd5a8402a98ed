//! SIGKILL at every model and tool call of every pattern.

#[path = "../../nodes/tests/nodes/patterns_table.rs"]
mod table;

use std::time::Duration;

use throughline::prelude::*;

use self::table::{PATTERNS, Probe, assert_no_repeat, is_cut, run};
use crate::common::eventually;
use crate::stage::{Actor, Stage, complaint};

/// The recovery waits it out.
const LEASE: Duration = Duration::from_millis(100);

fn probe(actor: &Actor, id: &str, cut: Option<usize>) -> Arc<Probe> {
    let (actor, id) = (actor.clone(), id.to_owned());
    Probe::new(cut, move |line| actor.note(format_args!("{id} {line}")))
}

fn ledger(actor: &Actor, id: &str) -> Vec<String> {
    let prefix = format!("{id} ");
    actor.ledger().iter().filter_map(|line| line.strip_prefix(&prefix)).map(Into::into).collect()
}

/// Runs the thread `PATTERN/CUT` until it hangs.
pub(crate) async fn hang(actor: Actor, id: &str) -> Result<()> {
    let id = id.to_owned();
    // On one thread, no commit falls between a call's usage, which the test waits for, and its result.
    let play = move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (pattern, cut) = id.split_once('/').ok_or("no cut")?;
            let storage = actor.store().await?.storage().with_lease(LEASE);
            run(pattern, probe(&actor, &id, Some(cut.parse()?)), storage, &id).await.map(drop)
        })
    };
    tokio::task::spawn_blocking(play).await?
}

pub(crate) async fn sigkill_at_any_call_of_any_pattern_repeats_none(stage: Stage) {
    let (actor, storage) = (&stage.actor, stage.database.open().await);
    for (pattern, calls) in PATTERNS {
        let expected = run(pattern, Probe::new(None, drop), storage.clone(), pattern).await.unwrap();
        for id in (0..calls).map(|cut| format!("{pattern}/{cut}")) {
            let mut child = stage.spawn(&format!("pattern {id}"));
            eventually(async || is_cut(&ledger(actor, &id), &storage, &id).await).await;
            child.kill().await.unwrap();
            assert_eq!(complaint(child).await.unwrap(), "", "the process ends by the kill alone");

            assert_eq!(run(pattern, probe(actor, &id, None), storage.clone(), &id).await.unwrap(), expected, "{id}");
            assert_no_repeat(&ledger(actor, &id), calls, &id);
        }
    }
    print!("{} kills ", PATTERNS.iter().map(|(_, calls)| calls).sum::<usize>());
}
