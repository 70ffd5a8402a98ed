//! Models, tools, and six nodes that plan tool calls, ask a person about the risky ones, run them and reply.
//!
//! ```
//! # extern crate throughline_core as throughline;
//! use serde::Deserialize;
//! use serde_json::json;
//! use throughline_nodes::{Agent, Chat, Effect, JsonSchema, Reply, ScriptedModel, Tool, Toolbox, invoke_tool};
//!
//! /// Counts the units of a product in stock.
//! #[derive(Deserialize, JsonSchema)]
//! struct Stock {
//!     product: String,
//! }
//!
//! async fn count_stock(args: Stock) -> throughline::Result<usize> {
//!     Ok(["tea", "rice", "tea"].iter().filter(|item| **item == args.product).count())
//! }
//!
//! # #[tokio::main] async fn main() -> throughline::Result<()> {
//! let tools = Toolbox::new([Tool::new("count_stock", Effect::Read, count_stock)])?;
//! let model = ScriptedModel::new([
//!     Reply::calls([invoke_tool("count_stock", json!({"product": "tea"}))]),
//!     Reply::text("ready"),
//!     Reply::text("There are two."),
//! ]);
//! let graph = Agent::new(model, tools).graph::<Chat>("shop").compile()?;
//! let chat = graph.invoke(Chat::say("How much tea is left?")).await?;
//! assert_eq!(chat.reply().as_deref(), Some("There are two."));
//! # Ok(()) }
//! ```

// The `State` derive names the facade crate.
extern crate throughline_core as throughline;

mod agent;
mod conversation;
#[cfg(feature = "evals")]
pub mod eval;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "mcp")]
mod mcp;
mod memory;
mod model;
pub mod patterns;
mod plan;
mod printable;
#[cfg(any(feature = "http", feature = "mcp"))]
mod remote;
mod repl;
mod schema;
#[cfg(any(feature = "http", feature = "mcp", feature = "providers"))]
mod secrets;
mod spans;
mod text;
mod tool;

pub use agent::{Agent, Chat, ChatUpdate, Confirm, Context, PlanState, Progress, Team, invoke_tool, names};
#[cfg(feature = "http")]
pub use http::{Host, Http, HttpError, HttpRequest, HttpResponse};
#[cfg(feature = "mcp")]
pub use mcp::{McpConnection, McpError, McpServer, Trust};
pub use memory::{Item, Label, Namespace, Namespaces, Search, Store};
pub use model::{
    Embedder, Finish, InvalidOutput, Message, Model, ModelExt, Part, Price, Prompt, PromptError, Reply, Request,
    Response, ScriptedModel, Shared, Tokens, ToolCall, ToolResult, ToolSpec, TypedCall, call_model, call_typed,
};
#[cfg(feature = "providers")]
pub use model::{ProviderError, ProviderModel};
pub use plan::{Action, ActionResult, Confirmation, Plan, PlanError, Proposal, Reference, Report, Reported, Stop};
pub use printable::printable;
#[cfg(feature = "terminal")]
pub use repl::Terminal;
pub use repl::{CommandOutput, Output, Person, Repl, Turn, YesOrNo};
pub use schemars::{self, JsonSchema};
pub use tool::{Effect, Handler, Invocation, PendingCall, Tool, Toolbox, ToolboxError, tool_failed};
