//! Which failures may pass, and how long to wait for them to.

use std::time::{Duration, SystemTime};

use backon::{ExponentialBuilder, Retryable};
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{ProviderError, ProviderModel};

const FIRST_WAIT: Duration = Duration::from_millis(500);
/// Rate limits are counted by the minute. For a longer wait, a fallback or the node's own policy does better.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(60);
/// How OpenAI, Anthropic and Gemini tell a spent allowance from a rate limit, which has the same status.
const SPENT: [&str; 6] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "_spend_limit_",
    "usage_limit_exceeded",
    "PerDay",
];

/// One failed attempt.
pub(super) struct Failure {
    pub(super) error: ProviderError,
    pub(super) may_pass: bool,
    /// How long the server asked to be left alone.
    pub(super) wait: Option<Duration>,
}

impl Failure {
    pub(super) fn lasting(error: ProviderError) -> Self {
        Self { error, may_pass: false, wait: None }
    }

    pub(super) fn passing(error: ProviderError) -> Self {
        Self { error, may_pass: true, wait: None }
    }

    pub(super) fn judged(error: ProviderError, status: u16, body: &str) -> Self {
        let said = error_in(body).to_string();
        let may_pass = match status {
            _ if SPENT.iter().any(|mark| said.contains(mark)) => false,
            501 | 505 => false,
            status => matches!(status, 408 | 409 | 429 | 500..=599),
        };
        Self { error, may_pass, wait: wait_in_body(body) }
    }
}

impl ProviderModel {
    pub(super) async fn retrying<T, Attempt>(&self, attempt: impl FnMut() -> Attempt) -> Result<T, ProviderError>
    where
        Attempt: Future<Output = Result<T, Failure>>,
    {
        // Jitter adds up to as much again.
        let waits = ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_delay(MAX_WAIT / 2).with_jitter();
        attempt
            .retry(waits.with_max_times(self.retries))
            .when(|failure| failure.may_pass && failure.wait.is_none_or(|wait| wait <= MAX_WAIT))
            .adjust(|failure, planned| planned.map(|planned| failure.wait.unwrap_or(planned)))
            .notify(|failure, wait| tracing::warn!(error = %failure.error, model = self.name, ?wait, "retrying"))
            .await
            .map_err(|failure| failure.error)
    }
}

/// The error alone, since a failed response repeats the prompt. Google's servers may send it in a list of one.
fn error_in(body: &str) -> Value {
    let body: Value = serde_json::from_str(body).unwrap_or_else(|_| body.into());
    [&body["error"], &body[0]["error"]].into_iter().find(|error| error.is_object()).unwrap_or(&body).clone()
}

/// The status that an error stands for, when it comes in a stream or with status 200.
pub(super) fn status_in(body: &str) -> Option<u16> {
    let error = error_in(body);
    [&error["code"], &error["type"]].into_iter().find_map(|kind| match kind.as_str() {
        Some("invalid_request_error" | "invalid_prompt" | "context_length_exceeded") => Some(400),
        Some("authentication_error" | "billing_error" | "permission_error" | "not_found_error") => Some(400),
        Some("bio_policy" | "cyber_policy" | "misalignment_policy_violation" | "data_residency_mismatch") => Some(400),
        Some("rate_limit_error" | "rate_limit_exceeded" | "insufficient_quota") => Some(429),
        Some("api_error" | "overloaded_error" | "server_error") => Some(500),
        Some("service_unavailable_error" | "timeout_error") => Some(500),
        _ => kind.as_u64()?.try_into().ok(),
    })
}

/// OpenAI and Anthropic may say outright whether another attempt is of use.
pub(super) fn verdict_in(headers: &HeaderMap) -> Option<bool> {
    headers.get("x-should-retry")?.to_str().ok()?.parse().ok()
}

pub(super) fn wait_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    // The server's own clock, since ours may differ from it.
    let now = || date("date").unwrap_or_else(SystemTime::now);
    (header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000))
        .or_else(|| seconds(header("retry-after")?))
        .or_else(|| Some(date("retry-after")?.duration_since(now()).unwrap_or_default()))
}

/// Gemini's `RetryInfo`.
pub(super) fn wait_in_body(body: &str) -> Option<Duration> {
    let error = error_in(body);
    error["details"].as_array()?.iter().find_map(|it| seconds(it["retryDelay"].as_str()?.strip_suffix('s')?))
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}
