//! Builds a case's graph through the public API.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use throughline::prelude::*;

use super::case::{Cell, GraphSpec, NodeSpec, Table};

#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    #[state(append)]
    log: Vec<String>,
    #[state(add)]
    total: i64,
    last: String,
}

/// How often each node has been called in this case.
#[derive(Clone, Default)]
pub(crate) struct Calls(Arc<Mutex<HashMap<String, u32>>>);

impl Calls {
    pub(crate) fn total(&self) -> u32 {
        self.0.lock().unwrap().values().sum()
    }

    fn count(&self, node: &str) -> u32 {
        *self.0.lock().unwrap().entry(node.into()).and_modify(|calls| *calls += 1).or_insert(1)
    }
}

pub(crate) fn graph(graph_name: &str, spec: &GraphSpec, calls: &Calls) -> Result<StateGraph<Tally>> {
    let mut builder = StateGraph::new(graph_name);
    for node in &spec.nodes {
        let child = node.subgraph.as_ref().map(|child| graph(graph_name, child, calls)).transpose()?;
        let child = child.map(StateGraph::compile).transpose()?;
        let scripted = Scripted { spec: node.clone(), child, calls: calls.clone() };
        builder = match node.worker {
            true => builder.add_worker::<i64, _>(&node.name, scripted),
            false => builder.add_node(&node.name, scripted),
        };
        builder = node.goto.iter().fold(builder, |builder, table| builder.may_goto(&node.name, table.targets()));
        builder = if node.defer { builder.defer(&node.name) } else { builder };
    }
    builder = spec.edges.iter().fold(builder, |builder, (from, to)| builder.add_edge(name(from), name(to)));
    builder = spec.joins.iter().fold(builder, |builder, join| builder.add_join(&join.from, &join.to));
    builder = spec.before.iter().fold(builder, StateGraph::interrupt_before);
    builder = spec.after.iter().fold(builder, StateGraph::interrupt_after);
    for branch in &spec.branches {
        let table = branch.table.clone();
        builder =
            builder.add_conditional_edges(name(&branch.from), branch.table.targets(), move |it| table.row(it.total));
    }
    Ok(builder)
}

fn name(name: &str) -> &str {
    match name {
        "START" => START,
        "END" => END,
        node => node,
    }
}

impl Table {
    fn targets(&self) -> impl Iterator<Item = &str> {
        let cells = self.0.iter().flatten().map(|(Cell::Name(node) | Cell::Send { send: node, .. })| name(node));
        cells.chain(self.0.iter().any(Vec::is_empty).then_some(END))
    }

    fn row(&self, total: i64) -> Route {
        let target = |cell: &Cell| match cell {
            Cell::Name(node) => name(node).into(),
            Cell::Send { send, arg } => dispatch(send, *arg),
        };
        self.0[total.rem_euclid(self.0.len() as i64) as usize].iter().map(target).collect()
    }
}

struct Scripted {
    spec: NodeSpec,
    child: Option<Graph<Tally>>,
    calls: Calls,
}

impl Node<Tally> for Scripted {
    async fn run(&self, tally: Arc<Tally>, ctx: Ctx) -> Result<Command<Tally>> {
        self.perform(format!("{}@{}", self.spec.name, tally.total), tally.total, ctx).await
    }
}

impl Node<Tally, i64> for Scripted {
    async fn run(&self, argument: i64, ctx: Ctx) -> Result<Command<Tally>> {
        self.perform(format!("{}#{argument}", self.spec.name), 0, ctx).await
    }
}

impl Scripted {
    async fn perform(&self, label: String, total: i64, ctx: Ctx) -> Result<Command<Tally>> {
        let spec = &self.spec;
        if self.calls.count(&spec.name) <= spec.fails {
            return Err("scripted failure".into());
        }
        let mut line = label.clone();
        for number in 0..spec.asks {
            line += &format!("={}", ctx.ask::<String>(number.to_string(), format!("{label}?{number}")).await?);
        }
        let mut update = Tally::update().push_log(line).add_total(spec.add);
        if let Some(child) = &self.child {
            let result = ctx.call("child", child, Tally { total, ..Tally::default() }).await?;
            update = update.extend_log(result.log).add_total(result.total - total);
        }
        if spec.sets_last {
            update = update.last(&spec.name);
        }
        Ok(match &spec.goto {
            Some(table) => Command::goto(table.row(total)).with(update),
            None => update.into(),
        })
    }
}
