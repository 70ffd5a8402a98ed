//! Changing a thread's state from outside.

use futures_util::future::BoxFuture;

use super::Thread;
use crate::error::error;
use crate::limits::check_metadata;
use crate::log::{End, Image, Path, Record};
use crate::machine::{Machine, Next, Pending, evolved};
use crate::run::{Halt, end_for};
use crate::storage::Head;
use crate::stored::view::status;
use crate::stored::{Opened, exists_if_busy};
use crate::{Error, Input, Name, State, SubgraphState, ThreadState, Timestamp, Update};

/// The future that [`Thread::update_state`] returns.
#[must_use = "an edit does nothing until it is awaited"]
pub struct Edit<S: State> {
    thread: Thread<S>,
    update: S::Update,
    as_node: Option<Name>,
}

impl<S: State> Edit<S> {
    /// Applies the update as if `node` had returned it: that node's successors replace the pending tasks. It may be `START`.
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
    /// It is refused at a gate whose step has dispatched tasks or subgraphs, since their inputs would not follow it.
    ///
    /// An edit voids the run's approvals. A thread that waits at a gate pauses anew, under a new id. One with other work
    /// pending is left `Stopped` for [`recover`](Self::recover) to take up.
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
    ///
    /// If that subgraph waits at a gate, the thread is left `Stopped`, and `recover` shows the gate again.
    pub async fn update_subgraph(
        &self,
        subgraph: &SubgraphState,
        update: impl Update,
    ) -> Result<ThreadState<S>, Error> {
        self.named(self.edit_at(&subgraph.id, update)).await
    }

    /// Makes the thread with this state and nothing pending, and runs nothing.
    pub async fn seed(&self, input: impl Into<Input<S>>, metadata: crate::Metadata) -> Result<ThreadState<S>, Error> {
        self.named(async {
            check_metadata(&crate::Metadata::new(), &metadata)?;
            let (mut state, update) = Machine::first_state(input.into())?;
            let image = Image { metadata, ..Image::new(Machine::first_frame(&self.graph.plan, &mut state, &[])?) };
            let mut opened = Opened::fresh(image, Head::default());
            opened.book.edit(&Path::ROOT, update)?;
            self.commit_and_view(opened, |_| End::Done).await.map_err(exists_if_busy)
        })
        .await
    }

    async fn edit_at(&self, path: &Path, update: impl Update) -> Result<ThreadState<S>, Error> {
        let mut opened = self.open_to_edit().await?;
        let ended = opened.book.image().end.clone().filter(|end| end.is_final() || matches!(end, End::Cancelled));
        self.evolve(&mut opened)?;
        let bystanders = opened.book.image().open_gates_of_children(path);
        let frame = opened.book.frame(path)?;
        if self.known_version(frame).is_some_and(|known| known != frame.version) {
            return Err(error!(Mismatch, "that subgraph's state is of another version: `recover` the thread first"));
        }
        opened.book.edit(path, update)?;
        bystanders.into_iter().try_for_each(|hold| opened.book.write(hold))?;
        let end = self.show_gates(&mut opened, ended)?;
        // The edit itself may have set off a gate.
        if path.is_root() {
            opened.book.refuse_misleading_edit(path)?;
        }
        self.commit_and_view(opened, end).await
    }

    /// Deadlines pass first, or the edit would give an expired gate a new life.
    async fn open_to_edit(&self) -> Result<Opened, Error> {
        let mut opened = self.open_with_mail().await?.unless_held()?;
        opened.book.expire(Timestamp::now()).map(|()| opened)
    }

    async fn edit_as(&self, node: &str, update: S::Update) -> Result<ThreadState<S>, Error> {
        let mut opened = self.open_to_edit().await?;
        opened.book.image().refuse_doubt()?;
        let mut holds = opened.book.image().children.values().filter_map(|frame| frame.hold.as_ref());
        if holds.any(|hold| !hold.standing.lapses()) {
            return Err(error!(
                Unfinished,
                "a gate in a subgraph was rejected or has expired: `recover` the thread first"
            ));
        }
        let mut machine = Machine::restore(self.graph.plan.clone(), &mut opened.book, Path::ROOT)?;
        machine.edit_as(node, update)?;
        machine.write_to(&mut opened.book)?;
        self.settle(opened, None).await
    }

    /// Brings the root up to this code, so that what is written next builds on that.
    pub(super) fn evolve(&self, opened: &mut Opened) -> Result<(), Error> {
        let image = opened.book.image();
        let Some(frame) = evolved(&self.graph.plan, &image.root, Pending::Kept)? else { return Ok(()) };
        let voided = (frame.version != image.root.version).then(|| image.open_gates_of_children(&Path::ROOT));
        opened.book.write(Record::Enter { path: Path::ROOT, frame: Box::new(frame) })?;
        voided.into_iter().flatten().try_for_each(|hold| opened.book.write(hold))
    }

    /// Commits a change that runs no node. `ended` is how the run had ended, where the change leaves that standing.
    pub(super) async fn settle(&self, mut opened: Opened, ended: Option<End>) -> Result<ThreadState<S>, Error> {
        let end = self.show_gates(&mut opened, ended)?;
        self.commit_and_view(opened, end).await
    }

    async fn commit_and_view(&self, opened: Opened, end: impl FnOnce(&Image) -> End) -> Result<ThreadState<S>, Error> {
        self.commit(opened, end).await?.read(|book| self.view(book.image(), status(book.image(), false)))
    }

    /// Shows anew the gates that a change has voided or set off, and returns the rule for how the thread is left.
    pub(super) fn show_gates(
        &self,
        opened: &mut Opened,
        ended: Option<End>,
    ) -> Result<impl FnOnce(&Image) -> End + use<S>, Error> {
        let mut machine = Machine::restore(self.graph.plan.clone(), &mut opened.book, Path::ROOT)?;
        let halt = machine.next(Timestamp::now).map(|next| match next {
            Next::Finish => Halt::Finished,
            Next::Run if opened.book.image().has_runnable_task() => Halt::Stopped,
            Next::Run | Next::Wait => Halt::Waiting,
        });
        machine.write_to(&mut opened.book)?;
        Ok(move |image: &Image| ended.unwrap_or_else(|| end_for(image, &halt)))
    }
}
