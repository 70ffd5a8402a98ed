//! From intents to the next tool calls, given those already answered.
//!
//! Nothing is changed until every clause has its object, so a question never leaves a request half done.

use jiff::ZonedDateTime;
use serde_json::{Value, json};
use throughline::nodes::{Reference, ToolCall};

use super::intent::{Act, Filter, Intent, Item, Kind, Object, Pick};
use super::lookup::{self, Found, Listing, call};
use super::reply;
use super::transcript::{Memory, Transcript};
use crate::text::words;
use crate::time::{Clock, When, day_label, may_name_day, rfc3339};

pub(super) enum Next {
    Call(Vec<ToolCall>),
    /// A question about the intent at `index`.
    Ask {
        index: usize,
        missing: Missing,
        text: String,
    },
    Say(String),
    Ready,
}

#[derive(Clone, Debug)]
pub(super) enum Missing {
    Time,
    Title,
    Choice(Vec<Item>),
}

pub(super) struct Progress {
    pub(super) next: Next,
    /// What the turn was about, for a later "it" or "the second one".
    pub(super) items: Vec<Item>,
}

pub(super) fn pursue(memory: &Memory, transcript: &Transcript, clock: &Clock) -> Progress {
    let now = clock.local(memory.now);
    let mut pursuit = Pursuit { transcript, now, wanted: Vec::new(), listed: Vec::new(), touched: Vec::new() };
    let next = pursuit.run(&memory.intents).err().unwrap_or(Next::Ready);
    Progress { next, items: if pursuit.listed.is_empty() { pursuit.touched } else { pursuit.listed } }
}

struct Pursuit<'a> {
    transcript: &'a Transcript<'a>,
    now: ZonedDateTime,
    wanted: Vec<ToolCall>,
    listed: Vec<Item>,
    touched: Vec<Item>,
}

impl<'a> Pursuit<'a> {
    /// Each stage stops with an `Err` if it needs an answer from a tool or from the person.
    fn run(&mut self, intents: &[Intent]) -> Result<(), Next> {
        for (index, intent) in intents.iter().enumerate() {
            if let Some((missing, text)) = self.gap(intent) {
                return Err(Next::Ask { index, missing, text });
            }
        }
        let intents = &intents.iter().map(|intent| self.reread(intent)).collect::<Vec<_>>();
        // A list that follows a change must wait for it, unless a later clause acts on that list.
        let first_change = intents.iter().position(Intent::changes_something).unwrap_or(intents.len());
        let waits = |index: usize| {
            index > first_change && !matches!(intents.get(index + 1), Some(Intent::Act(_, Object::Previous(_))))
        };
        let mut answers = Vec::new();
        for (index, intent) in intents.iter().enumerate() {
            let searches = match intent {
                Intent::Show(filter) if !waits(index) => searches(filter, false),
                Intent::Act(_, Object::Search(filter)) => searches(filter, true),
                _ => Vec::new(),
            };
            answers.push(searches.into_iter().filter_map(|search| self.need(search)).collect::<Vec<_>>());
        }
        self.flush()?;

        let objects = self.objects(intents, &answers)?;
        let changes = self.act(intents, objects)?;
        for (index, intent) in intents.iter().enumerate().filter(|(index, _)| waits(*index)) {
            let Intent::Show(filter) = intent else { continue };
            for mut search in searches(filter, false) {
                search.args["depends_on"] = json!(changes[..index].concat());
                self.need(search);
            }
        }
        self.flush()
    }

    /// The intent with its object taken as a title, if only that finds anything.
    fn reread(&mut self, intent: &Intent) -> Intent {
        if let Intent::Act(act, Object::Search(filter)) = intent
            && let Some(literal) = filter.literally()
            && self.finds(filter) == Some(false)
            && self.finds(&literal) == Some(true)
        {
            return Intent::Act(act.clone(), Object::Search(literal));
        }
        intent.clone()
    }

    /// Whether a filter has any match, once its searches have been answered.
    fn finds(&mut self, filter: &Filter) -> Option<bool> {
        let answers: Vec<_> = searches(filter, true).into_iter().map(|search| self.need(search)).collect();
        let mut found = false;
        for answer in answers {
            found |= Listing::read(&answer?["done"])?.items.iter().any(|item| fits(filter, item));
        }
        Some(found)
    }

