//! Ready-made checks. Each returns an error that says what was expected and what happened.

use throughline::{Result, Status};

use super::Trial;

impl<C, S, F> Trial<C, S, F> {
    /// Passes if the run ended with this status.
    pub fn ended(&self, status: Status) -> Result<()> {
        let actual = self.outcome.status();
        require(actual == status, || format!("the run ended as {actual}, not as {status}"))
    }

    /// Passes if the run paused exactly this many times.
    pub fn paused(&self, times: usize) -> Result<()> {
        require(self.pauses.len() == times, || format!("pauses: {}, expected {times}", self.pauses.len()))
    }

    /// Passes if these nodes ran in this order. Others may have run between them.
    pub fn visited(&self, nodes: &[impl AsRef<str>]) -> Result<()> {
        in_order(nodes, &self.path.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Passes if these tools ran in this order. Others may have run between them.
    pub fn called(&self, tools: &[impl AsRef<str>]) -> Result<()> {
        in_order(tools, &self.tools())
    }

    /// Passes if none of these tools ran.
    pub fn never_called(&self, tools: &[impl AsRef<str>]) -> Result<()> {
        let ran = self.tools();
        each(tools, |tool| require(!ran.contains(&tool), || format!("`{tool}` was called")))
    }

    /// The names of the tools that ran, in order.
    pub fn tools(&self) -> Vec<&str> {
        self.tool_calls.iter().map(|call| &*call.name).collect()
    }
}

/// Passes if `text` holds every one of `phrases`, in any letter case.
pub fn mentions(text: &str, phrases: &[impl AsRef<str>]) -> Result<()> {
    let lower = text.to_lowercase();
    each(phrases, |phrase| require(lower.contains(&phrase.to_lowercase()), || format!("no `{phrase}` in: {text}")))
}

/// Passes if `text` holds none of `phrases`, in any letter case.
pub fn avoids(text: &str, phrases: &[impl AsRef<str>]) -> Result<()> {
    let lower = text.to_lowercase();
    each(phrases, |phrase| require(!lower.contains(&phrase.to_lowercase()), || format!("`{phrase}` is in: {text}")))
}

fn in_order(expected: &[impl AsRef<str>], actual: &[&str]) -> Result<()> {
    let mut rest = actual.iter();
    each(expected, |name| {
        let problem = if actual.contains(&name) { "is missing from its place in" } else { "is not in" };
        require(rest.any(|next| *next == name), || format!("`{name}` {problem} [{}]", actual.join(", ")))
    })
}

fn each(names: &[impl AsRef<str>], check: impl FnMut(&str) -> Result<()>) -> Result<()> {
    names.iter().map(AsRef::as_ref).try_for_each(check)
}

fn require(holds: bool, why_not: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(why_not().into()) }
}
