//! `prune`.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::time::Duration;

use clap::{ArgGroup, Args};
use jiff::{Span, ZonedDateTime};
use serde_json::json;
use throughline::{Keep, Result, Storage, StoredThread};

use crate::output::Output;
use crate::selection::Selection;
use crate::text::counted;

#[derive(Args)]
#[command(group = ArgGroup::new("rule").required(true).multiple(true))]
pub(crate) struct Prune {
    #[command(flatten)]
    selection: Selection,
    /// Drop each thread's history before its newest N checkpoints
    #[arg(long, group = "rule", value_name = "N")]
    keep_last: Option<NonZeroUsize>,
    /// Drop each thread's history that is older than this, such as 30d
    #[arg(long, group = "rule", value_name = "AGE", value_parser = age, conflicts_with = "keep_last")]
    keep_newer_than: Option<Duration>,
    /// Delete the threads that finished, were rejected or timed out at least this long ago
    #[arg(long, group = "rule", value_name = "AGE", value_parser = age)]
    delete_ended: Option<Duration>,
}

fn age(text: &str) -> Result<Duration> {
    let text = text.to_lowercase();
    // Someone who meant months would lose all but the last few minutes.
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "m") {
        return Err("`m` could be minutes or months: write `min` or `months`".into());
    }
    let span: Span = text.parse().map_err(|_| "write an age such as 12h, 30d, 2w or 6months")?;
    let (now, future) = (ZonedDateTime::now(), "an age cannot be negative");
    Ok(now.duration_since(&now.checked_sub(span)?).try_into().map_err(|_| future)?)
}

impl Prune {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let keep = self.keep_last.map(|count| Keep::Last(count.get())).or(self.keep_newer_than.map(Keep::NewerThan));
        let prune = async |thread: StoredThread| {
            if let Some(age) = self.delete_ended
                && thread.expire(age).await?
            {
                return Ok(true);
            }
            if let Some(keep) = keep {
                thread.prune(keep).await?;
            }
            Ok(false)
        };
        let (mut deleted, mut kept) = (0, 0);
        let count = |_, gone| {
            *(if gone { &mut deleted } else { &mut kept }) += 1;
            Ok(ControlFlow::Continue(()))
        };
        let failures = self.selection.each(storage, prune, count).await?;
        out.print(&json!({ "deleted": deleted, "kept": kept }), || {
            let history = if keep.is_some() { ", with only the history that the rule allows" } else { "" };
            format!("Deleted {}. Kept {}{history}.", counted(deleted, "thread"), counted(kept, "thread"))
        })?;
        failures.check()
    }
}
