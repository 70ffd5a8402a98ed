//! What the commands print.

use std::io::Write;
use std::time::SystemTime;

use throughline::nodes::printable;
use throughline::{Result, Timestamp};

use crate::dossier::{CaseStatus, Dossier};

/// All output passes through here. Each line stays one line, so no case or reply can pass for a line of our own.
pub(crate) fn print(mut out: impl Write, lines: impl IntoIterator<Item = String>) -> Result<()> {
    Ok(lines.into_iter().try_for_each(|line| writeln!(out, "{}", printable(&line).replace(['\n', '\t'], " ")))?)
}

pub(crate) fn row(dossier: &Dossier) -> String {
    let approved = dossier.triage().filter(|it| it.is_triaged()).and_then(|it| it.assessment.as_ref());
    let priority = approved.map_or("-".into(), |it| it.priority.to_string());
    format!("{:<8}  {:<26}  {priority:<6}  {}", dossier.case.id, dossier.status(), dossier.case.title)
}

pub(crate) fn case(dossier: &Dossier) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", dossier.case.id, dossier.case.title)];
    lines.extend(dossier.case.text.lines().map(|line| format!("  > {line}")));
    let mut add = |label: &str, text: String| lines.push(format!("{label:<10}{text}"));

    if let Some(triage) = dossier.triage() {
        triage.assessment.iter().for_each(|assessment| add("Priority", assessment.to_string()));
        triage.triaged_by.iter().for_each(|name| add("", format!("approved by {name}")));
        if let Some(plan) = &triage.plan {
            add("Plan", plan.summary.clone());
            (1..).zip(&plan.steps).for_each(|(number, step)| add("", format!("{number}. {step}")));
            plan.risks.iter().for_each(|risk| add("Risk", risk.clone()));
        }
    }
    dossier.audit_line.iter().for_each(|line| add("Audit", line.clone()));

    let (id, status) = (&dossier.case.id, dossier.status());
    let again = format!("triage {} {id}", if dossier.is_triaged() { "execute" } else { "start" });
    add("Status", status.to_string());
    match status {
        CaseStatus::New => add("Next", again),
        CaseStatus::AwaitingPriority(gate) | CaseStatus::AwaitingPlan(gate) => {
            gate.deadline.into_iter().for_each(|deadline| add("Until", time(deadline)));
            add("Next", format!("triage approve {id} {}", gate.id));
            add("or", format!("triage reject {id} {} --reason WHY", gate.id));
        }
        CaseStatus::Interrupted => add("Next", format!("triage resume {id}")),
        CaseStatus::Failed(error) => {
            add("Why", error.into());
            add("Next", format!("triage resume {id}"));
        }
        CaseStatus::Rejected(event) | CaseStatus::TimedOut(event) | CaseStatus::GaveUp(event) => {
            add("Why", event.detail.clone());
            add("Next", again);
        }
        CaseStatus::Running | CaseStatus::Recorded => {}
    }
    lines
}

pub(crate) fn events(dossier: &Dossier) -> Vec<String> {
    let events = dossier.triage().into_iter().flat_map(|triage| &triage.events);
    let lines = events.map(|it| format!("{}  {:<17}  {:<10}  {}", time(it.at), it.kind.to_string(), it.by, it.detail));
    lines.map(|line| line.trim_end().into()).collect()
}

pub(crate) fn usage(dossier: &Dossier) -> Vec<String> {
    let usage = dossier.usage();
    let nodes = usage.by_node().into_iter().map(|(node, used)| format!("node   {node}: {used}"));
    let models = usage.by_model().into_iter().map(|(model, used)| format!("model  {model}: {used}"));
    nodes.chain(models).chain([format!("total  {}", usage.thread)]).collect()
}

fn time(at: Timestamp) -> String {
    jiff::Timestamp::try_from(SystemTime::from(at)).map_or("never".into(), |at| format!("{at:.0}"))
}
