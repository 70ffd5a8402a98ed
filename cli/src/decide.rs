//! `approve`, `reject` and `answer`. Each is held to the pause that the person saw.

use std::io::{IsTerminal, stderr, stdin};

use clap::{ArgGroup, Args};
use serde_json::{Value, json};
use throughline::{Decision, Result, Storage, StoredThread};

use crate::output::{Output, note};
use crate::pending::{Item, Kind};
use crate::show::describe;
use crate::text::line;

#[derive(Args)]
pub(crate) struct Target {
    /// The thread's id
    pub(crate) thread: String,
    /// An id from `pending` or `show`. Without one, the pause is shown on the terminal for you to confirm
    id: Option<String>,
    /// Who decides [default: your login name]
    #[arg(long, env = "THROUGHLINE_USER", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    by: Option<String>,
}

#[derive(Args)]
pub(crate) struct Approve {
    #[command(flatten)]
    pub(crate) target: Target,
}

impl Approve {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        self.target.decide(storage, out, Verdict::Approve).await
    }
}

#[derive(Args)]
pub(crate) struct Reject {
    #[command(flatten)]
    pub(crate) target: Target,
    /// Why, for the log and the gate's rejection node
    #[arg(long, short, allow_hyphen_values = true)]
    reason: String,
}

impl Reject {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        self.target.decide(storage, out, Verdict::Reject(self.reason)).await
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("reply").required(true))]
pub(crate) struct Answer {
    #[command(flatten)]
    pub(crate) target: Target,
    /// Answer a question with this text
    #[arg(long, group = "reply", allow_hyphen_values = true)]
    text: Option<String>,
    /// Answer a question with this JSON, such as true, 3 or {"size":"M"}
    #[arg(long, group = "reply", value_name = "JSON", value_parser = json, allow_negative_numbers = true)]
    value: Option<Value>,
    /// Say that a step in doubt took effect, and give what it would have returned
    #[arg(long, group = "reply", value_name = "JSON", value_parser = json, allow_negative_numbers = true)]
    happened: Option<Value>,
    /// Say that a step in doubt had no effect, so that it runs again
    #[arg(long, group = "reply")]
    did_not_happen: bool,
}

fn json(text: &str) -> Result<Value, String> {
    text.parse().map_err(|cause| format!("it is not JSON, in which text needs double quotes: {cause}"))
}

impl Answer {
    pub(crate) async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        let answer = self.text.map(Value::from).or(self.value).map(Verdict::Answer);
        let verdict = answer.or(self.happened.map(Verdict::Happened)).unwrap_or(Verdict::DidNotHappen);
        self.target.decide(storage, out, verdict).await
    }
}

enum Verdict {
    Approve,
    Reject(String),
    Answer(Value),
    Happened(Value),
    DidNotHappen,
}

impl Verdict {
    fn on(&self, id: &str) -> Decision {
        match self {
            Self::Approve => Decision::approve(id),
            Self::Reject(reason) => Decision::reject(id, reason),
            Self::Answer(value) => Decision::answer(id, value),
            Self::Happened(value) => Decision::happened(id, value),
            Self::DidNotHappen => Decision::did_not_happen(id),
        }
    }

    fn fits(&self, kind: Kind) -> bool {
        match self {
            Self::Approve | Self::Reject(_) => matches!(kind, Kind::Gate(_)),
            Self::Answer(_) => kind == Kind::Question,
            Self::Happened(_) | Self::DidNotHappen => kind == Kind::Doubt,
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Approve => "approval".into(),
            Self::Reject(_) => "rejection".into(),
            Self::Answer(value) => format!("answer {value}"),
            Self::Happened(value) => format!("finding that the step happened, with {value}"),
            Self::DidNotHappen => "finding that the step did not happen".into(),
        }
    }
}

impl Target {
    async fn decide(self, storage: &Storage, out: Output, verdict: Verdict) -> Result<()> {
        let thread = storage.thread(&self.thread);
        let by = self.by.or_else(|| whoami::username().ok()).ok_or("say who decides, with --by")?;
        let id = match self.id {
            Some(id) => id,
            None => confirm(&thread, &verdict).await?,
        };
        thread.decide(verdict.on(&id).by(&by)).await?;
        out.print(&json!({ "thread": self.thread, "id": id, "by": by }), || {
            let recorded = line(&format!("Recorded {by}'s {} on {}.", verdict.name(), self.thread));
            recorded
                + "\nThis command runs no node: a worker, or `recover` in the graph's own program, takes it from here."
        })
    }
}

/// Shows the thread's pause, and returns its id if the person says yes. If the thread moves on meanwhile, the id is stale.
async fn confirm(thread: &StoredThread, verdict: &Verdict) -> Result<String> {
    let state = thread.inspect().await?;
    let fits = |pause: &_| Item::all(thread.id(), pause).iter().any(|item| verdict.fits(item.kind));
    let Some(pause) = state.pause.as_ref().filter(|pause| fits(pause)) else {
        return Err(format!("thread `{}` is {}, and waits for no such decision", thread.id(), state.status).into());
    };
    if !(stdin().is_terminal() && stderr().is_terminal()) {
        return Err("there is no terminal to confirm on: give the id that `pending` or `show` lists".into());
    }
    note(&format!("{}\nRecord your {}? [y/N]", describe(thread.id(), &state), line(&verdict.name())));
    let mut reply = String::new();
    stdin().read_line(&mut reply)?;
    match reply.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(pause.id().to_string()),
        _ => Err("nothing was decided".into()),
    }
}
