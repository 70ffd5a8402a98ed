//! The tools `http_get` and `http_send`.
//!
//! A model sets no headers: one like `X-HTTP-Method-Override` would turn a read into a change, and `Host` would reach
//! another site at the same address.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use throughline::Result;

use super::{Http, HttpError, HttpRequest, HttpResponse};
use crate::text::text_of;
use crate::{Effect, Invocation, Tool, remote};

/// The headers that a model needs in order to go on.
const SHOWN_HEADERS: [&str; 3] = ["content-type", "link", "location"];

#[derive(Deserialize, JsonSchema)]
struct Get {
    /// The whole URL, with its query
    url: String,
}

#[derive(Deserialize, JsonSchema)]
struct Change {
    #[schemars(extend("enum" = CHANGES))]
    method: String,
    /// The whole URL, with its query
    url: String,
    /// The body, as text
    #[schemars(with = "Option<String>")]
    body: Option<Value>,
    /// The body's media type. The default is application/json
    content_type: Option<String>,
}

const CHANGES: [&str; 4] = ["POST", "PUT", "PATCH", "DELETE"];

impl Change {
    /// A model often gives JSON as it is, where the schema asks for its text.
    fn content(&self) -> Option<(&str, String)> {
        let text = text_of(self.body.as_ref()?);
        Some((self.content_type.as_deref().unwrap_or("application/json"), text))
    }

    fn request(&self) -> HttpRequest {
        if !CHANGES.iter().any(|method| method.eq_ignore_ascii_case(&self.method)) {
            return HttpRequest(Err(format!("the method must be one of {}", CHANGES.join(", "))));
        }
        let request = HttpRequest::new(&self.method, &self.url);
        self.content().into_iter().fold(request, |request, (content_type, text)| request.body(content_type, text))
    }
}

impl Http {
    /// The read `http_get`, and the destructive `http_send` for `POST`, `PUT`, `PATCH` and `DELETE`.
    pub fn tools(&self) -> [Tool; 2] {
        [self.get_tool(), self.send_tool()].map(|tool| tool.with_category("http"))
    }

    fn get_tool(&self) -> Tool {
        let http = self.clone();
        let get = move |Get { url }, call: Invocation| http.clone().answer(HttpRequest::get(url), call);
        let description = format!("Fetch a URL. It must be on {}.", self.hosts);
        Tool::new("http_get", Effect::Read, get).with_action("get").with_description(description)
    }

    fn send_tool(&self) -> Tool {
        let (http, describer) = (self.clone(), self.clone());
        let send = move |change: Change, call: Invocation| http.clone().answer(change.request(), call);
        let tool = Tool::new("http_send", Effect::Destructive, send)
            .with_action("send")
            .with_description(format!("Send an HTTP request that changes something. It must be to {}.", self.hosts))
            .described_by(move |change: Change| std::future::ready(describer.describe(&change)));
        if self.idempotent { tool.idempotent() } else { tool }
    }

    /// Shows the URL as it will be sent, and asks nobody about a call that would be refused.
    fn describe(&self, change: &Change) -> Result<String> {
        let request = change.request().0?;
        self.hosts.admit(&request.url)?;
        let content = change.content().map(|(content_type, text)| format!(" with {content_type} {text}"));
        Ok(format!("{} {}{}", request.method, request.url, content.unwrap_or_default()))
    }

    async fn answer(self, request: HttpRequest, call: Invocation) -> Result<Value> {
        let response = self.exchange(request, call.key()).await.map_err(HttpError::for_step)?;
        let secrets = &self.hosts.secrets;
        let body = remote::bounded(secrets.hide_in(body(&response)), self.max_result_bytes);
        let mut answer = json!({ "status": response.status(), "body": body });
        for name in SHOWN_HEADERS {
            if let Some(value) = response.header(name) {
                answer[name] = secrets.hide(value).into();
            }
        }
        Ok(answer)
    }
}

fn body(response: &HttpResponse) -> Value {
    let (text, media_type) = (response.text(), response.header("content-type").unwrap_or_default().to_lowercase());
    let garbled = text.contains('\u{fffd}') && str::from_utf8(response.bytes()).is_err();
    if text.contains('\0') || garbled && !media_type.starts_with("text/") {
        return json!({ "not_shown": format!("{} bytes that are not text", response.bytes().len()) });
    }
    let json = media_type.contains("json").then(|| serde_json::from_str(&text).ok());
    json.flatten().unwrap_or_else(|| text.into())
}
