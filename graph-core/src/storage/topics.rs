//! Publishing to a topic, and the tables that say who listens.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Posted, Storage};
use crate::json::Json;
use crate::limits::check_name;
use crate::log::{Mail, Page};
use crate::{Error, Name, PauseId, Storable, Topic};

/// The topics of each graph, under the graph's name. They are not sealed, so that a publisher needs no keyring.
const SUBSCRIPTIONS: &str = "subscriptions";
pub(super) const STARTS: &str = "starts/";

/// Keys are a thread's id, a newline and the id of one of its waits. Each is used once, so whoever posts to a wait can
/// delete its key without a race.
fn listeners(topic: &str) -> String {
    format!("listeners/{topic}")
}

fn registrations(thread: &str, waits: Vec<(String, PauseId)>) -> Vec<(String, String)> {
    waits.into_iter().map(|(topic, wait)| (listeners(&topic), format!("{thread}\n{wait}"))).collect()
}

/// Messages that are yet to start a run of `graph`, under the ids of the threads to be.
pub(crate) fn starts(graph: &str) -> String {
    format!("{STARTS}{graph}")
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Delivery {
    pub(crate) topic: Name,
    pub(crate) message: Json,
}

/// Whom a message reached.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Published {
    /// The threads that it was posted to.
    pub reached: Vec<String>,
    /// The threads that workers are to start, one for each subscribed graph.
    pub started: Vec<String>,
}

/// The future that [`Storage::publish`] returns.
#[must_use = "nothing is published until this is awaited"]
pub struct Publish {
    storage: Storage,
    topic: Name,
    message: Result<Json, Error>,
    key: Option<String>,
}

impl Publish {
    /// Makes the call safe to repeat, as after an error: no thread gets the message twice, and none is started twice.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    async fn send(self) -> Result<Published, Error> {
        let Self { storage, topic, message, key } = self;
        let letter_key = key.as_ref().map(|key| format!("topic/{}/{topic}/{key}", topic.len()));
        let (message, key) = (message?, key.unwrap_or_else(|| Uuid::new_v4().to_string()));
        check_name("a topic's name", &topic)?;
        check_name("a key", &key)?;
        let mut published = Published::default();

        let mut waiting = BTreeMap::<String, Vec<PauseId>>::new();
        for (entry, _) in storage.space(listeners(&topic)).cursor("").all().await? {
            let (thread, wait) = entry.rsplit_once('\n').unwrap_or_default();
            waiting.entry(thread.into()).or_default().push(wait.to_owned().into());
        }
        let posts = waiting
            .into_iter()
            .map(|(thread, waits)| storage.reach(thread, waits, &topic, &message, letter_key.as_deref()));
        for reached in futures_util::future::try_join_all(posts).await? {
            published.reached.extend(reached);
        }

        for (graph, topics) in storage.space(SUBSCRIPTIONS).cursor("").all().await? {
            if serde_json::from_slice::<Vec<Name>>(&topics).is_ok_and(|topics| topics.contains(&topic)) {
                let id = Uuid::new_v5(&Uuid::nil(), [&graph, topic.as_str(), &key].join("\0").as_bytes()).to_string();
                let delivery = Page::holding(&Delivery { topic: topic.clone(), message: message.clone() });
                let space = storage.space(starts(&graph));
                space.put(&id, space.seal(&id, delivery)?).await?;
                published.started.push(id);
            }
        }
        storage.wake_workers();
        Ok(published)
    }
}

impl IntoFuture for Publish {
    type Output = Result<Published, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

impl Storage {
    /// Sends a message to every thread that waits on `topic`, and starts a thread of each graph that subscribes to it.
    ///
    /// It needs no graph's code. [`Worker`](crate::Worker)s do the running.
    pub fn publish<T: Storable>(&self, topic: &Topic<T>, message: T) -> Publish {
        let message = Json::round_trip(&message).map(|(json, _)| json);
        Publish { storage: self.clone(), topic: topic.name().into(), message, key: None }
    }

    async fn reach(
        &self,
        thread: String,
        waits: Vec<PauseId>,
        topic: &str,
        value: &Json,
        key: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let mail = Mail::Publication { name: topic.into(), waits: waits.clone(), value: value.clone() };
        let posted = self.post(&thread, key, &mail).await?;
        // After a duplicate, these may be later waits, which the next message must still find.
        if posted != Posted::Duplicate {
            self.unlisten(&thread, waits.into_iter().map(|wait| (topic.into(), wait)).collect()).await?;
        }
        Ok((posted == Posted::Accepted).then_some(thread))
    }

    /// Lets publishers find a thread's waits, each given with its topic.
    pub(crate) async fn listen(&self, thread: &str, waits: Vec<(String, PauseId)>) -> Result<(), Error> {
        for (space, key) in registrations(thread, waits) {
            self.space(space).put(&key, Vec::new()).await?;
        }
        Ok(())
    }

    pub(crate) async fn unlisten(&self, thread: &str, waits: Vec<(String, PauseId)>) -> Result<(), Error> {
        for (space, key) in registrations(thread, waits) {
            self.space(space).remove(&key).await?;
        }
        Ok(())
    }

    /// Replaces the topics that a graph subscribes to.
    pub(crate) async fn subscribe(&self, graph: &str, topics: &[&Name]) -> Result<(), Error> {
        let list = serde_json::to_vec(topics).expect("names serialise");
        let space = self.space(SUBSCRIPTIONS);
        if topics.is_empty() { space.remove(graph).await } else { space.put(graph, list).await }
    }
}
