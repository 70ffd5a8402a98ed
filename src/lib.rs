//! Durable state graphs.

#[cfg(any(feature = "sqlite", feature = "postgres", feature = "conformance"))]
pub use throughline_checkpoint as checkpoint;
pub use throughline_core::*;
#[cfg(feature = "nodes")]
pub use throughline_nodes as nodes;

/// What most programs need.
pub mod prelude {
    pub use throughline_core::prelude::*;

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub use crate::checkpoint;
}
