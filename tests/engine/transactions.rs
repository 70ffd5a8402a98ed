//! Steps whose SQL commits with their record.

use futures_util::{FutureExt, StreamExt};
use sqlx::{Executor, IntoArguments};
use std::time::Duration;
use throughline::checkpoint::{Postgres, Sqlite};
use throughline::prelude::*;
use tokio::time::{sleep, timeout};

use crate::harness::{Compile, Database, Effects, Expect, Job, chain, fails, marks, on_stores};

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
                let (inner, tries) = (ctx.clone(), seen.clone());
                let booked = sql.step(&ctx, "book", async move |mut tx| {
                    insert(&mut *tx, item).await?;
                    match (item, tries.record(format!("sql {item}"))) {
                        (1, 1) => Err("changed my mind".into()),
                        (2, 1) => inner.step("nested", async |_| Ok(0)).await,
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

#[tokio::test(flavor = "multi_thread")]
async fn buffered_sql_steps_do_not_deadlock_with_the_loop_that_reads_them() {
    async fn node(_: Arc<Job>, ctx: Ctx, store: Arc<Sqlite>) -> Result<()> {
        let book = |n: u32| {
            let (ctx, store) = (ctx.clone(), store.clone());
            async move {
                let booked = store.step(&ctx, &format!("book {n}"), async move |_| Ok(n)).await;
                // Any other await, such as a request.
                sleep(Duration::from_millis(2)).await;
                booked
            }
            .boxed()
        };
        let mut booked = futures_util::stream::iter((0..50).map(book).collect::<Vec<_>>()).buffer_unordered(4);
        while let Some(n) = booked.next().await {
            ctx.step(format!("mail {}", n?), async |_| Ok(())).await?;
        }
        Ok(())
    }
    let database = Database::sqlite();
    let store = Sqlite::open(database.location()).await.unwrap();
    let graph = StateGraph::<Job>::new("job").with_deps(store.clone()).add_node("only", node).add_edge(START, "only");
    let run = graph.on(store).invoke(Job::update()).into_future();
    timeout(Duration::from_secs(60), run).await.expect("the run hangs").done();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sql_step_that_is_dropped_in_its_commit_lets_go_of_the_database() {
    async fn node(_: Arc<Job>, ctx: Ctx, deps: Arc<(Sqlite, Effects)>) -> Result<()> {
        // It stands in for a timeout that fires just then.
        let (worked, fired) = tokio::sync::oneshot::channel();
        let step = deps.0.step(&ctx, "book", async move |_| Ok(worked.send(()).is_ok()));
        drop(futures_util::future::select(Box::pin(step), fired).await);
        deps.1.record("dropped");
        deps.1.wait_for("go").await;
        Ok(())
    }
    let (database, effects) = (Database::sqlite(), Effects::default());
    let store = Sqlite::open(database.location()).await.unwrap();
    let graph = StateGraph::<Job>::new("job").with_deps((store.clone(), effects.clone()));
    let run = graph.add_node("only", node).add_edge(START, "only").on(store.clone()).start(Job::update()).await;
    effects.wait_for("dropped").await;
    let other = chain(&["a"]).compile().unwrap().with_checkpointer(store).thread("other");
    let wrote = timeout(Duration::from_secs(20), other.invoke(Job::update()).into_future()).await;
    effects.record("go");
    run.unwrap().await.done();
    assert!(wrote.is_ok(), "no other thread can write while the node goes on");
}
