//! Criterion, for asynchronous work that times itself.

use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use throughline::Result;
use tokio::runtime::Runtime;

pub(crate) struct Suite {
    criterion: Criterion,
    runtime: Runtime,
}

impl Suite {
    pub(crate) fn new() -> Result<Self> {
        let criterion = Criterion::default()
            .sample_size(10)
            .nresamples(2_000)
            .warm_up_time(Duration::from_millis(100))
            .measurement_time(Duration::from_millis(400));
        Ok(Self { criterion: criterion.configure_from_args(), runtime: Runtime::new()? })
    }

    /// `prepare` runs once, and only if the filter admits the case. A `trial` returns the time of the part that counts.
    pub(crate) fn case<T>(
        &mut self,
        name: String,
        prepare: impl AsyncFn() -> Result<T>,
        trial: impl AsyncFn(&T) -> Result<Duration>,
    ) {
        let (runtime, mut prepared) = (&self.runtime, None);
        measure(&mut self.criterion, &name, &mut |trials| {
            let prepared = prepared.get_or_insert_with(|| runtime.block_on(prepare()).expect("it can be prepared"));
            (0..trials).map(|_| runtime.block_on(trial(prepared)).expect("the trial succeeds")).sum()
        });
        // A connection pool needs its runtime to close.
        runtime.block_on(async { drop(prepared) });
    }
}

fn measure(criterion: &mut Criterion, name: &str, trials: &mut dyn FnMut(u64) -> Duration) {
    let (group, case) = name.split_once('/').expect("a name starts with its group");
    criterion.benchmark_group(group).sampling_mode(SamplingMode::Flat).bench_function(case, |bencher| {
        // Prepares outside the warm-up, from which criterion works out how many trials to make.
        trials(0);
        bencher.iter_custom(&mut *trials);
    });
}

/// How long `work` takes, and what it gives.
pub(crate) async fn timed<T, E>(work: impl IntoFuture<Output = Result<T, E>>) -> Result<(Duration, T), E> {
    let began = Instant::now();
    let value = work.await?;
    Ok((began.elapsed(), value))
}
