//! Opening a database, with its keys.

use std::env::{self, VarError};
use std::path::Path;

use throughline::{ErrorKind, Keyring, Query, Result, Storage, checkpoint};

pub(crate) const KEYS: &str = "THROUGHLINE_KEYS";

/// What a command may do to the database.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access<'a> {
    Read,
    /// Writes to this thread alone.
    Decide(&'a str),
    Write,
    Create,
}

pub(crate) async fn open(location: &Path, access: Access<'_>) -> Result<Storage> {
    let keys = keys()?;
    let storage = match access {
        Access::Create => checkpoint::open(location).await?,
        Access::Read | Access::Decide(_) | Access::Write => checkpoint::open_existing(location).await?,
    };
    let sample = match access {
        Access::Read => None,
        Access::Decide(thread) => Some(thread.into()),
        Access::Write | Access::Create => {
            storage.threads(&Query::new().newest_first().limit(1)).await?.pop().map(|newest| newest.id)
        }
    };
    if let Some(thread) = sample {
        check_keys(&storage, &thread, keys.as_ref()).await?;
    }
    Ok(keys.into_iter().fold(storage, Storage::with_encryption))
}

/// A write without keys would leak, and one with the keys of another database would lock the application out.
/// `thread` shows what the application does. Any other trouble with it is the command's to report.
async fn check_keys(plain: &Storage, thread: &str, keys: Option<&Keyring>) -> Result<()> {
    let opens = async |storage: Storage| storage.thread(thread).status().await;
    let opened = match (opens(plain.clone()).await, keys) {
        (Ok(_), Some(_)) => {
            let thread = thread.escape_debug();
            return Err(format!("the thread `{thread}` is not encrypted: unset {KEYS} to write here").into());
        }
        (Err(_), Some(keys)) => opens(plain.clone().with_encryption(keys.clone())).await,
        (opened, None) => opened,
    };
    opened.err().filter(|error| error.kind() == ErrorKind::Encrypted).map_or(Ok(()), |error| Err(error.into()))
}

fn keys() -> Result<Option<Keyring>> {
    let malformed = || format!("{KEYS} must be a number, a colon and 64 hex digits, with commas between keys");
    let text = match env::var(KEYS) {
        Err(VarError::NotUnicode(_)) => return Err(malformed().into()),
        text => text.unwrap_or_default(),
    };
    let mut ring: Option<Keyring> = None;
    for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let parse = |(id, key): (&str, &str)| Some((id.parse().ok()?, hex::FromHex::from_hex(key).ok()?));
        let (id, key): (u32, [u8; 32]) = entry.split_once(':').and_then(parse).ok_or_else(malformed)?;
        ring = Some(ring.map_or_else(|| Keyring::new(id, &key), |ring| ring.with(id, &key)));
    }
    Ok(ring)
}

/// A URL that was typed in the wrong place would come back in the complaint about it, password and all.
pub(crate) fn without_urls(message: String) -> String {
    env::args_os().fold(message, |message, argument| {
        let argument = argument.to_string_lossy();
        let value = argument.strip_prefix("--").and_then(|it| it.split_once('=')).map_or(&*argument, |(_, it)| it);
        let secret = (value.contains("://") && value.contains('@')) || value.contains("password=");
        if secret {
            message.replace(value, "<URL>").replace(&value.escape_debug().to_string(), "<URL>")
        } else {
            message
        }
    })
}
