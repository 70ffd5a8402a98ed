//! Reading, forking and moving a short thread and a long one.

use throughline::prelude::*;

use crate::runner::{Runner, Store};
use crate::suite::{Suite, timed};
use crate::threads::Countdown;

pub(crate) fn add(suite: &mut Suite) {
    for steps in [100, 10_000] {
        let prepare = async || {
            let runner = Runner::new(Countdown::graph(END), Store::Sqlite).await?;
            let thread = runner.new_thread();
            thread.invoke(Countdown::from(steps)).await?;
            let middle = thread.history().limit(steps / 2 + 1).await?[steps / 2].id;
            Ok((runner, thread, middle))
        };
        suite.case(format!("history/page/{steps}"), prepare, async |(_, thread, middle)| {
            let (took, page) = timed(thread.history().before(*middle).limit(20).states()).await?;
            assert_eq!(page.len(), 20);
            Ok(took)
        });
        suite.case(format!("history/fork/{steps}"), prepare, async |(_, thread, middle)| {
            let (took, fork) = timed(thread.fork(*middle, "fork")).await?;
            assert_eq!(fork.state().await?.values.steps, steps / 2);
            fork.delete().await?;
            Ok(took)
        });
        suite.case(format!("history/export_and_import/{steps}"), prepare, async |(runner, thread, _)| {
            let (exporting, lines) = timed(thread.export()).await?;
            thread.delete().await?;
            let (importing, _) = timed(runner.storage.as_ref().ok_or("no store")?.import(&lines)).await?;
            assert_eq!(thread.state().await?.values.steps, steps);
            Ok(exporting + importing)
        });
    }
}
