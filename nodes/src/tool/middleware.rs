//! Code that runs around a tool's calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use serde_json::Value;
use throughline::{Result, did_not_happen};

use super::{Invocation, Run, Tool};

/// A call that middleware may make, change or refuse. Any approval that it needs has been given.
#[derive(Debug)]
#[non_exhaustive]
pub struct PendingCall {
    /// The tool.
    pub tool: Tool,
    /// The arguments.
    pub args: Value,
    /// The call's idempotency key and context.
    pub invocation: Invocation,
    made: Arc<AtomicBool>,
}

impl PendingCall {
    /// Makes the call. Pass its error on as it is: it may say whether anything happened.
    pub async fn run(&self) -> Result<Value> {
        let run = (self.tool.run)(&self.args)?;
        self.made.store(true, Ordering::SeqCst);
        run(self.invocation.clone()).await
    }
}

impl Tool {
    /// Runs `middleware` in place of each call, within the call's recorded step.
    ///
    /// An error that it returns without having made the call goes to the model, and leaves nothing in doubt.
    ///
    /// ```
    /// # use throughline_nodes::Tool;
    /// fn spare_the_archive(tool: Tool) -> Tool {
    ///     tool.around(async |call| match call.args["folder"] == "archive" {
    ///         true => Err("the archive is off limits".into()),
    ///         false => call.run().await,
    ///     })
    /// }
    /// ```
    #[must_use]
    pub fn around<F, Fut>(self, middleware: F) -> Self
    where
        F: FnOnce(PendingCall) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Value>> + Send + 'static,
    {
        let inner = self.clone();
        let prepare = move |args: &Value| {
            drop((inner.run)(args)?);
            let (tool, args, middleware) = (inner.clone(), args.clone(), middleware.clone());
            let run = move |invocation| {
                let made = Arc::new(AtomicBool::new(false));
                let done = middleware(PendingCall { tool, args, invocation, made: made.clone() });
                let harmless = move |error| if made.load(Ordering::SeqCst) { error } else { did_not_happen(error) };
                done.map(|done| done.map_err(harmless)).boxed()
            };
            Ok(Box::new(run) as Run)
        };
        Self { run: Arc::new(prepare), ..self }
    }
}
