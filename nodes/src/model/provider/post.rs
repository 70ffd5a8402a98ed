//! A request in one of the dialects, and its answer as JSON or as events.
//!
//! genai cannot make them. Its streams lose errors and an answer that comes as plain JSON, it swaps some tools for the
//! provider's own, it turns OpenAI's prompt cache off, and it sends Ollama neither a schema nor a key.

use std::io;

use futures_util::stream::{self, Stream};
use futures_util::{StreamExt, TryStreamExt, future};
use reqwest::header::CONTENT_TYPE;
use sse_stream::SseStream;
use tokio::io::AsyncReadExt;
use tokio_util::bytes::Bytes;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::chat::Answer;
use super::dialect::Post;
use super::error::chain;
use super::retry::Failure;
use super::{Provider, ProviderModel};

const ANTHROPIC_VERSION: &str = "2023-06-01";
/// A stream of 128,000 tokens, an event each, is about 40 MiB.
const MAX_ANSWER_BYTES: usize = 256 << 20;

impl ProviderModel {
    pub(super) async fn post(&self, post: Post) -> Result<Answer<'_>, Failure> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{}", self.url.path(), post.path));
        if let Some((name, value)) = post.query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut request = self.http.post(url).json(&post.body);
        if self.provider == Provider::Anthropic {
            request = request.header("anthropic-version", ANTHROPIC_VERSION);
        }
        request = match (&self.key, self.provider) {
            (Some(key), Provider::Anthropic) => request.header("x-api-key", key),
            (Some(key), Provider::Gemini) => request.header("x-goog-api-key", key),
            (Some(key), _) => request.bearer_auth(key),
            (None, _) => request,
        };
        let response = request.send().await.map_err(|error| self.disconnected(error))?;

        let (status, headers) = (response.status(), response.headers().clone());
        let media = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default().to_ascii_lowercase();
        let bytes = limited(response);
        if status.is_success() && media.starts_with("text/event-stream") {
            // Some servers leave out the blank line after their last event.
            let lines = lines(bytes).chain(stream::iter([Ok(String::new())]));
            let events = SseStream::from_bytes_stream(lines.map_ok(event_line));
            // A server that only pings has stalled.
            let data = events.try_filter_map(|it| future::ok(it.data.filter(|_| it.event.as_deref() != Some("ping"))));
            return Ok(self.events(data));
        }
        if status.is_success() && media.starts_with("application/x-ndjson") {
            return Ok(self.events(lines(bytes)));
        }

        let mut body = Vec::new();
        let read = StreamReader::new(bytes).read_to_end(&mut body).await;
        let text = String::from_utf8_lossy(&body);
        if !status.is_success() {
            return Err(self.refused(status.as_u16(), &headers, &text));
        }
        read.map_err(|error| self.interrupted(&chain(&error)))?;
        serde_json::from_str(&text).map(Answer::Whole).map_err(|_| self.unreadable(&text))
    }

    fn events<E>(&self, data: impl Stream<Item = Result<String, E>> + Send + 'static) -> Answer<'_>
    where
        E: std::error::Error + Send + 'static,
    {
        let data = data.try_filter(|data| future::ready(!data.trim().is_empty()));
        Answer::Events(data.map_err(|error| self.interrupted(&chain(&error))).boxed())
    }
}

fn lines<S: Stream<Item = io::Result<Bytes>>>(bytes: S) -> FramedRead<StreamReader<S, Bytes>, LinesCodec> {
    FramedRead::new(StreamReader::new(bytes), LinesCodec::new())
}

/// Gemini reports a failure in mid-stream as indented JSON, with no `data:` before its lines.
fn event_line(line: String) -> Bytes {
    let field = if line.starts_with(['{', ' ', '}']) { "data:" } else { "" };
    format!("{field}{line}\n").into()
}

fn limited(response: reqwest::Response) -> impl Stream<Item = io::Result<Bytes>> + Unpin {
    let mut left = MAX_ANSWER_BYTES;
    response.bytes_stream().map(move |bytes| {
        let bytes = bytes.map_err(|error| io::Error::other(error.without_url()))?;
        let too_long = || io::Error::other(format!("it is longer than {} MiB", MAX_ANSWER_BYTES >> 20));
        left = left.checked_sub(bytes.len()).ok_or_else(too_long)?;
        Ok(bytes)
    })
}
