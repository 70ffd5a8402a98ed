//! A node's recent results.

use std::any::Any;
use std::time::Duration;

use hashlink::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

use super::node::InputType;
use crate::error::guard;
use crate::json::Json;
use crate::{Command, Error, State, Storable};

const CAPACITY: usize = 1_024;

type Key = Box<dyn Fn(&dyn Any) -> Result<Json, Error> + Send + Sync>;

pub(crate) struct Cache<S: State> {
    pub(super) reads: InputType,
    key: Key,
    lifetime: Duration,
    results: Mutex<LruCache<String, (Instant, Command<S>)>>,
}

impl<S: State> Cache<S> {
    pub(super) fn new<I: Storable, K: Serialize>(
        lifetime: Duration,
        key: impl Fn(&I) -> K + Send + Sync + 'static,
    ) -> Self {
        let key = move |input: &dyn Any| Json::encode(&key(input.downcast_ref().expect("`compile` checks the type")));
        Self { reads: InputType::of::<I>(), key: Box::new(key), lifetime, results: Mutex::new(LruCache::new(CAPACITY)) }
    }

    pub(crate) fn key(&self, input: &dyn Any) -> Result<String, Error> {
        Ok(guard("the cache key", || (self.key)(input))??.text().to_owned())
    }

    pub(crate) fn get(&self, key: &str) -> Option<Command<S>> {
        let mut results = self.results.lock();
        results.get(key).filter(|(made, _)| made.elapsed() < self.lifetime).map(|(_, command)| command.clone())
    }

    pub(crate) fn put(&self, key: String, command: Command<S>) {
        self.results.lock().insert(key, (Instant::now(), command));
    }
}
