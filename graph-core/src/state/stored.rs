//! Typed access to the states in a book.

use super::{State, Update, codec, merge};
use crate::Error;
use crate::error::error;
use crate::log::{Book, Frame, Path, Record};

impl Book {
    pub(crate) fn frame(&self, path: &Path) -> Result<&Frame, Error> {
        self.image().frame(path).ok_or_else(|| error!(InvalidInput, "that subgraph is not in progress"))
    }

    /// Decodes the state at `path`, in order to write to it.
    pub(crate) fn state<S: State>(&mut self, path: &Path) -> Result<S, Error> {
        let frame = self.frame(path)?;
        let mut state = codec::from_document(&frame.state)?;
        if !codec::is_current::<S>(&frame.state) {
            // Later records must build on the fields as this code sees them, new defaults and names included.
            let mut frame = Box::new(Frame { state: codec::to_document(&mut state)?, ..frame.clone() });
            for result in frame.finished.iter_mut().flatten() {
                result.writes = codec::encode::<S>(&mut codec::decode::<S>(&result.writes)?)?;
            }
            self.write(Record::Enter { path: path.clone(), frame })?;
        }
        Ok(state)
    }

    /// A gate would show the edited state, while the work ran on what was taken from the old one.
    pub(crate) fn refuse_misleading_edit(&self, path: &Path) -> Result<(), Error> {
        let frame = self.frame(path)?;
        let has_subgraphs = self.image().children.range(path.beneath()).next().is_some();
        if frame.hold.is_some() && (frame.has_dispatches() || has_subgraphs) {
            let problem = "the gated step has dispatched tasks or subgraphs, whose inputs an edit would not change";
            return Err(error!(InvalidInput, "{problem}: edit `as_node` the node before it, which routes again"));
        }
        Ok(())
    }

    /// Applies an update to the state at `path`, keeping the pending tasks.
    pub(crate) fn edit<U: Update>(&mut self, path: &Path, mut update: U) -> Result<(), Error> {
        self.refuse_misleading_edit(path)?;
        let graph = self.frame(path)?.graph.clone();
        let mut state = self.state::<U::State>(path).map_err(|cause| match path.is_root() {
            true => cause,
            false => error!(InvalidInput, "this edit must be an update of the subgraph `{graph}`").caused_by(cause),
        })?;
        let (writes, mut results) = (codec::encode::<U::State>(&mut update)?, Default::default());
        merge::apply(&mut state, &mut update, Some(&mut results))?;
        self.write(Record::Edit { path: path.clone(), writes, results })
    }
}
