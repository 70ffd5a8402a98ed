//! The agent, and a conversation with it.

use std::time::Duration;

use throughline::ThreadState;
use throughline::nodes::{Agent, Chat, Confirm, Effect, Model, Repl, Tool, Toolbox, Turn};
use throughline::prelude::*;

use crate::store::{LEASE, Store};

/// A conversation.
pub struct Assistant {
    graph: Graph<Chat>,
    tools: Toolbox,
    repl: Repl<Chat>,
}

impl Assistant {
    /// The conversation `thread` in `store`. Plain writes go through, and destructive ones wait for a yes.
    pub fn new(store: &Store, model: impl Model, tools: Vec<Tool>, thread: &str) -> Result<Self> {
        let (clock, tools) = (store.desk.clock.clone(), Toolbox::new(tools)?);
        let agent = Agent::new(model, tools.clone()).confirm(Confirm::Destructive).instructions_with(move || {
            let now = clock.now().strftime("%A %Y-%m-%d %H:%M (%:Q)").to_string();
            format!("You manage the user's calendar, tasks and mail. It is {now}.")
        });
        let graph = agent.graph::<Chat>("assistant").compile()?.with_checkpointer(store.storage.clone());
        let repl = Repl::new(&agent, graph.thread(thread.to_owned()))
            .patience(LEASE + Duration::from_secs(1))
            .refuse_bare_answers_unless(move |state| asked_in_words(agent.tools(), state));
        Ok(Self { graph, tools, repl })
    }

    /// Its graph, with the store as its checkpointer.
    pub fn graph(&self) -> &Graph<Chat> {
        &self.graph
    }

    /// Its tools, to which more can be added.
    pub fn tools(&self) -> &Toolbox {
        &self.tools
    }

    /// The conversation, for a front end to run.
    pub fn repl(&self) -> &Repl<Chat> {
        &self.repl
    }

    /// Takes one line, as [`Repl::turn`] does, and shows nothing on the way.
    pub async fn turn(&self, line: &str, pause: Option<&str>) -> Result<Turn> {
        self.repl.turn(line, pause, &mut ()).await
    }
}

/// Whether the last reply was the model's own question, to which a yes or a no is an ordinary message.
///
/// After a turn that had a gate, it is more likely a late answer to that gate.
fn asked_in_words(tools: &Toolbox, state: &ThreadState<Chat>) -> bool {
    let gated = |tool: &str| tools.get(tool).is_some_and(|tool| tool.effect() == Effect::Destructive);
    state.status == Status::Done
        && !state.values.plan.actions.iter().any(|action| gated(&action.tool))
        && state.values.reply().is_some_and(|reply| reply.trim().lines().last().is_some_and(|it| it.contains('?')))
}
