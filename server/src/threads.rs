//! Threads as clients see them: the engine's, and drafts.

use serde_json::value::RawValue;
use serde_json::{Value, json};
use throughline_core::service::{Survey, Ticket};
use throughline_core::{Error, ErrorKind, Metadata, Query, Status, ThreadInfo, Timestamp};

use crate::drafts::Draft;
use crate::wire::{self, Dialect, Shown};
use crate::{ApiError, App, Caller};

/// The key of the metadata that marks the thread of a stateless run.
pub(crate) const TEMPORARY: &str = "__temporary__";
/// The engine's limits, which a draft must keep to or it could never run.
const ID_BYTES: usize = 512;
const METADATA_BYTES: usize = 60 << 10;

pub(crate) enum Found {
    Draft(Draft),
    Stored(Box<Survey>),
}

impl Found {
    pub(crate) fn metadata(&self) -> &Metadata {
        match self {
            Self::Draft(draft) => &draft.metadata,
            Self::Stored(survey) => &survey.state.metadata,
        }
    }

    pub(crate) fn survey(&self) -> Option<&Survey> {
        if let Self::Stored(survey) = self { Some(survey) } else { None }
    }

    pub(crate) fn values(&self) -> Result<Box<RawValue>, Error> {
        self.survey().map_or_else(|| Ok(Box::default()), Survey::values)
    }

    pub(crate) fn tickets(&self) -> impl DoubleEndedIterator<Item = &Ticket> {
        self.survey().into_iter().flat_map(Survey::tickets)
    }

    /// The tickets of the runs that wait for their turn.
    pub(crate) fn queued(&self) -> impl Iterator<Item = &Ticket> {
        self.tickets().filter(|it| it.entry.is_none() && it.closed.is_none())
    }

