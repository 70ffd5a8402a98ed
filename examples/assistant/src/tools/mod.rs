//! The assistant's tools. An argument struct's doc comments are what a model reads.

pub(crate) mod events;
pub(crate) mod mail;
pub(crate) mod tasks;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use throughline::Result;
use throughline::nodes::{Effect, Invocation, JsonSchema, Tool};

use crate::db::{Db, Row};
use crate::sql::Sql;
use crate::text::one_line;
use crate::time::{Clock, When};

const MAX_LISTED: u32 = 100;
pub(crate) const MAX_TITLE_CHARS: usize = 500;

/// What the tools work on.
#[derive(Clone, Debug)]
pub(crate) struct Desk {
    pub(crate) db: Db,
    pub(crate) clock: Clock,
}

/// The arguments of a tool, which also run it.
trait Call: DeserializeOwned + JsonSchema + Send + 'static {
    type Output: Serialize;

    fn run(self, desk: &Desk, key: &str) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// A call that changes something, and can say what beforehand.
trait Change: Call {
    fn describe(self, desk: &Desk) -> impl Future<Output = Result<String>> + Send;
}

impl Desk {
    pub(crate) fn tools(&self) -> Vec<Tool> {
        let groups = [("calendar", events::tools(self)), ("tasks", tasks::tools(self)), ("mail", mail::tools(self))];
        groups.into_iter().flat_map(|(name, tools)| tools.into_iter().map(move |it| it.with_category(name))).collect()
    }

    fn tool<C: Call>(&self, name: &str, effect: Effect) -> Tool {
        let desk = self.clone();
        Tool::new(name, effect, move |call: C, invocation: Invocation| {
            let desk = desk.clone();
            async move { call.run(&desk, invocation.key()).await }
        })
    }

    /// Every change goes through [`Db::write_once`], which is what makes it idempotent.
    fn change<C: Change>(&self, name: &str, effect: Effect) -> Tool {
        let desk = self.clone();
        self.tool::<C>(name, effect).idempotent().described_by(move |call: C| {
            let desk = desk.clone();
            async move { call.describe(&desk).await }
        })
    }

    fn when(&self, text: Option<&str>) -> Result<Option<When>> {
        Ok(given(text).map(|text| When::parse(text, &self.clock.now())).transpose()?)
    }

    /// Sorts by `column` and returns the first rows, and whether that left out any that the caller did not ask to.
    async fn page<T: Row>(
        &self,
        sql: Sql,
        column: &'static str,
        order: Order,
        limit: Option<u32>,
    ) -> Result<(Vec<T>, bool)> {
        let direction = if order == Order::Oldest { ", id" } else { "DESC, id DESC" };
        let wanted = limit.filter(|limit| *limit > 0).unwrap_or(u32::MAX).min(MAX_LISTED + 1);
        let sql =
            sql.then("ORDER BY", []).then(column, []).then(direction, []).then("LIMIT ?", [i64::from(wanted).into()]);
        let mut rows = self.db.fetch(sql).await?;
        let more = rows.len() > MAX_LISTED as usize;
        rows.truncate(MAX_LISTED as usize);
        Ok((rows, more))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Oldest,
    Newest,
}

/// Models often send an empty string for an argument that they mean to leave out.
fn given(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.trim().is_empty())
}

fn title(text: &str) -> Result<String> {
    let title = one_line(text);
    if !(1..=MAX_TITLE_CHARS).contains(&title.chars().count()) {
        return Err(format!("a title needs 1 to {MAX_TITLE_CHARS} characters").into());
    }
    Ok(title)
}

fn found<T>(row: Option<T>, noun: &str, id: i64) -> Result<T> {
    row.ok_or_else(|| format!("{noun} {id} does not exist, or no longer does").into())
}