    /// The answer to a call, which is made in this round if it has none yet.
    fn need(&mut self, call: ToolCall) -> Option<&'a Value> {
        let answer = self.transcript.answer_to(&call);
        if answer.is_none() && !self.wanted.contains(&call) {
            self.wanted.push(call);
        }
        answer
    }

    fn flush(&mut self) -> Result<(), Next> {
        if self.wanted.is_empty() { Ok(()) } else { Err(Next::Call(std::mem::take(&mut self.wanted))) }
    }

    /// What the person has yet to say, and the question for it.
    fn gap(&self, intent: &Intent) -> Option<(Missing, String)> {
        let text = match intent {
            Intent::AddTask { title, .. } if title.is_empty() => {
                return Some((Missing::Title, "What is the task?".into()));
            }
            Intent::Schedule { title, .. } if title.is_empty() => {
                return Some((Missing::Title, "What should I call the event?".into()));
            }
            Intent::Schedule { title, when } => match (when.days, when.time()) {
                _ if when.is_range() => {
                    format!("When exactly should I schedule \"{title}\"? I need one day and a time.")
                }
                (None, None) => format!("When should I schedule \"{title}\"? Give me a day, a time and how long."),
                (Some(days), None) => format!("What time on {} should I schedule \"{title}\"?", day_label(days.first)),
                (None, _) if may_name_day(&words(title)) => format!("On which day should I schedule \"{title}\"?"),
                _ => format!("I cannot use that time: {}. When should it be?", self.booking(when).err()?),
            },
            Intent::Act(Act::Move(when), _) if when.is_empty() => "When should I move it to?".into(),
            _ => return None,
        };
        Some((Missing::Time, text))
    }

    fn booking(&self, when: &When) -> Result<(String, Option<String>), String> {
        let start = when.start(&self.now, None)?;
        Ok((rfc3339(&start), when.length(&start)?.map(|minutes| format!("{minutes} minutes"))))
    }

    /// What each clause is about. For one that adds something, or for an "it" after that, it is not known yet.
    fn objects(&mut self, intents: &[Intent], answers: &[Vec<&Value>]) -> Result<Vec<Option<Vec<Found>>>, Next> {
        let mut objects: Vec<Option<Vec<Found>>> = Vec::new();
        for (index, (intent, answers)) in intents.iter().zip(answers).enumerate() {
            let (mut found, mut more) = (Vec::new(), false);
            for answer in answers {
                // The reply reports a read that failed.
                let listing = Listing::read(&answer["done"]).ok_or(Next::Ready)?;
                more |= listing.more;
                found.extend(listing.found(answer["id"].as_str().unwrap_or_default()));
            }
            let (candidates, pick, filter) = match (intent, objects.last()) {
                (Intent::Show(filter), _) => {
                    self.listed.extend(found.iter().map(|found| found.item.clone()));
                    objects.push(Some(nth(found, filter.pick)));
                    continue;
                }
                (Intent::Act(_, Object::Search(_)), _) if more => return Err(Next::Say(reply::TOO_MANY.into())),
                (Intent::Act(_, Object::Search(filter)), _) => {
                    found.retain(|found| fits(filter, &found.item));
                    (nth(found, filter.pick), filter.pick, Some(filter))
                }
                (Intent::Act(_, Object::Known(items, pick)), _) => {
                    (items.iter().map(|item| Found { id: item.id.into(), item: item.clone() }).collect(), *pick, None)
                }
                (Intent::Act(_, Object::Previous(pick)), Some(Some(before))) => {
                    let filter = if let Intent::Show(filter) = &intents[index - 1] { Some(filter) } else { None };
                    (before.clone(), *pick, filter)
                }
                _ => {
                    objects.push(None);
                    continue;
                }
            };
            let items: Vec<_> = candidates.iter().map(|found| found.item.clone()).collect();
            if items.is_empty() {
                return Err(Next::Say(reply::nothing_found(filter, &self.now)));
            }
            if items.len() > 1 && pick != Pick::All {
                return Err(Next::Ask { index, text: reply::which_one(&items), missing: Missing::Choice(items) });
            }
            // A task can be due "next week", but an event needs its day and hour.
            if let Intent::Act(Act::Move(when), _) = intent
                && items.iter().any(|item| item.kind == Kind::Event)
                && (when.is_range() || (when.part.is_some() && when.time().is_none()))
            {
                return Err(Next::Ask {
                    index,
                    missing: Missing::Time,
                    text: "When exactly should I move it to?".into(),
                });
            }
            self.touched = items;
            objects.push(Some(candidates));
        }
        Ok(objects)
    }

    /// Asks for every change, and gives each clause's action ids.
    fn act(&mut self, intents: &[Intent], objects: Vec<Option<Vec<Found>>>) -> Result<Vec<Vec<&'a str>>, Next> {
        let mut ids: Vec<Vec<&str>> = Vec::new();
        let mut added: Option<(Kind, Option<&str>)> = None;
        for (intent, objects) in intents.iter().zip(objects) {
            let calls = match intent {
                Intent::Show(_) => Vec::new(),
                Intent::Schedule { title, when } => {
                    let (start, duration) = self.booking(when).map_err(Next::Say)?;
                    vec![call("add_event", json!({ "title": title, "start": start, "duration": duration }))]
                }
                Intent::AddTask { title, due } => {
                    vec![call("create_task", json!({ "title": title, "due": due.phrase() }))]
                }
                Intent::Act(act, _) => {
                    let just_added = added.and_then(|(kind, id)| Some(vec![(kind, json!(Reference::new(id?, "/id")))]));
                    let found = objects.map(|all| all.into_iter().map(|found| (found.item.kind, found.id)).collect());
                    let objects = found.or(just_added).unwrap_or_default();
                    objects.into_iter().map(|(kind, id)| perform(act, kind, id)).collect::<Result<_, _>>()?
                }
            };
            let answered: Vec<_> = calls.into_iter().filter_map(|call| self.need(call)?["id"].as_str()).collect();
            match intent {
                Intent::Schedule { .. } => added = Some((Kind::Event, answered.first().copied())),
                Intent::AddTask { .. } => added = Some((Kind::Task, answered.first().copied())),
                _ => {}
            }
            ids.push(answered);
        }
        self.flush().map(|()| ids)
    }
}

