//! The routes.

mod assistants;
mod body;
mod crons;
mod decisions;
mod history;
mod listing;
mod openapi;
mod params;
mod runs;
mod search;
mod state;
mod store;
mod streams;
mod system;
mod threads;

use axum::Router;
use axum::http::Method;
pub(crate) use body::{OneOrMany, Unsupported, asks, parse};
use serde_json::Value;
pub(crate) use system::{health, no_such_method, no_such_route};

use self::openapi::Api;
use crate::run::RunRequest;
use crate::{ApiError, App};

/// A route's answer in JSON.
type Reply<T = Value> = Result<axum::Json<T>, ApiError>;
/// A route's answer of nothing.
type Done = Result<axum::http::StatusCode, ApiError>;

const DONE: Done = Ok(axum::http::StatusCode::NO_CONTENT);

/// Every route that needs a caller.
#[rustfmt::skip]
pub(crate) fn routes() -> Router<App> {
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    const PUT: Method = Method::PUT;
    const PATCH: Method = Method::PATCH;
    const DELETE: Method = Method::DELETE;

    Api::default()
        .add(GET, "/info", system::info, "What this server is and supports")
        .add(GET, "/metrics", system::metrics, "Metrics for Prometheus").gives(system::OPEN_METRICS)

        .add(POST, "/assistants", assistants::create, "Make an assistant").takes::<assistants::NewAssistant>()
        .add(POST, "/assistants/search", assistants::search, "List assistants").takes::<assistants::AssistantSearch>()
        .add(POST, "/assistants/count", assistants::count, "Count assistants").takes::<assistants::AssistantSearch>()
        .add(GET, "/assistants/{id}", assistants::get, "Read an assistant")
        .add(PATCH, "/assistants/{id}", assistants::update, "Add a version").takes::<assistants::Settings>()
        .add(DELETE, "/assistants/{id}", assistants::delete, "Delete an assistant").empty().query(&["delete_threads"])
        .add(GET, "/assistants/{id}/graph", assistants::graph, "Read its nodes and edges").query(&["xray"])
        .add(GET, "/assistants/{id}/schemas", assistants::schemas, "Read its state's fields")
        .add(GET, "/assistants/{id}/subgraphs", assistants::subgraphs, "List its subgraphs").query(&["recurse"])
        .add(GET, "/assistants/{id}/subgraphs/{namespace}", assistants::subgraph, "Read a subgraph").query(&["recurse"])
        .add(POST, "/assistants/{id}/versions", assistants::versions, "List versions").takes::<assistants::AssistantSearch>()
        .add(POST, "/assistants/{id}/latest", assistants::choose, "Choose a version").takes::<assistants::Choice>()

        .add(POST, "/threads", threads::create, "Make a thread").takes::<threads::NewThread>()
        .add(POST, "/threads/search", search::search, "List threads").takes::<search::ThreadSearch>()
        .add(POST, "/threads/count", search::count, "Count threads").takes::<search::ThreadSearch>()
        .add(POST, "/threads/prune", threads::prune, "Delete threads or their history").takes::<threads::Prune>()
        .add(GET, "/threads/{thread}", threads::get, "Read a thread")
        .add(PATCH, "/threads/{thread}", threads::update, "Set metadata").takes::<threads::Relabel>()
        .add(DELETE, "/threads/{thread}", threads::delete, "Delete a thread").empty()
        .add(POST, "/threads/{thread}/copy", threads::copy, "Copy a thread with its history")
        .add(GET, "/threads/{thread}/stream", streams::thread, "Stream all its runs").events().query(&["stream_mode"])
        .add(GET, "/threads/{thread}/state", state::head, "Read the state").query(&["subgraphs", "select"])
        .add(POST, "/threads/{thread}/state", state::update, "Edit the state").takes::<state::StateUpdate>()
        .add(POST, "/threads/{thread}/state/checkpoint", state::find, "Read a past state").takes::<state::StateQuery>()
        .add(GET, "/threads/{thread}/state/{checkpoint}", state::head, "Read a past state").query(&["subgraphs", "select"])
        .add(POST, "/threads/{thread}/history", history::page, "List past states").takes::<history::HistoryQuery>()

        .add(POST, "/threads/{thread}/runs", runs::create, "Start a run in the background").takes::<RunRequest>()
        .add(POST, "/threads/{thread}/runs/wait", streams::wait, "Run, and wait for the values").takes::<RunRequest>()
        .add(POST, "/threads/{thread}/runs/stream", streams::stream, "Run as a stream").takes::<RunRequest>().events()
        .add(GET, "/threads/{thread}/runs", runs::list, "List runs").query(&["limit", "offset", "status", "select"])
        .add(GET, "/threads/{thread}/runs/{run}", runs::get, "Read a run")
        .add(DELETE, "/threads/{thread}/runs/{run}", runs::delete, "Forget a run that has ended").empty()
        .add(GET, "/threads/{thread}/runs/{run}/join", streams::join, "Wait for a run").query(&["cancel_on_disconnect"])
        .add(GET, "/threads/{thread}/runs/{run}/stream", streams::rejoin, "Stream a run, after any `Last-Event-ID`")
            .events().query(&["stream_mode", "cancel_on_disconnect"])
        .add(POST, "/threads/{thread}/runs/{run}/cancel", runs::cancel, "Cancel a run").empty().query(&["wait", "action"])
        .add(POST, "/runs", runs::create, "Start a stateless run").takes::<RunRequest>()
        .add(POST, "/runs/wait", streams::wait, "Wait for a stateless run").takes::<RunRequest>()
        .add(POST, "/runs/stream", streams::stream, "Stream a stateless run").takes::<RunRequest>().events()
        .add(GET, "/runs/{run}/stream", streams::rejoin, "Join a stateless run's stream").events()
        .add(POST, "/runs/batch", runs::batch, "Start stateless runs").takes::<Vec<RunRequest>>()
        .add(POST, "/runs/cancel", runs::cancel_many, "Cancel runs").takes::<runs::Selection>().empty().query(&["action"])

        .add(POST, "/runs/crons", crons::create, "Schedule stateless runs").takes::<crate::cron::Schedule>()
        .add(POST, "/threads/{thread}/runs/crons", crons::create, "Schedule runs").takes::<crate::cron::Schedule>()
        .add(POST, "/runs/crons/search", crons::search, "List crons").takes::<crons::CronSearch>()
        .add(POST, "/runs/crons/count", crons::count, "Count crons").takes::<crons::CronSearch>()
        .add(PATCH, "/runs/crons/{id}", crons::update, "Change some of a cron's fields").takes::<throughline_core::Metadata>()
        .add(DELETE, "/runs/crons/{id}", crons::delete, "Delete a cron").empty()

        .add(PUT, "/store/items", store::put, "Set an item").takes::<store::NewItem>().empty()
        .add(GET, "/store/items", store::get, "Read an item").query(&["namespace", "key", "refresh_ttl"])
        .add(DELETE, "/store/items", store::delete, "Delete an item").takes::<store::ItemKey>().empty()
        .add(POST, "/store/items/search", store::search, "Search items").takes::<store::ItemSearch>()
        .add(POST, "/store/namespaces", store::namespaces, "List namespaces").takes::<store::NamespaceSearch>()

        .add(GET, "/threads/{thread}/pause", decisions::pause, "Read all that a thread waits for")
        .add(POST, "/threads/{thread}/decisions", decisions::decide, "Decide").takes::<decisions::Decisions>()
        .add(POST, "/threads/{thread}/signals/{name}", decisions::signal, "Signal").takes::<decisions::Letter>().empty()
        .add(POST, "/topics/{name}", decisions::publish, "Publish a message").takes::<decisions::Letter>()
        .into_router()
}
