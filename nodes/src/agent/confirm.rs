//! `confirm_actions`: the node behind the gate.

use throughline::{Node, Result};

use super::{Agent, PlanState, Progress, Turn, Work};
use crate::ActionResult;

impl Agent {
    /// The node `confirm_actions`. Put [`gate`](Self::gate) before it, and the edges of [`executor`](Self::executor)
    /// after it.
    ///
    /// A yes can come days after the question, so this describes each call again, and refuses one whose object is no
    /// longer what the person was shown. It grants nothing: the executors look for the approval in the log.
    pub fn confirm_actions<S: PlanState>(&self) -> impl Node<S> + use<S> {
        self.node(ConfirmActions)
    }
}

struct ConfirmActions;

impl Work for ConfirmActions {
    async fn run(&self, Turn { tools, plan, ctx, .. }: Turn<'_>) -> Result<Progress> {
        let mut checked = plan.clone();
        for action in plan.pending() {
            let args = plan.known_args(&action.args);
            let (Some(tool), Some(shown)) = (tools.get(&action.tool), plan.description(&action.tool, &args)) else {
                continue;
            };
            let why = match tool.describe(ctx, format!("describe/{}", action.id), &args).await? {
                Ok(Some(now)) if now != shown => {
                    format!("it changed after the question was asked, and would now be: {now}")
                }
                Ok(_) => continue,
                Err(error) => error,
            };
            checked.results.insert(action.id.clone(), ActionResult::Refused(why));
        }
        Ok(Progress::replacing(plan, checked))
    }
}
