//! Measuring a graph: run a data set through it, score each case, and compare with a baseline.
//!
//! [`Eval`] runs a [`DataSet`] and gives a [`Report`]. [`Recorder`] writes a real model's calls to a file, and
//! [`Recording`] replays them with no network.
//!
//! ```
//! # extern crate throughline_core as throughline;
//! # use throughline_nodes::*;
//! use throughline_nodes::eval::{DataSet, Eval, mentions};
//!
//! #[derive(serde::Deserialize)]
//! struct Question {
//!     ask: String,
//!     words: Vec<String>,
//! }
//!
//! # #[tokio::main] async fn main() -> throughline::Result<()> {
//! # let model = ScriptedModel::from_fn(|_| Reply::text("Paris."));
//! # let graph = Agent::new(model, Toolbox::new([])?).graph::<Chat>("quiz").compile()?;
//! let cases = DataSet::parse(r#"{"id": "france", "ask": "The capital of France?", "words": ["paris"]}"#)?;
//! let report = Eval::new(graph, |case: &Question| Chat::say(&case.ask))
//!     .score("reply", |trial| mentions(&trial.state().reply().unwrap_or_default(), &trial.case.words))
//!     .run(&cases)
//!     .await;
//! assert_eq!(report.summary().pass_rate, 1.0);
//! # Ok(()) }
//! ```

mod comparison;
mod data_set;
mod file;
mod judge;
mod recording;
mod report;
mod runner;
mod scorers;
mod trial;

pub use self::comparison::{Comparison, Tolerance};
pub use self::data_set::DataSet;
pub use self::file::FileError;
pub(crate) use self::recording::Caller;
pub use self::recording::{Recorder, Recording};
pub use self::report::{CaseResult, Failure, Latency, Report, Summary};
pub use self::runner::Eval;
pub use self::scorers::{avoids, mentions};
pub use self::trial::{Answer, Trial};
