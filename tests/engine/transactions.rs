//! Steps whose SQL commits with their record.

use sqlx::{Executor, IntoArguments};
use throughline::checkpoint::{Postgres, Sqlite};
use throughline::prelude::*;

use crate::harness::{Compile, Database, Effects, Expect, Job, fails, marks, on_stores};

on_stores!([sqlite, postgres]: statements_commit_with_their_record_or_not_at_all);

async fn statements_commit_with_their_record_or_not_at_all(database: Database) {
    // The store's bounds are its own, so one body serves both through a macro.
    macro_rules! on {
        ($store:expr) => {{
            let (store, effects) = ($store.await.unwrap(), Effects::default());
            store.pool().execute("CREATE TABLE ledger (item bigint)").await.unwrap();
            let (sql, seen) = (store.clone(), effects.clone());
            let book = async move |item: i64, ctx: Ctx| {
                ctx.step("plain", async |_| Ok(())).await?;
                let booked = sql.step(&ctx, "book", async |mut tx| {
                    insert(&mut *tx, item).await?;
                    match (item, seen.record(format!("sql {item}"))) {
                        (1, 1) => Err("changed my mind".into()),
                        (2, 1) => ctx.step("nested", async |_| Ok(0)).await,
                        _ => Ok(item),
                    }
                });
                let booked = booked.await?;
                if (item, seen.record(format!("node {item}"))) == (3, 1) {
                    Err("fails afterwards".into())
                } else {
                    Ok(Job::update().add_total(booked))
                }
            };
            let thread = marks(&[]).add_worker("book", book).fan_out(START, "book", |_| 0..20_i64).on(store.clone());
            let rows = async || {
                sqlx::query_scalar::<_, i64>("SELECT item FROM ledger ORDER BY item")
                    .fetch_all(store.pool())
                    .await
                    .unwrap()
            };

            fails(thread.invoke(Job::update()).await, ErrorKind::Failed, &["changed my mind"]);
            assert_eq!(rows().await, [0].into_iter().chain(3..20).collect::<Vec<_>>());
            assert_eq!(thread.retry().await.done().total, 190);
            assert_eq!((rows().await, effects.count("sql 3")), ((0..20).collect(), 1));

            let sql = store.clone();
            let elsewhere = async move |_: Arc<Job>, ctx: Ctx| {
                sql.step(&ctx, "book", async |mut tx| insert(&mut *tx, 99).await).await
            };
            let fenced = crate::harness::single(elsewhere).in_memory();
            fails(fenced.invoke(Job::update()).await, ErrorKind::LeaseLost, &[]);
            assert_eq!(rows().await.len(), 20, "statements whose record is refused are rolled back");
        }};
    }
    match &database {
        Database::Postgres(url) => on!(Postgres::connect(url)),
        _ => on!(Sqlite::open(database.location())),
    }
}

async fn insert<'c, DB: sqlx::Database>(connection: impl Executor<'c, Database = DB>, item: i64) -> Result<()>
where
    DB::Arguments: IntoArguments<DB>,
    for<'a> i64: sqlx::Type<DB> + sqlx::Encode<'a, DB>,
{
    sqlx::query("INSERT INTO ledger VALUES ($1)").bind(item).execute(connection).await?;
    Ok(())
}
