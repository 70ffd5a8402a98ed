//! Real processes that are killed, frozen and restarted, and databases written by earlier builds.
//!
//! This binary starts copies of itself, which play the role that `CRASH_ROLE` names. `CRASH_ROUNDS` sets how many are
//! killed on each database.

#[path = "../common/mod.rs"]
mod common;
mod fixtures;
mod kills;
mod leases;
mod outages;
#[cfg(feature = "nodes")]
mod patterns;
mod stage;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use self::common::Database;
use self::stage::Stage;

fn main() -> ExitCode {
    if let Ok(role) = std::env::var("CRASH_ROLE") {
        return play(&role);
    }
    let mut trials = Vec::new();
    macro_rules! on {
        ($stores:tt: $($test:path),+) => {$(on!(@each $stores $test);)+};
        (@each [$($store:literal),+] $test:path) => {$(trials.push(trial(stringify!($test), $store, $test));)+};
    }
    on!(["sqlite", "postgres"]:
        kills::sigkill_loses_nothing_and_repeats_nothing,
        kills::a_thread_that_keeps_killing_its_worker_is_parked,
        leases::a_frozen_owner_writes_and_starts_nothing,
        leases::a_node_that_outlasts_ten_leases_keeps_its_lease,
        outages::eight_processes_share_one_new_database,
        fixtures::every_stored_format_opens_and_resumes
    );
    #[cfg(feature = "nodes")]
    on!(["sqlite"]: patterns::sigkill_at_any_call_of_any_pattern_repeats_none);
    on!(["postgres"]: outages::runs_carry_on_through_a_restart);
    // One at a time, since one of them restarts the server.
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit_code()
}

fn trial(name: &str, store: &'static str, test: impl AsyncFn(Stage) + Send + 'static) -> Trial {
    let run = move || {
        tokio::runtime::Runtime::new()?.block_on(async {
            test(Stage::new(if store == "sqlite" { Database::sqlite() } else { Database::postgres().await })).await;
        });
        Ok(())
    };
    Trial::test(format!("{name}::{store}"), run).with_ignored_flag(store == "postgres")
}

#[tokio::main(worker_threads = 2)]
async fn play(role: &str) -> ExitCode {
    let actor = stage::Actor::from_env();
    let played = match role.split_once(' ').unwrap_or((role, "")) {
        ("payer", until) => kills::pay(actor, until.is_empty()).await,
        ("worker", _) => kills::work(actor).await,
        ("owner", how) => leases::own(actor, how).await,
        ("sharer", name) => outages::share(actor, name).await,
        #[cfg(feature = "nodes")]
        ("pattern", id) => patterns::hang(actor, id).await,
        ("fixture", _) => fixtures::write(actor).await,
        _ => Err("no such role".into()),
    };
    played.map_or_else(
        |error| {
            eprintln!("{error:?}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
