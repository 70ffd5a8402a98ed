//! `assistant eval`: labelled requests, each run on a sample of its own.

mod request;
mod rows;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sqlx::sqlite::SqlitePoolOptions;
use throughline::nodes::eval::{DataSet, Eval, Recorder, Recording, Report, Tolerance};
use throughline::nodes::{Chat, Model};
use throughline::{Graph, Memory, Result};

use self::request::Request;
use self::rows::Sample;
use crate::db::Db;
use crate::tools::Desk;
use crate::{Assistant, Clock, Store, schema};

const REQUESTS: &str = include_str!("../../evals/requests.jsonl");

/// The present for which the labels are true: a Wednesday morning.
const NOW: &str = "2027-03-10T09:30:00-05:00";
const ZONE: &str = "America/New_York";

/// The arguments of `assistant eval`.
#[derive(clap::Args)]
pub struct Evaluation {
    /// Labelled requests, as JSON Lines. Without it, the 40 that are built in
    file: Option<PathBuf>,

    /// Compare with this saved report, and fail only on a regression
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,

    /// Save the report, to be a baseline
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// Write the model's calls to this new file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,

    /// Answer from recorded calls, and call no model
    #[arg(long, value_name = "FILE", conflicts_with = "record")]
    replay: Option<PathBuf>,
}

impl Evaluation {
    /// Runs the requests at `now`, or else at the built-in set's time, and prints the report.
    ///
    /// `model` is not asked for in a replay. Every file is checked before the first call is paid for.
    pub async fn run(
        &self,
        now: Option<Timestamp>,
        json: bool,
        model: impl FnOnce(&Clock) -> Result<Arc<dyn Model>>,
    ) -> Result<ExitCode> {
        let clock = Clock::new(Some(now.unwrap_or(NOW.parse()?)), TimeZone::get(ZONE)?);
        let requests = self.file.as_ref().map_or_else(|| DataSet::parse(REQUESTS), DataSet::read)?;
        let baseline = self.baseline.as_ref().map(Report::load).transpose()?;
        self.save.iter().try_for_each(Report::check_destination)?;
        let model: Arc<dyn Model> = match (&self.replay, &self.record) {
            (Some(path), _) => Arc::new(Recording::open(path)?.replay()?),
            (None, Some(path)) => Arc::new(Recorder::create(path)?.wrap(model(&clock)?)?),
            (None, None) => model(&clock)?,
        };

        let report = evaluate(&requests, model, clock).await;
        let comparison = baseline.map(|baseline| report.compare(&baseline, Tolerance::default()));
        let text = match (&comparison, json) {
            (_, true) => {
                let (summary, cases) = (report.summary(), &report.cases);
                serde_json::json!({ "summary": summary, "comparison": comparison, "cases": cases }).to_string()
            }
            (Some(comparison), false) => format!("{report}\n{comparison}"),
            (None, false) => report.to_string(),
        };
        // Neither failure must lose the other copy of the results.
        let printed = writeln!(std::io::stdout(), "{text}");
        self.save.iter().try_for_each(|path| report.save(path))?;
        printed?;
        Ok(match comparison {
            Some(comparison) => comparison.exit_code(),
            None if self.save.is_some() => ExitCode::SUCCESS,
            None => report.exit_code(),
        })
    }
}

async fn evaluate(requests: &DataSet<Request>, model: Arc<dyn Model>, clock: Clock) -> Report {
    Eval::per_case(move |_| set_up(model.clone(), clock.clone()), |request: &Request| Chat::say(&request.say))
        .answers(Request::answers)
        .score("pause", request::pauses)
        .score("tools", request::calls)
        .score("reply", request::replies)
        .score_async("data", async |trial| trial.fixture.check(&trial.case).await)
        .concurrency(4)
        .run(requests)
        .await
}

async fn set_up(model: Arc<dyn Model>, clock: Clock) -> Result<(Graph<Chat>, Sample)> {
    // The database lives only as long as its one connection.
    let pool = SqlitePoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
    let db = Db::Sqlite(pool.connect("sqlite::memory:").await?);
    schema::create(&db).await?;
    let store = Store { storage: Memory::new().into(), desk: Desk { db, clock } };
    store.load_demo().await?;
    Ok((Assistant::new(&store, model, store.tools(), "eval")?.graph().clone(), Sample::of(store.desk).await?))
}
