//! A request, built without `?`: a mistake in it is reported when it is sent.

use std::fmt;

use reqwest::{Method, Url};
use serde::Serialize;

use crate::remote::{self, Credentials};

/// What to send. Put the state's text in with [`segment`](Self::segment) and [`query`](Self::query), which escape it.
#[derive(Clone)]
#[must_use = "a request does nothing until it is sent"]
pub struct HttpRequest(pub(super) Result<Parts, String>);

#[derive(Clone)]
pub(super) struct Parts {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) credentials: Credentials,
    pub(super) body: Option<Vec<u8>>,
    pub(super) accepted: Vec<u16>,
}

impl Parts {
    pub(super) fn is_read(&self) -> bool {
        [Method::GET, Method::HEAD, Method::OPTIONS].contains(&self.method)
    }

    fn set_body(&mut self, content_type: &str, body: Vec<u8>) {
        self.credentials.add_public("content-type", content_type);
        self.body = Some(body);
    }
}

impl HttpRequest {
    /// A request with any method, such as `PATCH`.
    pub fn new(method: &str, url: impl AsRef<str>) -> Self {
        Self(remote::parse_url(url.as_ref()).and_then(|url| {
            let method = method.to_ascii_uppercase().parse().map_err(|_| format!("{method:?} is not a method"))?;
            Ok(Parts { method, url, credentials: Credentials::default(), body: None, accepted: Vec::new() })
        }))
    }

    /// A `GET`.
    pub fn get(url: impl AsRef<str>) -> Self {
        Self::new("GET", url)
    }

    /// A `POST`.
    pub fn post(url: impl AsRef<str>) -> Self {
        Self::new("POST", url)
    }

    /// Adds one segment to the path. One that is empty, `.` or `..` is an error: it would name another resource.
    pub fn segment(self, segment: impl fmt::Display) -> Self {
        let segment = segment.to_string();
        // The URL parser drops tabs and line breaks.
        if ["", ".", ".."].contains(&segment.as_str()) || segment.contains(['\t', '\n', '\r']) {
            return Self(Err(format!("{segment:?} cannot be a segment of a path")));
        }
        self.edit(|parts| _ = parts.url.path_segments_mut().map(|mut path| _ = path.pop_if_empty().push(&segment)))
    }

    /// Adds a parameter to the query.
    pub fn query(self, name: &str, value: impl fmt::Display) -> Self {
        self.edit(|parts| _ = parts.url.query_pairs_mut().append_pair(name, &value.to_string()))
    }

    /// Adds a header. Its value is hidden in errors, and it does not follow a redirect to another host.
    pub fn header(self, name: &str, value: impl AsRef<str>) -> Self {
        self.edit(|parts| parts.credentials.add_secret(name, value.as_ref()))
    }

    /// Sends a value as JSON.
    pub fn json(self, body: &impl Serialize) -> Self {
        match serde_json::to_vec(body) {
            Ok(body) => self.body("application/json", body),
            Err(error) => Self(Err(format!("the body has no JSON form: {error}"))),
        }
    }

    /// Sends these bytes.
    pub fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        self.edit(|parts| parts.set_body(content_type, body.into()))
    }

    /// Takes this status, such as 404, as a response, where it would be an error or a redirect to follow.
    pub fn accept_status(self, status: u16) -> Self {
        self.edit(|parts| parts.accepted.push(status))
    }

    pub(super) fn is_read(&self) -> bool {
        self.0.as_ref().is_ok_and(Parts::is_read)
    }

    fn edit(mut self, edit: impl FnOnce(&mut Parts)) -> Self {
        _ = self.0.as_mut().map(edit);
        self
    }
}

impl fmt::Debug for HttpRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = self.0.as_ref().map(|parts| (&parts.method, parts.url.origin().ascii_serialization()));
        f.debug_tuple("HttpRequest").field(&target).finish_non_exhaustive()
    }
}
