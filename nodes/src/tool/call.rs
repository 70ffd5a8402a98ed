//! The one way in which a tool runs.

use serde_json::{Value, json};
use throughline::{BoxError, Ctx, Error, ErrorKind, Result, Step, Usage};
use tracing::Instrument;

use super::handler::ToolFailed;
use super::{Effect, Invocation, Run, Tool};
use crate::{ActionResult, spans};

/// Holds a definite failure in the step whose value is otherwise the tool's own.
const FAILED: &str = "throughline:failed";

impl Tool {
    /// Runs the tool as the step `key`, counted against the run's budgets. It checks no approval: an agent does that.
    ///
    /// The tool's own failure is an [`ActionResult::Failed`]. An `Err` is the engine's, and should end the node.
    pub async fn call(&self, ctx: &Ctx, key: &str, args: &Value) -> Result<ActionResult> {
        let run = match (self.run)(args) {
            Ok(run) => run,
            Err(why) => return Ok(ActionResult::Failed(why)),
        };
        let has_run = self.has_run(ctx, key);
        ctx.step(key, |step| async move {
            // A budget that has run out since must not hide what was done.
            let permit = match step.permit_tool_call().await {
                Err(_) if has_run => None,
                permit => Some(permit?),
            };
            let work = |step| self.work(step, run, key, args);
            let done = if self.can_repeat() { work(step.clone()).await } else { at_most_once(&step, key, work).await };
            if let Some(permit) = permit {
                permit.record(self.name(), Usage::tool_call()).await?;
            }
            match done {
                Ok(value) => Ok(ActionResult::Done(value)),
                Err(error) if ends_the_node(ctx, &error) => Err(error),
                Err(error) => Ok(ActionResult::Failed(error.to_string())),
            }
        })
        .await
    }

    fn can_repeat(&self) -> bool {
        self.effect == Effect::Read || self.idempotent
    }

    /// Whether [`call`](Self::call) would only give back what an earlier attempt of this task did.
    pub(crate) fn has_run(&self, ctx: &Ctx, key: &str) -> bool {
        ctx.has_result(&[key]) || (!self.can_repeat() && ctx.has_result(&[key, key]))
    }

    async fn work(&self, step: Step, run: Run, id: &str, args: &Value) -> Result<Value> {
        step.emit_tool_call(self.name(), id, args).await;
        let span = spans::tool(self.name(), id, args);
        let done = run(Invocation { key: step.key(), ctx: Some(Ctx::clone(&step)) }).instrument(span.clone()).await;
        spans::end_tool(span, &done);
        done
    }

    /// Runs the function alone under an idempotency key, with no thread and no record, so that a test can check it.
    pub async fn call_unrecorded(&self, key: &str, args: &Value) -> Result<Value> {
        (self.run)(args)?(Invocation { key: key.into(), ctx: None }).await
    }
}

/// This step's value is the tool's own, which is what a person gives to resolve a doubt. The step around it also
/// records a failure that did not happen, so that its report stays true after a crash.
async fn at_most_once<F>(outer: &Step, key: &str, work: impl FnOnce(Step) -> F + Send) -> Result<Value>
where
    F: Future<Output = Result<Value>> + Send,
{
    let definite = async |step| match work(step).await {
        Err(error) if error.is::<ToolFailed>() => Ok(json!({ FAILED: error.to_string() })),
        done => done,
    };
    let value = outer.step(key, definite).at_most_once().await?;
    match value.get(FAILED).and_then(Value::as_str) {
        Some(why) => Err(why.into()),
        None => Ok(value),
    }
}

/// Trouble with the thread, or with a budget that the caller is under too, is not for a model to work around.
fn ends_the_node(ctx: &Ctx, error: &BoxError) -> bool {
    let Some(error) = error.downcast_ref::<Error>().filter(|error| error.thread().is_none()) else { return false };
    match error.overrun() {
        Some(overrun) => overrun.binds(ctx),
        None => matches!(error.kind(), ErrorKind::LeaseLost | ErrorKind::Mismatch),
    }
}
