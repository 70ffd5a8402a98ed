//! What runs have used.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

use crate::log::is_default;

/// An amount of everything that a [`Budget`](crate::Budget) can limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Usage {
    /// Steps, those of subgraphs included.
    #[serde(skip_serializing_if = "is_default")]
    pub steps: u64,
    /// How many times a model was called.
    #[serde(skip_serializing_if = "is_default")]
    pub model_calls: u64,
    /// How many times a tool was called.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_calls: u64,
    /// Tokens sent, cached ones included.
    #[serde(skip_serializing_if = "is_default")]
    pub input_tokens: u64,
    /// Tokens written, reasoning included.
    #[serde(skip_serializing_if = "is_default")]
    pub output_tokens: u64,
    /// The cost of the calls to models that have a price.
    #[serde(rename = "nanodollars", skip_serializing_if = "is_default")]
    pub cost: Cost,
    /// Milliseconds of running, which leaves out pauses.
    #[serde(skip_serializing_if = "is_default")]
    pub running_ms: u64,
}

impl Usage {
    /// One call of a model, which read and wrote this many tokens.
    pub fn model_call(input_tokens: u64, output_tokens: u64) -> Self {
        Self { model_calls: 1, input_tokens, output_tokens, ..Self::default() }
    }

    /// One call of a tool.
    pub fn tool_call() -> Self {
        Self { tool_calls: 1, ..Self::default() }
    }

    /// Tokens sent and written.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    pub(crate) fn combine(self, other: Self, each: fn(u64, u64) -> u64) -> Self {
        Self {
            steps: each(self.steps, other.steps),
            model_calls: each(self.model_calls, other.model_calls),
            tool_calls: each(self.tool_calls, other.tool_calls),
            input_tokens: each(self.input_tokens, other.input_tokens),
            output_tokens: each(self.output_tokens, other.output_tokens),
            cost: Cost(each(self.cost.0, other.cost.0)),
            running_ms: each(self.running_ms, other.running_ms),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// One line for a person, such as `2 model calls, 1 tool call, 840 tokens in, 52 out, $0.0033`.
impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: u64| if count == 1 { "" } else { "s" };
        let Self { model_calls, tool_calls, input_tokens, output_tokens, cost, .. } = *self;
        write!(f, "{model_calls} model call{}, {tool_calls} tool call{}", plural(model_calls), plural(tool_calls))?;
        write!(f, ", {input_tokens} token{} in, {output_tokens} out", plural(input_tokens))?;
        if cost.0 > 0 { write!(f, ", {cost}") } else { Ok(()) }
    }
}

/// An amount of money, in whole billionths of a dollar so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cost(pub(crate) u64);

impl Cost {
    /// The nearest amount. What is negative or not a number is zero.
    pub fn dollars(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as u64)
    }

    /// The amount in dollars.
    pub fn as_dollars(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = match self.0 {
            1..100_000 => 6,
            100_000..1_000_000_000 => 4,
            _ => 2,
        };
        write!(f, "${:.digits$}", self.as_dollars())
    }
}

/// What a thread has used. A rollback takes nothing off its total, and a fork or a copy starts a total of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Spending {
    /// By its latest run.
    pub run: Usage,
    /// In its whole life.
    pub thread: Usage,
    /// The calls of its whole life, summed for each node and model, in that order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Spent>,
}

impl Spending {
    /// The calls of each node.
    pub fn by_node(&self) -> BTreeMap<&str, Usage> {
        self.by(|spent| Some(&spent.node))
    }

    /// The calls of each model.
    pub fn by_model(&self) -> BTreeMap<&str, Usage> {
        self.by(|spent| spent.model.as_deref())
    }

    fn by(&self, key: fn(&Spent) -> Option<&str>) -> BTreeMap<&str, Usage> {
        let mut sums = BTreeMap::<_, Usage>::new();
        for spent in &self.calls {
            key(spent).into_iter().for_each(|key| *sums.entry(key).or_default() += spent.usage);
        }
        sums
    }
}

/// What a node used of one model, or of its tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Spent {
    /// The node, after those that lead to its graph, as in `research/model`.
    pub node: String,
    /// The model, or `None` for tools.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// How much.
    pub usage: Usage,
}
