//! A response, as the log holds it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use reqwest::header::{HeaderMap, SET_COOKIE};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use throughline::Result;

/// What a server answered. It is recorded whole, except for `Set-Cookie`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HttpResponse {
    status: u16,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default, with = "stored_body")]
    body: Vec<u8>,
}

impl HttpResponse {
    /// A response with no headers, as for resolving a doubt.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: BTreeMap::new(), body: body.into() }
    }

    pub(super) fn with_headers(mut self, headers: &HeaderMap) -> Self {
        for name in headers.keys().filter(|name| *name != SET_COOKIE) {
            let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            self.headers.insert(name.to_string(), Vec::from_iter(values).join(", "));
        }
        self
    }

    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// A header, in any letter case. Repeats are joined by commas.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_ascii_lowercase()).map(String::as_str)
    }

    /// The body, decompressed.
    pub fn bytes(&self) -> &[u8] {
        &self.body
    }

    /// The body in the character set that the server named, or else UTF-8. Bad bytes become U+FFFD.
    pub fn text(&self) -> Cow<'_, str> {
        let media_type = self.header("content-type").and_then(|it| it.parse::<Mime>().ok());
        let named = media_type.and_then(|it| Encoding::for_label(it.get_param(mime::CHARSET)?.as_str().as_bytes()));
        named.unwrap_or(UTF_8).decode(&self.body).0
    }

    /// The body, read as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.text()).map_err(|error| format!("the body is not the JSON expected: {error}").into())
    }
}

/// UTF-8 stays readable in the log, and anything else is Base64.
mod stored_body {
    use std::borrow::Cow;

    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Stored<'a> {
        Text(Cow<'a, str>),
        Binary { base64: String },
    }

    pub(super) fn serialize<S: Serializer>(body: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        let binary = |_| Stored::Binary { base64: BASE64_STANDARD.encode(body) };
        str::from_utf8(body).map_or_else(binary, |text| Stored::Text(text.into())).serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        match Stored::deserialize(deserializer)? {
            Stored::Text(text) => Ok(text.into_owned().into()),
            Stored::Binary { base64 } => BASE64_STANDARD.decode(base64).map_err(de::Error::custom),
        }
    }
}
