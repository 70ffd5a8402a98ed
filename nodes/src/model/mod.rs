//! Language models, behind one trait.

mod bill;
mod call;
mod embedder;
mod mentioned;
mod message;
mod pairing;
mod prompt;
#[cfg(feature = "providers")]
mod provider;
mod repair;
mod request;
mod response;
mod scripted;
mod shared;
mod typed;
mod wrap;

use std::sync::Arc;

use async_trait::async_trait;
use throughline::Result;

pub(crate) use self::call::call_checked;
pub use self::call::call_model;
pub use self::embedder::Embedder;
pub use self::message::{Message, Part, Reply, ToolCall, ToolResult};
pub(crate) use self::pairing::{INTERRUPTED, missing_results, paired};
pub use self::prompt::{Prompt, PromptError};
#[cfg(feature = "providers")]
pub use self::provider::{ProviderError, ProviderModel};
pub use self::repair::InvalidOutput;
pub(crate) use self::repair::{Repair, revision};
pub use self::request::{Request, Tokens, ToolSpec};
pub use self::response::{Finish, Response};
pub use self::scripted::ScriptedModel;
pub use self::shared::Shared;
pub use self::typed::{TypedCall, call_typed};
pub use self::wrap::{ModelExt, Price};

/// Anything that continues a conversation. Implement it with `#[async_trait]`, and call it with [`call_model`].
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// Writes the next reply. An error's text is stored with the thread, so it must hold no secret.
    ///
    /// A model that can stream also sends its text to [`Request::tokens`] as it goes.
    async fn complete(&self, request: &Request) -> Result<Response>;

    /// The name under which its usage is stored, such as `anthropic::claude-haiku-5-5`.
    fn name(&self) -> &str {
        "custom"
    }

    /// Whether every response states its cost, as a budget in dollars requires. See [`ModelExt::priced`].
    fn has_price(&self) -> bool {
        false
    }
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    async fn complete(&self, request: &Request) -> Result<Response> {
        (**self).complete(request).await
    }

    fn name(&self) -> &str {
        (**self).name()
    }

    fn has_price(&self) -> bool {
        (**self).has_price()
    }
}
