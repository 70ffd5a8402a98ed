//! Changing a thread's state from outside.

use futures_util::future::BoxFuture;

use super::open::Opened;
use super::view::{status, view};
use super::{SubgraphState, Thread, ThreadState};
use crate::log::{End, Path};
use crate::machine::Machine;
use crate::storage::Fence;
use crate::{Error, Name, State, Update};

/// The future that [`Thread::update_state`] returns.
#[must_use = "an edit does nothing until it is awaited"]
pub struct Edit<S: State> {
    thread: Thread<S>,
    update: S::Update,
    as_node: Option<Name>,
}

impl<S: State> Edit<S> {
    /// Applies the update as if `node` had returned it: that node's successors replace the pending tasks.
    pub fn as_node(self, node: impl Into<Name>) -> Self {
        Self { as_node: Some(node.into()), ..self }
    }
}

impl<S: State> IntoFuture for Edit<S> {
    type Output = Result<ThreadState<S>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { thread, update, as_node } = self;
        Box::pin(async move {
            match as_node {
                Some(node) => thread.named(thread.edit_as(&node, update)).await,
                None => thread.named(thread.edit_at(&Path::ROOT, update)).await,
            }
        })
    }
}

impl<S: State> Thread<S> {
    /// Applies an update through the reducers, keeps the pending tasks, and runs nothing.
    ///
    /// An edit voids the run's approvals. A thread that waits at a gate pauses anew, under a new id. One with other work
    /// pending, or a gate in a subgraph, is left `Stopped` for [`recover`](Self::recover) to take up.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Post { draft: String }
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let graph = StateGraph::<Post>::new("posts")
    /// #     .add_node("publish", async || Ok(()))
    /// #     .add_edge(START, "publish")
    /// #     .interrupt_before("publish")
    /// #     .compile()?
    /// #     .with_checkpointer(Memory::new());
    /// let thread = graph.thread("post-1");
    /// let shown = thread.invoke(Post::update().draft("Helo")).await?.paused().unwrap();
    /// let edited = thread.update_state(Post::update().draft("Hello")).await?;
    ///
    /// assert_eq!(thread.resume(Decision::approve(shown.id())).await.err().unwrap().kind(), ErrorKind::Stale);
    /// thread.resume(Decision::approve(edited.pause.unwrap().id())).await?;
    /// # Ok(()) }
    /// ```
    pub fn update_state(&self, update: S::Update) -> Edit<S> {
        Edit { thread: self.clone(), update, as_node: None }
    }

    /// Like [`update_state`](Self::update_state), for one of the `subgraphs` in the thread's state.
    pub async fn update_subgraph(
        &self,
        subgraph: &SubgraphState,
        update: impl Update,
    ) -> Result<ThreadState<S>, Error> {
        self.named(self.edit_at(&subgraph.id, update)).await
    }

    async fn edit_at(&self, path: &Path, update: impl Update) -> Result<ThreadState<S>, Error> {
        let mut opened = self.open().await?.unless_held()?;
        let ended = opened.book.image().end.clone().filter(End::is_final);
        opened.book.edit(path, update)?;
        let (opened, machine) = self.restored(opened)?;
        self.settle_and_view(opened, machine, ended).await
    }

    async fn edit_as(&self, node: &str, update: S::Update) -> Result<ThreadState<S>, Error> {
        let (mut opened, mut machine) = self.restored(self.open().await?.unless_held()?)?;
        opened.book.image().refuse_doubt()?;
        machine.edit_as(node, update)?;
        opened.write_from(&mut machine)?;
        // The log knows which gates outlast the edit.
        machine.take_position(&opened.book.image().root)?;
        self.settle_and_view(opened, machine, None).await
    }

    pub(super) async fn settle_and_view(
        &self,
        opened: Opened,
        machine: Machine<S>,
        ended: Option<End>,
    ) -> Result<ThreadState<S>, Error> {
        let journal = self.settle(Fence::random(), opened, machine, ended).await?;
        journal.read(|book| view(book.image(), status(book.image(), false)))
    }
}
