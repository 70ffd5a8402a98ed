//! Tools: async functions that a model may ask for.

mod arguments;
mod toolbox;

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use throughline::{BoxError, Ctx, Result, Step};

pub(crate) use self::arguments::{parse, spec};
pub use self::toolbox::{Toolbox, ToolboxError};
use crate::{ActionResult, ToolSpec};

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

/// What a tool knows about one call, besides its arguments.
#[derive(Clone, Debug)]
pub struct Invocation {
    key: String,
}

impl Invocation {
    /// The step's idempotency key: the same on every attempt at this call, and different for every other call.
    pub fn key(&self) -> &str {
        &self.key
    }
}

/// A function that can be a tool: `async fn(Args) -> Result<T>`, or `async fn(Args, Invocation) -> Result<T>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool",
    note = "write `async fn(Args) -> Result<T>` or `async fn(Args, Invocation) -> Result<T>`, where `T: Serialize`"
)]
pub trait Handler<Args, Shape>: Send + Sync + 'static {
    #[doc(hidden)]
    fn call(&self, args: Args, invocation: Invocation) -> BoxFuture<'static, Result<Value>>;
}

impl<F, Args, Fut, T> Handler<Args, fn(Args)> for F
where
    F: Fn(Args) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<T>> + Send + 'static,
    T: Serialize,
{
    fn call(&self, args: Args, _: Invocation) -> BoxFuture<'static, Result<Value>> {
        to_json(self(args))
    }
}

impl<F, Args, Fut, T> Handler<Args, fn(Args, Invocation)> for F
where
    F: Fn(Args, Invocation) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<T>> + Send + 'static,
    T: Serialize,
{
    fn call(&self, args: Args, invocation: Invocation) -> BoxFuture<'static, Result<Value>> {
        to_json(self(args, invocation))
    }
}

fn to_json<T: Serialize>(work: impl Future<Output = Result<T>> + Send + 'static) -> BoxFuture<'static, Result<Value>> {
    async move { Ok(serde_json::to_value(work.await?)?) }.boxed()
}

/// Work that is ready to start, or why the arguments do not fit.
type Prepared<T> = Result<T, String>;
type Run = Box<dyn FnOnce(Invocation) -> BoxFuture<'static, Result<Value>> + Send>;
type Prepare<T> = Arc<dyn Fn(&Value) -> Prepared<T> + Send + Sync>;

/// An async function over a typed argument struct, with what a planner needs to know about it.
///
/// The struct's doc comments become the description and the schema. An error from a read or an idempotent tool is
/// reported as a failed action. Any other tool runs at most once: its error leaves the thread in doubt, and paused,
/// unless it is wrapped in [`did_not_happen`](throughline::did_not_happen).
#[derive(Clone)]
pub struct Tool {
    spec: ToolSpec,
    category: String,
    action: String,
    effect: Effect,
    idempotent: bool,
    run: Prepare<Run>,
    describe: Option<Prepare<BoxFuture<'static, Result<String>>>>,
}

impl Tool {
    /// Makes a tool in the category `general`, whose action is the first word of its name.
    pub fn new<Args, Shape>(name: &str, effect: Effect, handler: impl Handler<Args, Shape>) -> Self
    where
        Args: DeserializeOwned + JsonSchema + Send + 'static,
    {
        let handler = Arc::new(handler);
        let run = move |args: &Value| {
            let (args, handler) = (parse::<Args>(args)?, handler.clone());
            Ok(Box::new(move |invocation| handler.call(args, invocation)) as Run)
        };
        Self {
            spec: spec::<Args>(name),
            category: "general".into(),
            action: name.split(['_', '-']).next().unwrap_or(name).into(),
            effect,
            idempotent: false,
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
        Self { category: category.into(), ..self }
    }

    /// Sets the verb under which the model finds it, such as `list`.
    #[must_use]
    pub fn with_action(self, action: impl Into<String>) -> Self {
        Self { action: action.into(), ..self }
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
    pub fn described_by<Args, Fut>(self, describe: impl Fn(Args) -> Fut + Send + Sync + 'static) -> Self
    where
        Args: DeserializeOwned,
        Fut: Future<Output = Result<String>> + Send + 'static,
    {
        Self { describe: Some(Arc::new(move |args| Ok(describe(parse(args)?).boxed()))), ..self }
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
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Runs the tool as the step `key`. It checks no approval: that is the executors' job.
    ///
    /// The tool's own failure is an [`ActionResult::Failed`]. An `Err` is the engine's, and should end the node.
    pub async fn call(&self, ctx: &Ctx, key: &str, args: &Value) -> Result<ActionResult> {
        let run = match (self.run)(args) {
            Ok(run) => run,
            Err(why) => return Ok(ActionResult::Failed(why)),
        };
        let work = |step: Step| async move {
            step.emit_tool_call(self.name(), key, args).await;
            run(Invocation { key: step.key() }).await
        };
        let failed = |error: BoxError| ActionResult::Failed(error.to_string());
        if self.effect == Effect::Read || self.idempotent {
            return ctx.step(key, |step| work(step).map(|done| Ok(done.map_or_else(failed, ActionResult::Done)))).await;
        }
        // The inner step's value is the tool's own, which is what a person gives to resolve a doubt. The outer one also
        // records a failure that did not happen, so that its report stays true after a crash.
        ctx.step(key, |outer| async move {
            match outer.step(key, work).at_most_once().await {
                Ok(value) => Ok(ActionResult::Done(value)),
                Err(error) if error.is::<throughline::Error>() => Err(error),
                Err(error) => Ok(failed(error)),
            }
        })
        .await
    }

    /// Runs the function alone under an idempotency key, with no thread and no record, so that a test can check it.
    pub async fn call_unrecorded(&self, key: &str, args: &Value) -> Result<Value> {
        (self.run)(args)?(Invocation { key: key.into() }).await
    }

    pub(crate) fn check(&self, args: &Value) -> Prepared<()> {
        (self.run)(args).map(drop)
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
