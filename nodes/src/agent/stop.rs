//! Ending a turn that cannot go on, and saying so.

use throughline::{Cause, Result};

use super::{Progress, Turn, Work};
use crate::model::{INTERRUPTED, missing_results};
use crate::{Finish, Message, Part, Plan, Reply, Stop};

/// The node that an agent's graph goes to when its budget is used up.
pub(super) struct OverBudget;

impl Work for OverBudget {
    async fn run(&self, turn: Turn<'_>) -> Result<Progress> {
        let stop = turn.overrun().ok_or("this node is only for `on_over_budget`")?;
        Ok(turn.stop(turn.unanswered(), stop))
    }
}

impl Turn<'_> {
    pub(super) fn overrun(&self) -> Option<Stop> {
        if let Some(Cause::OverBudget(overrun)) = self.ctx.cause() {
            Some(Stop::OverBudget(overrun.clone()))
        } else {
            None
        }
    }

    /// An executor that meets a budget keeps the results that it has. This raises the overrun once they are stored.
    pub(super) async fn heed_budget(&self) -> Result<()> {
        if self.plan.met_budget {
            drop(self.ctx.permit_tool_call().await?);
        }
        Ok(())
    }

    /// Results for the calls that an interrupted turn left without one.
    pub(super) fn unanswered(&self) -> Vec<Message> {
        missing_results(&self.window(&[]).messages, INTERRUPTED)
    }

    pub(super) fn stop(&self, mut messages: Vec<Message>, stop: Stop) -> Progress {
        messages.push(Reply { speaker: self.agent.name.clone(), ..Reply::text(stop.notice()) }.into());
        Progress { messages, plan: Some(Plan { stopped: Some(stop), ..Plan::default() }) }
    }
}

/// Never lets a partial reply pass for a whole one.
pub(super) fn mark_if_cut_off(reply: &mut Reply, finish: Finish) -> Option<Stop> {
    (finish != Finish::Complete).then(|| {
        reply.parts.push(Part::Text("\n[The reply was cut off.]".into()));
        Stop::CutOff
    })
}
