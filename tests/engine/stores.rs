//! Opening and sharing databases.

use std::time::Duration;

use sqlx::postgres::PgPoolOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePool, SqlitePoolOptions};
use throughline::checkpoint::{Postgres, Sqlite, conformance};
use throughline::prelude::*;
use tokio::time::{sleep, timeout};

use crate::harness::{Compile, Database, Expect, Job, chain, fails, on_stores, single};

on_stores!([memory, sqlite, postgres]: the_store_conforms);
on_stores!([sqlite, postgres]: many_can_open_one_empty_database_at_once, a_newer_schema_is_refused);
on_stores!([sqlite]: a_foreign_database_is_refused_untouched, the_applications_sqlite_pool_can_be_shared);
on_stores!([postgres]: schemas_share_one_pool, a_resume_survives_dropped_connections, a_wrong_password_is_not_repeated);

async fn the_store_conforms(database: Database) {
    let at = database.location();
    match &database {
        Database::Memory(memory) => conformance::run(memory.clone(), memory.clone()).await,
        Database::Sqlite(_) => {
            conformance::run(Sqlite::open(&at).await.unwrap(), Sqlite::open(&at).await.unwrap()).await
        }
        Database::Postgres(_) => {
            conformance::run(Postgres::connect(&at).await.unwrap(), Postgres::connect(&at).await.unwrap()).await;
        }
    }
}

async fn many_can_open_one_empty_database_at_once(database: Database) {
    let openings = (0..8).map(|index| {
        let location = database.location();
        tokio::spawn(async move {
            let graph = chain(&["a"]).compile().unwrap().with_checkpointer(checkpoint::open(location).await.unwrap());
            graph.thread(format!("t{index}")).invoke(Job::update()).await.done();
        })
    });
    futures_util::future::try_join_all(openings.collect::<Vec<_>>()).await.unwrap();
    assert_eq!(database.open().await.threads(&Query::new().status(Status::Done)).await.unwrap().len(), 8);
}

async fn a_newer_schema_is_refused(database: Database) {
    chain(&["a"]).on(database.open().await).invoke(Job::update()).await.done();
    database.execute("UPDATE throughline_schema SET version = 2").await;
    fails(checkpoint::open(database.location()).await, ErrorKind::NewerFormat, &["version 2", "upgrade"]);
    database.execute("UPDATE throughline_schema SET version = 1").await;
    assert_eq!(chain(&["a"]).on(database.open().await).state().await.unwrap().values.log, ["a"]);
}

async fn a_foreign_database_is_refused_untouched(database: Database) {
    let path = database.location();
    database.execute("CREATE TABLE photos (name TEXT)").await;
    let before = std::fs::read(&path).unwrap();
    fails(checkpoint::open(&path).await, ErrorKind::InvalidInput, &["not a Throughline database", "threads.db"]);
    assert!(std::fs::read(&path).unwrap() == before);

    for text in ["x", "Dear diary, this is not a database.\n"] {
        std::fs::write(&path, text).unwrap();
        assert!(checkpoint::open(&path).await.unwrap_err().to_string().contains("threads.db"));
        assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
    }
}

async fn the_applications_sqlite_pool_can_be_shared(database: Database) {
    database.execute("CREATE TABLE photos (name TEXT); INSERT INTO photos VALUES ('cat')").await;
    for url in [format!("sqlite:{}", database.location()), "sqlite::memory:".into()] {
        let pool = SqlitePoolOptions::new().max_connections(1).connect(&url).await.unwrap();
        let storage = Storage::from(Sqlite::from_pool(pool.clone()).await.unwrap());
        let thread = chain(&["a", "b"]).interrupt_before("b").on(storage.clone());
        let pause = thread.invoke(Job::update()).await.paused();
        assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["a", "b"]);
        storage.close().await;
        assert!(!pool.is_closed(), "the pool is the application's to close");
    }
    database.execute("SELECT name FROM photos").await;
}

async fn schemas_share_one_pool(database: Database) {
    let pool = PgPoolOptions::new().max_connections(1).connect(&database.location()).await.unwrap();
    let migrations = tempfile::tempdir().unwrap();
    std::fs::write(migrations.path().join("1_users.sql"), "CREATE TABLE users (name text)").unwrap();
    let migrator = sqlx::migrate::Migrator::new(migrations.path()).await.unwrap();
    migrator.run(&pool).await.unwrap();

    let schemas = ["public", "Tenant \"B\"; --"];
    for schema in schemas {
        let thread = chain(&["a"]).on(Postgres::from_pool_in(pool.clone(), schema).await.unwrap());
        thread.invoke(Job::update().note(schema)).await.done();
    }
    migrator.run(&pool).await.expect("the application's migrations are undisturbed");
    for schema in schemas {
        let thread = chain(&["a"]).on(Postgres::from_pool_in(pool.clone(), schema).await.unwrap());
        assert_eq!(thread.state().await.unwrap().values, Job { log: vec!["a".into()], total: 0, note: schema.into() });
    }
    assert_eq!(chain(&["a"]).on(Postgres::from_pool(pool).await.unwrap()).state().await.unwrap().values.note, "public");
}

