//! Sending a reply back until it will do.

use throughline::{Ctx, Result};

use super::{Message, Model, Request, Response, call_checked};

/// A model's last attempt did not fit either.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the model gave no valid answer in {attempts} attempt{}: {problem}", if *attempts == 1 { "" } else { "s" })]
#[non_exhaustive]
pub struct InvalidOutput {
    /// How many replies were turned down.
    pub attempts: usize,
    /// What was wrong with the last.
    pub problem: String,
}

/// A call whose reply may go back to the model `repairs` times. Each attempt is a recorded step under `key`.
pub(crate) struct Repair<'a> {
    pub(crate) ctx: &'a Ctx,
    pub(crate) key: &'a str,
    pub(crate) model: &'a dyn Model,
    pub(crate) repairs: usize,
}

impl Repair<'_> {
    /// `draft` stands in for the first attempt. The error of `read` is what the model is told.
    pub(crate) async fn until<T>(
        self,
        mut request: Request,
        mut draft: Option<Response>,
        read: impl Fn(&Response) -> Result<T, String> + Sync,
    ) -> Result<T> {
        let (Self { ctx, key, model, repairs }, mut attempts) = (self, 0);
        loop {
            attempts += 1;
            let gives_up = |problem| InvalidOutput { attempts, problem }.into();
            let accept = |it: &Response| if attempts > repairs { read(it).map(drop).map_err(gives_up) } else { Ok(()) };
            let response = match draft.take() {
                Some(draft) => draft,
                None => call_checked(ctx, &format!("{key}/{attempts}"), model, request.clone(), accept).await?,
            };
            match read(&response) {
                Ok(value) => return Ok(value),
                Err(problem) if attempts > repairs => return Err(gives_up(problem)),
                Err(problem) => request.messages.extend(revision(Some(response.reply.content()), &problem)),
            }
        }
    }
}

/// Shows a model what it wrote, and asks for better. Providers refuse an empty message.
pub(crate) fn revision(written: Option<String>, feedback: &str) -> impl Iterator<Item = Message> + use<> {
    let note =
        Message::note(format!("That was not accepted: {feedback}\nWrite the whole answer again, and only that."));
    written.filter(|text| !text.trim().is_empty()).map(Message::assistant).into_iter().chain([note])
}
