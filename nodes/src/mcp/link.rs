//! Requests to a server, over a session that is opened again if it has ended.

use std::sync::Arc;

use rmcp::model::{CallToolRequestParams, CallToolResponse, JsonObject};
use serde_json::Value;
use throughline::{Result, did_not_happen};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use super::failure::Failure;
use super::session::Session;
use super::{Endpoint, McpError, McpServer, content};
use crate::remote::{self, Secrets};
use crate::text::text_of;
use crate::tool_failed;

/// Far past any real list. It stops a server whose cursors go round in a circle.
const MAX_PAGES: usize = 1000;
/// A shorter variable or parameter is a setting, and hiding it would garble messages.
const MIN_SECRET_BYTES: usize = 8;

pub(super) struct Link {
    pub(super) server: McpServer,
    pub(super) endpoint: Endpoint,
    pub(super) hidden_in_errors: Secrets,
    hidden_in_results: Secrets,
    /// Rung when the list of tools may have changed.
    pub(super) changed: Arc<Notify>,
    /// `None` once it is closed for good. A request shares it, so that replacing it cuts off no other call.
    session: Mutex<Option<Arc<Session>>>,
}

impl Link {
    pub(super) async fn open(server: McpServer) -> Result<Self, McpError> {
        let endpoint = server.endpoint.clone();
        let endpoint = endpoint.map_err(|problem| McpError::Setup { server: server.name.clone(), problem })?;
        let (hidden_in_results, maybe_secret): (_, Vec<_>) = match &endpoint {
            Endpoint::Program(program) => {
                (Secrets::default(), program.env.iter().map(|(_, value)| value.to_string_lossy()).collect())
            }
            Endpoint::Url(url, credentials) => {
                (credentials.secrets.clone(), url.query_pairs().map(|(_, value)| value).collect())
            }
        };
        let mut hidden_in_errors = hidden_in_results.clone();
        let lines = maybe_secret.iter().flat_map(|value| value.lines());
        lines.filter(|line| line.len() >= MIN_SECRET_BYTES).for_each(|line| hidden_in_errors.add(line));
        let (changed, session) = Default::default();
        let mut link = Self { server, endpoint, hidden_in_errors, hidden_in_results, changed, session };
        link.session = Mutex::new(Some(Session::open(&link).await.map_err(|cause| link.unavailable(cause))?.into()));
        Ok(link)
    }

    /// The server's tools, or `None` if the session has ended: only a call is reason to start it again.
    pub(super) async fn list(&self) -> Option<Result<Vec<rmcp::model::Tool>, McpError>> {
        let session = self.session.lock().await.clone().filter(|session| !session.has_ended())?;
        let limit = self.server.start_timeout;
        let failure = match timeout(limit, session.peer.list_all_tools_with_max_pages(MAX_PAGES)).await {
            Ok(Ok(list)) => return Some(Ok(list.items)),
            Ok(Err(error)) => error.into(),
            Err(_) => Failure::silence(limit),
        };
        session.note(&failure);
        let cause = self.explain(&failure, &session).await;
        Some(Err(self.unavailable(format!("it did not list its tools: {cause}"))))
    }

    pub(super) async fn call(&self, tool: String, args: JsonObject) -> Result<Value> {
        let (name, limit) = (&self.server.name, self.server.timeout);
        let (request, mut is_repeat) = (CallToolRequestParams::new(tool).with_arguments(args), false);
        let (failure, session) = loop {
            let session = self.reopened().await.map_err(|cause| did_not_happen(self.unavailable(cause)))?;
            // Dropping the request, at the timeout or with its run, tells the server to stop.
            let failure = match timeout(limit, session.peer.call_tool_once(request.clone())).await {
                Ok(Ok(CallToolResponse::Complete(result))) => return self.outcome(result),
                Ok(Ok(CallToolResponse::InputRequired(_))) => {
                    return Err(tool_failed(format!("the MCP server `{name}` asks for input, which cannot be given")));
                }
                Ok(Ok(_)) => Failure::unknown("it started a task and gave no result"),
                Ok(Err(error)) => error.into(),
                Err(_) => Failure::silence(limit),
            };
            session.note(&failure);
            if is_repeat || !failure.is_lost_session() {
                break (failure, session);
            }
            is_repeat = true;
        };
        let cause = self.explain(&failure, &session).await;
        if failure.may_have_happened {
            Err(format!("the MCP server `{name}` may have run the call, but gave no result: {cause}").into())
        } else {
            Err(did_not_happen(format!("the MCP server `{name}` did not run the call: {cause}")))
        }
    }

    pub(super) async fn close(&self) {
        let session = self.session.lock().await.take();
        if let Some(session) = session {
            session.close().await;
        }
    }

    pub(super) fn unavailable(&self, cause: String) -> McpError {
        McpError::Unavailable { server: self.server.name.clone(), cause }
    }

    fn outcome(&self, result: rmcp::model::CallToolResult) -> Result<Value> {
        let limit = self.server.max_result_bytes;
        if result.is_error != Some(true) {
            return Ok(remote::bounded(self.hidden_in_results.hide_in(content::value(result)), limit));
        }
        let message = remote::bounded(self.hidden_in_errors.hide_in(content::complaint(result)), limit);
        Err(tool_failed(text_of(&message)))
    }

    async fn reopened(&self) -> Result<Arc<Session>, String> {
        let mut session = self.session.lock().await;
        let session = session.as_mut().ok_or("the connection was closed")?;
        if session.has_ended() {
            *session = Session::open(self).await?.into();
            self.changed.notify_one();
        }
        if session.has_ended() { Err("it closed the connection".into()) } else { Ok(session.clone()) }
    }

    async fn explain(&self, failure: &Failure, session: &Session) -> String {
        let cause = self.hidden_in_errors.excerpt(&failure.cause);
        if failure.is_hang_up() { session.stderr.explain(cause).await } else { cause }
    }
}
