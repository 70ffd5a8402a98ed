//! Routes that LangGraph lacks: full decisions, signals and topics.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use throughline_core::service::Survey;
use throughline_core::{Decision, Signal, Topic};

use super::body::Body;
use super::params::Params;
use super::{DONE, Done, Reply};
use crate::wire::{Dialect, pause_id};
use crate::{ApiError, App, Caller};

/// How many signals can wait on one thread.
const SIGNALS_LIMIT: usize = 1_000;

/// They take effect together or not at all.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Decisions {
    decisions: Vec<Verdict>,
}

/// `id` is that of the pause, or of one gate, question or doubt in it, or of an interrupt.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum Verdict {
    Approve { id: String, edit: Option<Map<String, Value>> },
    Reject { id: String, reason: Option<String> },
    Answer { id: String, value: Value },
    Happened { id: String, value: Value },
    DidNotHappen { id: String },
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Letter {
    #[serde(default)]
    message: Value,
    /// A repeat with the same key is dropped.
    key: Option<String>,
}

impl Verdict {
    fn decision(self, app: &App, thread: &str, survey: &Survey) -> Result<Decision, ApiError> {
        Ok(match self {
            Self::Approve { id, edit: None } => Decision::approve(pause_id(&id)),
            Self::Approve { id, edit: Some(edit) } => {
                let graph = app.graph(&survey.graph)?;
                let dialect = Dialect::new(Some(graph), thread);
                let edit = dialect.input(edit, &dialect.context(|| survey.values())?)?;
                graph.approve_with(&pause_id(&id), &edit)?
            }
            Self::Reject { id, reason } => Decision::reject(pause_id(&id), reason.unwrap_or_default()),
            Self::Answer { id, value } => Decision::answer(pause_id(&id), value),
            Self::Happened { id, value } => Decision::happened(pause_id(&id), value),
            Self::DidNotHappen { id } => Decision::did_not_happen(pause_id(&id)),
        })
    }
}

fn has_not_run() -> ApiError {
    ApiError::conflict("the thread has not run yet")
}

pub(super) async fn pause(State(app): State<App>, caller: Caller, params: Params) -> Reply {
    let found = app.thread(&caller, params.thread()).await?;
    Ok(Json(json!(found.survey().and_then(|survey| survey.state.pause.as_ref()))))
}

/// Gives the run that carries on, or null if this server lacks the graph and leaves that to another's worker.
pub(super) async fn decide(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(body): Body<Decisions>,
) -> Reply {
    let (thread, found) = (params.thread(), app.thread(&caller, params.thread()).await?);
    let survey = found.survey().ok_or_else(has_not_run)?;
    let decision = body.decisions.into_iter().map(|it| it.decision(&app, thread, survey)).collect::<Result<_, _>>()?;
    Ok(Json(json!(app.start_decided(&caller, thread, survey, decision).await?.map(|run| run.show()))))
}

pub(super) async fn signal(State(app): State<App>, caller: Caller, params: Params, Body(letter): Body<Letter>) -> Done {
    if app.thread(&caller, params.thread()).await?.survey().ok_or_else(has_not_run)?.signals >= SIGNALS_LIMIT {
        let message = format!("the thread has {SIGNALS_LIMIT} signals waiting already");
        return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
    }
    let thread = app.storage.thread(params.thread());
    let post = thread.signal(&Signal::named(params.path("name")), letter.message);
    letter.key.into_iter().fold(post, |post, key| post.key(key)).await?;
    DONE
}

pub(super) async fn publish(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(letter): Body<Letter>,
) -> Reply {
    caller.require_all("publish, since a topic reaches everyone's threads")?;
    let publish = app.storage.publish(&Topic::named(params.path("name")), letter.message);
    let published = letter.key.into_iter().fold(publish, |publish, key| publish.key(key)).await?;
    Ok(Json(json!({ "reached": published.reached, "started": published.started })))
}
