//! A calendar, task and mail assistant: the six nodes over real tools, with one durable thread for each conversation.

mod assistant;
mod db;
mod demo;
mod eval;
mod import;
mod rules;
mod schema;
mod sql;
mod store;
mod text;
mod time;
mod tools;

pub use self::assistant::Assistant;
pub use self::eval::Evaluation;
pub use self::import::Imported;
pub use self::rules::Rules;
pub use self::store::Store;
pub use self::time::Clock;

/// Compiles the manual's examples for the nodes, here because this crate has the features that they need.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/evals.md")]
#[doc = include_str!("../../../docs/agents.md")]
#[doc = include_str!("../../../docs/repl.md")]
#[doc = include_str!("../../../docs/mcp-and-http.md")]
#[doc = include_str!("../../../docs/models-and-tools.md")]
#[doc = include_str!("../../../docs/plan-confirm-execute.md")]
#[doc = include_str!("../../../docs/providers.md")]
mod manual {}
