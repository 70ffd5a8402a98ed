//! Sending a thread a message.

use futures_util::future::BoxFuture;
use uuid::Uuid;

use super::StoredThread;
use crate::json::Json;
use crate::limits::check_name;
use crate::log::Mail;
use crate::{Error, Name, Signal, Storable};

impl StoredThread {
    /// Sends a message, which the thread keeps until a node [`receive`](crate::Ctx::receive)s it.
    ///
    /// The thread must exist, and may be running. If it waits for this signal, it becomes due.
    pub fn signal<T: Storable>(&self, signal: &Signal<T>, message: T) -> Post {
        let value = Json::round_trip(&message).map(|(value, _)| value);
        Post { thread: self.clone(), name: signal.name().into(), value, key: None }
    }
}

/// The future that [`StoredThread::signal`] returns. The message is on disk when it completes.
#[must_use = "nothing is sent until this is awaited"]
pub struct Post {
    thread: StoredThread,
    name: Name,
    value: Result<Json, Error>,
    key: Option<String>,
}

impl Post {
    /// Drops the message if the thread has ever had this signal with this key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    async fn send(&self) -> Result<(), Error> {
        check_name("a signal's name", &self.name)?;
        self.key.iter().try_for_each(|key| check_name("a key", key))?;
        let key = self.key.as_ref().map(|key| format!("signal/{}/{}/{key}", self.name.len(), self.name));
        let digest = key.as_ref().map_or_else(Uuid::new_v4, |key| Uuid::new_v5(&Uuid::nil(), key.as_bytes()));
        let mail =
            Mail::Signal { name: self.name.to_string(), key: digest.as_u64_pair().1, value: self.value.clone()? };
        self.thread.post(key.as_deref(), &mail).await
    }
}

impl IntoFuture for Post {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.thread.named(self.send()).await })
    }
}
