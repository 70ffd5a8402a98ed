//! One handshake with a server, in whichever era of the protocol it speaks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, SubscriptionFilter};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
    RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient};
use tokio::sync::{Mutex, Notify};

use super::Endpoint;
use super::failure::Failure;
use super::link::Link;
use super::process::Stderr;
use crate::remote;

pub(super) const RETRY_DELAY: Duration = Duration::from_secs(5);

/// Dropping it ends the session, and a program with it.
pub(super) struct Session {
    service: Mutex<RunningService<RoleClient, Listener>>,
    pub(super) peer: Peer<RoleClient>,
    pub(super) stderr: Stderr,
    /// Set once the server says that it does not know this session.
    lost: AtomicBool,
}

/// Offers the server nothing: no sampling, roots or elicitation.
pub(super) struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }

    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("throughline", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}

impl Session {
    /// `initialize` goes first, because some older servers exit at any other opening message.
    pub(super) async fn open(link: &Link) -> Result<Self, String> {
        let session = match Self::greet(link, ClientLifecycleMode::Initialize).await {
            Err(Refusal { answered: true, cause }) => {
                let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                Self::greet(link, discover).await.map_err(|_| cause)?
            }
            other => other.map_err(|refusal| refusal.cause)?,
        };
        session.peer.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let info = session.peer.peer_info().filter(|info| !info.protocol_version.has_initialize());
        if info.and_then(|info| info.capabilities.tools.as_ref()?.list_changed) == Some(true) {
            tokio::spawn(subscribe(session.peer.clone(), link.changed.clone()));
        }
        Ok(session)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.peer.is_transport_closed() || self.lost.load(Ordering::Relaxed)
    }

    /// Notes whether a failure means that the server has forgotten this session.
    pub(super) fn note(&self, failure: &Failure) {
        self.lost.fetch_or(failure.is_lost_session(), Ordering::Relaxed);
    }

    pub(super) async fn close(&self) {
        _ = self.service.lock().await.close().await;
    }

    async fn greet(link: &Link, mode: ClientLifecycleMode) -> Result<Self, Refusal> {
        let (listener, limit) = (Listener(link.changed.clone()), link.server.start_timeout);
        let (greeted, stderr) = match &link.endpoint {
            Endpoint::Program(program) => {
                let (child, stderr) = program.spawn(&link.server.name, &link.hidden_in_errors)?;
                (tokio::time::timeout(limit, listener.serve_with_lifecycle(child, mode)).await, stderr)
            }
            Endpoint::Url(url, credentials) => {
                let transport = over_http(url, credentials.headers()?)?;
                (tokio::time::timeout(limit, listener.serve_with_lifecycle(transport, mode)).await, Stderr::default())
            }
        };
        let (failure, answered) = match greeted {
            Ok(Ok(service)) => {
                let peer = service.peer().clone();
                return Ok(Self { service: service.into(), peer, stderr, lost: false.into() });
            }
            Ok(Err(error)) => {
                use ClientInitializeError::{JsonRpcError, UncorrelatedErrorResponse};
                let answered = matches!(error, JsonRpcError(_) | UncorrelatedErrorResponse { .. });
                (Failure::from(error), answered)
            }
            Err(_) => (Failure::silence(limit), false),
        };
        Err(Refusal { cause: stderr.explain(link.hidden_in_errors.excerpt(&failure.cause)).await, answered })
    }
}

struct Refusal {
    cause: String,
    /// The server speaks JSON-RPC, and so may speak the other era.
    answered: bool,
}

impl From<String> for Refusal {
    fn from(cause: String) -> Self {
        Self { cause, answered: false }
    }
}

fn over_http(url: &Url, headers: HeaderMap) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    let origin = url.origin();
    let redirects = Policy::custom(move |hop| {
        let keeps_the_message = matches!(hop.status().as_u16(), 307 | 308);
        let near = hop.url().origin() == origin && hop.previous().len() <= remote::MAX_REDIRECTS;
        if keeps_the_message && near { hop.follow() } else { hop.stop() }
    });
    // A pooled connection that the server has just closed would leave a call in doubt for no reason.
    let client = remote::client(url.scheme()).redirect(redirects).default_headers(headers).pool_max_idle_per_host(0);
    let client = client.build().map_err(|error| remote::root_cause(&error))?;
    // rmcp would open a new session without telling us, and the tools would not be listed again.
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).reinit_on_expired_session(false);
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// From the protocol's version 2026-07-28, a server tells of changes only on a stream that the client asks for.
async fn subscribe(peer: Peer<RoleClient>, changed: Arc<Notify>) {
    while !peer.is_transport_closed() {
        if let Ok(mut changes) = peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await {
            // The list may have changed while nobody listened.
            changed.notify_one();
            while let Ok(Some(_)) = changes.next().await {
                changed.notify_one();
            }
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
