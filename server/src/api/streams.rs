//! Routes that stay open: streams, and waits for a run's end.

use std::time::Duration;

use axum::body::Body as ResponseBody;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_LOCATION, CONTENT_TYPE, LOCATION};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde::Deserialize;
use serde_json::json;

use super::body::Body;
use super::params::Params;
use super::runs::{path_of, path_of_thread};
use crate::run::{Action, Run, RunRequest};
use crate::stream::{EventId, Follower, Frame, Mode, Modes};
use crate::wire::new_id;
use crate::{ApiError, App, Caller};

/// Keeps proxies from closing a quiet connection, and lets the server notice one that has gone.
const HEARTBEAT: Duration = Duration::from_secs(5);

type Open = Result<Response, ApiError>;

/// A client's hold on a follower.
struct Connection {
    follower: Follower,
    /// Whom to cancel the run as, if the client goes before it ends.
    canceller: Option<(App, Caller)>,
}

impl Connection {
    fn to(app: &App, caller: Caller, run: Run, (modes, seen): (Modes, Option<EventId>), cancels: bool) -> Self {
        let canceller = cancels.then(|| (app.clone(), caller.clone()));
        Self { follower: Follower::of_run(app, caller, run, modes, seen), canceller }
    }

    /// An error of the server's own breaks the connection, which makes a client come back. Any other is told.
    fn explain(&mut self, error: ApiError) -> Result<serde_json::Value, ApiError> {
        self.canceller = None;
        if error.is_passing() {
            Err(error)
        } else {
            Ok(json!({ "error": "StreamFailed", "message": error.to_string() }))
        }
    }

    fn events(self) -> impl IntoResponse {
        let events = stream::try_unfold(Some(self), async |connection: Option<Self>| {
            let Some(mut connection) = connection else { return Ok::<_, ApiError>(None) };
            Ok(match connection.follower.next().await {
                Ok(frame) => frame.map(|frame| (event(frame), Some(connection))),
                Err(error) => {
                    Some((Event::default().event("error").data(connection.explain(error)?.to_string()), None))
                }
            })
        });
        ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new().interval(HEARTBEAT)))
    }

    /// JSON may start with line breaks, which serve as the heartbeat.
    fn outcome(mut self) -> impl IntoResponse {
        let outcome = Box::pin(async move {
            self.follower
                .outcome()
                .await
                .or_else(|error| Ok::<_, ApiError>(json!({ "__error__": self.explain(error)? }).to_string()))
        });
        let chunks = stream::unfold(Some(outcome), async |outcome| {
            let mut outcome = outcome?;
            Some(match tokio::time::timeout(HEARTBEAT, &mut outcome).await {
                Ok(values) => (values, None),
                Err(_) => (Ok("\n".into()), Some(outcome)),
            })
        });
        ([(CONTENT_TYPE, "application/json")], ResponseBody::from_stream(chunks))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(((app, caller), run)) = self.canceller.take().zip(self.follower.run().cloned()) {
            tokio::spawn(async move { app.cancel(&caller, run, Action::Interrupt, false).await });
        }
    }
}

fn event(Frame { id, event, data }: Frame) -> Event {
    id.into_iter().fold(Event::default().event(event).data(data), |event, id| event.id(id.to_string()))
}

/// Tells a client which run this is, and where to come back to.
fn located(run: &Run, again: &str) -> [(axum::http::HeaderName, String); 2] {
    [(CONTENT_LOCATION, path_of(run)), (LOCATION, format!("{}/{again}", path_of(run)))]
}

/// `-` and `-1` ask for everything.
fn last_seen(headers: &HeaderMap) -> Result<Option<EventId>, ApiError> {
    let text = headers.get("last-event-id").map(|id| String::from_utf8_lossy(id.as_bytes()));
    text.filter(|text| !matches!(&**text, "" | "-" | "-1")).map(|text| text.parse()).transpose()
}

pub(super) async fn stream(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(request): Body<RunRequest>,
) -> Open {
    let (thread, id) = (params.find("thread"), new_id());
    // The run may fill its feed before it has a follower.
    let _interest = app.feeds.interest(thread.unwrap_or(&id), &request.modes());
    let run = app.start(&caller, thread, &request, &id).await?;
    let headers = located(&run, "stream");
    let connection = Connection::to(&app, caller, run, (request.modes(), None), request.cancels_on_disconnect());
    Ok((headers, connection.events()).into_response())
}

pub(super) async fn wait(
    State(app): State<App>,
    caller: Caller,
    params: Params,
    Body(request): Body<RunRequest>,
) -> Open {
    let run = app.start(&caller, params.find("thread"), &request, &new_id()).await?;
    let headers = located(&run, "join");
    let connection = Connection::to(&app, caller, run, Default::default(), request.cancels_on_disconnect());
    Ok((headers, connection.outcome()).into_response())
}

pub(super) async fn join(State(app): State<App>, caller: Caller, params: Params) -> Open {
    let run = app.run(&caller, params.thread(), params.path("run")).await?;
    let headers = located(&run, "join");
    let connection = Connection::to(&app, caller, run, Default::default(), params.flag("cancel_on_disconnect")?);
    Ok((headers, connection.outcome()).into_response())
}

pub(super) async fn rejoin(State(app): State<App>, caller: Caller, params: Params, headers: HeaderMap) -> Open {
    // A `checkpoint_id` only asks to skip events, and the clients that send it expect that a server may ignore it.
    let run = app.run(&caller, params.thread(), params.path("run")).await?;
    let (own, asked) = (run.note().modes, params.list::<Mode>("stream_mode")?);
    let modes = Modes::new(if asked.is_empty() { own.kinds } else { asked }, own.subgraphs);
    let names: Vec<_> = modes.kinds.iter().map(|mode| json!(mode).as_str().unwrap_or_default().to_owned()).collect();
    let location = located(&run, &format!("stream?stream_mode={}", names.join(",")));
    let connection =
        Connection::to(&app, caller, run, (modes, last_seen(&headers)?), params.flag("cancel_on_disconnect")?);
    Ok((location, connection.events()).into_response())
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ThreadMode {
    RunModes,
    /// Only each run's start and end.
    Lifecycle,
}

pub(super) async fn thread(State(app): State<App>, caller: Caller, params: Params, headers: HeaderMap) -> Open {
    let (thread, asked) = (params.thread(), params.list::<ThreadMode>("stream_mode")?);
    let head = app.thread(&caller, thread).await?.survey().map_or(0, |survey| survey.entry);
    let mut modes = Modes::new(vec![Mode::Values, Mode::Updates, Mode::MessagesTuple, Mode::Custom], false);
    if !asked.is_empty() && asked.iter().all(|mode| matches!(mode, ThreadMode::Lifecycle)) {
        modes.kinds.clear();
    }
    let mode = if modes.kinds.is_empty() { "lifecycle" } else { "run_modes" };
    let location = [(LOCATION, format!("{}/stream?stream_mode={mode}", path_of_thread(thread)))];
    let head = if headers.contains_key("last-event-id") { 0 } else { head };
    let follower = Follower::of_thread(&app, caller, thread, head, modes, last_seen(&headers)?);
    Ok((location, Connection { follower, canceller: None }.events()).into_response())
}
