//! Stores items, and remembers what it stored.
//!
//! A record outlives its rows, so what the person deleted does not come back. It holds the values that were imported,
//! so a row that differs from them is one that the person changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use throughline::Result;

use super::item::{Item, Kind, Revision, Values};
use super::report::{Fate, Tally};
use crate::db::{Db, Transaction};
use crate::sql::{Param, Sql};
use crate::tools::Desk;

/// Small, because SQLite's other writers wait for a batch.
const BATCH_BYTES: usize = 2_000_000;
/// SQLite takes time to bind parameters by the square of their number.
const ROWS_PER_STATEMENT: usize = 50;

const UPSERT: &str = "ON CONFLICT (item_key) DO UPDATE SET record = excluded.record, last_year = excluded.last_year";

pub(super) struct Ledger<'a> {
    db: &'a Db,
    batch: Vec<Item>,
    /// Each key's place in the batch.
    places: HashMap<String, usize>,
    size: usize,
    tally: Tally,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// That of the newest export which held the whole item.
    revision: Option<Revision>,
    last_year: Option<i16>,
    parts: BTreeMap<String, Entry>,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    revision: Revision,
    /// The row's id and its changeable values.
    row: Option<(i64, Values)>,
}

/// A row that has no id yet.
struct New {
    kind: Kind,
    record: usize,
    part: String,
    values: Values,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(db: &'a Db) -> Self {
        Self { db, batch: Vec::new(), places: HashMap::new(), size: 0, tally: Tally::default() }
    }

    pub(super) async fn push(&mut self, item: Item) -> Result<()> {
        let twin = self.places.get(&item.key).map(|place| &self.batch[*place]);
        if twin == Some(&item) {
            self.tally.count(Fate::Known, item.kind, item.parts.values().flatten().count());
            return Ok(());
        }
        if twin.is_some() || self.size >= BATCH_BYTES {
            self.store().await?;
        }
        self.size += item.size();
        self.places.insert(item.key.clone(), self.batch.len());
        self.batch.push(item);
        Ok(())
    }

    pub(super) async fn finish(mut self) -> Result<Tally> {
        self.store().await?;
        Ok(self.tally)
    }

    /// Writes the batch's rows and records, all or none.
    async fn store(&mut self) -> Result<()> {
        let items = std::mem::take(&mut self.batch);
        self.places.clear();
        self.size = 0;

        let mut transaction = self.db.exclusive().await?;
        let mut stored = HashMap::new();
        for items in items.chunks(ROWS_PER_STATEMENT) {
            let sql = Sql::new("SELECT item_key, record FROM assistant_imports WHERE item_key IN", []);
            let keys = items.iter().map(|item| item.key.as_str().into());
            stored.extend(transaction.fetch::<(String, String)>(sql.rows([keys])).await?);
        }
        let (mut records, mut new) = (Vec::new(), Vec::new());
        for item in items {
            let mut record = stored.get(&item.key).map_or(Ok(Record::default()), |it| serde_json::from_str(it))?;
            let (key, kind) = (item.key.clone(), item.kind);
            let missing = record.merge(item, &mut transaction, &mut self.tally).await?;
            new.extend(missing.into_iter().map(|(part, values)| New { kind, record: records.len(), part, values }));
            records.push((key, record));
        }
        for kind in Kind::ALL {
            let rows: Vec<_> = new.iter().filter(|row| row.kind == kind).collect();
            for rows in rows.chunks(ROWS_PER_STATEMENT) {
                for (row, id) in rows.iter().zip(insert(kind, rows, &mut transaction).await?) {
                    let entry = records[row.record].1.parts.entry(row.part.clone()).or_default();
                    entry.row = Some((id, row.values[..kind.changeable().len()].to_vec()));
                }
            }
        }
        let mut changed = Vec::new();
        for (key, record) in records {
            let text = serde_json::to_string(&record)?;
            if stored.get(&key) != Some(&text) {
                changed.push([key.into(), text.into(), Param::Int(record.last_year.map(i64::from))]);
            }
        }
        for rows in changed.chunks(ROWS_PER_STATEMENT) {
            let sql = Sql::new("INSERT INTO assistant_imports (item_key, record, last_year) VALUES", []);
            transaction.fetch::<()>(sql.rows(rows.to_vec()).then(UPSERT, [])).await?;
        }
        transaction.commit().await
    }
}

