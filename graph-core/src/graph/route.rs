//! Where a run goes next.

use std::any::{Any, type_name};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::json::Json;
use crate::{Error, Name, State, Storable};

/// Where every run enters a graph.
pub const START: &str = "__start__";

/// Ends the branch that reaches it. The run ends when no branch is left.
pub const END: &str = "__end__";

/// What a router returns or a node goes to: any number of [`Target`]s.
///
/// A name, a `Target`, and a `Vec`, array or `Option` of either convert into it.
#[derive(Clone, Debug, Default)]
pub struct Route(pub(crate) SmallVec<Target, 1>);

/// A router's answer. The usual one is a constant name, which is used where it lies.
pub(crate) enum Routed {
    To(&'static str),
    Along(Box<Route>),
}

impl Routed {
    #[inline]
    pub(super) fn of(route: impl Into<Route> + 'static) -> Self {
        match (&route as &dyn Any).downcast_ref() {
            Some(&name) => Self::To(name),
            None => Self::Along(Box::new(route.into())),
        }
    }
}

/// One node to run next.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) node: Name,
    pub(crate) input: Option<Arc<dyn Payload>>,
}

/// Starts one task of a worker with an input of its own, as LangGraph's `Send` does.
///
/// ```
/// # use throughline::prelude::*;
/// let route: Route = ["rust", "tokio"].map(|word| dispatch("search", word.to_string())).into();
/// ```
pub fn dispatch(worker: impl Into<Name>, input: impl Storable) -> Target {
    Target { node: worker.into(), input: Some(Arc::new(input)) }
}

/// A dispatched task's input.
pub(crate) trait Payload: Any + Send + Sync {
    /// Its stored form, and what a reader would get if that may differ.
    fn round_trip(&self) -> Result<(Json, Option<Arc<dyn Payload>>), Error>;
    fn type_name(&self) -> &'static str;
}

impl<T: Storable> Payload for T {
    fn round_trip(&self) -> Result<(Json, Option<Arc<dyn Payload>>), Error> {
        let json = Json::encode(self)?;
        let copy = json.read_back_unless_exact::<T>()?.map(|copy| Arc::new(copy) as _);
        Ok((json, copy))
    }

    fn type_name(&self) -> &'static str {
        type_name::<T>()
    }
}

impl std::fmt::Debug for dyn Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.type_name())
    }
}

macro_rules! from_name {
    ($($name:ty),+) => {$(
        impl From<$name> for Target {
            #[inline]
            fn from(node: $name) -> Self {
                Self { node: node.into(), input: None }
            }
        }

        impl From<$name> for Route {
            #[inline]
            fn from(node: $name) -> Self {
                Target::from(node).into()
            }
        }
    )+};
}

from_name!(&str, &String, String, Name);

impl From<Target> for Route {
    #[inline]
    fn from(target: Target) -> Self {
        Self([target].into())
    }
}

impl<T: Into<Target>> FromIterator<T> for Route {
    fn from_iter<I: IntoIterator<Item = T>>(targets: I) -> Self {
        Self(targets.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Target>> From<Vec<T>> for Route {
    fn from(targets: Vec<T>) -> Self {
        Self::from_iter(targets)
    }
}

impl<T: Into<Target>> From<Option<T>> for Route {
    fn from(target: Option<T>) -> Self {
        Self::from_iter(target)
    }
}

impl<T: Into<Target>, const N: usize> From<[T; N]> for Route {
    fn from(targets: [T; N]) -> Self {
        Self::from_iter(targets)
    }
}

/// What a node returns: an update, and perhaps where to go. An update or `()` converts into it.
///
/// ```
/// # use throughline::prelude::*;
/// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
/// # struct Ticket { text: String, queue: String }
/// # #[tokio::main] async fn main() -> Result<()> {
/// async fn triage(ticket: Arc<Ticket>) -> Result<Command<Ticket>> {
///     let queue = if ticket.text.contains("refund") { "billing" } else { END };
///     Ok(Command::goto(queue).with(Ticket::update().queue(queue)))
/// }
///
/// let graph = StateGraph::<Ticket>::new("tickets")
///     .add_node("triage", triage)
///     .add_node("billing", async || Ok(()))
///     .add_edge(START, "triage")
///     .may_goto("triage", ["billing", END])
///     .compile()?;
/// assert_eq!(graph.invoke(Ticket::update().text("a refund, please")).await?.queue, "billing");
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a command does nothing until a node returns it"]
pub struct Command<S: State> {
    pub(crate) update: S::Update,
    /// Boxed, so that the usual command is no larger than its update.
    pub(crate) jump: Option<Box<Jump>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Jump {
    Here(Route),
    Parent(Name),
}

impl<S: State> Command<S> {
    /// Changes the state and follows the node's edges.
    #[inline]
    pub fn update(update: S::Update) -> Self {
        Self { update, jump: None }
    }

    /// Goes to `route` in place of the node's edges, routers and joins. Declare its targets with `may_goto`.
    pub fn goto(route: impl Into<Route>) -> Self {
        Self { update: S::update(), jump: Some(Box::new(Jump::Here(route.into()))) }
    }

    /// Ends this subgraph after the current step, and makes the node that called it go to `node`.
    ///
    /// The parent declares the target, with `may_goto` on the calling node.
    pub fn goto_parent(node: impl Into<Name>) -> Self {
        Self { update: S::update(), jump: Some(Box::new(Jump::Parent(node.into()))) }
    }

    /// Sets the update.
    pub fn with(self, update: S::Update) -> Self {
        Self { update, ..self }
    }
}

impl<S: State> From<()> for Command<S> {
    #[inline]
    fn from((): ()) -> Self {
        Self::update(S::update())
    }
}

impl<S: State> std::fmt::Debug for Command<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Command").field("update", &self.update).field("jump", &self.jump).finish()
    }
}
