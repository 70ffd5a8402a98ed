//! Durable state graphs: a typed state flows through nodes, stops at gates for a person, and resumes by thread id.
//!
//! Derive [`State`](trait@State), build a [`StateGraph`], give the [`Graph`] a checkpointer, and run it on a [`Thread`].
//! A node's [`Ctx`] records steps, asks questions and waits. A [`Worker`] carries on whatever is due.
//!
//! | feature | what it adds |
//! |---|---|
//! | `sqlite` (default) | the SQLite checkpointer |
//! | `postgres` | the Postgres checkpointer |
//! | `encryption` | encryption at rest |
//! | `nodes` | models, tools, agents, patterns and memory |
//! | `providers` | `nodes`, with a client for OpenAI, Anthropic, Gemini and Ollama |
//! | `evals` | `nodes`, with data sets, scorers and baselines, and recorded model calls |
//! | `terminal` | `nodes`, with a terminal for the REPL |
//! | `http` | `nodes`, with an HTTP node and tools |
//! | `mcp` | `nodes`, with MCP servers as tools |
//! | `server` | `nodes`, with an HTTP server for LangGraph's clients, and the inspector |
//! | `temporal` | a fleet of workers on many machines, through Temporal |
//! | `conformance` | the test suite for a checkpointer of your own |

#[cfg(any(feature = "sqlite", feature = "postgres", feature = "conformance"))]
pub use throughline_checkpoint as checkpoint;
pub use throughline_core::*;
#[cfg(feature = "nodes")]
pub use throughline_nodes as nodes;
#[cfg(feature = "server")]
pub use throughline_server as server;
#[cfg(feature = "temporal")]
pub use throughline_temporal as temporal;

/// What most programs need.
pub mod prelude {
    pub use throughline_core::prelude::*;

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub use crate::checkpoint;
}

/// The manual's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/graphs.md")]
#[doc = include_str!("../docs/pauses.md")]
#[doc = include_str!("../docs/threads.md")]
#[doc = include_str!("../docs/workers.md")]
#[doc = include_str!("../docs/budgets.md")]
#[doc = include_str!("../docs/operations.md")]
#[cfg_attr(feature = "nodes", doc = include_str!("../docs/memory.md"))]
#[cfg_attr(feature = "nodes", doc = include_str!("../docs/patterns.md"))]
#[cfg_attr(feature = "nodes", doc = include_str!("../docs/tutorial.md"))]
#[cfg_attr(feature = "server", doc = include_str!("../docs/server.md"))]
#[cfg_attr(feature = "server", doc = include_str!("../docs/embedding.md"))]
struct Manual;
