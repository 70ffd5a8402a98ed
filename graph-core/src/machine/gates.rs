//! Holding a step at its gates.

use std::collections::BTreeSet;

use super::{Clock, Machine, Next};
use crate::graph::plan::NodeId;
use crate::log::{Record, Shown, Standing};
use crate::{Error, ErrorKind, Gate, Side, State};

/// The gates that have fired in front of the pending step.
pub(super) struct Fired {
    pub(super) gates: BTreeSet<(Side, NodeId)>,
    pub(super) standing: Standing,
}

impl<S: State> Machine<S> {
    pub(super) fn gate(&self, side: Side, node: NodeId) -> Option<&Gate<S>> {
        self.plan.nodes[node].gates[side as usize].as_ref()
    }

    /// The step runs only if every gate that it needs was shown in the hold that was approved.
    pub(super) fn check_gates(&mut self, clock: Clock) -> Result<Next, Error> {
        if self.fired.as_ref().is_some_and(|fired| fired.standing == Standing::Open) {
            return Ok(Next::Wait);
        }
        let gates = self.needed_gates()?;
        let approved = self.fired.as_ref().filter(|fired| fired.standing == Standing::Approved);
        if gates.is_empty() || approved.is_some_and(|approved| gates.is_subset(&approved.gates)) {
            return Ok(Next::Run);
        }
        let show = |&(side, node): &(Side, NodeId)| {
            let name = self.plan.name_of(node);
            // A gate that fired still holds after the code has dropped it.
            let dropped = Gate::before();
            let gate = self.gate(side, node).unwrap_or(&dropped);
            let prompt = gate.show(&self.state).map_err(|error| error.in_node(name))?;
            let deadline = gate.deadline.map(|within| clock().after(within));
            Ok(Shown { node: name.clone(), side, prompt, named_only: gate.named_only, deadline })
        };
        let shown = gates.iter().map(show).collect::<Result<Vec<_>, Error>>()?;
        let Some(records) = &mut self.records else {
            let message = "it has a gate, so the graph must run on a thread: use `with_checkpointer` and `thread`";
            return Err(Error::new(ErrorKind::NoCheckpointer, message).in_node(&shown[0].node));
        };
        records.push(Record::Hold { path: self.path.clone(), gates: shown });
        self.fired = Some(Fired { gates, standing: Standing::Open });
        Ok(Next::Wait)
    }

    fn needed_gates(&self) -> Result<BTreeSet<(Side, NodeId)>, Error> {
        let fired = |gate| self.fired.as_ref().is_some_and(|fired| fired.gates.contains(&gate));
        let held_after = self.fired.iter().flat_map(|fired| &fired.gates).filter(|(side, _)| *side == Side::After);
        let after = self.ran.iter().map(|&node| (Side::After, node));
        let before = self.open_tasks().map(|index| (Side::Before, self.tasks[index].node));
        let gated = after.chain(before).filter(|&(side, node)| self.gate(side, node).is_some() || fired((side, node)));

        let mut needed = BTreeSet::new();
        for (side, node) in gated.chain(held_after.copied()).collect::<BTreeSet<_>>() {
            let fires = self.gate(side, node).filter(|_| !fired((side, node))).map(|gate| gate.fires(&self.state));
            if fires.unwrap_or(Ok(true)).map_err(|error| error.in_node(self.plan.name_of(node)))? {
                needed.insert((side, node));
            }
        }
        Ok(needed)
    }
}
