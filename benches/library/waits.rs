//! A fan-out whose every task waits, for an answer or a signal.

use serde::{Deserialize, Serialize};
use throughline::prelude::*;

use crate::runner::{Runner, Store, finished};
use crate::suite::{Suite, timed};

const VOTE: Signal<usize> = Signal::new("vote");

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Poll {
    #[state(add)]
    votes: usize,
}

async fn ask(voter: usize, ctx: Ctx) -> Result<PollUpdate> {
    Ok(Poll::update().add_votes(ctx.ask::<usize>("vote", voter).await?))
}

async fn listen(_: usize, ctx: Ctx) -> Result<PollUpdate> {
    Ok(Poll::update().add_votes(ctx.receive(&VOTE).await?))
}

pub(crate) fn add(suite: &mut Suite) {
    for size in [100, 3_000] {
        let poll = || StateGraph::<Poll>::new("poll").fan_out(START, "vote", move |_| 0..size);

        let prepare = async || Runner::new(poll().add_worker("vote", ask), Store::Memory).await;
        suite.case(format!("waits/questions/{size}"), prepare, async |runner| {
            let thread = runner.new_thread();
            let (took, poll) = timed(async {
                let pause = thread.invoke(Poll::update()).await?.paused().ok_or("no pause")?;
                let answers = pause.questions().iter().map(|question| Decision::answer(&question.id, 1));
                finished(thread.resume(answers.collect()).await?)
            })
            .await?;
            assert_eq!(poll.votes, size);
            thread.delete().await?;
            Ok(took)
        });

        let prepare = async || Runner::new(poll().add_worker("vote", listen), Store::Memory).await;
        suite.case(format!("waits/signals/{size}"), prepare, async |runner| {
            let thread = runner.new_thread();
            let (took, poll) = timed(async {
                thread.invoke(Poll::update()).await?;
                for _ in 0..size {
                    thread.signal(&VOTE, 1).await?;
                }
                finished(thread.recover().await?)
            })
            .await?;
            assert_eq!(poll.votes, size);
            thread.delete().await?;
            Ok(took)
        });
    }
}