    /// The engine would edit or roll back a run that is only due or asleep, and so end it.
    pub(crate) fn refuse_busy(&self) -> Result<(), ApiError> {
        if self.status() == "busy" {
            Err(ApiError::conflict("the thread is busy: wait for its run, or cancel it"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn status(&self) -> &'static str {
        match self.survey() {
            Some(survey) if survey.busy => "busy",
            Some(survey) => resting_status(survey.state.status),
            None => "idle",
        }
    }

    /// The thread as clients see it, apart from its `values`.
    pub(crate) fn outline(&self, id: &str, (created, updated): (Timestamp, Timestamp)) -> Value {
        let mut shown = json!({
            "thread_id": id, "status": self.status(), "metadata": self.metadata(),
            "created_at": wire::time(created), "updated_at": wire::time(updated), "state_updated_at": wire::time(updated),
            "interrupts": {}, "config": {}, "context": {},
        });
        if let Self::Stored(survey) = self {
            shown["metadata"]["graph_id"] = survey.graph.as_str().into();
            shown["interrupts"] = wire::state::interrupts_by_task(id, &survey.state).into();
        }
        shown
    }
}

pub(crate) fn resting_status(status: Status) -> &'static str {
    match status {
        Status::Running | Status::Crashed => "busy",
        Status::Paused => "interrupted",
        Status::Failed => "error",
        _ => "idle",
    }
}

pub(crate) fn check_metadata(metadata: &Metadata) -> Result<(), ApiError> {
    match json!(metadata).to_string().len() {
        ..=METADATA_BYTES => Ok(()),
        _ => Err(ApiError::invalid(format!("metadata is past the limit of {METADATA_BYTES} bytes"))),
    }
}

pub(crate) fn check_id(id: &str) -> Result<(), ApiError> {
    if (1..=ID_BYTES).contains(&id.len()) && !id.contains(char::is_control) && !matches!(id, "." | "..") {
        return Ok(());
    }
    Err(ApiError::invalid(format!("an id must have 1 to {ID_BYTES} bytes and no control character")))
}

impl App {
    pub(crate) async fn survey(&self, id: &str) -> Result<Option<Found>, ApiError> {
        match self.storage.thread(id).survey().await {
            Err(error) if error.kind() == ErrorKind::UnknownThread => Ok(None),
            survey => Ok(Some(Found::Stored(Box::new(survey?)))),
        }
    }

    /// The thread, whoever it belongs to.
    async fn look_up(&self, id: &str) -> Result<Option<Found>, ApiError> {
        if let Some(stored) = self.survey(id).await? {
            return Ok(Some(stored));
        }
        match self.drafts().get(id).await? {
            Some(draft) => Ok(Some(Found::Draft(draft))),
            // Its first run may have taken the draft's place between those reads.
            None => self.survey(id).await,
        }
    }

    pub(crate) async fn thread(&self, caller: &Caller, id: &str) -> Result<Found, ApiError> {
        let found = self.look_up(id).await?.filter(|found| caller.may_see(found.metadata()));
        found.ok_or_else(|| ApiError::not_found("thread", id))
    }

    /// The thread, and whether this call made it. The draft's row settles whose it is when several race.
    pub(crate) async fn ensure_thread(
        &self,
        caller: &Caller,
        id: &str,
        metadata: Metadata,
    ) -> Result<(Found, bool), ApiError> {
        let draft = Draft::new(caller, metadata)?;
        if self.survey(id).await?.is_none() {
            check_id(id)?;
            if self.drafts().insert(id, &draft).await? {
                if self.survey(id).await?.is_none() {
                    return Ok((Found::Draft(draft), true));
                }
                self.drafts().remove(id).await?;
            }
        }
        Ok((self.thread(caller, id).await?, false))
    }

    /// A thread under an id of our own making, for which nobody can race.
    pub(crate) async fn new_thread(&self, caller: &Caller, id: &str, metadata: Metadata) -> Result<Found, ApiError> {
        let draft = Draft::new(caller, metadata)?;
        Ok(self.drafts().put(id, &draft).await.map(|()| Found::Draft(draft))?)
    }

    pub(crate) async fn delete_thread(&self, id: &str) -> Result<(), ApiError> {
        self.storage.thread(id).delete().await?;
        self.drafts().remove(id).await?;
        self.feeds.forget(id);
        self.agenda().forget_thread(id).await
    }

    pub(crate) fn dialect(&self, id: &str, found: &Found) -> Dialect {
        Dialect::new(found.survey().and_then(|survey| self.graphs.get(&survey.graph)), id)
    }

    /// The thread's row. A query has no filter by id, so it starts from the greatest id that could come before.
    async fn info(&self, id: &str) -> Result<Option<ThreadInfo>, ApiError> {
        let mut before = id.to_owned();
        if let Some(last) = before.pop().and_then(|last| ('\u{1}'..last).next_back()) {
            before.extend([last, char::MAX]);
        }
        before.truncate(before.floor_char_boundary(ID_BYTES));
        let query = Some(before).filter(|it| !it.is_empty()).into_iter().fold(Query::new().limit(4), Query::after);
        Ok(self.storage.threads(&query).await?.into_iter().find(|info| info.id == id))
    }

    pub(crate) async fn show_thread(&self, id: &str, found: Found) -> Result<Shown, ApiError> {
        let times = match &found {
            Found::Draft(draft) => (draft.created_at, draft.created_at),
            Found::Stored(_) => self.info(id).await?.map(|it| (it.created_at, it.updated_at)).unwrap_or_default(),
        };
        self.fill(id, &found, found.outline(id, times))
    }

    /// The thread with its state.
    pub(crate) fn fill(&self, id: &str, found: &Found, mut outline: Value) -> Result<Shown, ApiError> {
        let Some(survey) = found.survey() else {
            outline["values"] = json!({});
            return Ok(outline.into());
        };
        Ok(Shown::new(outline, self.dialect(id, found).text(survey.values()?)))
    }
}
