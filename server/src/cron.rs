//! Runs on a schedule.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use throughline_core::Timestamp;

use crate::run::RunRequest;
use crate::wire::{derived_id, time};
use crate::{ApiError, App, Caller, api};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cron {
    pub(crate) id: String,
    /// Its runs are made in their name.
    pub(crate) caller: Caller,
    pub(crate) thread: Option<String>,
    pub(crate) assistant: String,
    pub(crate) graph: String,
    /// The fields of [`Schedule`] and of a run, as the client gave them.
    pub(crate) fields: Map<String, Value>,
    pub(crate) next: Option<Timestamp>,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
}

/// A schedule, and beside it the fields of the run to start.
#[derive(Deserialize, schemars::JsonSchema)]
pub(crate) struct Schedule {
    /// A cron expression of five fields, or of six with the seconds first.
    schedule: String,
    /// An IANA name. The default is UTC.
    timezone: Option<String>,
    end_time: Option<String>,
    enabled: Option<bool>,
    /// Whether to `delete` or `keep` the thread of each stateless run.
    on_run_completed: Option<String>,
    #[serde(flatten)]
    run: Map<String, Value>,
}

impl Schedule {
    fn next_after(&self, now: Timestamp) -> Result<Option<Timestamp>, ApiError> {
        let invalid = |field: &str, why: &dyn std::fmt::Display| ApiError::invalid(format!("`{field}`: {why}"));
        let cron: croner::Cron = self.schedule.parse().map_err(|why| invalid("schedule", &why))?;
        let zone = self
            .timezone
            .as_deref()
            .map_or(Ok(TimeZone::UTC), TimeZone::get)
            .map_err(|why| invalid("timezone", &why))?;
        // Python sends a time with no zone as it is.
        let read = |text: &str| text.parse().or_else(|_| zone.to_timestamp(text.parse()?));
        let end =
            self.end_time.as_deref().map(read).transpose().map_err(|why: jiff::Error| invalid("end_time", &why))?;
        let now =
            jiff::Timestamp::from_second(now.as_millis() / 1000).unwrap_or_default().to_zoned_datetime(zone.clone());
        let next = cron.find_next_occurrence(&now, false).map_err(|why| invalid("schedule", &why))?.timestamp();
        let is_on = self.enabled != Some(false) && end.is_none_or(|end| next <= end);
        Ok(is_on.then(|| Timestamp::from_millis(next.as_millisecond())))
    }

    fn request(&self) -> Result<RunRequest, ApiError> {
        let mut run = self.run.clone();
        // With no input, a run would resume whatever waited.
        run.entry("input").or_insert(json!({}));
        run.extend(self.on_run_completed.clone().map(|choice| ("on_completion".into(), choice.into())));
        api::parse(run.into())
    }
}

impl Cron {
    fn schedule(&self) -> Result<Schedule, ApiError> {
        api::parse(self.fields.clone().into())
    }

    /// Checks its fields, and works out what follows from them.
    pub(crate) async fn settled(self, app: &App) -> Result<Self, ApiError> {
        let (schedule, now) = (self.schedule()?, Timestamp::now());
        let request = schedule.request()?;
        if self.thread.is_some() && schedule.on_run_completed.as_deref() == Some("delete") {
            return Err(ApiError::invalid("`on_run_completed` deletes only the threads of stateless runs"));
        }
        let launch = app.launch(&self.caller, &request).await?;
        launch.check_for_later()?;
        let (assistant, graph) = (launch.assistant.id.clone(), launch.assistant.settings().graph_id.clone());
        Ok(Self { assistant, graph, next: schedule.next_after(now)?, updated_at: now, ..self })
    }

    /// Starts the run for the time `at`, and moves on. Times that passed while no server ran count as one.
    pub(crate) async fn fire(&self, app: &App, at: Timestamp) -> Result<bool, ApiError> {
        let schedule = self.schedule()?;
        let (mut request, id) = (schedule.request()?, derived_id(&[&self.id, &at.as_millis().to_string()]));
        request.metadata.insert("cron_id".into(), self.id.clone().into());
        match app.start(&self.caller, self.thread.as_deref(), &request, &id).await {
            // Its thread or its assistant has been deleted.
            Err(error) if error.is_missing() => return app.agenda().forget_cron(&self.id).await.map(|()| true),
            Err(error) if !error.is_passing() => tracing::warn!(cron = self.id, %error, "a cron's run was refused"),
            started => started.map(drop)?,
        }
        let moved = Self { next: schedule.next_after(Timestamp::now().max(at)).ok().flatten(), ..self.clone() };
        app.agenda().swap_cron(Some(self), &moved).await
    }

    pub(crate) fn show(&self) -> Value {
        let field =
            |name: &str, default: Value| self.fields.get(name).filter(|it| !it.is_null()).cloned().unwrap_or(default);
        json!({
            "cron_id": self.id, "assistant_id": self.assistant, "thread_id": self.thread, "user_id": self.caller.owner(),
            "schedule": field("schedule", Value::Null), "timezone": field("timezone", Value::Null),
            "end_time": field("end_time", Value::Null), "enabled": field("enabled", true.into()),
            "on_run_completed": field("on_run_completed", json!(self.thread.is_none().then_some("delete"))),
            "metadata": field("metadata", json!({})), "payload": self.schedule().map(|it| it.run).ok(),
            "next_run_date": self.next.map(time), "created_at": time(self.created_at), "updated_at": time(self.updated_at),
        })
    }
}
