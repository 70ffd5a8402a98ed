//! The graph: two model judgements, two human gates, and plain code for all else.

use std::time::Duration;

use throughline::checkpoint::Sqlite;
use throughline::nodes::{InvalidOutput, Model, Stop};
use throughline::prelude::*;
use throughline::{Approval, Rejection};

use crate::record::Record;
use crate::state::{Event, Kind, Triage, TriageUpdate};
use crate::{case::Case, judgement};

/// The node behind the first gate.
pub(crate) const ACCEPT: &str = "accept";
/// How many plans one run may draft.
const MAX_DRAFTS: u32 = 3;

/// What the nodes use. It is never stored.
pub(crate) struct Deps {
    pub(crate) db: Sqlite,
    pub(crate) model: Arc<dyn Model>,
}

/// Each thread is named for its case. A run on a case whose priority is approved enters at planning.
pub(crate) fn graph(deps: Deps, wait: Duration, budget: Budget) -> Result<Graph<Triage>> {
    let gate = || Gate::<Triage>::before().deadline(wait).on_timeout("time_out");
    let graph = StateGraph::<Triage>::new("triage")
        .with_deps(deps)
        .add_node("assess", assess)
        .add_node(ACCEPT, accept)
        .add_node("rejected", rejected)
        .add_node("draft", draft)
        .add_node("returned", returned)
        .add_node("record", record)
        .add_node("time_out", time_out)
        .add_node("give_up", give_up)
        .add_conditional_edges(START, ["assess", "draft"], |it| if it.is_triaged() { "draft" } else { "assess" })
        .add_sequence(["assess", ACCEPT, "draft", "record"])
        .gate(ACCEPT, gate().prompt(|it| it.assessment.clone()).on_reject("rejected"))
        .gate("record", gate().prompt(|it| it.plan.clone()).on_reject("returned"))
        .add_conditional_edges("returned", ["draft", "give_up"], |it| {
            if it.drafts < MAX_DRAFTS { "draft" } else { "give_up" }
        })
        .budget(budget)
        .on_over_budget("give_up")
        .on_any_error(["give_up"], |_, error| {
            // Useless replies are recorded, so a retry would only read them again. An outage is worth retrying.
            let hopeless = error.find::<InvalidOutput>().is_some() || error.find::<Stop>().is_some();
            if hopeless { Ok(Command::goto("give_up")) } else { Err(error.into()) }
        });
    Ok(graph.compile()?)
}

async fn assess(triage: Arc<Triage>, ctx: Ctx, deps: Arc<Deps>) -> Result<TriageUpdate> {
    let assessment = judgement::assess(&ctx, &deps, case_id(&ctx)?, &triage).await?;
    let event = Event::now(Kind::PriorityProposed, deps.model.name(), &assessment);
    Ok(Triage::update().assessment(assessment).push_events(event))
}

async fn accept(triage: Arc<Triage>, ctx: Ctx) -> Result<TriageUpdate> {
    let event = approved(Kind::PriorityApproved, approval(&ctx)?, &triage);
    Ok(Triage::update().triaged_by(event.by.clone()).push_events(event))
}

async fn rejected(_: Arc<Triage>, ctx: Ctx) -> Result<TriageUpdate> {
    refused(Kind::PriorityRejected, &ctx)
}

async fn draft(triage: Arc<Triage>, ctx: Ctx, deps: Arc<Deps>) -> Result<TriageUpdate> {
    let case = Case::find(&deps.db, case_id(&ctx)?).await?;
    let plan = judgement::draft(&ctx, &deps, &case, &triage).await?;
    let event = Event::now(Kind::PlanDrafted, deps.model.name(), &plan.summary);
    Ok(Triage::update().plan(plan).add_drafts(1).push_events(event))
}

async fn returned(_: Arc<Triage>, ctx: Ctx) -> Result<TriageUpdate> {
    refused(Kind::PlanReturned, &ctx)
}

/// The rows commit together with the step's own record, so no crash or rival can write them twice.
async fn record(triage: Arc<Triage>, ctx: Ctx, deps: Arc<Deps>) -> Result<TriageUpdate> {
    let approval = approval(&ctx)?;
    let record = Record::new(case_id(&ctx)?, &triage, &approval)?;
    deps.db.step(&ctx, "write", async move |mut tx| record.write(&mut tx).await).await?;
    Ok(Triage::update().push_events(approved(Kind::PlanApproved, approval, &triage)))
}

async fn time_out(triage: Arc<Triage>) -> Result<TriageUpdate> {
    let why = format!("nobody decided on the {} in time", if triage.is_triaged() { "plan" } else { "priority" });
    Ok(Triage::update().push_events(Event::now(Kind::TimedOut, "triage", why)))
}

async fn give_up(_: Arc<Triage>, ctx: Ctx) -> Result<TriageUpdate> {
    let why = match ctx.cause() {
        Some(Cause::OverBudget(overrun)) => overrun.to_string(),
        Some(Cause::Failed { error, .. }) => error.clone(),
        _ => format!("{MAX_DRAFTS} plans were returned"),
    };
    Ok(Triage::update().push_events(Event::now(Kind::GaveUp, "triage", why)))
}

fn case_id(ctx: &Ctx) -> Result<&str> {
    Ok(ctx.thread().ok_or("a case needs a thread")?)
}

fn approval(ctx: &Ctx) -> Result<Approval> {
    Ok(ctx.approvals().pop().ok_or("this node needs a gate")?)
}

fn approved(kind: Kind, Approval { at, by, .. }: Approval, triage: &Triage) -> Event {
    Event { at, kind, by: by.unwrap_or_default(), detail: triage.approval_reason.clone() }
}

fn refused(kind: Kind, ctx: &Ctx) -> Result<TriageUpdate> {
    let Some(Cause::Rejected(Rejection { at, by, reason, .. })) = ctx.cause().cloned() else {
        return Err("this node is only for `on_reject`".into());
    };
    Ok(Triage::update().push_events(Event { at, kind, by: by.unwrap_or_default(), detail: reason }))
}
