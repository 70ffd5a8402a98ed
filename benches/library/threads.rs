//! What the length of a thread adds to its next run, and what writing behind saves.

use serde::{Deserialize, Serialize};
use throughline::nodes::{Agent, Chat, Message, Reply, Toolbox};
use throughline::prelude::*;

use crate::agents::Script;
use crate::runner::{Runner, Store, finished};
use crate::suite::{Suite, timed};

#[derive(State, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Countdown {
    left: usize,
    #[state(add)]
    pub(crate) steps: usize,
}

impl Countdown {
    pub(crate) fn from(steps: usize) -> CountdownUpdate {
        Self::update().left(steps)
    }

    /// Loops until no step is left, and goes on to `then`.
    pub(crate) fn graph(then: &'static str) -> StateGraph<Self> {
        StateGraph::<Self>::new("countdown")
            .add_node("tick", async |it: Arc<Self>| Ok(Self::update().left(it.left - 1).add_steps(1)))
            .add_edge(START, "tick")
            .add_conditional_edges("tick", ["tick", then], move |it| if it.left > 0 { "tick" } else { then })
    }
}

pub(crate) fn add(suite: &mut Suite) {
    for store in Store::databases() {
        turn(suite, store);
        for steps in [100, 100_000] {
            resume(suite, store, steps);
        }
        for (name, mode) in [("each_step", Durability::EachStep), ("write_behind", Durability::WriteBehind)] {
            let prepare = async || {
                let mut runner = Runner::new(Countdown::graph(END), store).await?;
                runner.graph = runner.graph.with_durability(mode);
                Ok(runner)
            };
            suite.case(format!("durability/{store}/{name}"), prepare, async |runner| {
                let (took, countdown) = runner.invoke(Countdown::from(1_000)).await?;
                assert_eq!(countdown.steps, 1_000);
                Ok(took)
            });
        }
    }
}

/// One more turn with an agent, beside reading the thread's state, and beside parsing that from one JSON text.
fn turn(suite: &mut Suite, store: Store) {
    const TURNS: usize = 10_000;
    fn text() -> String {
        "word ".repeat(40)
    }
    let prepare = async || {
        let agent = Agent::new(Script(|_| Reply::text(text())), Toolbox::default());
        let runner = Runner::new(agent.react::<Chat>("chat"), store).await?;
        let thread = runner.new_thread();
        // Earlier turns are written by one run with a commit for each message, since turn by turn takes minutes.
        let speak = async |chat: Arc<Chat>| {
            let speaker = if chat.messages.len().is_multiple_of(2) { Message::user } else { Message::assistant };
            Ok(Chat::update().push_messages(speaker(text())))
        };
        let again = move |chat: &Chat| if chat.messages.len() < 2 * TURNS { "model" } else { END };
        let earlier = StateGraph::<Chat>::new("chat")
            .add_node("model", speak)
            .add_edge(START, "model")
            .add_conditional_edges("model", ["model", END], again);
        let storage = runner.storage.clone().ok_or("no store")?;
        let earlier = earlier.step_limit(u64::MAX).compile()?.with_checkpointer(storage);
        earlier.thread(thread.id()).invoke(Chat::update()).await?;
        Ok((runner, thread))
    };
    suite.case(format!("turn/{store}/run"), prepare, async |(_, thread)| {
        let (took, outcome) = timed(thread.invoke(Chat::say(text()))).await?;
        assert_eq!(finished(outcome)?.reply(), Some(text()));
        Ok(took)
    });
    suite.case(format!("turn/{store}/read"), prepare, async |(_, thread)| {
        let (took, state) = timed(thread.state()).await?;
        assert_eq!(state.values.messages.len(), 2 * TURNS);
        Ok(took)
    });
    suite.case(format!("turn/{store}/parse"), prepare, async |(_, thread)| {
        let json = serde_json::to_string(&thread.state().await?.values)?;
        let (took, chat) = timed(async { serde_json::from_str::<Chat>(&json) }).await?;
        assert_eq!(chat.messages.len(), 2 * TURNS);
        Ok(took)
    });
}

/// Approves a gate that a thread has reached after so many steps.
fn resume(suite: &mut Suite, store: Store, steps: usize) {
    let prepare = async || {
        let graph = Countdown::graph("ship").add_node("ship", async || Ok(())).interrupt_before("ship");
        let runner = Runner::new(graph, store).await?;
        let long = (steps > 100).then(|| runner.new_thread());
        if let Some(long) = &long {
            let start = long.invoke(Countdown::from(steps - 100)).durability(Durability::WriteBehind);
            long.resume(Decision::approve(start.await?.paused().ok_or("no pause")?.id())).await?;
        }
        Ok((runner, long))
    };
    suite.case(format!("resume/{store}/{steps}"), prepare, async |(runner, long)| {
        // The long thread grows with each trial, which thus meets it at every distance from its last snapshot.
        let thread = long.clone().unwrap_or_else(|| runner.new_thread());
        let pause = thread.invoke(Countdown::from(100)).await?.paused().ok_or("no pause")?;
        let (took, outcome) = timed(thread.resume(Decision::approve(pause.id()))).await?;
        assert!(finished(outcome)?.steps >= steps);
        Ok(took)
    });
}
