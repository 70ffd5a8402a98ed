//! Fleets on a real Temporal and a real Postgres. Run it under `scripts/with-postgres scripts/with-temporal`.
//!
//! This binary starts copies of itself, which play the role that `FLEET_ROLE` names.

mod deaths;
mod kills;
mod placed;
mod sameness;
mod stage;
mod threads;
mod tools;

#[path = "../../../tests/parity"]
mod parity {
    pub(crate) mod build;
    pub(crate) mod case;
    pub(crate) mod replay;
}

use std::process::ExitCode;
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use throughline::Result;

use self::stage::Stage;

fn main() -> ExitCode {
    if let Ok(role) = std::env::var("FLEET_ROLE") {
        play(&role).expect("a worker process starts");
    }
    macro_rules! trials {
        ($($test:path),+ $(,)?) => { vec![$(trial(stringify!($test), $test)),+] };
    }
    let trials = trials![
        sameness::the_assistants_five_flows_go_as_in_one_process,
        sameness::parity_cases_go_as_in_one_process,
        threads::sleeps_and_deadlines_are_the_workflows_timers,
        threads::what_only_the_store_was_told_reaches_a_workflow,
        threads::a_cancel_stops_the_run_from_either_side,
        threads::calls_on_a_worker_queue_and_repeat_as_any_do,
        threads::a_long_thread_continues_as_new,
        threads::a_shutdown_hands_runs_over,
        threads::stores_and_odd_names_share_a_namespace,
        threads::bad_settings_are_refused_at_the_start,
        threads::a_front_end_runs_no_node,
        threads::a_full_worker_leaves_its_other_graphs_threads_to_others,
        tools::the_command_and_the_inspector_work_unchanged,
        placed::a_fan_out_spreads_and_only_ids_pass_through_temporal,
        placed::steps_questions_sleeps_and_gates_work_as_in_place,
        placed::retries_and_handlers_see_the_errors_own_type,
        placed::budgets_hold_across_processes,
        placed::tokens_reach_the_owner_and_a_cancel_reaches_the_runner,
        placed::what_only_an_owner_can_do_is_refused,
        placed::a_task_waits_for_a_worker_with_its_version,
        placed::a_subgraph_is_declined_by_a_worker_with_another_version,
        placed::a_subgraphs_handler_gets_its_placed_nodes_error,
        placed::a_routed_deadline_or_cancel_ends_the_wait_for_a_queue,
        deaths::an_owner_that_loses_postgres_and_not_temporal_is_replaced,
        deaths::a_dead_runner_repeats_no_step_and_leaves_its_doubt,
        deaths::a_task_that_kills_every_runner_fails,
        deaths::a_placed_task_outlasts_an_outage_of_temporal,
        kills::a_thousand_threads_outlive_their_workers_and_temporal,
    ];
    // One at a time, since some restart Temporal.
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit_code()
}

fn trial(name: &str, test: impl AsyncFn(Stage) -> Result<()> + Send + 'static) -> Trial {
    let run = async move || {
        let stage = Stage::new().await?;
        tokio::time::timeout(Duration::from_mins(15), test(stage)).await?
    };
    Trial::test(name, move || Ok(tokio::runtime::Runtime::new()?.block_on(run())?)).with_ignored_flag(true)
}

#[tokio::main(worker_threads = 2)]
async fn play(role: &str) -> Result<()> {
    let stage = Stage::from_env();
    let _worker = match role {
        "shipper" => kills::worker(&stage).await?,
        _ => deaths::runner(&stage, role).await?,
    };
    // The test's end closes the pipe, however it comes.
    tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await??;
    std::process::exit(0)
}
