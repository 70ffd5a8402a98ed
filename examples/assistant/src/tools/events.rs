//! The calendar.

use jiff::{SignedDuration, ZonedDateTime};
use serde::{Deserialize, Serialize};
use throughline::Result;
use throughline::nodes::{Effect, JsonSchema, Tool};

use super::{Call, Change, Desk, Order, found, given, title};
use crate::import;
use crate::sql::{Param, Sql, index};
use crate::time::{When, day_label, label, rfc3339, span_label};

const DEFAULT_MINUTES: i64 = 60;
const SELECT: &str = "SELECT id, title, starts_at, ends_at FROM assistant_events WHERE 1 = 1";
const RETURNING: &str = "RETURNING id, title, starts_at, ends_at";

pub(super) fn tools(desk: &Desk) -> Vec<Tool> {
    vec![
        desk.tool::<List>("list_events", Effect::Read),
        desk.tool::<Search>("search_events", Effect::Read),
        desk.change::<Add>("add_event", Effect::Write),
        desk.change::<Update>("update_event", Effect::Write),
        desk.change::<Delete>("delete_event", Effect::Destructive),
    ]
}

/// An event as the tools return it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) id: i64,
    pub(crate) title: String,
    /// RFC 3339, in the person's zone.
    pub(crate) start: String,
    pub(crate) end: String,
    /// The same in words.
    pub(crate) when: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Events {
    pub(crate) events: Vec<Event>,
    /// The period that was searched, in words.
    pub(crate) period: String,
    pub(crate) more: bool,
}

#[derive(Serialize, Deserialize, sqlx::FromRow)]
struct Stored {
    id: i64,
    title: String,
    starts_at: i64,
    ends_at: i64,
}

impl Stored {
    async fn get(desk: &Desk, id: i64) -> Result<Self> {
        found(desk.db.fetch(Sql::new(SELECT, []).then("AND id = ?", [id.into()])).await?.pop(), "event", id)
    }

    async fn write(desk: &Desk, key: &str, id: i64, sql: Sql) -> Result<Event> {
        found(desk.db.write_once::<Self>(key, sql.then(RETURNING, [])).await?, "event", id)?.shown(desk)
    }

    fn shown(self, desk: &Desk) -> Result<Event> {
        let (start, end) = (desk.clock.stored(self.starts_at)?, desk.clock.stored(self.ends_at)?);
        let Self { id, title, .. } = self;
        Ok(Event { id, title, start: rfc3339(&start), end: rfc3339(&end), when: in_words(&start, &end) })
    }
}

impl std::fmt::Display for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\"{}\" on {}", self.title, self.when)
    }
}

fn in_words(start: &ZonedDateTime, end: &ZonedDateTime) -> String {
    let starts_day = |time: &ZonedDateTime| time.start_of_day().is_ok_and(|midnight| midnight == *time);
    match end.date().yesterday() {
        _ if start == end => label(start),
        Ok(last) if starts_day(start) && starts_day(end) => {
            let until = if last == start.date() { String::new() } else { format!(" to {}", day_label(last)) };
            format!("{}{until}, all day", day_label(start.date()))
        }
        _ => span_label(start, end),
    }
}

/// An event as it would be stored.
pub(crate) struct Draft {
    title: String,
    start: ZonedDateTime,
    end: ZonedDateTime,
}

impl Draft {
    pub(crate) fn new(text: &str, start: ZonedDateTime, minutes: i64) -> Result<Self> {
        Ok(Self { title: title(text)?, end: start.checked_add(SignedDuration::from_mins(minutes))?, start })
    }

    /// `duration` wins over a length or an end given within `when`.
    fn timed(desk: &Desk, text: &str, when: &When, duration: Option<&str>, old: Option<&Stored>) -> Result<Self> {
        let now = desk.clock.now();
        let old_start = old.map(|old| desk.clock.stored(old.starts_at)).transpose()?;
        let start = when.start(&now, old_start.as_ref())?;
        let minutes = match given(duration) {
            Some(text) => Some(When::parse_minutes(text, &now)?),
            None => when.length(&start)?,
        };
        Self::new(text, start, minutes.or(old.map(|old| (old.ends_at - old.starts_at) / 60)).unwrap_or(DEFAULT_MINUTES))
    }

    pub(crate) fn insert(&self, sample: i64) -> Sql {
        Sql::new("INSERT INTO assistant_events (title, words, starts_at, ends_at, sample)", [])
            .then("VALUES (?, ?, ?, ?,", self.params())
            .then("?)", [sample.into()])
    }

    fn params(&self) -> [Param; 4] {
        let second = |time: &ZonedDateTime| time.timestamp().as_second().into();
        [self.title.as_str().into(), index(&self.title).into(), second(&self.start), second(&self.end)]
    }

    fn label(&self) -> String {
        format!("\"{}\" on {}", self.title, in_words(&self.start, &self.end))
    }
}

/// List the calendar's events in a period.
#[derive(Deserialize, JsonSchema)]
struct List {
    /// Such as "tomorrow", "next week" or "2027-03-01 to 2027-03-05". Default: from today on.
    when: Option<String>,
}

impl Call for List {
    type Output = Events;

    async fn run(self, desk: &Desk, _: &str) -> Result<Events> {
        let search = Search { when: self.when, ..Search::default() };
        search.within(desk, search.period(desk)?).await
    }
}

/// Find events by words of their title, such as a person's name.
///
/// With no period it finds those from today on or, if there are none, past ones.
#[derive(Default, Deserialize, JsonSchema)]
struct Search {
    /// Whole words that must all be in the title.
    query: Option<String>,
    /// Such as "tomorrow" or "next week".
    when: Option<String>,
    /// Only events that have not started.
    upcoming: Option<bool>,
    /// By start. Default: oldest first.
    order: Option<Order>,
    limit: Option<u32>,
}

