//! The HTTP client for hosted and local models.

mod chat;
mod dialect;
mod embed;
mod error;
mod interactions;
mod post;
mod retry;
mod schema;
#[cfg(test)]
mod tests;
mod turn;
mod vendor;

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use genai::adapter::AdapterKind;
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use reqwest::Url;

pub use self::error::ProviderError;
use self::vendor::Provider;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Reasoning models can think for minutes before the first byte.
const REPLY_TIMEOUT: Duration = Duration::from_secs(600);
const RETRIES: usize = 3;

const DEFAULT_MODELS: [(Provider, &str); 3] = [
    (Provider::OpenAi, "gpt-6-luna"),
    (Provider::Anthropic, "claude-haiku-5-5"),
    (Provider::Gemini, "gemini-3.5-flash-lite"),
];

/// A chat model or an [`Embedder`](crate::Embedder), reached over HTTP.
///
/// A key from the environment goes to its own provider's address and nowhere else: [`at`](Self::at) reads none, and
/// redirects are not followed. No error or `Debug` output holds the key.
#[derive(Clone)]
pub struct ProviderModel {
    http: reqwest::Client,
    client: genai::Client,
    provider: Provider,
    api: AdapterKind,
    model: String,
    /// The model with its provider, as its replies and its usage are stored.
    name: String,
    url: Url,
    key: Option<String>,
    /// The variable to suggest when the key is missing or refused.
    key_variable: Option<String>,
    needs_key: bool,
    max_tokens: Option<u32>,
    temperature: Option<f64>,
    timeout: Duration,
    retries: usize,
}

impl ProviderModel {
    /// A model at its provider's own address, with the key from that provider's environment variable.
    ///
    /// Names such as `gpt-…`, `claude-…` and `gemini-…` choose their provider, and any other is Ollama's. A prefix
    /// (`openai::`, `anthropic::`, `gemini::` or `ollama::`) overrides that.
    pub fn new(name: &str) -> Result<Self, ProviderError> {
        let (named, model) = Provider::split(name)?;
        let inferred = Provider::infer(model);
        let (provider, api) = named.filter(|named| *named != inferred.0).map_or(inferred, |it| (it, it.adapter()));
        let hosted = Self::build(provider, api, model, provider.url())?;
        Ok(match provider.key_variable() {
            Some(variable) => Self { needs_key: true, ..hosted.with_key_from(variable) },
            None => hosted,
        })
    }

    /// A small, quick model of the first provider whose key is set: OpenAI, Anthropic or Gemini, in that order.
    pub fn from_env() -> Result<Option<Self>, ProviderError> {
        let with_key = DEFAULT_MODELS.iter().find(|(provider, _)| provider.key_from_env().is_some());
        with_key.map(|(_, name)| Self::new(name)).transpose()
    }

    /// A model at another address, such as `http://127.0.0.1:8080/v1`. It has no key unless given one.
    ///
    /// The server is spoken to in OpenAI's chat completions format, unless the name has a provider's prefix.
    pub fn at(base_url: &str, name: &str) -> Result<Self, ProviderError> {
        let (named, model) = Provider::split(name)?;
        let provider = named.unwrap_or(Provider::OpenAi);
        Self::build(provider, provider.adapter(), model, base_url)
    }

    /// Sets the key. A blank one is no key.
    #[must_use]
    pub fn with_key(self, key: impl AsRef<str>) -> Self {
        Self { key: Some(key.as_ref().trim().to_owned()).filter(|key| !key.is_empty()), key_variable: None, ..self }
    }

    /// Takes the key from this environment variable, if it is set. A refusal then names the variable.
    #[must_use]
    pub fn with_key_from(self, variable: &str) -> Self {
        Self { key_variable: Some(variable.into()), ..self.with_key(std::env::var(variable).unwrap_or_default()) }
    }

    /// Limits the length of each reply.
    #[must_use]
    pub fn with_max_tokens(self, max_tokens: u32) -> Self {
        Self { max_tokens: Some(max_tokens), ..self }
    }

    /// Sets how freely the model chooses its words. Many reasoning models refuse any but their own setting.
    #[must_use]
    pub fn with_temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Sets how long the server may say nothing (ten minutes): before its answer, or between two pieces of a stream.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how many times a call is repeated (3) after a failure that may pass, such as a rate limit.
    ///
    /// It waits as long as the server asks. If that is more than a minute, the call fails at once.
    #[must_use]
    pub fn with_retries(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    fn build(provider: Provider, api: AdapterKind, model: &str, base_url: &str) -> Result<Self, ProviderError> {
        let url = parse_base_url(base_url)?;
        // A redirect would carry `x-api-key` to the other host: reqwest strips only the standard headers.
        let mut http =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        if is_loopback(&url) {
            http = http.no_proxy();
        }
        let http = http.build().map_err(|error| ProviderError::Setup(error::chain(&error)))?;
        let client = genai::Client::builder().with_reqwest(http.clone()).build();
        let client = client.map_err(|error| ProviderError::Setup(error.to_string()))?;
        Ok(Self {
            http,
            client,
            provider,
            api,
            model: model.into(),
            name: format!("{}::{model}", provider.prefix()),
            url,
            key: None,
            key_variable: None,
            needs_key: false,
            max_tokens: None,
            temperature: None,
            timeout: REPLY_TIMEOUT,
            retries: RETRIES,
        })
    }

    fn is_openai_itself(&self) -> bool {
        self.url.as_str() == Provider::OpenAi.url()
    }

    fn require_key(&self) -> Result<(), ProviderError> {
        if self.needs_key && self.key.is_none() {
            return Err(ProviderError::Setup(format!("the model `{}` {}", self.model, self.ask_for_key())));
        }
        Ok(())
    }

    fn target(&self, api: AdapterKind) -> ServiceTarget {
        ServiceTarget {
            endpoint: Endpoint::from_owned(self.url.as_str()),
            // genai always sends the header, and servers that need no key ignore it.
            auth: AuthData::from_single(self.key.as_deref().unwrap_or("none")),
            model: ModelIden::new(api, self.model.as_str()),
        }
    }
}

impl fmt::Debug for ProviderModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderModel").field("model", &self.name).field("server", &self.server()).finish()
    }
}

/// The error never quotes the URL, which may hold a secret.
fn parse_base_url(text: &str) -> Result<Url, ProviderError> {
    let invalid = |why: &str| ProviderError::Setup(format!("the base URL {why}"));
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| invalid("must be like http://HOST:PORT/v1 or https://HOST/v1"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid("must not hold a user or password: pass a key instead"));
    }
    // Paths are resolved against the base, which would drop a last segment that has no slash.
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
