use serde::{Deserialize, Serialize};
use throughline::prelude::*;
use throughline_nodes::*;

use crate::shelf::*;

/// Nothing in it resets with a run, so the nodes must not rely on that.
#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Ticket {
    #[state(append)]
    log: Vec<Message>,
    work: Plan,
    #[state(add)]
    closed: u32,
}

impl PlanState for Ticket {
    fn messages(&self) -> &[Message] {
        &self.log
    }

    fn plan(&self) -> &Plan {
        &self.work
    }

    fn record(progress: Progress) -> TicketUpdate {
        progress.plan.into_iter().fold(Self::update().extend_log(progress.messages), TicketUpdate::work)
    }
}

#[tokio::test]
async fn the_prebuilt_graph_runs_on_another_state_and_takes_more_nodes() {
    let turn = |text| [Reply::calls([add(text)]), Reply::text("ready"), Reply::text("done")];
    let (shelf, model) = (Shelf::default(), ScriptedModel::new([turn("a"), turn("b")].concat()));
    let graph = (shelf.agent(&model).graph::<Ticket>("tickets"))
        .add_node("close", async || Ok(Ticket::update().add_closed(1)))
        .add_edge(names::SYNTHESIZE_RESPONSE, "close");
    let thread = graph.compile().unwrap().with_checkpointer(Memory::new()).thread("t");

    for closed in 1..=2 {
        let paused = thread.invoke(Ticket::update().push_log(Message::user("go"))).await.unwrap().paused().unwrap();
        assert_eq!(thread.resume(Decision::approve(paused.id())).await.unwrap().state().closed, closed);
    }
    assert_eq!(shelf.notes(), ["a", "b"]);
}

#[tokio::test]
async fn an_executor_with_no_gate_before_it_makes_no_change_that_needs_one() {
    let shelf = Shelf::of(&["a"]);
    let agent = shelf.agent(&script([vec![delete(1), add("b")]])).confirm(Confirm::Destructive);
    let graph = StateGraph::<Ticket>::new("tickets")
        .add_node("think", agent.plan_actions())
        .add_node("act", agent.execute_parallel())
        .add_edge(START, "think")
        .add_edge("think", "act");
    let ticket = graph.compile().unwrap().invoke(Ticket::update().push_log(Message::user("go"))).await.unwrap();

    std::assert_matches!(ticket.work.results["a1"], ActionResult::Refused(_));
    assert_eq!(shelf.notes(), ["a", "b"]);
}