/// Its first second, the second after its last, and its name.
type Period = (i64, i64, String);

impl Search {
    fn period(&self, desk: &Desk) -> Result<Period> {
        let now = desk.clock.now();
        Ok(match desk.when(self.when.as_deref())? {
            Some(when) => when.period(&now).map(|(start, end, name)| (start.as_second(), end.as_second(), name))?,
            None => (now.start_of_day()?.timestamp().as_second(), i64::MAX, "from today on".into()),
        })
    }

    async fn within(&self, desk: &Desk, (start, end, period): Period) -> Result<Events> {
        let earliest = if self.upcoming == Some(true) { desk.clock.now().timestamp().as_second() } else { i64::MIN };
        let sql = Sql::new(SELECT, [])
            // An event with no length belongs to the period that it starts.
            .then("AND (ends_at > ? OR starts_at >= ?)", [start.into(), start.into()])
            .then("AND starts_at < ? AND starts_at >= ?", [end.into(), earliest.into()])
            .and_mentions("words", self.query.as_deref());
        let (rows, more) =
            desk.page::<Stored>(sql, "starts_at", self.order.unwrap_or(Order::Oldest), self.limit).await?;
        let period = period + &import::horizon_note(desk, end).await?;
        Ok(Events { events: rows.into_iter().map(|row| row.shown(desk)).collect::<Result<_>>()?, period, more })
    }
}

impl Call for Search {
    type Output = Events;

    async fn run(self, desk: &Desk, _: &str) -> Result<Events> {
        let period = self.period(desk)?;
        let (today, open_ended) = (period.0, period.1 == i64::MAX);
        let events = self.within(desk, period).await?;
        if !events.events.is_empty() || !open_ended || given(self.query.as_deref()).is_none() {
            return Ok(events);
        }
        let past = self.within(desk, (i64::MIN, today, "in the past".into())).await?;
        Ok(if past.events.is_empty() { events } else { past })
    }
}

/// Add an event to the calendar.
#[derive(Deserialize, JsonSchema)]
struct Add {
    /// Such as "Meeting with Sarah".
    title: String,
    /// Such as "tomorrow 3pm" or "2027-03-05T15:00".
    start: String,
    /// Such as "1 hour", the default, or "45 minutes".
    duration: Option<String>,
}

impl Add {
    fn draft(&self, desk: &Desk) -> Result<Draft> {
        Draft::timed(desk, &self.title, &When::parse(&self.start, &desk.clock.now())?, self.duration.as_deref(), None)
    }
}

impl Call for Add {
    type Output = Event;

    async fn run(self, desk: &Desk, key: &str) -> Result<Event> {
        let added = desk.db.write_once::<Stored>(key, self.draft(desk)?.insert(0).then(RETURNING, [])).await?;
        added.ok_or("the database did not return the new event")?.shown(desk)
    }
}

impl Change for Add {
    async fn describe(self, desk: &Desk) -> Result<String> {
        Ok(format!("Schedule {}", self.draft(desk)?.label()))
    }
}

/// Rename or move an event. What is left out stays as it is.
#[derive(Deserialize, JsonSchema)]
struct Update {
    id: i64,
    title: Option<String>,
    /// A new day, time or both, such as "Friday 3pm".
    start: Option<String>,
    /// Such as "45 minutes".
    duration: Option<String>,
}

impl Update {
    async fn draft(&self, desk: &Desk) -> Result<(Stored, Draft)> {
        let old = Stored::get(desk, self.id).await?;
        let when = desk.when(self.start.as_deref())?.unwrap_or_default();
        let title = given(self.title.as_deref()).unwrap_or(&old.title);
        let draft = Draft::timed(desk, title, &when, self.duration.as_deref(), Some(&old))?;
        Ok((old, draft))
    }
}

impl Call for Update {
    type Output = Event;

    async fn run(self, desk: &Desk, key: &str) -> Result<Event> {
        let (_, draft) = self.draft(desk).await?;
        // Only what was asked for is written, so that a rename and a move can run side by side.
        let [title, words, start, end] = draft.params();
        let mut sql = Sql::new("UPDATE assistant_events SET sample = sample", []);
        if given(self.title.as_deref()).is_some() {
            sql = sql.then(", title = ?, words = ?", [title, words]);
        }
        if given(self.start.as_deref()).or(given(self.duration.as_deref())).is_some() {
            sql = sql.then(", starts_at = ?, ends_at = ?", [start, end]);
        }
        Stored::write(desk, key, self.id, sql.then("WHERE id = ?", [self.id.into()])).await
    }
}

impl Change for Update {
    async fn describe(self, desk: &Desk) -> Result<String> {
        let (old, draft) = self.draft(desk).await?;
        Ok(format!("Change {} to {}", old.shown(desk)?, draft.label()))
    }
}

/// Delete an event for good. Of a repeating event, it deletes the one occurrence.
#[derive(Deserialize, JsonSchema)]
struct Delete {
    id: i64,
}

impl Call for Delete {
    type Output = Event;

    async fn run(self, desk: &Desk, key: &str) -> Result<Event> {
        Stored::write(desk, key, self.id, Sql::new("DELETE FROM assistant_events WHERE id = ?", [self.id.into()])).await
    }
}

impl Change for Delete {
    async fn describe(self, desk: &Desk) -> Result<String> {
        Ok(format!("Delete {}", Stored::get(desk, self.id).await?.shown(desk)?))
    }
}
