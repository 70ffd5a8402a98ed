//! A model for tests.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use throughline::Result;

use super::{Model, Request, Response};

/// Gives prepared replies in order, and keeps the requests for a test to inspect. Clones share one script.
///
/// A call past the end of the script is an error.
#[derive(Clone, Debug, Default)]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Debug, Default)]
struct Script {
    replies: VecDeque<Result<Response, String>>,
    requests: Vec<Request>,
}

impl ScriptedModel {
    /// A model that gives these replies or responses.
    pub fn new(replies: impl IntoIterator<Item = impl Into<Response>>) -> Self {
        replies.into_iter().fold(Self::default(), Self::then)
    }

    /// Adds a reply to the script.
    #[must_use]
    pub fn then(self, reply: impl Into<Response>) -> Self {
        self.script().replies.push_back(Ok(reply.into()));
        self
    }

    /// Adds a failed call to the script.
    #[must_use]
    pub fn then_fail(self, error: impl Into<String>) -> Self {
        self.script().replies.push_back(Err(error.into()));
        self
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.script().requests.clone()
    }

    /// How much of the script has not been used.
    pub fn remaining(&self) -> usize {
        self.script().replies.len()
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Model for ScriptedModel {
    async fn complete(&self, request: &Request) -> Result<Response> {
        let mut script = self.script();
        script.requests.push(request.clone());
        let call = script.requests.len();
        Ok(script.replies.pop_front().ok_or_else(|| format!("the scripted model has no reply for call {call}"))??)
    }
}
