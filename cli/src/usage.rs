//! `usage`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use clap::{Args, ValueEnum};
use serde::Serialize;
use throughline::{Result, Spending, Storage, Usage};

use crate::output::Output;
use crate::selection::Selection;
use crate::text::Table;

#[derive(Args)]
pub(crate) struct Report {
    #[command(flatten)]
    selection: Selection,
    /// What each row sums
    #[arg(long, default_value = "node")]
    by: By,
}

#[derive(Clone, Copy, ValueEnum)]
enum By {
    Node,
    Model,
    Thread,
}

#[derive(Serialize)]
struct Sums {
    /// The dearest first.
    rows: Vec<Row>,
    total: Row,
}

/// Every figure is there even if it is zero, which spares a script a default.
#[derive(Serialize)]
struct Row {
    /// The total has none, and by model, neither have tools.
    name: Option<String>,
    model_calls: u64,
    tool_calls: u64,
    input_tokens: u64,
    output_tokens: u64,
    #[serde(rename = "nanodollars")]
    cost: throughline::Cost,
}

impl Report {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let mut sums = BTreeMap::<Option<String>, Usage>::new();
        let add = |thread: String, spending: Spending| {
            for spent in spending.calls {
                let name = match self.by {
                    By::Node => Some(spent.node),
                    By::Model => spent.model,
                    By::Thread => Some(thread.clone()),
                };
                *sums.entry(name).or_default() += spent.usage;
            }
            Ok(ControlFlow::Continue(()))
        };
        let failures = self.selection.survey(storage, |survey| survey.state.usage, add).await?;
        let total = Row::new((None, sums.values().copied().sum()));
        let mut sums = Sums { rows: sums.into_iter().map(Row::new).collect(), total };
        sums.rows.sort_by_key(|row| Reverse((row.cost, row.input_tokens.saturating_add(row.output_tokens))));
        out.print(&sums, || {
            let first = ["NODE", "MODEL", "THREAD"][self.by as usize];
            let rows = sums.rows.iter().map(|row| row.cells("(tools)")).chain([sums.total.cells("(total)")]);
            let header = [first, "MODEL CALLS", "TOOL CALLS", "TOKENS IN", "TOKENS OUT", "COST"];
            Table::new(header, rows).numbers_from(1).text()
        })?;
        failures.check()
    }
}

impl Row {
    fn new((name, usage): (Option<String>, Usage)) -> Self {
        let Usage { model_calls, tool_calls, input_tokens, output_tokens, cost, .. } = usage;
        Self { name, model_calls, tool_calls, input_tokens, output_tokens, cost }
    }

    fn cells(&self, unnamed: &str) -> [String; 6] {
        let [models, tools, input, output] =
            [self.model_calls, self.tool_calls, self.input_tokens, self.output_tokens].map(|n| n.to_string());
        [self.name.as_deref().unwrap_or(unnamed).into(), models, tools, input, output, self.cost.to_string()]
    }
}
