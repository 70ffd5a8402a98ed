//! What the server does unasked.

use std::time::Duration;

use throughline_core::{Query, Status, Timestamp};

use crate::threads::TEMPORARY;
use crate::{ApiError, App};

const TICK: Duration = Duration::from_millis(250);
const TIDY_EVERY: Duration = Duration::from_secs(60);
/// How long a stateless run's thread outlasts it, so that the run can still be joined.
const GRACE: Duration = Duration::from_mins(10);

impl App {
    pub(crate) fn start_upkeep(&self) {
        self.every(TICK, async |app: App| {
            app.feeds.sweep();
            Ok(())
        });
        // A server with no graphs only looks on.
        if !self.graphs.is_empty() {
            self.every(TICK, async |app: App| app.agenda().attend().await);
            self.every(TIDY_EVERY, async |app: App| app.drop_temporary_threads().await);
            self.every(10 * TIDY_EVERY, async |app: App| Ok(app.store.sweep().await.map(drop)?));
        }
    }

    fn every<F>(&self, period: Duration, work: impl Fn(App) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), ApiError>> + Send,
    {
        let app = self.clone();
        tokio::spawn(async move {
            while app.sleep(period).await.is_ok() {
                if let Err(error) = work(app.clone()).await {
                    tracing::warn!(%error, "the server's upkeep failed");
                }
            }
        });
    }

    /// One that is paused stays, since a person may yet decide.
    async fn drop_temporary_threads(&self) -> Result<(), ApiError> {
        let before = Timestamp::now().as_millis() - GRACE.as_millis() as i64;
        let mut query = Query::new().metadata(TEMPORARY, true).limit(1_000);
        while let page = self.storage.threads(&query).await?
            && let Some(last) = page.last()
        {
            query.after = Some(last.id.clone());
            for info in page.into_iter().filter(|info| info.updated_at.as_millis() < before) {
                if !matches!(info.status, Status::Running | Status::Crashed | Status::Paused | Status::Stopped) {
                    self.delete_thread(&info.id).await?;
                }
            }
        }
        self.drop_temporary_drafts(before).await
    }

    /// A delayed run that is cancelled or refused never makes its draft a thread.
    async fn drop_temporary_drafts(&self, before: i64) -> Result<(), ApiError> {
        let mut scan = self.drafts().temporary();
        while let page = scan.page(1_000).await?
            && !page.is_empty()
        {
            for (_, (id, draft)) in page {
                let runs = self.agenda().runs(&id).await?;
                let ends = runs.iter().map(|it| it.run().ticket.closed.map_or(i64::MAX, |(_, at)| at.as_millis()));
                if ends.max().unwrap_or(draft.created_at.as_millis()) >= before {
                    continue;
                }
                // Read last, since a run may have left the agenda for the log.
                match self.survey(&id).await? {
                    Some(_) => self.drafts().remove(&id).await?,
                    None => self.delete_thread(&id).await?,
                }
            }
        }
        Ok(())
    }
}
