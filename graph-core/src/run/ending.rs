//! How a run is left, and what its caller is told.

use super::Halt;
use crate::error::error;
use crate::log::{Cancel, End, Image, Path};
use crate::machine::NewerVersion;
use crate::{Error, ErrorKind, Outcome, Paused};

/// The record with which to let go of a thread. A doubt outranks everything, so that nothing can skip it.
pub(crate) fn end_for(image: &Image, halt: &Result<Halt, Error>) -> End {
    match halt {
        _ if image.has_doubt(&Path::ROOT) => End::Paused,
        Ok(Halt::Finished) => End::Done,
        Ok(_) if image.cancel == Some(Cancel::Stop) => End::Cancelled,
        Ok(Halt::Waiting) if image.is_waiting() => End::Paused,
        Ok(_) => End::Stopped,
        Err(error) if is_for_newer_code(error) => End::Stopped,
        Err(error) => error.ending().unwrap_or_else(|| End::Failed(error.to_string())),
    }
}

pub(super) fn is_for_newer_code(error: &Error) -> bool {
    error.kind() == ErrorKind::Mismatch && error.find::<NewerVersion>().is_some()
}

/// The outcome of a run that nobody holds.
pub(crate) fn outcome<S>(image: &Image, state: S) -> Result<Outcome<S>, Error> {
    Ok(match &image.end {
        Some(End::Done) => Outcome::Done(state),
        Some(End::Paused) => Outcome::Paused(Paused { pause: image.describe_waits(), state }),
        Some(End::Rejected(rejection)) => Outcome::Rejected(state, rejection.clone()),
        Some(End::TimedOut(timeout)) => Outcome::TimedOut(state, timeout.clone()),
        Some(End::Failed(error)) => return Err(error!(Failed, "its run failed, and `retry` takes it up: {error}")),
        Some(End::Cancelled) => Outcome::Cancelled(state),
        Some(End::Stopped) | None => Outcome::Stopped(state),
    })
}

pub(super) fn cannot_pause(image: &Image) -> Error {
    let pause = image.describe_waits();
    let gates = pause.gates.iter().map(|gate| format!("`{}` has a gate", gate.node));
    let questions = pause.questions.iter().map(|question| format!("`{}` asks `{}`", question.node, question.key));
    let doubts = pause.doubts.iter().map(|doubt| {
        format!(
            "step `{}` of `{}` is in doubt ({})",
            doubt.key,
            doubt.node,
            doubt.problem.as_deref().unwrap_or("it was cut short")
        )
    });
    let listeners = pause.listeners.iter().map(|listener| format!("`{}` waits for `{}`", listener.node, listener.name));
    let waits = doubts.chain(gates).chain(questions).chain(listeners).next().unwrap_or_default();
    error!(NoCheckpointer, "{waits}, so the graph must run on a thread: use `with_checkpointer` and `thread`")
}
