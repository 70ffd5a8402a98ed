//! The mailbox, which the assistant only reads.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use throughline::Result;
use throughline::nodes::{Effect, JsonSchema, Tool};

use super::{Call, Desk, Order, found};
use crate::db::Db;
use crate::sql::{Param, Sql, index};
use crate::text::one_line;
use crate::time::label;

/// A list leaves out the bodies, which can be long.
const SELECT: &str = "SELECT id, sender, subject, received_at, unread, NULL AS body FROM assistant_mail WHERE 1 = 1";
const SELECT_ONE: &str = "SELECT id, sender, subject, received_at, unread, body FROM assistant_mail WHERE id = ?";

/// Postgres indexes terms of up to 2 kB, and up to 1 MB of them in a row.
const MAX_TERM_BYTES: usize = 200;
const MAX_WORDS_BYTES: usize = 900_000;

/// The columns that [`values`] fills.
pub(crate) const COLUMNS: [&str; 7] = ["unread", "received_at", "sender", "subject", "body", "sender_words", "words"];

pub(super) fn tools(desk: &Desk) -> Vec<Tool> {
    vec![
        desk.tool::<ListUnread>("list_unread_emails", Effect::Read),
        desk.tool::<Search>("search_emails", Effect::Read),
        desk.tool::<Read>("read_email", Effect::Read),
    ]
}

/// An email as the tools return it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Email {
    pub(crate) id: i64,
    pub(crate) from: String,
    pub(crate) subject: String,
    pub(crate) received: String,
    pub(crate) unread: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) body: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Emails {
    pub(crate) emails: Vec<Email>,
    pub(crate) more: bool,
}

impl std::fmt::Display for Email {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\"{}\" from {}, {}", self.subject, self.from, self.received)
    }
}

#[derive(sqlx::FromRow)]
struct Stored {
    id: i64,
    sender: String,
    subject: String,
    received_at: i64,
    unread: i64,
    body: Option<String>,
}

impl Stored {
    fn shown(self, desk: &Desk) -> Result<Email> {
        Ok(Email {
            id: self.id,
            from: one_line(&self.sender),
            subject: one_line(&self.subject),
            received: label(&desk.clock.stored(self.received_at)?),
            unread: self.unread != 0,
            body: self.body,
        })
    }
}

pub(crate) fn values([sender, subject, body]: [&str; 3], received_at: i64, unread: bool) -> Vec<Param> {
    let mut words = Vec::from_iter(distinct(&index(&[sender, subject, body].join(" ")))).join(" ");
    words.truncate(words.floor_char_boundary(MAX_WORDS_BYTES));
    let texts = [sender, subject, body, &index(sender), &words].map(Param::from);
    [i64::from(unread), received_at].map(Param::from).into_iter().chain(texts).collect()
}

pub(crate) fn insert(text: [&str; 3], received_at: i64, unread: bool, sample: i64) -> Sql {
    let columns = Sql::new("INSERT INTO assistant_mail (", []).list(&COLUMNS).then(", sample) VALUES", []);
    columns.rows([values(text, received_at, unread).into_iter().chain([sample.into()])])
}

/// The terms of an [`index`] as the full-text index holds them. Quotes would be syntax in a query of it.
fn distinct(index: &str) -> BTreeSet<&str> {
    let terms = index.split([' ', '"', '\'']).filter(|term| !term.is_empty());
    terms.map(|term| &term[..term.floor_char_boundary(MAX_TERM_BYTES)]).collect()
}

/// Requires each word of `query` to begin a word of the mail.
fn and_matches(sql: Sql, db: &Db, query: &str) -> Sql {
    let index = index(query);
    let terms = distinct(&index).into_iter();
    match db {
        _ if query.trim().is_empty() => sql,
        // A query of mere punctuation must not turn into no filter.
        _ if terms.len() == 0 => sql.then("AND 1 = 0", []),
        // The plus keeps SQLite on the index by time. Otherwise it reads every match in full, only to sort them.
        Db::Sqlite(_) => sql.then(
            "AND +id IN (SELECT rowid FROM assistant_mail_terms WHERE assistant_mail_terms MATCH ?)",
            [terms.map(|term| format!("\"{term}\"* ")).collect::<String>().into()],
        ),
        Db::Postgres(_) => {
            let prefixes: Vec<_> = terms.map(|term| format!("'{}':*", term.replace('\\', "\\\\"))).collect();
            sql.then("AND terms @@ ?::text::tsquery", [prefixes.join(" & ").into()])
        }
    }
}

/// List unread emails, newest first.
#[derive(Deserialize, JsonSchema)]
struct ListUnread {
    limit: Option<u32>,
}

impl Call for ListUnread {
    type Output = Emails;

    async fn run(self, desk: &Desk, key: &str) -> Result<Emails> {
        Search { unread: Some(true), limit: self.limit, ..Search::default() }.run(desk, key).await
    }
}

/// Find emails, read or not. Every filter is optional.
#[derive(Default, Deserialize, JsonSchema)]
struct Search {
    /// Words, or their beginnings, that must all be in the sender, subject or body.
    query: Option<String>,
    /// Words of the sender's name or address.
    from: Option<String>,
    /// When it arrived, such as "yesterday".
    when: Option<String>,
    unread: Option<bool>,
    /// Default: newest first.
    order: Option<Order>,
    limit: Option<u32>,
}

impl Call for Search {
    type Output = Emails;

    async fn run(self, desk: &Desk, _: &str) -> Result<Emails> {
        let mut sql = Sql::new(SELECT, []);
        // The sender is among the mail's words, so the index narrows a search by sender too.
        for words in [&self.query, &self.from].into_iter().flatten() {
            sql = and_matches(sql, &desk.db, words);
        }
        sql = sql.and_mentions("sender_words", self.from.as_deref());
        if let Some(unread) = self.unread {
            sql = sql.then("AND unread = ?", [i64::from(unread).into()]);
        }
        if let Some(when) = desk.when(self.when.as_deref())? {
            let (start, end, _) = when.period(&desk.clock.now())?;
            sql = sql.then("AND received_at >= ? AND received_at < ?", [start, end].map(|it| it.as_second().into()));
        }
        let (rows, more) =
            desk.page::<Stored>(sql, "received_at", self.order.unwrap_or(Order::Newest), self.limit).await?;
        Ok(Emails { emails: rows.into_iter().map(|row| row.shown(desk)).collect::<Result<_>>()?, more })
    }
}

/// Read an email's text. It is not marked as read.
#[derive(Deserialize, JsonSchema)]
struct Read {
    id: i64,
}

impl Call for Read {
    type Output = Email;

    async fn run(self, desk: &Desk, _: &str) -> Result<Email> {
        let row: Option<Stored> = desk.db.fetch(Sql::new(SELECT_ONE, [self.id.into()])).await?.pop();
        found(row, "email", self.id)?.shown(desk)
    }
}
