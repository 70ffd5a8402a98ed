//! A model for tests and demonstrations.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use throughline::Result;

use super::{Model, Request, Response};

/// Gives prepared replies, and keeps the requests for a test to inspect. Clones share one script.
///
/// It streams a word at a time, and costs nothing: it never spends a budget in dollars unless it is
/// [`priced`](super::ModelExt::priced) and its responses state their tokens.
#[derive(Clone, Default)]
pub struct ScriptedModel {
    script: Arc<Mutex<Script>>,
    rule: Option<Arc<Rule>>,
}

type Rule = dyn Fn(&Request) -> Response + Send + Sync;

#[derive(Debug, Default)]
struct Script {
    replies: VecDeque<Result<Response, String>>,
    requests: Vec<Request>,
}

impl ScriptedModel {
    /// A model that gives these replies or responses in order. A call past the end is an error.
    pub fn new(replies: impl IntoIterator<Item = impl Into<Response>>) -> Self {
        replies.into_iter().fold(Self::default(), Self::then)
    }

    /// A model that works out each reply from its request, and so suits parallel calls and a second process.
    pub fn from_fn<R: Into<Response>>(rule: impl Fn(&Request) -> R + Send + Sync + 'static) -> Self {
        Self { rule: Some(Arc::new(move |request| rule(request).into())), ..Self::default() }
    }

    /// Adds a reply to the script. Replies are given before any rule is asked.
    #[must_use]
    pub fn then(self, reply: impl Into<Response>) -> Self {
        self.script.lock().replies.push_back(Ok(reply.into()));
        self
    }

    /// Adds a failed call to the script.
    #[must_use]
    pub fn then_fail(self, error: impl Into<String>) -> Self {
        self.script.lock().replies.push_back(Err(error.into()));
        self
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.script.lock().requests.clone()
    }

    /// How much of the script has not been used.
    pub fn remaining(&self) -> usize {
        self.script.lock().replies.len()
    }

    fn answer(&self, request: &Request) -> Result<Response, String> {
        let (prepared, call) = {
            let mut script = self.script.lock();
            script.requests.push(request.clone().quiet());
            (script.replies.pop_front(), script.requests.len())
        };
        let answer = prepared.or_else(|| self.rule.as_ref().map(|rule| Ok(rule(request))));
        answer.ok_or_else(|| format!("the scripted model has no reply for call {call}"))?
    }
}

#[async_trait]
impl Model for ScriptedModel {
    async fn complete(&self, request: &Request) -> Result<Response> {
        let response = self.answer(request)?;
        if request.tokens.are_wanted() {
            for word in response.reply.content().split_inclusive(' ') {
                request.tokens.send(word).await;
            }
        }
        Ok(response)
    }

    fn name(&self) -> &str {
        "scripted"
    }

    fn has_price(&self) -> bool {
        true
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedModel").field("remaining", &self.remaining()).finish_non_exhaustive()
    }
}
