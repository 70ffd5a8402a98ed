//! `show`.

use clap::Args;
use serde_json::{Value, json};
use throughline::{CheckpointId, Pause, Result, Status, Storage, ThreadState};

use crate::output::Output;
use crate::pending::Item;
use crate::text::{Table, line, qualified, quoted, tally, time};

#[derive(Args)]
pub(crate) struct Show {
    /// The thread's id
    thread: String,
    /// Show it as it was at this checkpoint
    #[arg(long, value_name = "CHECKPOINT")]
    at: Option<CheckpointId>,
}

impl Show {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let thread = storage.thread(&self.thread);
        let state = match self.at {
            Some(checkpoint) => thread.inspect_at(checkpoint).await?,
            None => thread.inspect().await?,
        };
        out.print(&state, || describe(&self.thread, &state))
    }
}

/// Nothing is cut short. What waits comes last, where a long state cannot push it off the screen.
pub(crate) fn describe(id: &str, state: &ThreadState<Value>) -> String {
    let mut text = format!("State\n{}", quoted(&state.values));
    for subgraph in &state.subgraphs {
        text += &format!("\nState of {}\n{}", line(&subgraph.path.join("/")), quoted(&subgraph.values));
    }
    text += &format!("\n{}", facts(id, state).text());
    if let Some(error) = &state.error {
        text += &format!("\nError\n{}", quoted(&error.as_str().into()));
    }
    text + &state.pause.as_ref().map(|pause| waits(id, pause)).unwrap_or_default()
}

fn facts(id: &str, state: &ThreadState<Value>) -> Table {
    let used = state.usage.thread;
    let status = match state.status {
        Status::Crashed => "crashed: a worker or `recover` takes it up".into(),
        Status::Stopped => "stopped: `recover` takes it up, and after a decision so does a worker".into(),
        status => status.to_string(),
    };
    let rejection = state.rejection.as_ref().map(|no| {
        format!("at {} by {}, {}: {}", no.node, no.by.as_deref().unwrap_or("someone"), time(no.at), no.reason)
    });
    let parent = state.parent.as_ref().map(|parent| {
        parent.checkpoint.map_or_else(|| parent.thread.clone(), |at| format!("{} at {at}", parent.thread))
    });
    let facts = [
        ("Thread", Some(id.into())),
        ("Status", Some(status)),
        ("Run", Some(format!("{}, step {}", state.run, state.step))),
        ("Next", (!state.next.is_empty()).then(|| tally(&state.next))),
        ("Pause", state.pause.as_ref().map(|pause| pause.id().to_string())),
        ("Rejected", rejection),
        ("Timed out", state.timeout.as_ref().map(ToString::to_string)),
        ("Deadline", state.deadline.map(time)),
        ("Queued", (state.queued > 0).then(|| state.queued.to_string())),
        ("From", parent),
        ("Used", (used.model_calls + used.tool_calls > 0).then(|| used.to_string())),
        ("Metadata", (!state.metadata.is_empty()).then(|| json!(state.metadata).to_string())),
    ];
    Table::bare(facts.into_iter().filter_map(|(name, fact)| Some([name.into(), fact?])))
}

fn waits(thread: &str, pause: &Pause) -> String {
    let mut text = String::new();
    for Item { id, kind, node, shown, deadline, problem, .. } in Item::all(thread, pause) {
        let until = deadline.map(|deadline| format!(", until {}", time(deadline))).unwrap_or_default();
        text += &format!("\nWaits for {} {}{until}: {id}\n", kind.wanted(), line(&node));
        text.extend((!shown.is_null()).then(|| quoted(&shown)));
        text.extend(problem.map(|problem| format!("  Problem: {}\n", line(&problem))));
    }
    for timer in pause.timers() {
        text += &format!("\n{} sleeps until {}\n", line(&qualified(&timer.subgraph, &timer.node)), time(timer.until));
    }
    for listener in pause.listeners() {
        let (node, kind) =
            (qualified(&listener.subgraph, &listener.node), if listener.topic { "topic" } else { "signal" });
        text += &format!("\n{} waits for the {kind} {}\n", line(&node), line(&listener.name));
    }
    text
}
