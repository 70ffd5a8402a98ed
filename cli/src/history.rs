//! `history` and `diff`.

use std::num::NonZeroUsize;

use clap::Args;
use serde_json::Value;
use throughline::{
    Activity, CallKind, Checkpoint, CheckpointId, CheckpointKind, Delta, DeltaKind, Moment, Result, Ruling, Storage,
    Timeline,
};

use crate::output::{Output, note};
use crate::text::{Table, brief, line, tally, time};

/// How many lines of each kind a checkpoint gets, unless all are asked for.
const LINES: usize = 8;

#[derive(Args)]
pub(crate) struct History {
    /// The thread's id
    thread: String,
    /// How many checkpoints to list
    #[arg(long, short = 'n', default_value = "20")]
    limit: NonZeroUsize,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Start just before this checkpoint
    #[arg(long, value_name = "CHECKPOINT")]
    before: Option<CheckpointId>,
    /// Cut nothing short, and show what each call returned
    #[arg(long)]
    full: bool,
}

impl History {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let limit = if self.all { usize::MAX } else { self.limit.get() };
        let page = storage.thread(&self.thread).history().before(self.before).limit(limit).timeline().await?;
        out.print(&page, || self.describe(&page))?;
        if let (Some(older), Output::Text) = (page.older, out) {
            note(&format!("There are more: use --before {older}, or --all."));
        }
        Ok(())
    }

    /// A row for each checkpoint, with its details indented beneath it.
    fn describe(&self, Timeline { latest, moments, .. }: &Timeline) -> String {
        let table = Table::new(["CHECKPOINT", "TIME", "RUN", "STEP", "TOOK", "WHAT"], moments.iter().map(row)).text();
        let mut rows = table.lines().map(|row| format!("{row}\n"));
        let mut text = rows.next().unwrap_or_default();
        if !latest.is_empty() {
            text += &format!("since\n{}", self.details(latest, &[]));
        }
        text.extend(rows.zip(moments).map(|(row, moment)| row + &self.details(&moment.activity, &moment.changes)));
        text
    }

    fn details(&self, activity: &Activity, changes: &[Delta]) -> String {
        let cut = |text: &str| if self.full { text.into() } else { brief(text) };
        let decisions = activity.decisions.iter().map(|it| {
            let said = match &it.ruling {
                Ruling::Approved => "approved".into(),
                Ruling::Rejected(reason) => format!("rejected: {}", cut(reason)),
                Ruling::Answered(value) => format!("answered {}", cut(&value.to_string())),
                Ruling::Happened(value) => format!("said that it happened, with {}", cut(&value.to_string())),
                Ruling::DidNotHappen => "said that it did not happen".into(),
                other => format!("decided {other:?}"),
            };
            format!("decision at {}, {}: {} {said}", it.node, time(it.at), it.by.as_deref().unwrap_or("someone"))
        });
        let calls = activity.calls.iter().map(|it| {
            let (name, node, used) = (&it.name, &it.node, it.usage);
            let result = it.result.as_ref().filter(|_| self.full).map(|it| format!(" -> {it}")).unwrap_or_default();
            let cost = if used.cost.as_dollars() > 0.0 { format!(", {}", used.cost) } else { String::new() };
            let tokens = format!("{} tokens in, {} out", used.input_tokens, used.output_tokens);
            match it.kind {
                CallKind::Model => format!("model {name} in {node}: {tokens}{cost}{result}"),
                CallKind::Tool => format!("tool {name} in {node}{cost}{result}"),
                _ => format!("call {name} in {node}{cost}{result}"),
            }
        });
        let errors = activity.errors.iter().map(|it| match &it.node {
            Some(node) => format!("error in {node}: {}", cut(&it.error)),
            None => format!("the run failed: {}", it.error),
        });
        let changes = changes.iter().map(|delta| change(delta, &cut));
        [self.lines(decisions), self.lines(calls), self.lines(errors), self.lines(changes)].concat()
    }

    fn lines(&self, lines: impl ExactSizeIterator<Item = String>) -> String {
        let shown = if self.full { usize::MAX } else { LINES };
        let rest = (lines.len() > shown).then(|| format!("… and {} more, which --full shows", lines.len() - shown));
        lines.take(shown).chain(rest).map(|text| format!("    {}\n", line(&text))).collect()
    }
}

fn row(Moment { checkpoint, duration_ms, .. }: &Moment) -> [String; 6] {
    let Checkpoint { id, run, step, ran, next, parent, .. } = checkpoint;
    let what = match (checkpoint.kind, parent) {
        (CheckpointKind::Step, _) => format!("ran {}", tally(ran)),
        (CheckpointKind::Pause, _) => format!("paused at {}", tally(next)),
        (CheckpointKind::Diversion, _) if !next.is_empty() => format!("diverted to {}", tally(next)),
        (_, Some(from)) => {
            format!("branched from {} {}", from.thread, from.checkpoint.map(String::from).unwrap_or_default())
        }
        (kind, None) => format!("{kind:?}").to_lowercase(),
    };
    let took = match duration_ms {
        0 => String::new(),
        1..1_000 => format!("{duration_ms} ms"),
        _ => format!("{:.1} s", *duration_ms as f64 / 1e3),
    };
    [id.to_string(), time(checkpoint.time), run.to_string(), step.to_string(), took, what]
}

fn change(Delta { path, kind, .. }: &Delta, cut: &impl Fn(&str) -> String) -> String {
    let show = |value: &Value| cut(&value.to_string());
    match kind {
        DeltaKind::Add { value } => format!("+ {path}: {}", show(value)),
        DeltaKind::Append { items } => format!("+ {path} gains {}", show(&items.as_slice().into())),
        DeltaKind::Replace { old, value } => format!("~ {path}: {} -> {}", show(old), show(value)),
        DeltaKind::Remove { old } => format!("- {path}: {}", show(old)),
    }
}

#[derive(Args)]
pub(crate) struct Diff {
    /// The thread's id
    thread: String,
    /// A checkpoint from `history`
    from: CheckpointId,
    /// Another [default: the newest]
    to: Option<CheckpointId>,
}

impl Diff {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let thread = storage.thread(&self.thread);
        let to = match self.to {
            Some(to) => to,
            None => thread.history().limit(1).await?.pop().map_or(self.from, |newest| newest.id),
        };
        let deltas = thread.diff(self.from, to).await?;
        out.print(&deltas, || match deltas.is_empty() {
            true => format!("The state is the same at {} and {to}.", self.from),
            false => deltas.iter().map(|delta| line(&change(delta, &str::to_owned)) + "\n").collect(),
        })
    }
}
