//! What can be a node.

use std::any::{Any, TypeId, type_name};
use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::route::Payload;
use crate::json::Json;
use crate::{Command, Ctx, Result, State, Storable};

/// A node that is a struct. Most nodes are async functions, and need no trait.
///
/// `I` is what it reads: the state, or for a worker its own input.
///
/// ```
/// # use throughline::prelude::*;
/// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
/// # struct Letter { text: String }
/// struct Sign(String);
///
/// impl Node<Letter> for Sign {
///     async fn run(&self, letter: Arc<Letter>, _: Ctx) -> Result<Command<Letter>> {
///         Ok(Letter::update().text(format!("{}\n{}", letter.text, self.0)).into())
///     }
/// }
///
/// StateGraph::<Letter>::new("letters").add_node("sign", Sign("Support".into())).add_edge(START, "sign").compile()?;
/// # Ok::<(), throughline::Error>(())
/// ```
pub trait Node<S: State, I = Arc<S>>: Send + Sync + 'static {
    /// Runs one task. After a pause, a retry or a crash it starts again from its first line, so effects belong in
    /// [`Ctx::step`].
    fn run(&self, input: I, ctx: Ctx) -> impl Future<Output = Result<Command<S>>> + Send;
}

/// Anything that `add_node` and `add_worker` take: a [`Node`], or an async function or closure.
///
/// The function takes a leading part of `(input, Ctx, Arc<D>)`, where `D` is what `with_deps` was given. It returns a
/// [`Result`] of an update, a [`Command`] or `()`. `Form` only tells these apart.
///
/// A closure is cloned for each task, so `async move |state| ...` can use what it captured. Put large captures in an
/// `Arc`.
#[diagnostic::on_unimplemented(
    message = "this is not a node for a graph of `{S}`",
    label = "not a node",
    note = "write `async fn node(input: {I}, ctx: Ctx) -> Result<{S}Update>`; `ctx` may be left out",
    note = "it may also return `Result<Command<{S}>>` or `Result<()>`, with `throughline::Result`",
    note = "its future must be `Send`, and what a closure captures must be `Clone`",
    note = "a third argument must be `Arc<{D}>`, as given to `with_deps` before this call"
)]
pub trait IntoNode<S: State, I, D, Form>: Send + Sync + 'static {
    #[doc(hidden)]
    fn start<'a>(&'a self, input: I, ctx: MakeCtx<'_>, deps: &Arc<D>) -> BoxFuture<'a, Result<Command<S>>>;
}

/// A context is made only for a node that takes one.
type MakeCtx<'a> = &'a mut dyn FnMut() -> Ctx;

#[doc(hidden)]
pub enum Struct {}

#[diagnostic::do_not_recommend]
impl<S: State, I: 'static, D, N: Node<S, I>> IntoNode<S, I, D, Struct> for N {
    fn start<'a>(&'a self, input: I, ctx: MakeCtx<'_>, _: &Arc<D>) -> BoxFuture<'a, Result<Command<S>>> {
        Box::pin(self.run(input, ctx()))
    }
}

macro_rules! function_nodes {
    (|$input:ident, $ctx:ident, $deps:ident| $(($($ty:ty),*) => ($($argument:expr),*);)+) => {$(
        #[diagnostic::do_not_recommend]
        impl<S: State, I, D, F, Fut, R> IntoNode<S, I, D, fn($($ty),*) -> R> for F
        where
            F: FnOnce($($ty),*) -> Fut + Clone + Send + Sync + 'static,
            Fut: Future<Output = Result<R>> + Send + 'static,
            R: Into<Command<S>>,
        {
            #[inline]
            #[allow(unused_variables)]
            fn start<'a>(&'a self, $input: I, $ctx: MakeCtx<'_>, $deps: &Arc<D>) -> BoxFuture<'a, Result<Command<S>>> {
                Box::pin(futures_util::FutureExt::map(self.clone()($($argument),*), |result| result.map(Into::into)))
            }
        }
    )+};
}

function_nodes! { |input, ctx, deps|
    () => ();
    (I) => (input);
    (I, Ctx) => (input, ctx());
    (I, Ctx, Arc<D>) => (input, ctx(), deps.clone());
}

/// A node with its types erased.
pub(crate) trait Runner<S: State>: Send + Sync {
    fn start(
        &self,
        state: Option<&Arc<S>>,
        input: Option<&dyn Payload>,
        ctx: MakeCtx<'_>,
    ) -> BoxFuture<'_, Result<Command<S>>>;
}

/// A node with its dependencies. `select` picks its input from the state and the task's payload.
pub(super) struct Bound<N, D, Select, Form> {
    pub(super) node: N,
    pub(super) deps: Arc<D>,
    pub(super) select: Select,
    pub(super) form: PhantomData<fn(Form)>,
}

impl<S: State, I, D: Send + Sync, N, Select, Form> Runner<S> for Bound<N, D, Select, Form>
where
    N: IntoNode<S, I, D, Form>,
    Select: Fn(Option<&Arc<S>>, Option<&dyn Payload>) -> I + Send + Sync,
{
    fn start(
        &self,
        state: Option<&Arc<S>>,
        input: Option<&dyn Payload>,
        ctx: MakeCtx<'_>,
    ) -> BoxFuture<'_, Result<Command<S>>> {
        self.node.start((self.select)(state, input), ctx, &self.deps)
    }
}

pub(super) fn whole_state<S>(state: Option<&Arc<S>>, _: Option<&dyn Payload>) -> Arc<S> {
    state.expect("only a worker's task lacks the state").clone()
}

pub(super) fn payload<S, I: Storable>(_: Option<&Arc<S>>, input: Option<&dyn Payload>) -> I {
    input.and_then(|input| (input as &dyn Any).downcast_ref()).cloned().expect("routing checks a worker's input")
}

/// A type that some function reads, for checks that the compiler cannot make across string names.
#[derive(Clone, Copy)]
pub(crate) struct InputType {
    pub(crate) id: TypeId,
    pub(crate) name: &'static str,
    pub(crate) decode: fn(&Json) -> serde_json::Result<Arc<dyn Payload>>,
}

impl InputType {
    pub(super) fn of<I: Storable>() -> Self {
        Self { id: TypeId::of::<I>(), name: type_name::<I>(), decode: |json| Ok(Arc::new(json.decode::<I>()?)) }
    }
}

/// Runs a graph as a node, mapping its input in and its final state out.
pub(super) struct Subgraph<C: State, Enter, Leave> {
    pub(super) graph: crate::Graph<C>,
    pub(super) enter: Enter,
    pub(super) leave: Leave,
}

impl<S: State, I: Send, C: State, Enter, Leave, R> Node<S, I> for Subgraph<C, Enter, Leave>
where
    Enter: Fn(I) -> crate::Input<C> + Send + Sync + 'static,
    Leave: Fn(C) -> R + Send + Sync + 'static,
    R: Into<Command<S>>,
{
    async fn run(&self, input: I, ctx: Ctx) -> Result<Command<S>> {
        let state = ctx.call("", &self.graph, (self.enter)(input)).await?;
        Ok((self.leave)(state).into())
    }
}
