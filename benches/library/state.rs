//! What the size of the state adds to a step.

use std::sync::Mutex;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use throughline::prelude::*;

use crate::runner::{Runner, Store};
use crate::suite::Suite;

const STEPS: usize = 1_000;

#[derive(State, Clone, Default, Serialize, Deserialize)]
struct Archive {
    #[state(append)]
    pages: Vec<String>,
    #[state(by_id)]
    cards: Vec<Card>,
    #[state(add)]
    count: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Card {
    id: String,
    done: bool,
}

impl Keyed for Card {
    type Id = String;

    fn id(&self) -> &String {
        &self.id
    }
}

fn card(number: usize, done: bool) -> Card {
    Card { id: format!("card-{number:06}"), done }
}

fn pages(count: usize) -> Archive {
    Archive { pages: vec!["p".repeat(1_000); count], ..Archive::default() }
}

/// When the first and the last node ran, which leaves out the storing of the input.
type Marks = Arc<Mutex<Vec<Instant>>>;

/// A thousand steps, in each of which every one of `nodes` makes the update and routes.
fn steps(nodes: &'static [&'static str], update: fn(&Archive) -> ArchiveUpdate, marks: Marks) -> StateGraph<Archive> {
    let mark = async |_: Arc<Archive>, _: Ctx, marks: Arc<Marks>| {
        marks.lock().unwrap().push(Instant::now());
        Ok(())
    };
    let graph = StateGraph::<Archive>::new("steps").with_deps(marks).add_node("first", mark).add_node("last", mark);
    let graph = nodes.iter().fold(graph.add_edge(START, "first"), |graph, &node| {
        // A router sees its own node's update, and not its siblings'.
        let route = move |archive: &Archive| if archive.count > (STEPS - 1) * nodes.len() { "last" } else { node };
        graph
            .add_node(node, async move |archive: Arc<Archive>| Ok(update(&archive).add_count(1)))
            .add_edge("first", node)
            .add_conditional_edges(node, [node, "last"], route)
    });
    graph.with_deps(())
}

fn add_steps(
    suite: &mut Suite,
    (name, store): (String, Store),
    nodes: &'static [&'static str],
    start: impl Fn() -> Archive,
    update: fn(&Archive) -> ArchiveUpdate,
) {
    let marks = Marks::default();
    let prepare = async || Runner::new(steps(nodes, update, marks.clone()), store).await;
    suite.case(name, prepare, async |runner| {
        assert_eq!(runner.invoke(start()).await?.1.count, STEPS * nodes.len());
        let marks = std::mem::take(&mut *marks.lock().unwrap());
        Ok(marks[1] - marks[0])
    });
}

pub(crate) fn add(suite: &mut Suite) {
    for (shape, nodes) in [("router", &["a"][..]), ("parallel", &["a", "b", "c"])] {
        for (store, (size, count)) in Store::all().flat_map(|store| [(store, ("1KB", 1)), (store, ("10MB", 10_000))]) {
            let case = (format!("state/{shape}/{store}/{size}"), store);
            add_steps(suite, case, nodes, || pages(count), |_| Archive::update().push_pages(""));
        }
    }

    for (store, size) in Store::IN_MEMORY.into_iter().flat_map(|store| [(store, 100), (store, 10_000)]) {
        let cards = || Archive { cards: (0..size).map(|it| card(it, false)).collect(), ..Archive::default() };
        add_steps(suite, (format!("by_id/steps/{store}/{size}"), store), &["a"], cards, |archive| {
            Archive::update().upsert_cards(card(archive.count * 7_919 % archive.cards.len(), true))
        });

        let graph = || {
            StateGraph::<Archive>::new("cards")
                .add_worker("deal", async |number: usize| Ok(Archive::update().upsert_cards(card(number, true))))
                .fan_out(START, "deal", move |_| 0..size)
        };
        let prepare = async || Runner::new(graph(), store).await;
        suite.case(format!("by_id/fan_out/{store}/{size}"), prepare, async |runner| {
            let (took, archive) = runner.invoke(Archive::update()).await?;
            assert_eq!(archive.cards.len(), size);
            Ok(took)
        });
    }

    for (size, count) in [("1KB", 1), ("1MB", 1_000)] {
        let graph = || steps(&["a"], |_| Archive::update(), Marks::default());
        let prepare = async || Runner::new(graph(), Store::None).await;
        suite.case(format!("stream/values/{size}"), prepare, async |runner| {
            let mut seen = 0;
            let see = |kind| seen += usize::from(matches!(kind, EventKind::Values(_)));
            let (took, _) = runner.watch(pages(count), throughline::Events::values, see).await?;
            assert_eq!(seen, STEPS + 3);
            Ok(took)
        });
    }
}
