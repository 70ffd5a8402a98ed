//! What the commands do to a case's thread.

use std::path::Path;
use std::time::{Duration, Instant};

use throughline::Timestamp;
use throughline::checkpoint::Sqlite;
use throughline::nodes::Model;
use throughline::prelude::*;

use crate::case::Case;
use crate::dossier::{CaseStatus, Dossier, gate};
use crate::record::Record;
use crate::state::{Triage, TriageUpdate};
use crate::workflow::{self, Deps};

/// How long a killed process keeps its case. Short, because a person is waiting.
const LEASE: Duration = Duration::from_secs(3);

/// One SQLite file, which holds the threads beside the application's own tables.
pub(crate) struct Desk {
    pub(crate) db: Sqlite,
    storage: Storage,
    graph: Graph<Triage>,
}

impl Desk {
    pub(crate) async fn open(path: &Path, model: Arc<dyn Model>, wait: Duration, budget: Budget) -> Result<Self> {
        let db = Sqlite::open(path).await?;
        sqlx::raw_sql(include_str!("schema.sql")).execute(db.pool()).await?;
        let storage = Storage::from(db.clone()).with_lease(LEASE);
        let graph = workflow::graph(Deps { db: db.clone(), model }, wait, budget)?.with_checkpointer(storage.clone());
        Ok(Self { db, storage, graph })
    }

    pub(crate) async fn close(self) {
        self.storage.close().await;
    }

    pub(crate) async fn find(&self, id: &str) -> Result<Dossier> {
        self.dossier(Case::find(&self.db, id).await?).await
    }

    /// No process runs between commands, so the first to look at an overdue gate lets it time out.
    pub(crate) async fn dossier(&self, case: Case) -> Result<Dossier> {
        let thread = self.graph.thread(&case.id);
        let mut state = unless(ErrorKind::UnknownThread, thread.state().await)?;
        if state.as_ref().and_then(|state| gate(state)?.deadline).is_some_and(|at| at <= Timestamp::now()) {
            unless(ErrorKind::Busy, thread.recover().await)?;
            state = Some(thread.state().await?);
        }
        Ok(Dossier { audit_line: Record::audit_line(&self.db, &case.id).await?, thread: state, case })
    }

    /// Begins at the first judgement, and forgets any earlier one.
    pub(crate) async fn start(&self, id: &str) -> Result<()> {
        self.begin(self.find(id).await?, Triage::update().assessment(None).triaged_by(None).plan(None)).await
    }

    /// Begins at planning.
    pub(crate) async fn execute(&self, id: &str) -> Result<()> {
        let dossier = self.find(id).await?;
        if !dossier.is_triaged() {
            return Err(format!("`{id}` has no approved priority, so it cannot be planned").into());
        }
        self.begin(dossier, Triage::update()).await
    }

    async fn begin(&self, dossier: Dossier, input: TriageUpdate) -> Result<()> {
        use CaseStatus::*;
        let id = &dossier.case.id;
        // With the key, two commands that saw the same status share one run.
        let after = dossier.thread.as_ref().map_or(0, |thread| thread.run);
        let run = self.graph.thread(id).invoke(input).key(format!("after run {after}"));
        match dossier.status() {
            New | Rejected(_) | TimedOut(_) | GaveUp(_) => run.await?,
            Failed(_) if dossier.audit_line.is_none() => run.supersede().await?,
            status => return Err(format!("`{id}` is {status}").into()),
        };
        Ok(())
    }

    /// The engine refuses a decision that is stale, late or repeated, however many processes make it.
    pub(crate) async fn decide(&self, id: &str, decision: Decision) -> Result<()> {
        let case = Case::find(&self.db, id).await?;
        self.graph.thread(&case.id).resume(decision).await?;
        Ok(())
    }

    /// Takes up a run that crashed or failed, and waits for a killed process's lease to run out.
    pub(crate) async fn resume(&self, id: &str) -> Result<()> {
        let thread = self.graph.thread(&Case::find(&self.db, id).await?.id);
        let patience = Instant::now() + LEASE * 2;
        loop {
            match thread.retry().await {
                Err(error) if error.kind() == ErrorKind::Busy && Instant::now() < patience => {
                    tokio::time::sleep(LEASE / 10).await;
                }
                outcome => return Ok(outcome.map(drop)?),
            }
        }
    }
}

/// Passes on every error but those of one kind.
fn unless<T>(kind: ErrorKind, result: Result<T, throughline::Error>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == kind => Ok(None),
        result => Ok(Some(result?)),
    }
}