impl Record {
    /// Brings the rows that exist up to date with `item`, and returns those that are still to be inserted.
    async fn merge(&mut self, item: Item, db: &mut Transaction, tally: &mut Tally) -> Result<Vec<(String, Values)>> {
        let Item { kind, revision, mut parts, .. } = item;
        let mut names: BTreeSet<_> = parts.keys().cloned().collect();
        let stale = self.revision > Some(revision);
        if item.whole && !stale {
            names.extend(self.parts.keys().cloned());
            (self.revision, self.last_year) = (Some(revision), item.last_year);
        }
        self.last_year = self.last_year.or(item.last_year.filter(|_| !stale));
        let mut missing = Vec::new();
        for name in names {
            let wanted = parts.remove(&name).flatten();
            if stale || self.parts.get(&name).is_some_and(|entry| entry.revision > revision) {
                tally.count(Fate::Known, kind, wanted.iter().count());
                continue;
            }
            let entry = self.parts.entry(name.clone()).or_default();
            entry.revision = revision;
            let fate = match (&mut entry.row, wanted) {
                (None, None) => continue,
                (None, Some(values)) => {
                    missing.push((name, values));
                    Fate::Added
                }
                (Some((_, old)), Some(values)) if values.starts_with(old) => Fate::Known,
                (Some((id, old)), Some(mut values)) => {
                    values.truncate(old.len());
                    let (sql, before) = (update(kind, &values), std::mem::replace(old, values));
                    if unless_changed(sql, kind, *id, &before, db).await? { Fate::Updated } else { Fate::Kept }
                }
                (Some((id, old)), None) => {
                    if !unless_changed(Sql::new("DELETE FROM", []).then(kind.table(), []), kind, *id, old, db).await? {
                        continue;
                    }
                    entry.row = None;
                    Fate::Removed
                }
            };
            tally.count(fate, kind, 1);
        }
        Ok(missing)
    }
}

/// Returns the rows' ids. They are given out in order, though not always returned so.
async fn insert(kind: Kind, rows: &[&New], db: &mut Transaction) -> Result<Vec<i64>> {
    let sql = Sql::new("INSERT INTO", []).then(kind.table(), []).then("(", []).list(kind.columns());
    let sql = sql.then(") VALUES", []).rows(rows.iter().map(|row| row.values.clone())).then("RETURNING id", []);
    let mut ids: Vec<_> = db.fetch::<(i64,)>(sql).await?.into_iter().map(|(id,)| id).collect();
    ids.sort_unstable();
    Ok(ids)
}

fn update(kind: Kind, values: &Values) -> Sql {
    let sql = Sql::new("UPDATE", []).then(kind.table(), []).then("SET sample = sample", []);
    let columns = kind.changeable().iter().zip(values);
    columns.fold(sql, |sql, (column, value)| sql.then(",", []).then(column, []).then("= ?", [value.clone()]))
}

/// Runs an update or a delete on the row if it is still as it was imported, and says whether it was.
async fn unless_changed(sql: Sql, kind: Kind, id: i64, imported: &Values, db: &mut Transaction) -> Result<bool> {
    let columns = kind.changeable().iter().zip(imported);
    let sql = columns.fold(sql.then("WHERE id = ?", [id.into()]), |sql, (column, value)| {
        sql.then("AND", []).then(column, []).then("IS NOT DISTINCT FROM ?", [value.clone()])
    });
    Ok(!db.fetch::<()>(sql.then("RETURNING id", [])).await?.is_empty())
}

/// What to add to the name of a period that ends at `end`, if a repeating event's rows stop before that.
pub(crate) async fn horizon_note(desk: &Desk, end: i64) -> Result<String> {
    let Ok(last) = desk.clock.stored(end - 1) else { return Ok(String::new()) };
    let sql =
        Sql::new("SELECT min(last_year) FROM assistant_imports WHERE last_year < ?", [i64::from(last.year()).into()]);
    let year = desk.db.fetch::<(Option<i64>,)>(sql).await?.pop().and_then(|(year,)| year);
    Ok(year
        .map(|year| format!(" (imported repeating events are listed only to the end of {year})"))
        .unwrap_or_default())
}
