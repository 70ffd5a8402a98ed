//! The task list.

use jiff::civil::{Date, DateTime};
use serde::{Deserialize, Serialize};
use throughline::Result;
use throughline::nodes::{Effect, JsonSchema, Tool};

use super::{Call, Change, Desk, Order, found, given, title};
use crate::sql::{Param, Sql, index};
use crate::time::{day_label, time_label};

const SELECT: &str = "SELECT id, title, created_at, due, done FROM assistant_tasks WHERE 1 = 1";
const RETURNING: &str = "RETURNING id, title, created_at, due, done";

/// How a due date with a time is stored.
pub(crate) const DUE_TIME: &str = "%Y-%m-%dT%H:%M";

pub(super) fn tools(desk: &Desk) -> Vec<Tool> {
    vec![
        desk.tool::<List>("list_tasks", Effect::Read),
        desk.change::<Create>("create_task", Effect::Write),
        desk.change::<Update>("update_task", Effect::Write),
        desk.change::<Mark<true>>("complete_task", Effect::Write).with_description("Mark a task as complete."),
        desk.change::<Mark<false>>("reopen_task", Effect::Write).with_description("Mark a completed task as open."),
        desk.change::<Delete>("delete_task", Effect::Destructive),
    ]
}

/// A task as the tools return it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) id: i64,
    pub(crate) title: String,
    pub(crate) created: Date,
    /// A local date, with a time if it has one.
    pub(crate) due: Option<String>,
    pub(crate) done: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Tasks {
    pub(crate) tasks: Vec<Task>,
    pub(crate) more: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Open,
    Done,
    All,
}

#[derive(Serialize, Deserialize, sqlx::FromRow)]
struct Stored {
    id: i64,
    title: String,
    created_at: i64,
    due: Option<String>,
    done: i64,
}

impl Stored {
    fn shown(self, desk: &Desk) -> Result<Task> {
        let Self { id, title, created_at, due, done } = self;
        Ok(Task { id, title, created: desk.clock.stored(created_at)?.date(), due, done: done != 0 })
    }
}

impl Task {
    async fn get(desk: &Desk, id: i64) -> Result<Self> {
        let row: Option<Stored> = desk.db.fetch(Sql::new(SELECT, []).then("AND id = ?", [id.into()])).await?.pop();
        found(row, "task", id)?.shown(desk)
    }

    async fn write(desk: &Desk, key: &str, id: i64, sql: Sql) -> Result<Self> {
        let sql = sql.then("WHERE id = ?", [id.into()]).then(RETURNING, []);
        found(desk.db.write_once::<Stored>(key, sql).await?, "task", id)?.shown(desk)
    }
}

impl std::fmt::Display for Task {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&label(&self.title, self.due.as_deref()))
    }
}

fn label(title: &str, due: Option<&str>) -> String {
    let Some((text, due)) = due.and_then(|text| Some((text, text.parse::<DateTime>().ok()?))) else {
        return format!("\"{title}\"");
    };
    let time = if text.contains('T') { format!(", {}", time_label(due.time())) } else { String::new() };
    format!("\"{title}\" (due {}{time})", day_label(due.date()))
}

/// A due date is local: it stays on its day when the person changes zone. "Next week" means its last day.
fn due(desk: &Desk, text: Option<&str>) -> Result<Option<String>> {
    let Some(when) = desk.when(text)? else { return Ok(None) };
    Ok(Some(match (when.time(), when.days) {
        (Some(_), _) => when.start(&desk.clock.now(), None)?.strftime(DUE_TIME).to_string(),
        (None, Some(days)) => days.last.to_string(),
        (None, None) => return Err("a due date needs a day or a time".into()),
    }))
}

pub(crate) fn insert(title: &str, created_at: i64, due: Option<String>, sample: i64) -> Sql {
    Sql::new(
        "INSERT INTO assistant_tasks (title, words, created_at, due, sample) VALUES (?, ?, ?, ?, ?)",
        [title.into(), index(title).into(), created_at.into(), Param::Text(due), sample.into()],
    )
}

/// List or find tasks.
#[derive(Deserialize, JsonSchema)]
struct List {
    /// Default: open.
    status: Option<Status>,
    /// Whole words that must all be in the title.
    query: Option<String>,
    /// Only tasks due in this period, such as "tomorrow".
    due: Option<String>,
    /// Only tasks due on or before this day. "yesterday" gives those that are overdue.
    due_by: Option<String>,
    /// By creation. Default: oldest first.
    order: Option<Order>,
    limit: Option<u32>,
}

