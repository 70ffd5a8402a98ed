//! The command line, and the model and the budget that it chooses.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use throughline::nodes::{Model, ProviderModel};
use throughline::prelude::{Arc, Budget, Result};

use crate::script;

/// The only key that is sent to a `--base-url`. A provider's own key may be set for some other program.
const BASE_URL_KEY: &str = "TRIAGE_API_KEY";
const MAX_TOKENS: u64 = 500_000;

/// Case triage: a model proposes a priority and then a plan, a person approves each, and code writes the record.
#[derive(Parser)]
#[command(name = "triage", version)]
pub(crate) struct Cli {
    /// The SQLite file
    #[arg(long, global = true, env = "TRIAGE_DB", value_name = "PATH", default_value = "triage.db")]
    pub(crate) db: PathBuf,

    /// A model: gpt-…, claude-…, gemini-…, or one of Ollama's. Without it, a provider's key chooses, or a script stands in
    #[arg(long, global = true, env = "TRIAGE_MODEL", value_name = "NAME")]
    model: Option<String>,

    /// An OpenAI-compatible server for the model. Its key, if any, is read from TRIAGE_API_KEY
    #[arg(long, global = true, env = "TRIAGE_BASE_URL", hide_env_values = true, value_name = "URL")]
    base_url: Option<String>,

    /// How long a gate that this command reaches waits for a decision
    #[arg(long, global = true, env = "TRIAGE_WAIT", value_name = "TIME", default_value = "48h", value_parser = wait)]
    pub(crate) wait: Duration,

    /// How many model calls a run may make, from `start` or `execute` to its end
    #[arg(long, global = true, env = "TRIAGE_MAX_CALLS", value_name = "N", default_value_t = 20)]
    max_calls: u64,

    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add a case
    Add { case: String, title: String, text: String },
    /// Add the cases in a JSON array of {id, title, text}, or else a small fictional sample
    Load { file: Option<PathBuf> },
    /// List the cases, each with its status and approved priority
    List,
    /// Have a model propose a priority
    Start { case: String },
    /// Have a model draft a plan, for a case whose priority is approved
    Execute { case: String },
    /// Approve the priority or the plan that was shown
    Approve {
        #[command(flatten)]
        gate: Decided,
        /// Why
        #[arg(long, value_parser = not_blank)]
        reason: Option<String>,
    },
    /// Reject the priority that was shown, or return the plan for another draft
    #[command(visible_alias = "return")]
    Reject {
        #[command(flatten)]
        gate: Decided,
        /// Why. The next attempt sees it
        #[arg(long, value_parser = not_blank)]
        reason: String,
    },
    /// Take a case up again after a crash or a failure
    Resume { case: String },
    /// Show a case, where it stands, and what to do next
    Show { case: String },
    /// Show who did what to a case, and why
    Events { case: String },
    /// Show a case's calls and tokens, by node and by model
    Usage { case: String },
}

#[derive(Args)]
pub(crate) struct Decided {
    pub(crate) case: String,
    /// The id that was shown with the priority or the plan
    pub(crate) id: String,
    /// Who decides
    #[arg(long, env = "USER", value_name = "NAME", value_parser = not_blank)]
    pub(crate) by: String,
}

impl Cli {
    pub(crate) fn model(&self) -> Result<Arc<dyn Model>> {
        let provider = match (&self.model, &self.base_url) {
            (Some(name), Some(url)) => Some(ProviderModel::at(url, name)?.with_key_from(BASE_URL_KEY)),
            (Some(name), None) => Some(ProviderModel::new(name)?),
            (None, Some(_)) => return Err("--base-url needs --model".into()),
            (None, None) => ProviderModel::from_env()?,
        };
        Ok(match provider {
            Some(provider) => Arc::new(provider),
            None => Arc::new(script::model()),
        })
    }

    pub(crate) fn budget(&self) -> Budget {
        Budget::new().model_calls(self.max_calls).tokens(MAX_TOKENS)
    }
}

fn wait(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<jiff::SignedDuration>().ok().filter(|time| time.is_positive());
    time.map(|time| time.unsigned_abs()).ok_or("write it like 48h, 30m or 10s")
}

fn not_blank(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("it cannot be blank")
}
