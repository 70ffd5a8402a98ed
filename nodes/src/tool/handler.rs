//! The functions that can be tools, and what they are given.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use throughline::{BoxError, Ctx, Result};

/// What a tool knows about one call, besides its arguments.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub(super) key: String,
    pub(super) ctx: Option<Ctx>,
}

impl Invocation {
    /// The step's idempotency key: the same on every attempt at this call, and different for every other call.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The call's handle on its run, to record steps, call models or ask. A tool that runs at most once cannot wait.
    ///
    /// It is an error under [`call_unrecorded`](super::Tool::call_unrecorded), which has no run.
    pub fn ctx(&self) -> Result<&Ctx> {
        Ok(self.ctx.as_ref().ok_or("this tool works only inside a graph's run")?)
    }
}

/// Marks a tool's error as its definite answer, such as a server's refusal, which may have had some effect.
///
/// The model is told. The thread does not pause in doubt, and the call is not made again.
pub fn tool_failed(error: impl Into<BoxError>) -> BoxError {
    Box::new(ToolFailed(error.into()))
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct ToolFailed(BoxError);

/// A function that can be a tool: `async fn(Args) -> Result<T>`, or `async fn(Args, Invocation) -> Result<T>`.
///
/// A closure is cloned for each call, so an `async move` one can capture a pool or a client.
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
    F: FnOnce(Args) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<T>> + Send + 'static,
    T: Serialize,
{
    fn call(&self, args: Args, _: Invocation) -> BoxFuture<'static, Result<Value>> {
        to_json(self.clone()(args))
    }
}

impl<F, Args, Fut, T> Handler<Args, fn(Args, Invocation)> for F
where
    F: FnOnce(Args, Invocation) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<T>> + Send + 'static,
    T: Serialize,
{
    fn call(&self, args: Args, invocation: Invocation) -> BoxFuture<'static, Result<Value>> {
        to_json(self.clone()(args, invocation))
    }
}

fn to_json<T: Serialize>(work: impl Future<Output = Result<T>> + Send + 'static) -> BoxFuture<'static, Result<Value>> {
    async move { Ok(serde_json::to_value(work.await?)?) }.boxed()
}
