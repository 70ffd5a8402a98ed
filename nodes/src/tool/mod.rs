//! Tools: async functions that a model may ask for.

mod call;
mod handler;
mod middleware;
mod toolbox;

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use throughline::{Ctx, Result};

pub use self::handler::{Handler, Invocation, tool_failed};
pub use self::middleware::PendingCall;
pub(crate) use self::toolbox::Tools;
pub use self::toolbox::{Toolbox, ToolboxError};
use crate::schema::{parse, spec};
use crate::{Shared, ToolSpec};

/// What a tool does to the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Changes nothing, so it may run while planning, and again after a crash.
    Read,
    /// Changes something.
    Write,
    /// Changes something beyond repair. It always needs an approval.
    Destructive,
}

/// Work that is ready to start, or why the arguments do not fit.
type Prepared<T> = Result<T, String>;
type Run = Box<dyn FnOnce(Invocation) -> BoxFuture<'static, Result<Value>> + Send>;
type Prepare<T> = Arc<dyn Fn(&Value) -> Prepared<T> + Send + Sync>;

/// An async function over a typed argument struct, with what a planner needs to know about it.
///
/// The struct's doc comments become the description and the schema. An error from a read or an idempotent tool is
/// reported as a failed action. Any other tool runs at most once: its error leaves the thread in doubt, and paused,
/// unless it is wrapped in [`did_not_happen`](throughline::did_not_happen) or [`tool_failed`].
#[derive(Clone)]
pub struct Tool {
    spec: Shared<ToolSpec>,
    category: Arc<str>,
    action: Arc<str>,
    effect: Effect,
    idempotent: bool,
    /// It only runs a graph, which has gates and records of its own.
    delegates: bool,
    run: Prepare<Run>,
    describe: Option<Prepare<BoxFuture<'static, Result<String>>>>,
}

impl Tool {
    /// Makes a tool in the category `general`, whose action is the first word of its name.
    pub fn new<Args, Shape>(name: &str, effect: Effect, handler: impl Handler<Args, Shape>) -> Self
    where
        Args: DeserializeOwned + JsonSchema + Send + 'static,
    {
        Self::from_spec(spec::<Args>(name), effect, handler)
    }

    /// Like [`new`](Self::new), with a schema that is known only at run time. `Args` can be a `serde_json::Value`.
    pub fn from_spec<Args, Shape>(spec: ToolSpec, effect: Effect, handler: impl Handler<Args, Shape>) -> Self
    where
        Args: DeserializeOwned + Send + 'static,
    {
        let handler = Arc::new(handler);
        let run = move |args: &Value| {
            let (args, handler) = (parse::<Args>(args)?, handler.clone());
            Ok(Box::new(move |invocation| handler.call(args, invocation)) as Run)
        };
        Self {
            category: "general".into(),
            action: spec.name.split(['_', '-']).next().unwrap_or_default().into(),
            spec: spec.into(),
            effect,
            idempotent: false,
            delegates: false,
            run: Arc::new(run),
            describe: None,
        }
    }

    /// Renames it, as when one function serves two accounts.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.spec.name = name.into();
        self
    }

    /// Sets the subject under which the model finds it, such as `calendar`.
    #[must_use]
    pub fn with_category(self, category: impl Into<String>) -> Self {
        Self { category: category.into().into(), ..self }
    }

    /// Sets the verb under which the model finds it, such as `list`.
    #[must_use]
    pub fn with_action(self, action: impl Into<String>) -> Self {
        Self { action: action.into().into(), ..self }
    }

    /// Replaces the description taken from the argument struct's doc comment.
    #[must_use]
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.spec.description = description.into();
        self
    }

    /// Promises that a repeat with the same [`Invocation::key`] changes nothing more, so a crash needs no one's help.
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }

    /// Sets how a call is put to a person, such as `Delete "Budget review", Monday 4 January at 10:00`.
    ///
    /// `describe` takes the tool's arguments, and must change nothing. It runs while planning, where its error goes
    /// back to the model, and again after a yes: if the text then differs, the object has changed and the call is
    /// refused. Without it, the person sees the tool's name and arguments.
    #[must_use]
    pub fn described_by<Args, Fut>(self, describe: impl FnOnce(Args) -> Fut + Clone + Send + Sync + 'static) -> Self
    where
        Args: DeserializeOwned,
        Fut: Future<Output = Result<String>> + Send + 'static,
    {
        Self { describe: Some(Arc::new(move |args| Ok(describe.clone()(parse(args)?).boxed()))), ..self }
    }

    /// The name that the model calls.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// Its subject.
    pub fn category(&self) -> &str {
        &self.category
    }

    /// Its verb.
    pub fn action(&self) -> &str {
        &self.action
    }

    /// What it does to the world.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// Its name, description and schema.
    pub fn spec(&self) -> &Shared<ToolSpec> {
        &self.spec
    }

    /// The first paragraph of its description.
    pub(crate) fn summary(&self) -> &str {
        self.spec.description.split("\n\n").next().unwrap_or_default()
    }

    pub(crate) fn delegating(self) -> Self {
        Self { delegates: true, ..self.idempotent() }
    }

    pub(crate) fn delegates(&self) -> bool {
        self.delegates
    }

    pub(crate) fn check(&self, args: &Value) -> Prepared<()> {
        (self.run)(args).map(drop).map_err(|error| format!("{error}; the schema is {}", self.spec.parameters))
    }

    /// Describes a call as the step `key`. The inner error says why the call makes no sense.
    pub(crate) async fn describe(&self, ctx: &Ctx, key: String, args: &Value) -> Result<Prepared<Option<String>>> {
        let Some(describe) = &self.describe else { return Ok(Ok(None)) };
        let work = async { describe(args)?.await.map(Some).map_err(|error| error.to_string()) };
        ctx.step(key, |_| work.map(Ok)).await
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name()).field("effect", &self.effect).finish_non_exhaustive()
    }
}
