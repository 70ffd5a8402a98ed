//! Choosing a store from one string.

use std::path::Path;

use futures_util::future::BoxFuture;
use throughline_core::{Error, ErrorKind, Memory, Storage};

/// Opens a `postgres://` URL, a SQLite file by its path or `sqlite:` URL, or `:memory:`, and creates what is missing.
///
/// No error repeats a URL, since it may hold a password.
pub async fn open(location: impl AsRef<Path>) -> Result<Storage, Error> {
    reach(location.as_ref(), IfMissing::Create).await
}

/// Like [`open`], but creates nothing: a location with no Throughline tables is an error.
pub async fn open_existing(location: impl AsRef<Path>) -> Result<Storage, Error> {
    reach(location.as_ref(), IfMissing::Refuse).await
}

/// What to do about a database that has no tables of ours.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfMissing {
    Create,
    Refuse,
}

/// Boxed, so that the stores are compiled in this crate and not again in each program that opens one.
fn reach(path: &Path, missing_tables: IfMissing) -> BoxFuture<'_, Result<Storage, Error>> {
    Box::pin(async move {
        let text = path.to_string_lossy();
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        match scheme.as_deref() {
            None if text == ":memory:" && missing_tables == IfMissing::Create => Ok(Memory::new().into()),
            #[cfg(feature = "postgres")]
            Some("postgres" | "postgresql") => crate::Postgres::reach(&text, missing_tables).await.map(Storage::from),
            #[cfg(not(feature = "postgres"))]
            Some("postgres" | "postgresql") => Err(missing("postgres")),
            #[cfg(feature = "sqlite")]
            None | Some("sqlite") => crate::Sqlite::reach(path, missing_tables).await.map(Storage::from),
            #[cfg(not(feature = "sqlite"))]
            None | Some("sqlite") => Err(missing("sqlite")),
            Some(_) => Err(Error::new(ErrorKind::InvalidInput, "a database is a file's path or a `postgres://` URL")),
        }
    })
}

#[cfg(not(all(feature = "sqlite", feature = "postgres")))]
fn missing(feature: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("this database needs Throughline's `{feature}` feature"))
}
