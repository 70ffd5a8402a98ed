//! SQLite and Postgres checkpointers for Throughline. Use them through the `throughline` crate.

#[cfg(feature = "conformance")]
pub mod conformance;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod open;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

/// The version of sqlx that pools and SQL steps are from.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use sqlx;

#[cfg(feature = "postgres")]
pub use self::postgres::Postgres;
#[cfg(feature = "sqlite")]
pub use self::sqlite::Sqlite;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::{
    open::{open, open_existing},
    sql::{SqlStore, Tx},
};
