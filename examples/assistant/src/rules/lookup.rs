//! The reads that find what a filter describes, and what they found.

use jiff::civil::DateTime;
use serde::Deserialize;
use serde_json::{Value, json};
use throughline::nodes::{Reference, ToolCall, invoke_tool};

use super::intent::{Filter, Item, Kind, Pick};
use crate::tools::Order;
use crate::tools::events::Events;
use crate::tools::mail::Emails;
use crate::tools::tasks::{Status, Tasks};

/// A call that leaves out the parameters that are null or empty.
pub(super) fn call(tool: &str, mut parameters: Value) -> ToolCall {
    if let Value::Object(fields) = &mut parameters {
        fields.retain(|_, value| !value.is_null() && value != "");
    }
    invoke_tool(tool, parameters)
}

/// The read for one kind. With `to_act`, an hour is left for the caller to match against the start: the tool would
/// also find what merely overlaps it.
pub(super) fn search(kind: Kind, filter: &Filter, to_act: bool) -> ToolCall {
    let Filter { words, sender, status, .. } = filter;
    let when = if to_act { filter.when.roughly() } else { filter.when.clone() };
    let (order, limit) = match (filter.pick, kind) {
        (Pick::One | Pick::All, _) => (None, None),
        _ if when != filter.when => (None, None),
        (Pick::Nth(nth), _) => (None, Some(nth + 1)),
        (Pick::Oldest, _) | (Pick::Next, Kind::Event | Kind::Task) => (Some(Order::Oldest), Some(1)),
        // With no day, "my last meeting" may be the one just past or the one furthest off.
        (Pick::Last | Pick::Newest, Kind::Event) if to_act && when.days.is_none() => (None, None),
        _ => (Some(Order::Newest), Some(1)),
    };
    let when = when.phrase();
    let unread = (*status == Some(Status::Open)).then_some(true);
    match kind {
        Kind::Event if words.is_empty() && limit.is_none() => call("list_events", json!({ "when": when })),
        Kind::Event => {
            let upcoming = (filter.pick == Pick::Next).then_some(true);
            call(
                "search_events",
                json!({ "query": words, "when": when, "upcoming": upcoming, "order": order, "limit": limit }),
            )
        }
        Kind::Task => call(
            "list_tasks",
            json!({ "query": words, "due": when, "due_by": filter.due_by, "status": status, "order": order, "limit": limit }),
        ),
        Kind::Mail if unread.is_some() && filter.is_bare() && limit.is_none() => call("list_unread_emails", json!({})),
        Kind::Mail => call(
            "search_emails",
            json!({ "query": words, "from": sender, "when": when, "unread": unread, "order": order, "limit": limit }),
        ),
    }
}

/// An item, and the argument that names it in a call.
#[derive(Clone, Debug)]
pub(super) struct Found {
    pub(super) item: Item,
    pub(super) id: Value,
}

/// What a read of any kind returned.
pub(super) struct Listing {
    pub(super) kind: Kind,
    pub(super) items: Vec<Item>,
    pub(super) period: Option<String>,
    pub(super) more: bool,
}

impl Listing {
    pub(super) fn read(result: &Value) -> Option<Self> {
        let item = |kind, id, name: &str, label: &dyn ToString, start: Option<&str>| Item {
            kind,
            id,
            name: name.into(),
            label: label.to_string(),
            start: start.and_then(|start| start.parse::<DateTime>().ok()),
        };
        if let Ok(Events { events, period, more }) = Events::deserialize(result) {
            let items = events.iter().map(|it| item(Kind::Event, it.id, &it.title, it, Some(&it.start))).collect();
            return Some(Self { kind: Kind::Event, items, period: Some(period), more });
        }
        if let Ok(Tasks { tasks, more }) = Tasks::deserialize(result) {
            let done = |task: &crate::tools::tasks::Task| format!("{task}{}", if task.done { ", done" } else { "" });
            let items =
                tasks.iter().map(|it| item(Kind::Task, it.id, &it.title, &done(it), it.due.as_deref())).collect();
            return Some(Self { kind: Kind::Task, items, period: None, more });
        }
        let Emails { emails, more } = Emails::deserialize(result).ok()?;
        let items = emails.iter().map(|it| item(Kind::Mail, it.id, &format!("{} {}", it.from, it.subject), it, None));
        Some(Self { kind: Kind::Mail, items: items.collect(), period: None, more })
    }

    /// The items, each named by a reference into the result of `action`.
    pub(super) fn found(self, action: &str) -> impl Iterator<Item = Found> {
        self.items.into_iter().enumerate().map(move |(index, item)| Found {
            id: json!(Reference::new(action, format!("/{}s/{index}/id", item.kind.noun()))),
            item,
        })
    }
}
