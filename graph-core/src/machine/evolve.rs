//! Bringing a stored frame up to the running code: migrations of its state, and new names for its nodes.

use std::collections::HashMap;

use crate::error::{error, guard};
use crate::graph::plan::{Migration, Plan};
use crate::log::{Frame, Mark, Standing};
use crate::{Error, Name, State};

/// What is to become of a frame's pending tasks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pending {
    Kept,
    Dropped,
}

/// The one mismatch that is no fault of the thread: other code can run it.
#[derive(Debug)]
pub(crate) struct NewerVersion {
    pub(crate) stored: u32,
    pub(crate) known: u32,
}

impl std::fmt::Display for NewerVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "its state has version {}, and this code knows only up to {}", self.stored, self.known)
    }
}

impl std::error::Error for NewerVersion {}

impl From<NewerVersion> for Error {
    fn from(newer: NewerVersion) -> Self {
        error!(Mismatch, "").caused_by(newer)
    }
}

pub(crate) fn check_graph<S: State>(plan: &Plan<S>, frame: &Frame) -> Result<(), Error> {
    if frame.graph != plan.name {
        return Err(error!(Mismatch, "it belongs to graph `{}`, not `{}`", frame.graph, plan.name));
    }
    if frame.version > plan.version() {
        return Err(NewerVersion { stored: frame.version, known: plan.version() }.into());
    }
    Ok(())
}

/// The frame as this code needs it, or `None` if it is that already.
pub(crate) fn evolved<S: State>(plan: &Plan<S>, frame: &Frame, pending: Pending) -> Result<Option<Frame>, Error> {
    check_graph(plan, frame)?;
    evolved_by(&plan.rules.migrations, &plan.rules.aliases, frame, pending)
}

fn evolved_by(
    migrations: &[(u32, Migration)],
    aliases: &HashMap<Name, Name>,
    frame: &Frame,
    pending: Pending,
) -> Result<Option<Frame>, Error> {
    let due = &migrations[frame.version as usize..];
    let outdated = !due.is_empty();
    if !outdated && aliases.is_empty() {
        return Ok(None);
    }
    let (mut frame, mut renamed) = (frame.clone(), false);
    each_name(&mut frame, |name| {
        if let Some(new) = aliases.get(name) {
            (*name, renamed) = (new.clone(), true);
        }
    });
    if outdated {
        if pending == Pending::Dropped {
            frame.clear();
        }
        migrate(due, &mut frame)?;
    }
    Ok((outdated || renamed).then_some(frame))
}

fn migrate(migrations: &[(u32, Migration)], frame: &mut Frame) -> Result<(), Error> {
    let stored = frame.version;
    let mut finished = frame.tasks.iter().zip(&frame.finished);
    // A migration is written for whole states. An update that merely still decodes may have changed its meaning.
    if let Some((task, _)) = finished.find(|(_, result)| result.as_ref().is_some_and(|it| !it.writes.is_empty())) {
        let problem = format!("an update from node `{}` is yet to merge, and was made for version {stored}", task.node);
        return Err(error!(Mismatch, "{problem}: finish that step with the older code, or `supersede` the run"));
    }
    if frame.hold.is_some() && frame.has_dispatches() {
        let problem = format!("its gated tasks were dispatched from a state of version {stored}");
        return Err(error!(Mismatch, "{problem}: finish that step with the older code, or `supersede` the run"));
    }
    let unreadable = |cause| error!(Corrupt, "the stored state cannot be read").caused_by(cause);
    let mut fields = serde_json::from_str(&frame.state.text()).map_err(unreadable)?;
    for (version, migration) in migrations {
        let migrated = guard("it", || migration(&mut fields)).unwrap_or_else(|panic| Err(panic.into()));
        migrated.map_err(|cause| error!(Mismatch, "the migration to version {version} failed").caused_by(cause))?;
    }
    frame.state = serde_json::to_string(&fields).and_then(|text| serde_json::from_str(&text)).map_err(unreadable)?;
    frame.version += migrations.len() as u32;
    Ok(())
}

/// Calls `visit` on every node name in a frame.
fn each_name(frame: &mut Frame, mut visit: impl FnMut(&mut Name)) {
    let gotos = frame.finished.iter_mut().flatten().flat_map(|result| result.goto.iter_mut().flatten());
    frame.tasks.iter_mut().chain(gotos).map(|task| &mut task.node).chain(&mut frame.ran).for_each(&mut visit);
    if let Some(hold) = &mut frame.hold {
        hold.gates.iter_mut().for_each(|gate| visit(&mut gate.node));
        if let Standing::Expired { node, .. } = &mut hold.standing {
            visit(node);
        }
    }
    let visited = |mut mark| {
        match &mut mark {
            Mark::Join { to, from, .. } => [to, from].into_iter().for_each(&mut visit),
            Mark::Deferred { node, .. } => visit(node),
        }
        mark
    };
    frame.marks = std::mem::take(&mut frame.marks).into_iter().map(visited).collect();
}
