//! The keyed table in SQL.

use async_trait::async_trait;
use sqlx::query::QueryAs;
use sqlx::{ColumnIndex, Decode, Encode, Executor, IntoArguments, Type, query_as};
use throughline_core::storage::{RowWrite, StoreError, Table};

use super::SqlStore;
use super::dialect::{Dialect, bounded, classify};
use super::statements::Statements;
use super::work::{RowWrites, Work};

#[async_trait]
impl<DB: Dialect> Table for SqlStore<DB>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    DB::Arguments: IntoArguments<DB>,
    usize: ColumnIndex<DB::Row>,
    for<'a> i64: Type<DB> + Encode<'a, DB>,
    for<'a> String: Type<DB> + Encode<'a, DB> + Decode<'a, DB>,
    for<'a> Vec<u8>: Type<DB> + Encode<'a, DB> + Decode<'a, DB>,
{
    async fn get(&self, space: &str, keys: &[&str]) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let keys = serde_json::json!(keys).to_string();
        let statement = query_as(self.statements.get.clone()).bind(space.to_owned()).bind(keys);
        let rows: Vec<(String, Option<Vec<u8>>)> = self.reader.fetch(statement).await?;
        Ok(rows.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }

    async fn scan(
        &self,
        space: &str,
        from: &str,
        until: Option<&str>,
        limit: u32,
    ) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let statement = if until.is_some() { &self.statements.scan_until } else { &self.statements.scan };
        let statement = query_as(statement.clone()).bind(space.to_owned()).bind(from.to_owned()).bind(i64::from(limit));
        self.reader.fetch(until.into_iter().fold(statement, |it, until| it.bind(until.to_owned()))).await
    }

    async fn write(&self, space: &str, writes: &[(String, RowWrite)]) -> Result<(), StoreError> {
        if (1..=DB::QUEUED_ROWS).contains(&writes.len()) {
            return self.enqueue(Work::Rows(RowWrites { space: space.into(), writes: writes.into() })).await;
        }
        let verdict = |write: &RowWrite, touched: Vec<()>| match touched.is_empty() && *write != RowWrite::Remove {
            true => Err(StoreError::Refused),
            false => Ok(()),
        };
        if let [(key, write)] = writes {
            return verdict(write, self.reader.fetch(statement::<DB>(&self.statements, space, key, write)).await?);
        }
        let together = async {
            let _turn = self.turn().await;
            let mut transaction = bounded(self.pool().begin()).await?;
            for (key, write) in writes {
                let touched = statement::<DB>(&self.statements, space, key, write).fetch_all(&mut *transaction);
                if let Err(refused) = verdict(write, bounded(touched).await?) {
                    return bounded(transaction.rollback()).await.map(|()| Err(refused));
                }
            }
            bounded(transaction.commit()).await.map(Ok)
        };
        together.await.map_err(classify::<DB>)?
    }

    async fn next_space(&self, after: &str) -> Result<Option<String>, StoreError> {
        let mut spaces = self.reader.fetch(query_as(self.statements.next_space.clone()).bind(after.to_owned())).await?;
        Ok(spaces.pop().map(|(space,)| space))
    }
}

/// It returns a row if it touched one.
fn statement<DB: Dialect>(
    statements: &Statements,
    space: &str,
    key: &str,
    write: &RowWrite,
) -> QueryAs<'static, DB, (), DB::Arguments>
where
    for<'a> String: Type<DB> + Encode<'a, DB>,
    for<'a> Vec<u8>: Type<DB> + Encode<'a, DB>,
{
    let (statement, values) = match write {
        RowWrite::Put(value) => (&statements.put, vec![value]),
        RowWrite::Remove => (&statements.remove, vec![]),
        RowWrite::Insert(value) => (&statements.insert, vec![value]),
        RowWrite::Swap { old, new: Some(new) } => (&statements.swap, vec![old, new]),
        RowWrite::Swap { old, new: None } => (&statements.remove_if, vec![old]),
    };
    let statement = query_as(statement.clone()).bind(space.to_owned()).bind(key.to_owned());
    values.into_iter().fold(statement, |it, value| it.bind(value.clone()))
}
