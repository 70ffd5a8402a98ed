//! A fan-out of tasks that compute, on one worker thread and on two.

use std::hint::black_box;

use serde::{Deserialize, Serialize};
use throughline::prelude::*;
use tokio::runtime::Builder;

use crate::runner::{Runner, Store};
use crate::suite::Suite;

const TASKS: u64 = 200;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Digests {
    #[state(append)]
    digests: Vec<u64>,
}

/// About a millisecond of arithmetic.
fn digest(seed: u64) -> u64 {
    (0..500_000).fold(seed, |digest, _| black_box(digest.rotate_left(7).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ seed))
}

pub(crate) fn add(suite: &mut Suite) {
    for (store, workers) in [Store::None, Store::Sqlite].into_iter().flat_map(|store| [(store, 1), (store, 2)]) {
        let runtime = Builder::new_multi_thread().worker_threads(workers).enable_all().build().expect("a runtime");
        let prepare = async || {
            let graph = StateGraph::<Digests>::new("digests")
                .add_worker("digest", async |seed: u64| Ok(Digests::update().push_digests(digest(seed))))
                .fan_out(START, "digest", |_| 0..TASKS);
            Ok((Arc::new(Runner::new(graph, store).await?), Vec::from_iter((0..TASKS).map(digest))))
        };
        suite.case(format!("cores/{store}/{workers}"), prepare, async |(runner, expected)| {
            let runner = runner.clone();
            let (took, state) = runtime.spawn(async move { runner.invoke(Digests::update()).await }).await??;
            assert_eq!(state.digests, *expected);
            Ok(took)
        });
    }
}
