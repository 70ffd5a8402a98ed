//! Starting a thread from another's past.

use super::{Opened, Segment, StoredThread};
use crate::log::{Image, Path, Record};
use crate::run::{Halt, end_for};
use crate::storage::{Fence, Head};
use crate::{CheckpointId, Error, Name, Parent};

impl StoredThread {
    /// Like [`Thread::fork`](crate::Thread::fork), without the graph's code. No approval carries over.
    ///
    /// Only that code can show a gate of the root graph, so a fork with work to do is left `Stopped` until `recover` takes it up, and
    /// then pauses anew before anything gated runs. One made where a gate of the root graph had fired is also due,
    /// since all that a [`Worker`](crate::Worker) can do with it is show that gate.
    pub async fn fork(&self, checkpoint: CheckpointId, id: impl Into<Name>) -> Result<Self, Error> {
        let (image, fork) = (self.image_to_fork(checkpoint).await?, Self { id: id.into(), ..self.clone() });
        let created = async {
            let mut opened = self.offshoot(image, Some(checkpoint), &[])?;
            let image = opened.book.image();
            let halt = if image.root.tasks.is_empty() {
                Halt::Finished
            } else if image.root.hold.is_some() {
                opened.book.write(Record::Yield).map(|()| Halt::Stopped)?
            } else if image.has_runnable_task() {
                Halt::Stopped
            } else {
                Halt::Waiting
            };
            fork.create(opened, |image| end_for(image, &Ok(halt)), Vec::new()).await
        };
        fork.named(created).await?;
        Ok(fork)
    }

    /// Metadata is the thread's and not a checkpoint's, so a fork has today's, as a rollback does.
    pub(crate) async fn image_to_fork(&self, checkpoint: CheckpointId) -> Result<Image, Error> {
        let metadata = self.named(self.open()).await?.book.image().metadata.clone();
        Ok(Image { metadata, run_after: None, ..self.named(self.revive(checkpoint)).await? })
    }

    /// The first entry of a new thread that stands at `image` and names this one as its parent.
    pub(crate) fn offshoot(
        &self,
        image: Image,
        checkpoint: Option<CheckpointId>,
        history: &[Segment],
    ) -> Result<Opened, Error> {
        let sequence = history.first().map_or(0, |newest| newest.last);
        let gates = image.open_gates_of_children(&Path::ROOT);
        let mut opened = Opened::fresh(image.branch(), Head { sequence, fence: Fence::default() });
        opened.book.write(Record::Branch(Parent { thread: self.id().into(), checkpoint }))?;
        gates.into_iter().try_for_each(|hold| opened.book.write(hold)).map(|()| opened)
    }
}