fn searches(filter: &Filter, to_act: bool) -> Vec<ToolCall> {
    let kinds = filter.kind.map_or(vec![Kind::Event, Kind::Task], |kind| vec![kind]);
    kinds.into_iter().map(|kind| lookup::search(kind, filter, to_act)).collect()
}

/// The searches leave the hour to be matched here.
fn fits(filter: &Filter, item: &Item) -> bool {
    let timed = filter.when.time().is_some() || filter.when.part.is_some();
    !timed || item.start.is_some_and(|start| filter.when.admits(start))
}

fn nth(found: Vec<Found>, pick: Pick) -> Vec<Found> {
    let Pick::Nth(nth) = pick else { return found };
    // Each kind has its own first, so "the first one" of events and tasks is still a question.
    found.chunk_by(|a, b| a.item.kind == b.item.kind).filter_map(|of_kind| of_kind.get(nth).cloned()).collect()
}

fn perform(act: &Act, kind: Kind, id: Value) -> Result<ToolCall, Next> {
    Ok(match (act, kind) {
        (Act::Read, Kind::Mail) => call("read_email", json!({ "id": id })),
        (Act::Delete, Kind::Event) => call("delete_event", json!({ "id": id })),
        (Act::Delete, Kind::Task) => call("delete_task", json!({ "id": id })),
        (Act::Complete, Kind::Task) => call("complete_task", json!({ "id": id })),
        (Act::Reopen, Kind::Task) => call("reopen_task", json!({ "id": id })),
        (Act::Move(when), Kind::Event) => call("update_event", json!({ "id": id, "start": when.phrase() })),
        (Act::Move(when), Kind::Task) => call("update_task", json!({ "id": id, "due": when.phrase() })),
        (Act::Rename(title), Kind::Event) => call("update_event", json!({ "id": id, "title": title })),
        (Act::Rename(title), Kind::Task) => call("update_task", json!({ "id": id, "title": title })),
        _ => return Err(Next::Say(format!("I cannot do that to {}s, so I changed nothing.", kind.noun()))),
    })
}
