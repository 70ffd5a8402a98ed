//! The way that a run took through its graph and its subgraphs.

use super::history::Span;
use crate::log::{Frame, Path, Record, Source, replay};
use crate::{Cause, Error, History, START, strings};

/// The way that one run has come.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trail {
    /// The name of the thread's graph.
    pub graph: String,
    /// Which run it is, from 1.
    pub run: u64,
    /// Oldest first.
    pub hops: Vec<Hop>,
    /// Whether the hops reach back to the run's input, or to the fork or rollback that it goes on from.
    pub is_whole: bool,
    /// Each task that is yet to finish, as the nodes that lead to it from the root graph and then its own.
    pub pending: Vec<Vec<String>>,
}

/// One step of a graph or a subgraph.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hop {
    /// The nodes that lead from the root graph to this step's graph.
    pub subgraph: Vec<String>,
    /// The nodes that ran: [`START`] for input, and none where the run was diverted.
    pub ran: Vec<String>,
    /// The node of each task that came next, with its cause if it was not reached in the ordinary way.
    pub next: Vec<(String, Option<Cause>)>,
}

impl History {
    /// The steps of the page's newest run, those of its subgraphs included, as far back as the page reaches.
    pub async fn trail(self) -> Result<Trail, Error> {
        self.thread.named(async { self.follow(self.span().await?) }).await
    }

    fn follow(&self, Span { mut image, entries, after }: Span) -> Result<Trail, Error> {
        let (mut hops, mut is_whole) = (Vec::new(), false);
        for entry in entries {
            for record in replay::records(&entry)? {
                let (id, record) = record?;
                if !self.reaches(id) {
                    break;
                }
                let step = match &record {
                    Record::Step(step) => Some((step.path.clone(), step.source == Source::Input)),
                    Record::Branch(_) => Some((Path::ROOT, false)),
                    _ => None,
                };
                let is_on_page = Some(id) > after;
                if matches!(record, Record::Run(_) | Record::Branch(_)) {
                    (hops, is_whole) = (Vec::new(), is_on_page);
                }
                replay::apply(&mut image, id, record)?;
                let step = step.filter(|_| is_on_page);
                hops.extend(step.and_then(|(path, is_input)| Some(hop(image.frame(&path)?, is_input))));
            }
        }
        let frames = [&image.root].into_iter().chain(image.children.values());
        let tasks =
            frames.flat_map(|frame| frame.next().into_iter().map(|node| [strings(&frame.subgraph), vec![node]]));
        let pending = tasks.map(|parts| parts.concat()).collect();
        Ok(Trail { graph: image.root.graph.to_string(), run: image.run, hops, is_whole, pending })
    }
}

/// The step that `frame` has just taken.
fn hop(frame: &Frame, is_input: bool) -> Hop {
    let next = frame.tasks.iter().map(|task| (task.node.to_string(), task.cause.as_deref().cloned()));
    let ran = if is_input { vec![START.into()] } else { strings(&frame.ran) };
    Hop { subgraph: strings(&frame.subgraph), ran, next: next.collect() }
}
