//! Places where a run stops for a person.

use std::time::Duration;

use serde::Serialize;

use crate::error::guard;
use crate::json::Json;
use crate::{Error, Name, Side};

type Condition<S> = Box<dyn Fn(&S) -> bool + Send + Sync>;
type Prompt<S> = Box<dyn Fn(&S) -> Result<Json, Error> + Send + Sync>;

/// Holds a run, before or after a node, until someone approves. In a loop it fires each time round.
///
/// ```
/// # use throughline::prelude::*;
/// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
/// # struct Order { total: u32, note: String }
/// # #[tokio::main] async fn main() -> Result<()> {
/// let gate = Gate::before()
///     .when(|order: &Order| order.total > 500)
///     .prompt(|order| format!("Ship goods worth {}?", order.total))
///     .on_reject("refund");
/// let graph = StateGraph::<Order>::new("orders")
///     .add_node("ship", async || Ok(Order::update().note("shipped")))
///     .add_node("refund", async || Ok(Order::update().note("refunded")))
///     .add_edge(START, "ship")
///     .gate("ship", gate)
///     .compile()?
///     .with_checkpointer(Memory::new());
///
/// let thread = graph.thread("order-7");
/// let pause = thread.invoke(Order::update().total(900)).await?.paused().unwrap();
/// assert_eq!(pause.gates()[0].prompt, "Ship goods worth 900?");
/// let outcome = thread.resume(Decision::reject(pause.id(), "no stock")).await?;
/// assert_eq!(outcome.state().note, "refunded");
/// # Ok(()) }
/// ```
#[must_use = "pass the gate to `StateGraph::gate`"]
pub struct Gate<S> {
    pub(crate) side: Side,
    when: Option<Condition<S>>,
    prompt: Option<Prompt<S>>,
    pub(crate) named_only: bool,
    pub(crate) on_reject: Option<Name>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) on_timeout: Option<Name>,
}

impl<S> Gate<S> {
    /// Holds the whole step that the node is part of.
    pub fn before() -> Self {
        let (when, prompt, on_reject, deadline, on_timeout) = Default::default();
        Self { side: Side::Before, when, prompt, named_only: false, on_reject, deadline, on_timeout }
    }

    /// Holds the run once the node's step has merged, if any work remains or the graph has a parent.
    pub fn after() -> Self {
        Self { side: Side::After, ..Self::before() }
    }

    /// Fires only where `condition` holds. Once fired, the gate holds even if an edit makes the condition false.
    pub fn when(self, condition: impl Fn(&S) -> bool + Send + Sync + 'static) -> Self {
        Self { when: Some(Box::new(condition)), ..self }
    }

    /// What to show the approver: text, or any other serialisable value. The log keeps it with the approval.
    pub fn prompt<P: Serialize>(self, prompt: impl Fn(&S) -> P + Send + Sync + 'static) -> Self {
        Self { prompt: Some(Box::new(move |state| Json::encode(&prompt(state)))), ..self }
    }

    /// Asks for named decisions: the server refuses a resume that names no interrupt or checkpoint, and so could have
    /// been meant for another pause. A [`Decision`](crate::Decision) always names its pause.
    pub fn named_only(self) -> Self {
        Self { named_only: true, ..self }
    }

    /// Where the run goes on a rejection, in place of all its pending work. Without it, the run ends as rejected.
    pub fn on_reject(self, node: impl Into<Name>) -> Self {
        Self { on_reject: Some(node.into()), ..self }
    }

    /// How long the gate waits each time it is shown. A later decision is refused as `Expired`.
    pub fn deadline(self, within: Duration) -> Self {
        Self { deadline: Some(within), ..self }
    }

    /// Where the run goes at the deadline, in place of all its pending work. Without it, the run ends as timed out.
    pub fn on_timeout(self, node: impl Into<Name>) -> Self {
        Self { on_timeout: Some(node.into()), ..self }
    }

    pub(crate) fn fires(&self, state: &S) -> Result<bool, Error> {
        self.when.as_ref().map_or(Ok(true), |condition| guard("the gate's condition", || condition(state)))
    }

    pub(crate) fn show(&self, state: &S) -> Result<Json, Error> {
        self.prompt.as_ref().map_or_else(|| Json::encode(&()), |prompt| guard("the gate's prompt", || prompt(state))?)
    }
}
