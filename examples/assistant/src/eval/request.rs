//! A request, what should come of it, and the scorers of what was said and called.

use serde::Deserialize;
use throughline::nodes::Chat;
use throughline::nodes::eval::{self, Answer, avoids, mentions};
use throughline::{Result, Status};

use super::rows::{Expected, Sample};

type Trial = eval::Trial<Request, Chat, Sample>;

/// In `calls` and `says`, `a|b` means either. Data that no label names must stay as it was.
#[derive(Deserialize)]
pub(super) struct Request {
    pub(super) say: String,
    /// The person's answer to the pause. Without one, there must be no pause.
    confirm: Option<Confirm>,
    #[serde(default)]
    calls: Vec<String>,
    #[serde(default)]
    says: Vec<String>,
    #[serde(default)]
    never_says: Vec<String>,
    #[serde(default)]
    pub(super) added: Vec<Expected>,
    #[serde(default)]
    pub(super) changed: Vec<Expected>,
    #[serde(default)]
    pub(super) removed: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Confirm {
    Yes,
    No,
}

impl Request {
    pub(super) fn answers(&self) -> Vec<Answer> {
        Vec::from_iter(self.confirm.as_ref().map(|confirm| match confirm {
            Confirm::Yes => Answer::Approve,
            Confirm::No => Answer::Reject("you said no".into()),
        }))
    }
}

pub(super) fn pauses(trial: &Trial) -> Result<()> {
    trial.paused(usize::from(trial.case.confirm.is_some()))?;
    trial.ended(Status::Done)
}

pub(super) fn calls(trial: &Trial) -> Result<()> {
    let unmet = first_unmet(&trial.case.calls, |tool| trial.called(&[tool]));
    unmet.map_or(Ok(()), |tools| Err(format!("no `{tools}` in [{}]", trial.tools().join(", ")).into()))
}

pub(super) fn replies(trial: &Trial) -> Result<()> {
    let reply = trial.state().reply().unwrap_or_default();
    match first_unmet(&trial.case.says, |phrase| mentions(&reply, &[phrase])) {
        Some(phrases) => Err(format!("no `{phrases}` in: {reply}").into()),
        None => avoids(&reply, &trial.case.never_says),
    }
}

fn first_unmet(labels: &[String], check: impl Fn(&str) -> Result<()>) -> Option<&String> {
    labels.iter().find(|label| label.split('|').all(|choice| check(choice).is_err()))
}
