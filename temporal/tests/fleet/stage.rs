//! The harness: a database of its own, Temporal, and processes to work on them.

use std::process::Stdio;
use std::time::Duration;

use sqlx::postgres::PgPoolOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool};
use temporalio_client::{Client, ClientOptions, ConnectionOptions, UntypedWorkflow, Url, WorkflowHandle};
use throughline::prelude::*;
use throughline::temporal::Temporal;
use throughline::{StoredThread, WorkerHandle};
use tokio::process::{Child, Command};

pub(crate) const LEASE: Duration = Duration::from_secs(4);

pub(crate) struct Stage {
    pub(crate) url: String,
    pub(crate) address: String,
}

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("scripts/test sets {name}"))
}

impl Stage {
    pub(crate) async fn new() -> Result<Self> {
        let (server, name) = (setting("THROUGHLINE_TEST_POSTGRES"), format!("fleet_{}", fastrand::u64(..)));
        let mut admin = PgConnection::connect(&server).await?;
        sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut admin).await?;
        let url = format!("{}/{name}", server.rsplit_once('/').ok_or("the URL names no database")?.0);
        let stage = Self { url, address: setting("THROUGHLINE_TEST_TEMPORAL") };
        let table = "CREATE TABLE effects (number bigserial PRIMARY KEY, thread text, what text)";
        sqlx::query(table).execute(&stage.effects().await?.0).await?;
        Ok(stage)
    }

    pub(crate) fn from_env() -> Self {
        Self { url: setting("FLEET_DATABASE"), address: setting("THROUGHLINE_TEST_TEMPORAL") }
    }

    /// Each call gives what another process would have.
    pub(crate) async fn storage(&self) -> Result<Storage> {
        Ok(checkpoint::open(&self.url).await?.with_lease(LEASE))
    }

    pub(crate) async fn effects(&self) -> Result<Effects> {
        Ok(Effects(PgPoolOptions::new().max_connections(4).connect(&self.url).await?))
    }

    pub(crate) fn temporal(&self) -> Temporal {
        Temporal::at(&self.address)
    }

    /// Runs the queue `far`, and no threads.
    pub(crate) fn far(&self, tasks: usize) -> Temporal {
        self.temporal().queue("far", tasks).without_threads()
    }

    /// Starts a worker for the graph, and gives the graph with the worker's storage.
    pub(crate) async fn serve<S: State>(&self, graph: Graph<S>, fleet: Temporal) -> Result<(Graph<S>, WorkerHandle)> {
        let graph = graph.with_checkpointer(self.storage().await?);
        Ok((graph.clone(), Worker::new().graph(&graph).fleet(fleet).start().await?))
    }

    /// It is killed when dropped.
    pub(crate) fn spawn(&self, role: &str) -> Result<Child> {
        let mut command = Command::new(std::env::current_exe()?);
        command.env("FLEET_ROLE", role).env("FLEET_DATABASE", &self.url).stdin(Stdio::piped());
        Ok(command.kill_on_drop(true).spawn()?)
    }

    /// Kills Temporal, and starts it again after `outage`: with what it had stored, or if `how` is `wipe`, with nothing.
    pub(crate) async fn restart_temporal(&self, outage: Duration, how: &str) -> Result<()> {
        let arguments = [setting("THROUGHLINE_TEST_TEMPORAL_RESTART"), outage.as_secs().to_string(), how.into()];
        assert!(Command::new("bash").args(arguments).status().await?.success(), "Temporal did not come back");
        Ok(())
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        let connection = ConnectionOptions::new(Url::parse(&format!("http://{}", self.address))?).build();
        Ok(Client::connect(connection, ClientOptions::new("default").build()).await?)
    }

    /// What the ids of this store's workflows start with.
    pub(crate) async fn prefix(&self) -> Result<String> {
        let mark = self.storage().await?.rows::<String>("throughline.temporal").get("mark").await?;
        Ok(format!("throughline-{}", mark.ok_or("no worker has started")?))
    }

    pub(crate) async fn workflow(&self, graph: &str, thread: &str) -> Result<WorkflowHandle<Client, UntypedWorkflow>> {
        Ok(self.client().await?.get_workflow_handle(format!("{}/{graph}/{thread}", self.prefix().await?)))
    }
}

/// What nodes have done to the outside world, in order.
#[derive(Clone)]
pub(crate) struct Effects(pub(crate) PgPool);

impl Effects {
    /// Returns the effect's number.
    pub(crate) async fn make(&self, ctx: &Ctx, what: &str) -> Result<i64> {
        let insert = sqlx::query_scalar("INSERT INTO effects (thread, what) VALUES ($1, $2) RETURNING number");
        Ok(insert.bind(ctx.thread()).bind(what).fetch_one(&self.0).await?)
    }

    pub(crate) async fn of(&self, thread: &str) -> Result<Vec<String>> {
        let select = sqlx::query_scalar("SELECT what FROM effects WHERE thread = $1 ORDER BY number");
        Ok(select.bind(thread).fetch_all(&self.0).await?)
    }
}

pub(crate) async fn until(what: &str, condition: impl AsyncFn() -> Result<bool>) -> Result<()> {
    for _ in 0..4_000 {
        if condition().await? {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Err(format!("waited in vain until {what}").into())
}

pub(crate) async fn reaches(thread: &StoredThread, status: Status) -> Result<()> {
    until(&format!("`{}` is {status}", thread.id()), async || Ok(thread.status().await.ok() == Some(status))).await
}

#[derive(State, Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Job {
    pub(crate) text: String,
    #[state(append)]
    pub(crate) log: Vec<String>,
}

pub(crate) fn logs(line: impl Into<String>) -> Result<JobUpdate> {
    Ok(Job::update().push_log(line.into()))
}
