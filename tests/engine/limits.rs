//! Input past a stated limit.

use throughline::prelude::*;

use crate::harness::{Compile, Expect, Job, chain, fails, marks, single};

#[tokio::test]
async fn an_endless_fan_out_is_refused() {
    let graph = marks(&[]).add_worker("work", async |_: u64| Ok(())).fan_out(START, "work", |_| 0_u64..);
    fails(graph.in_memory().invoke(Job::update()).await, ErrorKind::LimitExceeded, &["tasks in one step", "1000000"]);
}

#[tokio::test]
async fn an_oversized_value_key_or_metadata_is_refused_and_the_thread_goes_on() {
    let thread = chain(&["a"]).in_memory();
    thread.invoke(Job::update()).metadata("a", "x".repeat(40_000)).await.done();
    fails(thread.invoke(Job::update().note("x".repeat(64 << 20))).await, ErrorKind::LimitExceeded, &["`note`"]);
    fails(
        thread.invoke(Job::update()).metadata("b", "x".repeat(40_000)).await,
        ErrorKind::LimitExceeded,
        &["metadata"],
    );
    fails(thread.invoke(Job::update()).key("k".repeat(513)).await, ErrorKind::InvalidInput, &["512"]);
    fails(thread.signal(&Signal::named("\0"), ()).await, ErrorKind::InvalidInput, &["NUL"]);
    assert_eq!(thread.invoke(Job::update()).await.done().log, ["a", "a"]);

    let long_key = async |_: Arc<Job>, ctx: Ctx| ctx.step("k".repeat(513), async |_| Ok(())).await;
    fails(single(long_key).in_memory().invoke(Job::update()).await, ErrorKind::LimitExceeded, &["512"]);
}
