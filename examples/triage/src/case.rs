//! The cases. One never changes once it is added, so an approval is always of what the model read.

use std::fs::File;
use std::io::read_to_string;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, query, query_as};
use throughline::Result;
use throughline::checkpoint::Sqlite;

const MAX_ID_BYTES: usize = 64;
/// For the title and the text together. It leaves room in a model's context.
const MAX_BYTES: usize = 50_000;

#[derive(FromRow, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    pub(crate) id: String,
    pub(crate) title: String,
    pub(crate) text: String,
}

impl Case {
    pub(crate) fn sample() -> Result<Vec<Self>> {
        Ok(serde_json::from_str(include_str!("../sample.json"))?)
    }

    pub(crate) fn read(path: &Path) -> Result<Vec<Self>> {
        let read = || -> Result<_> {
            let text = read_to_string(DecodeReaderBytesBuilder::new().build(File::open(path)?))?;
            Ok(serde_json::from_str(&text)?)
        };
        Ok(read().map_err(|error| format!("cannot read {} as a JSON array of cases: {error}", path.display()))?)
    }

    /// Adds all of them or none, and counts those that are new.
    pub(crate) async fn add_all(db: &Sqlite, cases: &[Self]) -> Result<u64> {
        cases.iter().try_for_each(Self::check)?;
        let mut tx = db.pool().begin_with("BEGIN IMMEDIATE").await?;
        let mut added = 0;
        for Self { id, title, text } in cases {
            let insert = query("INSERT INTO cases VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
            added += insert.bind(id).bind(title).bind(text).execute(&mut *tx).await?.rows_affected();
            let same = query("SELECT 1 FROM cases WHERE id = $1 AND title = $2 AND text = $3");
            let same = same.bind(id).bind(title).bind(text).fetch_optional(&mut *tx).await?;
            same.ok_or_else(|| format!("a different case has the id `{id}`, so nothing was added"))?;
        }
        tx.commit().await?;
        Ok(added)
    }

    pub(crate) async fn find(db: &Sqlite, id: &str) -> Result<Self> {
        let case = query_as("SELECT * FROM cases WHERE id = $1").bind(id).fetch_optional(db.pool()).await?;
        Ok(case.ok_or_else(|| format!("there is no case `{id}`: see `triage list`"))?)
    }

    pub(crate) async fn all(db: &Sqlite) -> Result<Vec<Self>> {
        Ok(query_as("SELECT * FROM cases ORDER BY rowid").fetch_all(db.pool()).await?)
    }

    /// The id is kept plain because it is printed in commands that people paste into a shell.
    fn check(&self) -> Result<()> {
        let Self { id, title, text } = self;
        let plain = id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let problem = if !plain || id.len() > MAX_ID_BYTES {
            format!("an id is a letter or digit, then those or `-_.`, and up to {MAX_ID_BYTES} in all")
        } else if title.trim().is_empty() || text.trim().is_empty() {
            "it needs a title and a text".into()
        } else if title.len() + text.len() > MAX_BYTES {
            format!("it is longer than {MAX_BYTES} bytes")
        } else {
            return Ok(());
        };
        Err(format!("case `{id:.80}`: {problem}").into())
    }
}
