//! What a node can do besides returning an update.

mod call;
mod scope;
mod spend;
mod step;
mod transaction;
mod wait;

use std::sync::Arc;

pub(crate) use scope::Scope;
use serde::Serialize;
pub use spend::Permit;
pub use step::{RecordedStep, Step, did_not_happen};
pub use transaction::Commit;

use crate::error::error;
use crate::events::Happening;
use crate::log::Path;
use crate::{Approval, Cause, Error, Name, PartialText, strings};

/// A task's handle on its run: it records steps, asks questions, calls graphs and sends events.
///
/// It is cheap to clone, and works until its task ends.
#[derive(Clone)]
pub struct Ctx {
    scope: Arc<Scope>,
    /// The recorded step that this handle was given to.
    within: Option<Path>,
}

impl Ctx {
    #[inline]
    pub(crate) fn new(scope: Arc<Scope>) -> Self {
        Self { scope, within: None }
    }

    /// Guards what only the process that holds the thread can do.
    fn refuse_if_placed(&self, what: &str) -> Result<(), Error> {
        match self.scope.place.run.journal.uplink() {
            Some(_) => Err(error!(InvalidGraph, "a placed node cannot {what}: do that in a node that is not placed")),
            None => Ok(()),
        }
    }

    /// The name of the running node.
    pub fn node(&self) -> &str {
        &self.scope.node
    }

    /// The thread's id, if the run has a thread.
    pub fn thread(&self) -> Option<&str> {
        self.scope.place.run.journal.ledger.as_ref().map(|ledger| ledger.thread.as_str())
    }

    /// The thread's metadata, such as the `owner` that a server gives it. It is empty in a run with no thread.
    pub fn metadata(&self) -> crate::Metadata {
        self.scope.place.run.journal.read(|book| book.image().metadata.clone())
    }

    /// The nodes that lead from the root graph to this node's graph.
    pub fn path(&self) -> &[Name] {
        &self.scope.place.subgraph
    }

    /// An id that no other task of this run has, in any subgraph. It is the same in every attempt.
    pub fn task(&self) -> String {
        self.scope.path().as_str().into()
    }

    /// Which attempt this is under the node's retry policy, from 1.
    pub fn attempt(&self) -> u32 {
        self.scope.attempt
    }

    /// The error, rejection or timeout that routed here.
    pub fn cause(&self) -> Option<&Cause> {
        self.scope.cause.as_deref()
    }

    /// The approvals of this run, oldest first, each with what it showed. An edit, fork, copy or rollback voids them.
    pub fn approvals(&self) -> Vec<Approval> {
        self.scope.place.run.journal.read(|book| book.image().approvals.clone())
    }

    /// Whether anyone reads this run's events.
    pub fn is_streaming(&self) -> bool {
        self.scope.place.is_watched()
    }

    /// Sends a custom event to the run's stream, if it has one. Events are not stored, and are sent again when the
    /// node starts again. A value with no JSON form is sent as null.
    pub async fn emit(&self, value: impl Serialize) {
        self.send(|| Happening::Custom(serde_json::to_value(value).unwrap_or_default())).await;
    }

    /// Sends a piece of a model's reply to the run's stream.
    ///
    /// If the run stops before the enclosing step or task has finished, what was sent is kept as the thread's
    /// [`partial`](crate::ThreadState::partial) text.
    pub async fn emit_token(&self, text: impl Into<String>) {
        let Some(path) = self.draft() else { return };
        let text = text.into();
        let blank = || PartialText { subgraph: strings(self.path()), node: self.node().into(), text: String::new() };
        self.scope.place.run.drafts.extend(path, &text, blank);
        self.send(|| Happening::Token(text)).await;
    }

    /// Takes back the tokens that the enclosing step or task has sent, if there are any.
    pub async fn retract_tokens(&self) {
        if self.draft().is_some_and(|path| self.scope.place.run.drafts.discard(&path)) {
            self.send(|| Happening::TokensRetracted).await;
        }
    }

    fn draft(&self) -> Option<Path> {
        (self.is_streaming() && !self.scope.is_closed()).then(|| self.enclosing().ok()).flatten()
    }

    /// Tells the run's stream that a tool is being called.
    pub async fn emit_tool_call(&self, name: &str, id: &str, arguments: &serde_json::Value) {
        self.send(|| Happening::ToolCall { name: name.into(), id: id.into(), arguments: arguments.clone() }).await;
    }

    async fn send(&self, event: impl FnOnce() -> Happening) {
        if self.is_streaming() {
            self.scope.place.emit(Some((self.scope.node.clone(), self.scope.path())), event()).await;
        }
    }
}

impl std::fmt::Debug for Ctx {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ctx").field("thread", &self.thread()).field("node", &self.node()).finish_non_exhaustive()
    }
}
