//! The list of hosts, each with the headers that only it is sent.

use std::collections::BTreeMap;
use std::fmt;

use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{Client, Url};

use super::HttpError;
use crate::remote::{self, Credentials, Secrets};

/// One scheme, host and port that an [`Http`](super::Http) client may reach.
#[derive(Clone, Debug)]
#[must_use = "pass it to `Http::new`"]
pub struct Host {
    origin: Result<String, String>,
    credentials: Credentials,
}

impl Host {
    /// `api.example.com` means HTTPS on port 443. Spell out any other, as in `http://localhost:8080`.
    ///
    /// Subdomains are not included.
    pub fn new(address: &str) -> Self {
        Self { origin: origin(address.trim()), credentials: Credentials::default() }
    }

    /// Sends this host a bearer token, which is hidden in errors and from models.
    pub fn with_token(mut self, token: impl AsRef<str>) -> Self {
        self.credentials.add_token(token.as_ref());
        self
    }

    /// Sends this host a header, whose value is hidden in errors and from models.
    pub fn with_header(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.credentials.add_secret(name, value.as_ref());
        self
    }

    /// Sends this host a header that is no secret, such as a version, so that its value is left as it is in results.
    pub fn with_public_header(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.credentials.add_public(name, value.as_ref());
        self
    }
}

impl<T: AsRef<str>> From<T> for Host {
    fn from(address: T) -> Self {
        Self::new(address.as_ref())
    }
}

/// A path or a wildcard is refused, because it would not limit or widen the list as it seems to.
fn origin(address: &str) -> Result<String, String> {
    let scheme = if address.contains("://") { "" } else { "https://" };
    let url = remote::parse_url(&format!("{scheme}{address}"))?;
    let origin = url.origin().ascii_serialization();
    if url.as_str() != format!("{origin}/") || origin.contains('*') {
        return Err(format!("list {origin} by its exact name alone, with no path, query or wildcard"));
    }
    Ok(origin)
}

pub(super) struct Hosts {
    by_origin: BTreeMap<String, Listed>,
    pub(super) secrets: Secrets,
}

pub(super) struct Listed {
    pub(super) client: Client,
    pub(super) headers: HeaderMap,
}

impl Hosts {
    pub(super) fn new(hosts: impl Iterator<Item = Host>) -> Result<Self, String> {
        // Redirects are followed by hand, since reqwest would carry a header like `x-api-key` to the next host.
        let client =
            |scheme| remote::client(scheme).redirect(Policy::none()).build().map_err(|it| remote::root_cause(&it));
        let (mut by_origin, mut secrets, mut clients) = (BTreeMap::new(), Secrets::default(), BTreeMap::new());
        for Host { origin, credentials } in hosts {
            let origin = origin?;
            let scheme = if origin.starts_with("https:") { "https" } else { "http" };
            let client = clients.entry(scheme).or_insert_with(|| client(scheme)).clone()?;
            if by_origin.insert(origin.clone(), Listed { client, headers: credentials.headers()? }).is_some() {
                return Err(format!("{origin} is listed twice"));
            }
            secrets.extend(&credentials.secrets);
        }
        if by_origin.is_empty() { Err("list at least one host".into()) } else { Ok(Self { by_origin, secrets }) }
    }

    pub(super) fn admit(&self, url: &Url) -> Result<&Listed, HttpError> {
        let server = url.origin().ascii_serialization();
        let refusal = || HttpError::NotListed { server: self.secrets.hide(&server), listed: self.to_string() };
        self.by_origin.get(&server).ok_or_else(refusal)
    }
}

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.by_origin.keys().map(String::as_str)).join(", "))
    }
}
