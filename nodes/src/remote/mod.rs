//! What the HTTP and MCP tools share: addresses, clients, credentials, and a bound on what a model is shown.

mod credentials;

use std::time::Duration;

use reqwest::{ClientBuilder, Url};
use serde_json::{Value, json};

pub(crate) use self::credentials::Credentials;
pub(crate) use crate::secrets::Secrets;
use crate::text::text_of;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const MAX_REDIRECTS: usize = 10;
/// About 25,000 tokens.
pub(crate) const MAX_RESULT_BYTES: usize = 100_000;

/// Reads an `http` or `https` address. The error does not quote it, since it may hold a key.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    check_url(Url::parse(text).map_err(|error| format!("the URL cannot be read: {error}"))?)
}

pub(crate) fn check_url(url: Url) -> Result<Url, String> {
    if !["http", "https"].contains(&url.scheme()) {
        return Err("the URL must start with http:// or https://".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the URL must not hold a user name or a password".into());
    }
    Ok(url)
}

/// A client for one scheme. The environment's proxy is used only for `https`, where it cannot read or answer a request.
pub(crate) fn client(scheme: &str) -> ClientBuilder {
    let client = reqwest::Client::builder()
        .user_agent(concat!("throughline/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT);
    if scheme == "https" { client } else { client.no_proxy().tls_certs_only([]) }
}

/// The deepest cause. The outer ones say only that sending failed, and quote the URL.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// A result past the limit changes shape, so that a later call cannot take a part of it for the whole.
pub(crate) fn bounded(result: Value, limit: usize) -> Value {
    let text = text_of(&result);
    if text.len() <= limit {
        return result;
    }
    let note = format!("the result has {} bytes, of which only the first {limit} are shown", text.len());
    json!({ "cut_short": note, "start": text[..text.floor_char_boundary(limit)] })
}
