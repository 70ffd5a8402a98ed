//! Questions from inside a node.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Ctx;
use crate::Result;
use crate::error::error;
use crate::json::Json;
use crate::log::{Memo, Record};

impl Ctx {
    /// Pauses the thread until someone answers, and then returns the answer.
    ///
    /// The node starts again from its first line once answered, so put what comes before in a [`step`](Self::step).
    /// The answer is bound to `key` and `payload`: if the payload has changed by then, the question is asked again.
    /// A node can ask several questions, in turn or at once.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Trip { seats: u32 }
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// async fn book(_: Arc<Trip>, ctx: Ctx) -> Result<TripUpdate> {
    ///     let seats: u32 = ctx.ask("seats", "How many seats?").await?;
    ///     Ok(Trip::update().seats(seats))
    /// }
    ///
    /// let graph = StateGraph::<Trip>::new("trips").add_node("book", book).add_edge(START, "book").compile()?;
    /// let thread = graph.with_checkpointer(Memory::new()).thread("trip-1");
    /// let pause = thread.invoke(Trip::default()).await?.paused().unwrap();
    /// let outcome = thread.resume(Decision::answer(&pause.questions()[0].id, 2)).await?;
    /// assert_eq!(outcome.state().seats, 2);
    /// # Ok(()) }
    /// ```
    pub fn ask<T: DeserializeOwned + Send>(
        &self,
        key: impl Into<String>,
        payload: impl Serialize,
    ) -> impl Future<Output = Result<T>> + Send {
        self.ask_json(key.into(), Json::encode(&payload))
    }

    async fn ask_json<T: DeserializeOwned>(&self, key: String, payload: Result<Json, crate::Error>) -> Result<T> {
        let payload = payload.map_err(|cause| error!(Unstorable, "question `{key}`").caused_by(cause))?;
        let path = self.take_key(&key)?;
        let problem = match self.scope.memo(&path)? {
            Some(Memo::Answer { payload: asked, value, .. }) if asked == payload => match value.decode() {
                Ok(answer) => return Ok(answer),
                Err(cause) => Some(format!("the answer has the wrong type: {cause}")),
            },
            Some(Memo::Question { payload: asked, .. }) if asked == payload => return self.scope.wait(path).await,
            Some(Memo::Question { .. } | Memo::Answer { .. }) | None => None,
            Some(_) => return Err(error!(Mismatch, "the key `{key}` was recorded for a step, not a question").into()),
        };
        self.scope.write(Record::Question { path: path.clone(), origin: self.scope.origin(&key), payload, problem })?;
        self.scope.wait(path).await
    }
}
