//! One graph's place in a run: the root's, or that of a subgraph.

use std::collections::BTreeSet;
use std::mem;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Document, Finished, Mark, Pending, Shown, Source, Step, is_default};
use crate::{Name, Rejection, Side, Timestamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Frame {
    pub(crate) graph: Name,
    /// The nodes that lead here from the root.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) subgraph: Vec<Name>,
    /// The number of migrations that the state has had.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) version: u32,
    pub(crate) state: Document,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) deadline: Option<Timestamp>,
    /// The deadline has passed, and the graph is yet to act on that.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) overdue: bool,
    /// The graph has gone to its `on_cancel` or `on_timeout` node.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) diverted: bool,
    /// Numbers the pending step. It never goes back, so neither do the paths of tasks.
    pub(crate) step: u64,
    /// Steps that this run has taken, which count towards its limit.
    pub(crate) taken: u64,
    /// The nodes of the last step, whose gates come before the pending one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ran: Vec<Name>,
    #[serde(skip_serializing_if = "SmallVec::is_empty")]
    pub(crate) tasks: SmallVec<Pending, 1>,
    /// Results by task; it may be shorter than `tasks`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) finished: Vec<Option<Finished>>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) marks: BTreeSet<Mark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) hold: Option<Hold>,
    /// Where the parent goes, now that this graph has handed control back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) handoff: Vec<Name>,
}

/// The gates that fired in front of the pending step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hold {
    pub(crate) number: u64,
    pub(crate) gates: Vec<Shown>,
    pub(crate) standing: Standing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Open,
    /// What was shown no longer counts, but the gates still hold and must be shown again.
    Void,
    Approved,
    Rejected(Box<Rejection>),
    /// This gate's deadline has passed.
    Expired {
        side: Side,
        node: Name,
    },
}

impl Standing {
    /// Whether an edit voids it. A no stays a no.
    pub(crate) fn lapses(&self) -> bool {
        !matches!(self, Self::Rejected(_) | Self::Expired { .. })
    }
}

impl Frame {
    #[inline]
    pub(super) fn finish(&mut self, index: usize, result: &mut Finished) -> Result<(), &'static str> {
        self.finished.resize_with(self.tasks.len(), || None);
        *self.finished.get_mut(index).ok_or("a result belongs to no task")? = Some(mem::take(result));
        Ok(())
    }

    pub(super) fn advance(&mut self, step: &mut Step) -> serde_json::Result<()> {
        self.ran.clear();
        let hold = self.hold.take();
        match &step.source {
            Source::Tasks => {
                self.taken += 1;
                for task in &self.tasks {
                    if self.ran.last() != Some(&task.node) {
                        self.ran.push(task.node.clone());
                    }
                }
                if self.ran.len() > 1 {
                    self.ran.sort_unstable();
                    self.ran.dedup();
                }
            }
            Source::Input => {
                self.clear();
                (self.deadline, self.overdue) = (step.deadline, false);
            }
            Source::Diversion => {
                self.taken += 1;
                self.marks.clear();
            }
            Source::EditAs(node) => {
                self.finished.clear();
                self.ran.push(node.clone());
                self.hold = hold.and_then(|hold| hold.outlasting_edit(&step.next));
            }
        }
        let mut merge = self.state.merge();
        for result in self.finished.iter_mut().flatten().filter(|_| !step.discard) {
            merge.apply(&mut result.writes)?;
        }
        merge.apply(&mut step.writes)?;
        merge.apply(&mut step.results)?;
        self.finished.clear();
        self.step += 1;
        mem::swap(&mut self.tasks, &mut step.next);
        mem::swap(&mut self.handoff, &mut step.handoff);
        step.unmark.iter().for_each(|mark| _ = self.marks.remove(mark));
        step.mark.iter().for_each(|mark| _ = self.marks.insert(mark.clone()));
        Ok(())
    }

    /// Drops all pending work.
    pub(crate) fn clear(&mut self) {
        self.tasks.clear();
        self.finished.clear();
        self.marks.clear();
        self.hold = None;
    }

    pub(crate) fn open_tasks(&self) -> impl Iterator<Item = (usize, &Pending)> {
        let is_open = |index: usize| !matches!(self.finished.get(index), Some(Some(_)));
        self.tasks.iter().enumerate().filter(move |(index, _)| is_open(*index))
    }

    pub(crate) fn has_dispatches(&self) -> bool {
        self.open_tasks().any(|(_, task)| task.input.is_some())
    }

    /// The names of the tasks that are yet to finish.
    pub(crate) fn next(&self) -> Vec<String> {
        self.open_tasks().map(|(_, task)| task.node.to_string()).collect()
    }
}

impl Hold {
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.gates.iter().filter_map(|gate| gate.deadline).min()
    }

    /// An edit that replaces the tasks cannot slip past a gate that nobody has approved.
    fn outlasting_edit(mut self, next: &[Pending]) -> Option<Self> {
        if !self.standing.lapses() {
            return Some(self);
        }
        let approved = mem::replace(&mut self.standing, Standing::Void) == Standing::Approved;
        self.gates.retain(|gate| match gate.side {
            Side::Before => next.iter().any(|task| task.node == gate.node),
            Side::After => !approved,
        });
        (!self.gates.is_empty()).then_some(self)
    }
}
