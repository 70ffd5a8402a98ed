//! The one way in which a node calls a model.

use throughline::{Ctx, Result};
use tracing::Instrument;

use super::{Model, Request, Response, bill, pairing};
use crate::spans;

/// Calls a model as the step `key`, so that a node which starts again gets the same reply and pays once.
///
/// The call counts against the run's budgets, and its text goes to the run's stream unless the request is
/// [`quiet`](Request::quiet). Whatever the messages hold, the model is sent a result straight after each tool call.
pub async fn call_model(ctx: &Ctx, key: &str, model: &dyn Model, request: Request) -> Result<Response> {
    call_checked(ctx, key, model, request, |_| Ok(())).await
}

/// A response that `accept` turns down is paid for but not recorded, so a retry of the node asks for another.
pub(crate) async fn call_checked(
    ctx: &Ctx,
    key: &str,
    model: &dyn Model,
    mut request: Request,
    accept: impl FnOnce(&Response) -> Result<()> + Send,
) -> Result<Response> {
    ctx.step(key, |step| async move {
        let permit = step.permit_model_call(model.name(), model.has_price()).await?;
        request.messages = pairing::paired(request.messages);
        request.tokens.open(&step);
        #[cfg(feature = "evals")]
        request.caller.set(&step);

        let span = spans::chat(&step, model.name(), &request);
        let (answered, mut usage) = bill::split(model.complete(&request).instrument(span.clone()).await);
        usage.model_calls = usage.model_calls.max(1);
        spans::end_chat(span, &answered);

        let response = answered.as_ref().ok();
        if let Some(response) = response.filter(|_| request.tokens.are_owed()) {
            request.tokens.send(&response.reply.content()).await;
        }
        let author = response.and_then(|response| response.reply.model.as_deref()).unwrap_or(model.name());
        permit.record(author, usage).await?;
        answered.and_then(|response| accept(&response).map(|()| response))
    })
    .await
}
