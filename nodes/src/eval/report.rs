//! What an eval found, for a person and as JSON.

use std::collections::HashSet;
use std::fmt;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};
use throughline::Usage;

use super::file::{self, FileError};
use crate::printable;

/// How many cases a list for a person shows. The JSON has them all.
pub(super) const LISTED: usize = 50;
const SHOWN_CHARS: usize = 400;

/// The result of each case. It prints for a person, and serializes with its [`Summary`].
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// In the data set's order.
    pub cases: Vec<CaseResult>,
}

/// How one case came out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CaseResult {
    /// The case's id.
    pub id: String,
    /// Why it failed, or nothing.
    pub failures: Vec<Failure>,
    /// The nodes that ran.
    pub path: Vec<String>,
    /// The tools that ran.
    pub tools: Vec<String>,
    /// What its run used, even if that failed.
    pub usage: Usage,
    /// What its judges used.
    pub judge_usage: Usage,
    /// How long its run took, without set-up and scorers. `None` if it never started.
    pub latency_ms: Option<f64>,
}

/// One reason for which a case failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The scorer's name, or `run` for an error, a panic or a timeout.
    pub scorer: String,
    /// What was wrong.
    pub reason: String,
}

/// The totals of a [`Report`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// How many cases ran.
    pub cases: usize,
    /// How many passed.
    pub passed: usize,
    /// From 0 to 1.
    pub pass_rate: f64,
    /// What the runs used.
    pub usage: Usage,
    /// What the judges used.
    pub judge_usage: Usage,
    /// How long a run took.
    pub latency_ms: Latency,
}

/// Percentiles, by nearest rank, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Latency {
    /// The median.
    pub p50: f64,
    /// The 95th percentile.
    pub p95: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The slowest.
    pub max: f64,
}

impl Report {
    /// The totals.
    pub fn summary(&self) -> Summary {
        Summary::of(self.cases.iter())
    }

    /// Success only if every case passed. [`Comparison::exit_code`](super::Comparison::exit_code) allows known failures.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(u8::from(!self.cases.iter().all(CaseResult::passed)))
    }

    /// Reads a report that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let report: Self = serde_json::from_slice(&file::read(path)?)
            .map_err(|error| FileError::of(path, format_args!("it is not a saved report: {error}")))?;
        let mut ids = HashSet::new();
        if let Some(case) = report.cases.iter().find(|case| !ids.insert(&case.id)) {
            return Err(FileError::of(path, format_args!("it has two cases with the id `{}`", case.id)));
        }
        Ok(report)
    }

    /// Writes it as JSON, to be a baseline. It replaces an earlier report all at once, and refuses any other file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), FileError> {
        let path = path.as_ref();
        Self::check_destination(path)?;
        let part = path.with_added_extension(format!("{:x}.part", fastrand::u64(..)));
        let write = || -> std::io::Result<()> {
            let mut file = fs::File::create_new(&part)?;
            file.write_all((serde_json::to_string_pretty(self)? + "\n").as_bytes())?;
            file.sync_all()?;
            fs::rename(&part, path)
        };
        write().inspect_err(|_| _ = fs::remove_file(&part)).map_err(|error| FileError::of(path, error))
    }

    /// Finds what would make [`save`](Self::save) refuse this path, before a run has been paid for.
    pub fn check_destination(path: impl AsRef<Path>) -> Result<(), FileError> {
        let path = path.as_ref();
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        match fs::metadata(path) {
            Ok(found) if !found.is_file() || (found.len() > 0 && Self::load(path).is_err()) => {
                Err(FileError::of(path, "it is not a saved report, so it will not be replaced"))
            }
            Err(error) if folder.is_some_and(|folder| !folder.is_dir()) => Err(FileError::of(path, error)),
            _ => Ok(()),
        }
    }
}

impl CaseResult {
    /// Whether nothing was wrong.
    pub fn passed(&self) -> bool {
        self.failures.is_empty()
    }
}

impl Failure {
    pub(super) fn new(scorer: &str, reason: impl fmt::Display) -> Self {
        Self { scorer: printable(scorer), reason: printable(&reason.to_string()) }
    }
}

impl Summary {
    pub(super) fn of<'a>(cases: impl Iterator<Item = &'a CaseResult> + Clone) -> Self {
        let mut times: Vec<_> = cases.clone().filter_map(|case| case.latency_ms).collect();
        times.sort_by(f64::total_cmp);
        let at = |percent: usize| times[..(times.len() * percent).div_ceil(100)].last().copied().unwrap_or_default();
        let (all, passed) = (cases.clone().count(), cases.clone().filter(|case| case.passed()).count());
        Self {
            cases: all,
            passed,
            pass_rate: passed as f64 / all.max(1) as f64,
            usage: cases.clone().map(|case| case.usage).sum(),
            judge_usage: cases.map(|case| case.judge_usage).sum(),
            latency_ms: Latency { p50: at(50), p95: at(95), p99: at(99), max: at(100) },
        }
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut report = serializer.serialize_struct("Report", 2)?;
        report.serialize_field("summary", &self.summary())?;
        report.serialize_field("cases", &self.cases)?;
        report.end()
    }
}

/// The first failed cases with their reasons, and then the summary.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut failed = self.cases.iter().filter(|case| !case.passed());
        for case in failed.by_ref().take(LISTED) {
            writeln!(f, "FAILED {}", one_line(&case.id))?;
            for Failure { scorer, reason } in &case.failures {
                writeln!(f, "  {}: {}", one_line(scorer), one_line(reason))?;
            }
        }
        if let more @ 1.. = failed.count() {
            writeln!(f, "and {more} more")?;
        }
        self.summary().fmt(f)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cases, passed, usage, judge_usage, latency_ms: Latency { p50, p95, p99, max }, .. } = self;
        // Rounded down, so that 100% means every case.
        let percent = (passed * 1000 / cases.max(&1)) as f64 / 10.0;
        writeln!(f, "Passed:  {passed} of {cases} ({percent:.1}%)\nUsed:    {usage}")?;
        if judge_usage.model_calls > 0 {
            writeln!(f, "Judges:  {judge_usage}")?;
        }
        write!(f, "Latency: p50 {p50:.1} ms, p95 {p95:.1} ms, p99 {p99:.1} ms, max {max:.1} ms")
    }
}

/// So that what a model wrote can neither flood the report nor pass for a line of it.
pub(super) fn one_line(text: &str) -> String {
    let mut line = printable(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(SHOWN_CHARS) {
        line.replace_range(end.., "…");
    }
    line
}
