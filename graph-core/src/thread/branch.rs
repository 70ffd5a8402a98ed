//! Forks, copies and rollbacks. Each starts a new incarnation, under which no earlier approval or id counts.

use super::Thread;
use crate::error::error;
use crate::log::{End, Image, Path, Record};
use crate::stored::Opened;
use crate::{CheckpointId, Error, Name, Parent, State, ThreadState};

impl<S: State> Thread<S> {
    /// Makes a new thread that stands where this one did at `checkpoint`, and runs nothing.
    ///
    /// It pauses anew at any gate, and otherwise waits for [`recover`](Self::recover). Work after the checkpoint runs
    /// again there, at-most-once steps included, under new idempotency keys. Deadlines have as long to go as they had.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Essay { topic: String, text: String }
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let graph = StateGraph::<Essay>::new("essays")
    /// #     .add_node("write", async |essay: Arc<Essay>| Ok(Essay::update().text(format!("On {}", essay.topic))))
    /// #     .add_edge(START, "write")
    /// #     .compile()?
    /// #     .with_checkpointer(Memory::new());
    /// let thread = graph.thread("essay-1");
    /// thread.invoke(Essay::update().topic("cats")).await?;
    ///
    /// let history = thread.history().await?;
    /// let before_writing = history.iter().find(|checkpoint| checkpoint.next == ["write"]).unwrap();
    /// let fork = thread.fork(before_writing.id, "essay-2").await?;
    /// fork.update_state(Essay::update().topic("dogs")).await?;
    /// assert_eq!(fork.recover().await?.state().text, "On dogs");
    /// assert_eq!(thread.state().await?.values.text, "On cats");
    /// # Ok(()) }
    /// ```
    pub async fn fork(&self, checkpoint: CheckpointId, id: impl Into<Name>) -> Result<Self, Error> {
        let image = self.image_to_fork(checkpoint).await?;
        self.branch_to(id.into(), image, Some(checkpoint), None, Vec::new()).await
    }

    /// Puts this thread back where it stood at `checkpoint`, as [`fork`](Self::fork) would, keeping all its history.
    ///
    /// It undoes nothing outside the thread. A step in doubt must be resolved first.
    pub async fn roll_back(&self, checkpoint: CheckpointId) -> Result<ThreadState<S>, Error> {
        self.named(async {
            let opened = self.open_with_mail().await?.unless_held()?;
            opened.book.image().refuse_doubt()?;
            self.settle(self.rolled_back(opened, self.revive(checkpoint).await?, Some(checkpoint))?, None).await
        })
        .await
    }

    /// Rolls back to just before the latest run's input. Called again, it takes back the run before that.
    ///
    /// Work that the input had superseded stays dropped.
    pub async fn undo(&self) -> Result<ThreadState<S>, Error> {
        self.named(async {
            let opened = self.open_with_mail().await?.unless_held()?;
            let mut past = self.before_run(opened.book.image(), None).await?;
            past.drop_work();
            self.settle(self.rolled_back(opened, past, None)?, None).await
        })
        .await
    }

    /// Like [`undo`](Self::undo), but `Stale` unless the latest run is the one that this ticket started or carried on.
    /// Of a run that it carried on, only its own steps are taken back, so a pause that it decided is shown anew.
    pub async fn undo_ticket(&self, key: &str) -> Result<ThreadState<S>, Error> {
        self.named(async {
            let opened = self.open_with_mail().await?.unless_held()?;
            let image = opened.book.image();
            let began = image.keys.back().filter(|run| run.until.is_none()).and_then(|run| image.ticket(&run.key));
            let (latest, ticket) = (image.tickets.iter().filter_map(|it| it.entry).max(), image.ticket(key));
            if began.is_none() || ticket.is_none_or(|ticket| ticket.entry.is_none() || ticket.entry != latest) {
                return Err(error!(Stale, "`{}` is not its latest run", key.escape_debug()));
            }
            let resumed = image.carried_on_after();
            let mut past = self.before_run(image, resumed).await?;
            if resumed.is_none() {
                past.drop_work();
            }
            self.settle(self.rolled_back(opened, past, None)?, None).await
        })
        .await
    }

    /// What a rollback of the latest run goes back to, unless a doubt forbids that.
    pub(super) async fn before_run(&self, present: &Image, resumed: Option<u64>) -> Result<Image, Error> {
        present.refuse_doubt()?;
        self.image_before_run(present, resumed).await
    }

    pub(super) fn rolled_back(
        &self,
        opened: Opened,
        past: Image,
        checkpoint: Option<CheckpointId>,
    ) -> Result<Opened, Error> {
        let branch = Record::Branch(Parent { thread: self.id().into(), checkpoint });
        let gates = past.open_gates_of_children(&Path::ROOT);
        let mut book =
            opened.book.restart(|present| past.branch().inheriting(present, opened.head.sequence), branch)?;
        gates.into_iter().try_for_each(|hold| book.write(hold))?;
        Ok(Opened { book: book.into(), ..opened })
    }

    /// Makes a new thread with this one's state and all its history. It pauses anew at any gate.
    pub async fn copy(&self, id: impl Into<Name>) -> Result<Self, Error> {
        let (image, history) = self.named(self.whole_log()).await?;
        let ended = image.end.clone().filter(|end| end.is_final() || matches!(end, End::Failed(_) | End::Cancelled));
        self.branch_to(id.into(), image, None, ended, history).await
    }

    async fn branch_to(
        &self,
        id: Name,
        image: Image,
        checkpoint: Option<CheckpointId>,
        ended: Option<End>,
        history: Vec<crate::stored::Segment>,
    ) -> Result<Self, Error> {
        let branch = self.graph.thread(id);
        let created = async {
            let mut opened = self.offshoot(image, checkpoint, &history)?;
            let end = branch.show_gates(&mut opened, ended)?;
            branch.create(opened, end, history).await
        };
        branch.named(created).await?;
        Ok(branch)
    }
}