impl Call for List {
    type Output = Tasks;

    async fn run(self, desk: &Desk, _: &str) -> Result<Tasks> {
        let status = match self.status.unwrap_or(Status::Open) {
            Status::Open => "AND done = 0",
            Status::Done => "AND done = 1",
            Status::All => "",
        };
        let mut sql = Sql::new(SELECT, []).then(status, []).and_mentions("words", self.query.as_deref());
        if let Some(when) = desk.when(self.due.as_deref())? {
            let today = desk.clock.now().date();
            let days = when.days.map_or([today; 2], |days| [days.first, days.last]);
            sql = sql.then("AND substr(due, 1, 10) BETWEEN ? AND ?", days.map(|day| day.to_string().into()));
        }
        if let Some(last) = due(desk, self.due_by.as_deref())? {
            sql = sql.then("AND substr(due, 1, 10) <= substr(?, 1, 10)", [last.into()]);
        }
        let (rows, more) =
            desk.page::<Stored>(sql, "created_at", self.order.unwrap_or(Order::Oldest), self.limit).await?;
        Ok(Tasks { tasks: rows.into_iter().map(|row| row.shown(desk)).collect::<Result<_>>()?, more })
    }
}

/// Add a task.
#[derive(Deserialize, JsonSchema)]
struct Create {
    title: String,
    /// Such as "Friday" or "tomorrow 5pm".
    due: Option<String>,
}

impl Call for Create {
    type Output = Task;

    async fn run(self, desk: &Desk, key: &str) -> Result<Task> {
        let now = desk.clock.now().timestamp().as_second();
        let sql = insert(&title(&self.title)?, now, due(desk, self.due.as_deref())?, 0).then(RETURNING, []);
        desk.db.write_once::<Stored>(key, sql).await?.ok_or("the database did not return the new task")?.shown(desk)
    }
}

impl Change for Create {
    async fn describe(self, desk: &Desk) -> Result<String> {
        Ok(format!("Add the task {}", label(&title(&self.title)?, due(desk, self.due.as_deref())?.as_deref())))
    }
}

/// Rename a task or change its due date. What is left out stays as it is.
#[derive(Deserialize, JsonSchema)]
struct Update {
    id: i64,
    title: Option<String>,
    /// Such as "Friday" or "tomorrow 5pm".
    due: Option<String>,
}

impl Update {
    fn values(&self, desk: &Desk) -> Result<(Option<String>, Option<String>)> {
        Ok((given(self.title.as_deref()).map(title).transpose()?, due(desk, self.due.as_deref())?))
    }
}

impl Call for Update {
    type Output = Task;

    async fn run(self, desk: &Desk, key: &str) -> Result<Task> {
        let (title, due) = self.values(desk)?;
        let words = title.as_deref().map(index);
        let sql = Sql::new(
            "UPDATE assistant_tasks SET title = COALESCE(?, title), words = COALESCE(?, words), due = COALESCE(?, due)",
            [title, words, due].map(Param::Text),
        );
        Task::write(desk, key, self.id, sql).await
    }
}

impl Change for Update {
    async fn describe(self, desk: &Desk) -> Result<String> {
        let (old, (title, due)) = (Task::get(desk, self.id).await?, self.values(desk)?);
        let new = label(title.as_ref().unwrap_or(&old.title), due.as_deref().or(old.due.as_deref()));
        Ok(format!("Change the task {old} to {new}"))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Mark<const DONE: bool> {
    id: i64,
}

impl<const DONE: bool> Call for Mark<DONE> {
    type Output = Task;

    async fn run(self, desk: &Desk, key: &str) -> Result<Task> {
        Task::write(desk, key, self.id, Sql::new("UPDATE assistant_tasks SET done = ?", [i64::from(DONE).into()])).await
    }
}

impl<const DONE: bool> Change for Mark<DONE> {
    async fn describe(self, desk: &Desk) -> Result<String> {
        Ok(format!("{} the task {}", if DONE { "Complete" } else { "Reopen" }, Task::get(desk, self.id).await?))
    }
}

/// Delete a task for good.
#[derive(Deserialize, JsonSchema)]
struct Delete {
    id: i64,
}

impl Call for Delete {
    type Output = Task;

    async fn run(self, desk: &Desk, key: &str) -> Result<Task> {
        Task::write(desk, key, self.id, Sql::new("DELETE FROM assistant_tasks", [])).await
    }
}

impl Change for Delete {
    async fn describe(self, desk: &Desk) -> Result<String> {
        Ok(format!("Delete the task {}", Task::get(desk, self.id).await?))
    }
}
