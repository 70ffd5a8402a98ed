//! Who gets in: the `Host` and `Origin` of every request, and then its key.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_LOCATION, HOST, LOCATION, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Uri};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::future::BoxFuture;
use subtle::ConstantTimeEq;
use tower_http::cors::CorsLayer;

use crate::{ApiError, Caller};

pub(crate) type Hook = Box<dyn Fn(Parts) -> BoxFuture<'static, Result<Caller, ApiError>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Guard {
    pub(crate) hosts: Vec<String>,
    pub(crate) origins: Vec<String>,
    pub(crate) keys: Vec<String>,
    pub(crate) hook: Option<Hook>,
}

impl Guard {
    pub(crate) fn authenticates(&self) -> bool {
        self.hook.is_some() || !self.keys.is_empty()
    }

    fn allows_host(&self, authority: &Authority) -> bool {
        let is_named = |listed: &String| [authority.host(), authority.as_str()].iter().any(|it| same(it, listed));
        is_loopback(authority) || self.hosts.iter().any(is_named)
    }

    /// A page from the host that was asked, such as the inspector, needs no listing of its own.
    fn allows_origin(&self, origin: &str, host: &Authority) -> bool {
        let authority = origin.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some());
        authority.as_ref().and_then(Uri::authority).is_some_and(|it| is_loopback(it) || it == host)
            || self.origins.iter().any(|listed| same(listed.trim_end_matches('/'), origin))
    }

    async fn identify(&self, request: &Parts) -> Result<Caller, ApiError> {
        let bearer = || request.headers.get(AUTHORIZATION)?.as_bytes().strip_prefix(b"Bearer ");
        let shown = [request.headers.get("x-api-key").map(HeaderValue::as_bytes), bearer()];
        if shown.iter().flatten().any(|shown| self.keys.iter().any(|key| key.as_bytes().ct_eq(shown).into())) {
            return Ok(Caller::admin("api-key"));
        }
        if let Some(hook) = &self.hook {
            return hook(request.clone()).await;
        }
        if self.authenticates() {
            return Err(ApiError::unauthorized("send a valid API key in the `x-api-key` header"));
        }
        // A mounted router cannot see what address its application listens on, and anyone can write a `Host`.
        match request.extensions.get::<ConnectInfo<SocketAddr>>() {
            Some(peer) if peer.ip().to_canonical().is_loopback() => Ok(Caller::admin("local")),
            Some(_) => Err(ApiError::forbidden("a server with no `api_key` or `auth` answers only on loopback")),
            None => Err(ApiError::forbidden(
                "give the server an `api_key` or `auth`, or serve it with `into_make_service_with_connect_info`",
            )),
        }
    }
}

fn same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host();
    same(host, "localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// Keeps out other sites' pages, whether they ask across origins or rebind a name of their own to this address.
pub(crate) async fn check_site(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let header = request.headers().get(HOST).map(|host| Authority::try_from(host.as_bytes()).ok());
    let host = header.unwrap_or_else(|| request.uri().authority().cloned()).filter(|host| guard.allows_host(host));
    let host = host.ok_or_else(|| ApiError::forbidden("this `Host` is not served: list it with `allow_host`"))?;
    let is_allowed = |origin: &HeaderValue| origin.to_str().is_ok_and(|origin| guard.allows_origin(origin, &host));
    if !request.headers().get_all(ORIGIN).iter().all(is_allowed) {
        return Err(ApiError::forbidden("this `Origin` is not served: list it with `allow_origin`"));
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

/// It goes inside [`check_site`], so every origin that reaches it is allowed.
pub(crate) fn cors() -> CorsLayer {
    CorsLayer::very_permissive().expose_headers([
        CONTENT_LOCATION,
        LOCATION,
        HeaderName::from_static("x-pagination-next"),
    ])
}

pub(crate) async fn authenticate(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut parts, body) = request.into_parts();
    let caller = guard.identify(&parts).await?;
    parts.extensions.insert(caller);
    Ok(next.run(Request::from_parts(parts, body)).await)
}
