//! Running a graph inside a node.

use std::sync::Arc;

use super::Ctx;
use crate::log::{Path, Record};
use crate::machine::Machine;
use crate::run::{Account, Halt, Place, drive};
use crate::{Error, Graph, Input, Result, State, Timestamp, limits};

/// Polling a nested graph takes stack, so a deep one starts afresh on a task of its own.
const LEVELS_PER_TASK: usize = 8;

impl Ctx {
    /// Runs `graph` as part of this task, and returns its final state.
    ///
    /// Its steps are recorded in this thread under `key`, and its gates and questions pause this thread and resume in
    /// place. A rejection that it does not route is an error of the kind `Rejected`; passed on, it ends the whole run
    /// as rejected. Graphs nest up to 500 deep.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Text { text: String }
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// let shout = StateGraph::<Text>::new("shout")
    ///     .add_node("upper", async |input: Arc<Text>| Ok(Text::update().text(input.text.to_uppercase())))
    ///     .add_edge(START, "upper")
    ///     .compile()?;
    ///
    /// async fn greet(_: Arc<Text>, ctx: Ctx, shout: Arc<Graph<Text>>) -> Result<TextUpdate> {
    ///     let loud = ctx.call("greeting", &shout, Text::update().text("hello")).await?;
    ///     Ok(Text::update().text(loud.text + "!"))
    /// }
    ///
    /// let graph = StateGraph::new("greet").with_deps(shout).add_node("greet", greet).add_edge(START, "greet");
    /// assert_eq!(graph.compile()?.invoke(Text::default()).await?.text, "HELLO!");
    /// # Ok(()) }
    /// ```
    pub async fn call<C: State>(&self, key: &str, graph: &Graph<C>, input: impl Into<Input<C>>) -> Result<C> {
        let (scope, path) = (&self.scope, self.take_key(key)?);
        limits::check("the depth of nested graphs", scope.place.subgraph.len() + 1, limits::GRAPH_DEPTH)?;
        let subgraph: Arc<[_]> = scope.place.subgraph.iter().chain([&scope.node]).cloned().collect();
        let account = match (graph.plan.rules.budgets.clone(), scope.place.account.clone()) {
            (None, shared) => shared,
            (budgets, parent) => Arc::new(Account::new(path.clone(), subgraph.clone(), budgets, Some(parent))),
        };
        let (run_of, parent, recording) = (scope.place.run.clone(), Some(scope.clone()), scope.recording);
        let routes = Default::default();
        let place = Arc::new(Place { run: run_of, path: path.clone(), subgraph, parent, recording, account, routes });
        let _running = scope.run(&path);
        let deep = place.subgraph.len().is_multiple_of(LEVELS_PER_TASK);
        let work = Box::pin(run(enter(&place, graph, input.into())?, place));
        let finished = if deep { scope.place.spawn(work).await?? } else { work.await? };
        let Some(machine) = finished else { return scope.wait(path).await };
        scope.hand_off(&machine.handoff);
        Ok(Arc::unwrap_or_clone(machine.state))
    }
}

/// Returns the machine if its graph has finished.
async fn run<C: State>(mut machine: Machine<C>, place: Arc<Place>) -> Result<Option<Machine<C>>, Error> {
    let halt = drive(&mut machine, &place).await;
    if place.account.is_limited() && !matches!(halt, Ok(Halt::Finished)) {
        place.book_time()?;
    }
    match halt? {
        Halt::Finished => place.run.journal.checkpoint().await.map(|()| Some(machine)),
        Halt::Waiting | Halt::Stopped => Ok(None),
    }
}

/// Takes the graph up where it stood, or else starts it.
fn enter<C: State>(place: &Place, graph: &Graph<C>, input: Input<C>) -> Result<Machine<C>, Error> {
    let path = || Path::clone(&place.path);
    let restored = place.with_book(|book| {
        book.image()
            .frame(&place.path)
            .is_some()
            .then(|| Machine::restore(graph.plan.clone(), book, path()))
            .transpose()
    })?;
    if let Some(machine) = restored {
        return Ok(machine);
    }
    let (mut state, update) = Machine::first_state(input)?;
    let frame = place.recording.then(|| Machine::first_frame(&graph.plan, &mut state, &place.subgraph)).transpose()?;
    let mut machine = Machine::new(graph.plan.clone(), path(), state, 0, place.recording);
    machine.start(update, None, Timestamp::now)?;
    // Together, since a frame without its first step would read as a graph that has finished.
    let enter = frame.map(|frame| Record::Enter { path: path(), frame: Box::new(frame) });
    place.with_book(|book| {
        enter.into_iter().try_for_each(|record| book.write(record)).and_then(|()| machine.write_to(book))
    })?;
    Ok(machine)
}
