//! Headers for one server, and which of their values are secret.

use std::fmt;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::Secrets;

/// The headers that a developer set. `Debug` shows their names only.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    headers: Vec<(String, String)>,
    pub(crate) secrets: Secrets,
}

impl Credentials {
    pub(crate) fn add_public(&mut self, name: &str, value: &str) {
        self.headers.retain(|(earlier, _)| !earlier.eq_ignore_ascii_case(name));
        // A key that was read from a file ends in a line break.
        self.headers.push((name.into(), value.trim().into()));
    }

    pub(crate) fn add_secret(&mut self, name: &str, value: &str) {
        self.add_public(name, value);
        // A server that echoes `Bearer abc` may leave out the scheme.
        let scheme = value.trim().split_once(' ').filter(|_| name.eq_ignore_ascii_case("authorization"));
        self.secrets.add(scheme.map_or(value, |(_, secret)| secret));
    }

    pub(crate) fn add_token(&mut self, token: &str) {
        self.add_secret("authorization", &format!("Bearer {}", token.trim()));
    }

    pub(crate) fn headers(&self) -> Result<HeaderMap, String> {
        let header = |(name, value): &(String, String)| {
            let name = HeaderName::try_from(name).map_err(|_| "a header's name is not valid")?;
            let mut value = HeaderValue::try_from(value).map_err(|_| format!("the header `{name}` has a bad value"))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        self.headers.iter().map(header).collect()
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.headers.iter().map(|(name, _)| name)).finish()
    }
}