async fn a_resume_survives_dropped_connections(database: Database) {
    let thread = chain(&["a", "b"]).interrupt_before("b").on(database.open().await);
    let pause = thread.invoke(Job::update()).await.paused();
    let others = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                  WHERE datname = current_database() AND pid <> pg_backend_pid()";
    database.execute(others).await;
    assert_eq!(thread.resume(Decision::approve(pause.id())).await.done().log, ["a", "b"]);
}

async fn a_wrong_password_is_not_repeated(database: Database) {
    let url = database.location().replace("postgres:", "postgres:hunter2").replacen("hunter2", "", 1);
    let error = fails(checkpoint::open(url).await, ErrorKind::Storage, &["password authentication failed"]);
    assert!(!format!("{error:?}").contains("hunter2"));
}

#[tokio::test]
async fn a_bad_location_is_a_clear_error_without_its_secret() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (location, kind, word) in [
        (format!("postgres://app:hunter2@{closed}/db"), ErrorKind::Storage, "cannot open Postgres at 127.0.0.1"),
        ("postgres://app:hunter2@127.0.0.1:port/db".into(), ErrorKind::InvalidInput, "not valid"),
        ("mysql://app:hunter2@127.0.0.1/db".into(), ErrorKind::InvalidInput, "postgres://"),
        ("postgres:/app:hunter2@127.0.0.1/db".into(), ErrorKind::InvalidInput, "postgres://"),
        ("host=127.0.0.1 password=hunter2".into(), ErrorKind::InvalidInput, "postgres://"),
        (String::new(), ErrorKind::InvalidInput, "needs a path"),
        ("/no/such/folder/threads.db".into(), ErrorKind::Storage, "/no/such/folder"),
    ] {
        let opened = tokio::time::timeout(Duration::from_secs(60), checkpoint::open(location)).await.unwrap();
        assert!(!format!("{:?}", fails(opened, kind, &[word])).contains("hunter2"));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PgBouncer: run scripts/test"]
async fn the_store_conforms_through_a_transaction_pooler() {
    let pooler = std::env::var("THROUGHLINE_TEST_PGBOUNCER").expect("scripts/test sets THROUGHLINE_TEST_PGBOUNCER");
    let direct = Database::postgres().await.location();
    let (server, name) = (pooler.rsplit_once('/').unwrap().0, direct.rsplit_once('/').unwrap().1);
    let url = format!("{server}/{name}?statement-cache-capacity=0");
    conformance::run(Postgres::connect(&url).await.unwrap(), Postgres::connect(&url).await.unwrap()).await;
}

#[tokio::test]
async fn a_full_disk_is_a_clear_error_and_the_thread_resumes_once_there_is_room() {
    let database = Database::sqlite();
    let graph = || {
        let fill = async || Ok(Job::update().push_log("x".repeat(10_000)));
        single(fill).add_conditional_edges("only", ["only", END], |job| if job.log.len() < 50 { "only" } else { END })
    };
    let roomy = graph().on(database.open().await);
    // SQLite reports this limit exactly as it does a full disk.
    let cramped = SqliteConnectOptions::new().filename(database.location()).pragma("max_page_count", "60");
    let cramped = graph().on(Sqlite::from_pool(SqlitePool::connect_with(cramped).await.unwrap()).await.unwrap());
    fails(cramped.invoke(Job::update()).await, ErrorKind::Storage, &["disk is full"]);
    assert!((1..50).contains(&roomy.state().await.unwrap().values.log.len()));
    assert_eq!(roomy.recover().await.done().log.len(), 50);
}

#[tokio::test]
#[ignore = "needs Postgres: run scripts/test"]
async fn a_call_that_gets_no_reply_gives_up() {
    use sqlx::Connection;
    use throughline::storage::{Rewrite, StoreError};
    let database = Database::postgres().await;
    let storage = database.open().await;
    chain(&["a"]).on(storage.clone()).invoke(Job::update()).await.done();
    let mut frozen = sqlx::PgConnection::connect(&database.location()).await.unwrap();
    sqlx::raw_sql("BEGIN; UPDATE throughline_threads SET base = base").execute(&mut frozen).await.unwrap();

    let (store, rewrite) = (storage.checkpointer(), Rewrite { expect: vec![], put: vec![], drop_before: 0 });
    let watcher = sqlx::PgPool::connect(&database.location()).await.unwrap();
    let hour_passes = async {
        let waiting =
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        crate::harness::eventually(async || sqlx::query_scalar(waiting).fetch_one(&watcher).await.ok() == Some(3_i64))
            .await;
        tokio::time::pause();
    };
    let calls =
        async { tokio::join!(store.post("t", None, b""), store.rewrite("t", &rewrite), store.delete("t", None)) };
    let (outcomes, ()) = timeout(Duration::from_hours(1), async { tokio::join!(calls, hour_passes) }).await.unwrap();
    std::assert_matches!(
        outcomes,
        (Err(StoreError::Transient(_)), Err(StoreError::Transient(_)), Err(StoreError::Transient(_)))
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres: run scripts/test"]
async fn one_locked_row_does_not_stall_other_threads_on_postgres() {
    use sqlx::Connection;
    let database = Database::postgres().await;
    let graph = chain(&["a"]).compile().unwrap().with_checkpointer(database.open().await);
    graph.thread("t").invoke(Job::update()).await.done();
    // What a process that is frozen inside `post`, `rewrite` or a SQL step's commit holds.
    let mut frozen = sqlx::PgConnection::connect(&database.location()).await.unwrap();
    sqlx::raw_sql("BEGIN; UPDATE throughline_threads SET base = base").execute(&mut frozen).await.unwrap();
    let _stuck = tokio::spawn(graph.thread("t").invoke(Job::update()).into_future());
    // A whole state tries to create the thread, which meets the lock too.
    let _creating = tokio::spawn(graph.thread("t").invoke(Job::default()).into_future());
    sleep(Duration::from_millis(300)).await;
    let other = timeout(Duration::from_secs(20), graph.thread("other").invoke(Job::update()).into_future()).await;
    assert!(other.is_ok(), "every append of this process waits for that row");
}

#[tokio::test]
async fn a_sqlite_url_is_not_repeated_in_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let error = checkpoint::open(format!("sqlite://{}/a.db?key=hunter2", folder.path().display())).await.unwrap_err();
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres: run scripts/test"]
async fn appends_recover_after_a_connection_to_a_read_only_server() {
    let database = Database::postgres().await;
    let location = database.location();
    let name = location.rsplit_once('/').unwrap().1;
    let alter =
        |to: &str| format!("BEGIN READ WRITE; ALTER DATABASE {name} SET default_transaction_read_only = {to}; COMMIT");
    database.open().await.close().await;
    // As in a failover: the writer's connection is to a server that is now a standby, and new ones can write.
    database.execute(&alter("on")).await;
    let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1).connect(&location).await.unwrap();
    let store = throughline::checkpoint::Postgres::from_pool(pool).await.unwrap();
    database.execute(&alter("off")).await;
    let thread = chain(&["a"]).on(store);
    for _ in 0..5 {
        _ = thread.invoke(Job::update()).await;
    }
    thread.invoke(Job::update()).await.done();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_abandoned_load_lets_go_of_its_snapshot_on_sqlite() {
    use futures_util::FutureExt;
    use throughline::storage::Checkpointer;
    let folder = tempfile::tempdir().unwrap();
    let store = throughline::checkpoint::Sqlite::open(folder.path().join("a.db")).await.unwrap();
    // More rows than sqlx reads ahead.
    let names: Vec<_> = (0..60).map(|node| node.to_string()).collect();
    let thread = chain(&names.iter().map(String::as_str).collect::<Vec<_>>()).on(store.clone());
    thread.invoke(Job::update().note("n".repeat(20_000))).await.done();

    _ = futures_util::future::join_all([store.load("t", None), store.load("t", None)]).now_or_never();
    sleep(Duration::from_millis(200)).await;
    let fold = sqlx::query_as("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(store.pool());
    let (busy, ..): (i64, i64, i64) = fold.await.unwrap();
    assert_eq!(busy, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_queue_of_commits_moves_though_nobody_polls_its_front() {
    use futures_util::FutureExt;
    let database = Database::sqlite();
    let graph = chain(&["a"]).compile().unwrap().with_checkpointer(database.open().await);
    let start = |id: usize| graph.thread(id.to_string()).invoke(Job::default()).into_future();
    let mut idle: Vec<_> = (0..300).map(start).collect();
    idle.iter_mut().for_each(|run| _ = tokio::task::unconstrained(run).now_or_never());
    timeout(Duration::from_secs(60), start(300)).await.expect("it waits for the others").done();
    for outcome in futures_util::future::join_all((301..1_000).map(start)).await {
        assert_eq!(outcome.done().log, ["a"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres: run scripts/test"]
async fn postgres_stops_reading_every_thread_once_there_are_many() {
    let database = Database::postgres().await;
    let storage = database.open().await;
    database.execute("ALTER TABLE throughline_threads SET (autovacuum_enabled = off)").await;
    let graph =
        chain(&["a"]).add_conditional_edges("a", ["a", END], |job| if job.log.len() % 126 == 0 { END } else { "a" });
    let graph = graph.compile().unwrap().with_checkpointer(storage.clone());
    let run = || {
        let runs = (0..64).map(|id| graph.thread(id.to_string()).invoke(Job::update()).into_future());
        futures_util::future::try_join_all(runs)
    };
    run().await.unwrap();
    let fill =
        "INSERT INTO throughline_threads (head, base, fence, created_at, updated_at, id, graph, status, metadata)
                SELECT 1, 1, 1, 0, 0, md5(n::text), 'other', 'done', '{}' FROM generate_series(1, 20000) n";
    database.execute(fill).await;
    run().await.unwrap();
    storage.close().await;
    let read =
        database.statistic("SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'throughline_threads'").await;
    assert!(read < 50 * 20_000, "{read} rows were read");
}
