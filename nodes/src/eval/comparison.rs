//! A report against its baseline, case by case.

use std::collections::HashMap;
use std::fmt;
use std::process::ExitCode;

use serde::Serialize;

use super::report::{LISTED, one_line};
use super::{CaseResult, Report, Summary};

/// How far cost and latency may rise, over the cases that both reports have. By default neither is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    cost: Option<f64>,
    latency: Option<f64>,
}

impl Tolerance {
    /// Lets dollars and tokens each rise by this fraction, such as 0.1 for a tenth. Judges do not count.
    #[must_use]
    pub fn cost(self, fraction: f64) -> Self {
        Self { cost: Some(fraction), ..self }
    }

    /// Lets the median and the 95th percentile of latency each rise by this fraction.
    #[must_use]
    pub fn latency(self, fraction: f64) -> Self {
        Self { latency: Some(fraction), ..self }
    }

    fn exceeded(self, before: Summary, now: Summary) -> Vec<String> {
        type Figure = fn(Summary) -> f64;
        let figures: [(_, _, Figure); 4] = [
            ("the cost in dollars", self.cost, |it| it.usage.cost.as_dollars()),
            ("the number of tokens", self.cost, |it| it.usage.tokens() as f64),
            ("the p50 latency in ms", self.latency, |it| it.latency_ms.p50),
            ("the p95 latency in ms", self.latency, |it| it.latency_ms.p95),
        ];
        let check = |(name, allowed, figure): (_, Option<f64>, Figure)| {
            let (allowed, before, now) = (allowed?, figure(before), figure(now));
            let within = now <= before * (1.0 + allowed);
            (!within).then(|| format!("{name} went from {before} to {now}, past {:+.1}%", allowed * 100.0))
        };
        figures.into_iter().filter_map(check).collect()
    }
}

/// What has changed since a baseline. The lists hold ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// How many cases both reports have.
    pub compared: usize,
    /// Cases that passed, and now fail.
    pub newly_failing: Vec<String>,
    /// Cases that failed, and now pass.
    pub newly_passing: Vec<String>,
    /// Cases that the baseline lacks.
    pub added: Vec<String>,
    /// Cases that only the baseline has.
    pub removed: Vec<String>,
    /// Each figure that rose past its [`Tolerance`], in words.
    pub exceeded: Vec<String>,
}

impl Report {
    /// Compares each case with the one of the same id in `baseline`.
    pub fn compare(&self, baseline: &Self, tolerance: Tolerance) -> Comparison {
        let mut unmatched: HashMap<_, _> = baseline.cases.iter().map(|case| (&case.id, case)).collect();
        let (mut pairs, mut added) = (Vec::new(), Vec::new());
        for now in &self.cases {
            match unmatched.remove(&now.id) {
                Some(before) => pairs.push((before, now)),
                None => added.push(now.id.clone()),
            }
        }
        let turned = |to: bool| {
            let has_turned = |(before, now): &&(&CaseResult, &CaseResult)| before.passed() != to && now.passed() == to;
            pairs.iter().filter(has_turned).map(|(_, now)| now.id.clone()).collect()
        };
        let (before, now) = (Summary::of(pairs.iter().map(|it| it.0)), Summary::of(pairs.iter().map(|it| it.1)));
        Comparison {
            compared: pairs.len(),
            newly_failing: turned(false),
            newly_passing: turned(true),
            added,
            removed: baseline.cases.iter().map(|it| &it.id).filter(|id| unmatched.contains_key(id)).cloned().collect(),
            exceeded: tolerance.exceeded(before, now),
        }
    }
}

impl Comparison {
    /// Whether a case that passed now fails, whatever others gained, or a tolerance is exceeded.
    ///
    /// A baseline with no case in common counts too, since it would otherwise let anything through.
    pub fn is_regression(&self) -> bool {
        !self.newly_failing.is_empty() || !self.exceeded.is_empty() || self.compared == 0
    }

    /// 1 on a regression, and otherwise 0.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(u8::from(self.is_regression()))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [
            ("Added", &self.added),
            ("Removed", &self.removed),
            ("Newly passing", &self.newly_passing),
            ("Newly failing", &self.newly_failing),
            ("Over tolerance", &self.exceeded),
        ];
        for (title, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
            let shown: Vec<_> = items.iter().take(LISTED).map(|item| one_line(item)).collect();
            let more = if items.len() > LISTED { "; …" } else { "" };
            writeln!(f, "{title} ({}): {}{more}", items.len(), shown.join("; "))?;
        }
        f.write_str(match (self.compared, self.is_regression()) {
            (0, _) => "The baseline has none of these cases.",
            (_, true) => "This is a regression from the baseline.",
            (_, false) => "No regression from the baseline.",
        })
    }
}
