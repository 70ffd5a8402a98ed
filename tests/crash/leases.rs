//! Owners that are frozen, and owners that are merely slow.

use std::time::{Duration, Instant};

use sqlx::{ConnectOptions, Executor};
use throughline::prelude::*;
use tokio::process::{Child, Command};

use crate::common::{Database, eventually};
use crate::stage::{Actor, Stage, Work, complaint};

const LEASE: Duration = Duration::from_millis(500);
/// For owners that are to keep theirs. A renewal is a commit, which a busy disk can hold up for longer than `LEASE`.
const LONG_LEASE: Duration = Duration::from_secs(2);

/// `first` waits for a line in the ledger, without yielding if `how` is `blocking`.
fn graph(actor: &Actor, how: &str) -> StateGraph<Work, (Actor, String)> {
    let node = async |_: Arc<Work>, ctx: Ctx, deps: Arc<(Actor, String)>| {
        let (actor, how) = &*deps;
        actor.note(format_args!("{how} {}", ctx.node()));
        while how != "successor" && !actor.has_noted(&format!("go {how}")) {
            match how.as_str() {
                "blocking" => std::thread::sleep(Duration::from_millis(5)),
                _ => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
        Ok(Work::update().push_done(how))
    };
    let graph = StateGraph::new("leases")
        .with_deps((actor.clone(), how.to_owned()))
        .add_node("first", node)
        .add_node("second", node);
    graph.add_sequence([START, "first", "second"])
}

pub(crate) async fn own(actor: Actor, how: &str) -> Result<()> {
    let lease = if matches!(how, "waiting" | "blocking") { LONG_LEASE } else { LEASE };
    let storage = actor.store().await?.storage().with_lease(lease);
    let durability = if how == "lax" { Durability::AtExit } else { Durability::EachStep };
    graph(&actor, how)
        .compile()?
        .with_checkpointer(storage)
        .thread(how)
        .invoke(Work::update())
        .durability(durability)
        .await?;
    Ok(())
}

async fn send(signal: &str, child: &Child) {
    let line = format!("kill -{signal} {}", child.id().unwrap());
    assert!(Command::new("sh").args(["-c", &line]).status().await.unwrap().success());
}

/// A process that is frozen inside a SQLite commit keeps the file's lock, so this tries until it catches one outside.
async fn freeze(child: &Child, database: &Database) {
    loop {
        send("STOP", child).await;
        let Database::Sqlite(_) = database else { return };
        let options = sqlx::sqlite::SqliteConnectOptions::new().filename(database.location()).busy_timeout(LEASE);
        if options.connect().await.unwrap().execute("BEGIN IMMEDIATE; ROLLBACK").await.is_ok() {
            return;
        }
        send("CONT", child).await;
    }
}

pub(crate) async fn a_frozen_owner_writes_and_starts_nothing(stage: Stage) {
    let successor = graph(&stage.actor, "successor").compile().unwrap().with_checkpointer(stage.database.open().await);
    for how in ["strict", "lax"] {
        let (child, thread) = (stage.spawn(&format!("owner {how}")), successor.thread(how));
        stage.actor.wait_for(&format!("{how} first")).await;
        freeze(&child, &stage.database).await;
        eventually(async || thread.status().await.unwrap() == Status::Crashed).await;
        thread.recover().await.unwrap();
        let log = thread.export().await.unwrap();

        stage.actor.note(format_args!("go {how}"));
        send("CONT", &child).await;
        assert!(complaint(child).await.unwrap().starts_with("LeaseLost"));
        assert!(!stage.actor.has_noted(&format!("{how} second")) && thread.export().await.unwrap() == log);
        assert_eq!(thread.state().await.unwrap().values.done, ["successor"; 2]);
    }
}

pub(crate) async fn a_node_that_outlasts_ten_leases_keeps_its_lease(stage: Stage) {
    let rival = graph(&stage.actor, "successor").compile().unwrap().with_checkpointer(stage.database.open().await);
    let owners = ["waiting", "blocking"].map(|how| (how, stage.spawn(&format!("owner {how}"))));
    for (how, _) in &owners {
        stage.actor.wait_for(&format!("{how} first")).await;
    }
    let began = Instant::now();
    while began.elapsed() < 10 * LONG_LEASE {
        for (how, _) in &owners {
            assert_eq!(rival.thread(*how).recover().await.unwrap_err().kind(), ErrorKind::Busy);
        }
        tokio::time::sleep(LEASE / 5).await;
    }
    for (how, child) in owners {
        stage.actor.note(format_args!("go {how}"));
        assert_eq!(complaint(child).await, None);
        assert_eq!(rival.thread(how).state().await.unwrap().values.done, [how; 2]);
    }
}
