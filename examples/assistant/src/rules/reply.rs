//! Everything that the rule-based planner says.

use jiff::ZonedDateTime;
use serde::Deserialize;
use serde_json::Value;
use throughline::nodes::{ActionResult, Reference, Report, Reported};

use super::intent::{Filter, Item, Kind};
use super::lookup::Listing;
use crate::time::time_label;
use crate::tools::events::Event;
use crate::tools::mail::Email;
use crate::tools::tasks::{Status, Task};

pub(super) const HELP: &str = "I can show, schedule, move, rename and delete events; list, add, complete, reopen and \
delete tasks; and list, search and read emails. Try \"What's on my calendar tomorrow?\", \"Schedule lunch with Ana on \
Friday at noon\" or \"Add a task to buy milk\".";
pub(super) const TOO_MANY: &str = "Too many match for me to go through, so I changed nothing. Name a day or a title.";
pub(super) const CALLED_OFF: &str = "OK, I changed nothing.";

pub(super) fn not_understood(why: &str, question_open: bool) -> String {
    let advice = if question_open { "Answer my last question, or ask for something else." } else { HELP };
    format!("I did not understand that: {why}.\n{advice}")
}

pub(super) fn which_one(items: &[Item]) -> String {
    format!("{} match:{}\nWhich one do you mean? Give its number, its time, or \"all\".", items.len(), numbered(items))
}

pub(super) fn nothing_found(filter: Option<&Filter>, now: &ZonedDateTime) -> String {
    let Some(filter) = filter else { return "I found no such item, so I changed nothing.".into() };
    let status = match (filter.kind, filter.status) {
        (Some(Kind::Task), None | Some(Status::Open)) => "open ",
        (Some(Kind::Task), Some(Status::Done)) => "completed ",
        (Some(Kind::Mail), Some(Status::Open)) => "unread ",
        _ => "",
    };
    let period = filter.when.days.and_then(|_| filter.when.roughly().period(now).ok());
    let period = period.map(|(.., name)| format!(" {name}")).unwrap_or_default();
    let time = filter.when.time().map(|time| format!(" at {}", time_label(time))).unwrap_or_default();
    let (noun, criteria) = (filter.kind.map_or("event or task", Kind::noun), criteria(&filter.words, &filter.sender));
    format!("I found no {status}{noun}{criteria}{period}{time}, so I changed nothing.")
}

pub(super) fn from_report(report: &Report) -> String {
    if !report.planner_said.is_empty() {
        return report.planner_said.clone();
    }
    // A search that only fed another action is not worth showing.
    let feeds: Vec<_> = report.actions.iter().flat_map(|it| Reference::all_in(&it.args)).map(|it| it.from).collect();
    let acted = report.actions.iter().any(|action| action.description.is_some() || action.tool == "read_email");
    let only_looked = |action: &Reported| {
        let listing = action.result.value().and_then(Listing::read);
        listing.is_some_and(|it| {
            feeds.contains(&action.id) || (acted && it.items.is_empty() && action.args["query"].is_string())
        })
    };
    let outcomes = report.actions.iter().filter(|action| !only_looked(action)).map(outcome);
    let problems = report.problems.iter().map(|problem| format!("That did not work: {problem}."));
    let lines: Vec<_> = outcomes.chain(problems).collect();
    if lines.is_empty() { CALLED_OFF.into() } else { lines.join("\n") }
}

fn outcome(action: &Reported) -> String {
    let mut what = action.description.clone().unwrap_or_else(|| action.tool.replace('_', " "));
    // Every description starts with its verb.
    if let Some(initial) = what.get_mut(..1) {
        initial.make_ascii_lowercase();
    }
    match &action.result {
        ActionResult::Done(result) => success(action, result).unwrap_or_else(|| format!("Done: {what}.")),
        ActionResult::Failed(why) => format!("I could not {what}: {why}."),
        ActionResult::Refused(why) | ActionResult::Skipped(why) => format!("I did not {what}: {why}."),
        _ => format!("I did not {what}."),
    }
}

fn success(action: &Reported, result: &Value) -> Option<String> {
    let (event, task) = (|| Event::deserialize(result).ok(), || Task::deserialize(result).ok());
    Some(match action.tool.as_str() {
        "add_event" => format!("Scheduled {}.", event()?),
        "update_event" => format!("Updated the event. It is now {}.", event()?),
        "delete_event" => format!("Deleted {}.", event()?),
        "create_task" => format!("Added the task {}.", task()?),
        "update_task" => format!("Updated the task. It is now {}.", task()?),
        "complete_task" => format!("Marked the task {} as complete.", task()?),
        "reopen_task" => format!("Reopened the task {}.", task()?),
        "delete_task" => format!("Deleted the task {}.", task()?),
        "read_email" => {
            Email::deserialize(result).ok().map(|email| format!("{email}:\n{}", email.body.as_deref().unwrap_or("")))?
        }
        _ => listing(action, &Listing::read(result)?),
    })
}

fn listing(action: &Reported, Listing { kind, items, period, more }: &Listing) -> String {
    let text = |name: &str| action.args[name].as_str().unwrap_or_default();
    let status = match (kind, text("status")) {
        (Kind::Task, "" | "open") => "open ",
        (Kind::Task, "done") => "completed ",
        _ if action.tool == "list_unread_emails" || action.args["unread"] == true => "unread ",
        _ => "",
    };
    let period = match (period, text("due"), text("when")) {
        (Some(period), ..) => format!(" {period}"),
        _ if !text("due_by").is_empty() => format!(" due by {}", text("due_by")),
        (None, "", "") => String::new(),
        (None, "", when) => format!(" received {when}"),
        (None, due, _) => format!(" due {due}"),
    };
    let (noun, rest) = (kind.noun(), format!("{}{period}", criteria(text("query"), text("from"))));
    let heading = match (items.len(), action.args["limit"].is_number()) {
        (0, _) => return format!("You have no {status}{noun}s{rest}."),
        (1, true) => return format!("That {noun} is {}.", items[0].label),
        (count, true) => format!("Your first {count} {status}{noun}s{rest}:"),
        (1, _) => format!("You have 1 {status}{noun}{rest}:"),
        (count, _) if *more => format!("You have more than {count} {status}{noun}s{rest}. The first are:"),
        (count, _) => format!("You have {count} {status}{noun}s{rest}:"),
    };
    format!("{heading}{}", numbered(items))
}

fn criteria(words: &str, sender: &str) -> String {
    let pieces = [("from", sender), ("matching", words)].into_iter().filter(|(_, text)| !text.is_empty());
    pieces.map(|(lead, text)| format!(" {lead} \"{text}\"")).collect()
}

fn numbered(items: &[Item]) -> String {
    items.iter().zip(1..).map(|(item, number)| format!("\n  {number}. {}", item.label)).collect()
}
