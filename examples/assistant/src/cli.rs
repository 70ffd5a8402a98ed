//! The command line, and the clock and the model that it chooses.

use std::path::PathBuf;
use std::sync::Arc;

use assistant::{Clock, Evaluation, Rules};
use clap::{Parser, Subcommand};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use throughline::Result;
use throughline::nodes::{Model, ProviderModel};

use crate::mcp::Mcp;

/// The only key that is sent to a `--base-url`. A provider's own key may be set for some other program.
const BASE_URL_KEY: &str = "ASSISTANT_API_KEY";

/// A calendar, task and mail assistant that asks before it deletes.
#[derive(Parser)]
#[command(name = "assistant", version, disable_help_subcommand = true)]
pub(crate) struct Cli {
    /// A SQLite file or a postgres:// URL
    #[arg(long, global = true, value_name = "PATH|URL", default_value = "assistant.db")]
    #[arg(env = "ASSISTANT_DB", hide_env_values = true)]
    pub(crate) db: String,

    /// The conversation to continue
    #[arg(long, global = true, value_name = "ID", default_value = "default")]
    pub(crate) thread: String,

    /// A model: gpt-…, claude-…, gemini-…, or one of Ollama's. Without it, a provider's key chooses
    #[arg(long, global = true, value_name = "NAME")]
    model: Option<String>,

    /// An OpenAI-compatible server for the model. Its key, if any, is read from ASSISTANT_API_KEY
    #[arg(long, global = true, value_name = "URL", requires = "model")]
    base_url: Option<String>,

    #[command(flatten)]
    pub(crate) mcp: Mcp,

    /// Use this RFC 3339 time as the present
    #[arg(long, global = true, value_name = "TIME", value_parser = present)]
    pub(crate) now: Option<Timestamp>,

    /// Act only if this pause is the one that is waiting
    #[arg(long, value_name = "ID", requires = "message")]
    pub(crate) pause: Option<String>,

    /// Print each turn as one JSON object: status, reply, pause, path and usage
    #[arg(long, global = true)]
    pub(crate) json: bool,

    /// One turn. Without it, a conversation starts
    pub(crate) message: Vec<String>,

    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Load a small fictional sample, dated from today
    Demo,
    /// Score labelled requests, each on a sample of its own. Your database is not opened
    Eval(Evaluation),
    /// Load events, to-dos and mail from exported files. Importing twice adds nothing
    Import {
        /// .ics, .eml and mbox files, or folders of them
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Serve the graph `assistant` on loopback, to LangGraph's clients and the inspector
    Serve {
        /// The port. With 0, any that is free
        #[arg(long, value_name = "N", default_value_t = 2024)]
        port: u16,
    },
}

impl Cli {
    /// A machine with no zone is on UTC, but a `TZ` that cannot be read would book every event at the wrong hour.
    pub(crate) fn clock(&self) -> Result<Clock> {
        let zone = match (TimeZone::try_system(), std::env::var_os("TZ")) {
            (Ok(zone), _) => zone,
            (Err(_), None) => TimeZone::UTC,
            (Err(_), Some(name)) => return Err(format!("TZ is {name:?}, which is not a known time zone").into()),
        };
        Ok(Clock::new(self.now, zone))
    }

    pub(crate) fn model(&self, clock: &Clock) -> Result<Arc<dyn Model>> {
        let provided = match (&self.model, &self.base_url) {
            (Some(name), Some(url)) => Some(ProviderModel::at(url, name)?.with_key_from(BASE_URL_KEY)),
            (Some(name), None) => Some(ProviderModel::new(name)?),
            (None, _) => ProviderModel::from_env()?,
        };
        let Some(model) = provided else {
            if self.mcp.is_used() {
                return Err("the rule-based planner cannot use an MCP server's tools: set a key or give --model".into());
            }
            eprintln!("No provider key or --model: using the built-in rule-based planner.");
            return Ok(Arc::new(Rules::new(clock.clone())));
        };
        Ok(Arc::new(model))
    }
}

/// Dates near the ends of the calendar leave no room for "next month".
fn present(text: &str) -> Result<Timestamp, String> {
    let time: Timestamp = text.parse().map_err(|_| "write it like 2027-03-10T09:30:00-05:00")?;
    let year = TimeZone::UTC.to_datetime(time).year();
    if (1900..9000).contains(&year) { Ok(time) } else { Err("the year must be from 1900 to 8999".into()) }
}
