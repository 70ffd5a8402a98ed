//! The tools with which an agent keeps notes in a store.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use throughline::{Ctx, Result};
use uuid::Uuid;

use super::{Item, Namespace, Store};
use crate::{Effect, Invocation, Tool};

/// Memories in one result. A list, which has no best, needs more.
const CLOSEST: usize = 5;
const LISTED: usize = 50;
/// Keeps a result within a model's context, and a text within an embedder's.
const TEXT_BYTES: usize = 4_000;

/// Saves a fact for later conversations.
#[derive(Deserialize, JsonSchema)]
struct Remember {
    /// One fact, in a sentence that makes sense on its own.
    text: String,
}

/// Finds the saved facts that are closest in meaning to a query.
#[derive(Deserialize, JsonSchema)]
struct Recall {
    /// What you want to know. Leave it out to list all the facts.
    query: Option<String>,
    /// How many facts to pass over, to see more.
    offset: Option<usize>,
}

/// Lists the saved facts.
#[derive(Deserialize, JsonSchema)]
struct List {
    /// How many facts to pass over, to see more.
    offset: Option<usize>,
}

/// Deletes a saved fact for good.
#[derive(Deserialize, JsonSchema)]
struct Forget {
    /// The fact, exactly as `recall` gave it.
    text: String,
}

impl Store {
    /// The tools `remember`, `recall` and `forget`, in the category `memory`. They reach this one namespace.
    ///
    /// A memory is the item `{"text": …}`. Its key comes from its text, so `remember` never replaces another, and can
    /// be repeated. `forget` is destructive, so a person approves it, and sees the text. `recall` searches by meaning
    /// if the store has an embedder, and otherwise lists.
    pub fn tools(&self, namespace: impl Into<Namespace>) -> [Tool; 3] {
        let store = self.scoped(namespace);
        self.tools_on(move |_| Ok(store.clone()))
    }

    /// Like [`tools`](Self::tools), with a namespace that is worked out for each call, as from the thread's id.
    ///
    /// If that fails, so does the call, and the model is told why.
    pub fn tools_by(&self, namespace: impl Fn(&Ctx) -> Result<Namespace> + Send + Sync + 'static) -> [Tool; 3] {
        let store = self.clone();
        self.tools_on(move |call| Ok(store.scoped(namespace(call.ctx()?)?)))
    }

    fn tools_on(&self, view: impl Fn(&Invocation) -> Result<Store> + Send + Sync + 'static) -> [Tool; 3] {
        let view: View = Arc::new(view);
        let recall = match self.embedder {
            Some(_) => tool("recall", Effect::Read, &view, recall),
            None => tool("recall", Effect::Read, &view, |store, List { offset }| {
                recall(store, Recall { query: None, offset })
            }),
        };
        let forget = tool("forget", Effect::Destructive, &view, forget)
            .described_by(async |Forget { text }| Ok(format!("Forget {text:?}")));
        let remember = tool("remember", Effect::Write, &view, remember)
            .described_by(async |Remember { text }| Ok(format!("Remember {text:?}")));
        [remember.idempotent(), recall, forget.idempotent()]
    }
}

type View = Arc<dyn Fn(&Invocation) -> Result<Store> + Send + Sync>;

fn tool<Args, Work>(name: &str, effect: Effect, view: &View, work: fn(Store, Args) -> Work) -> Tool
where
    Args: serde::de::DeserializeOwned + JsonSchema + Send + 'static,
    Work: Future<Output = Result<Value>> + Send + 'static,
{
    let view = view.clone();
    let handler = move |args: Args, call: Invocation| {
        let store = view(&call);
        async move { work(store?, args).await }
    };
    Tool::new(name, effect, handler).with_category("memory")
}

async fn remember(store: Store, Remember { text }: Remember) -> Result<Value> {
    let text = text.trim();
    if text.is_empty() || text.len() > TEXT_BYTES {
        return Err(format!("a fact must have 1 to {TEXT_BYTES} bytes").into());
    }
    let key = Uuid::new_v5(&Uuid::nil(), text.as_bytes()).to_string();
    store.with_fields(["text"]).put([], &key, json!({"text": text})).await?;
    Ok("saved".into())
}

async fn recall(store: Store, Recall { query, offset }: Recall) -> Result<Value> {
    let query = query.unwrap_or_default();
    let limit = if query.trim().is_empty() { LISTED } else { CLOSEST };
    // One more is read to learn whether there are more. It is not shown, so it must not be refreshed.
    let search = Store { refreshes: false, ..store.clone() }.search([]).exact().query(query);
    let mut found = search.offset(offset.unwrap_or(0)).limit(limit + 1).await?;
    let more = found.drain(limit.min(found.len())..).count() > 0;
    store.refresh(&mut found).await?;
    let fact = |Item { value, .. }| value.get("text").cloned().unwrap_or(value);
    Ok(json!({"facts": Vec::from_iter(found.into_iter().map(fact)), "more": more}))
}

/// Finding none is no error, since this may be a repeat.
async fn forget(store: Store, Forget { text }: Forget) -> Result<Value> {
    // The application may have put the fact under a key of its own.
    let found = store.search([]).exact().filter(json!({"text": text})).limit(usize::MAX).await?;
    store.delete_all([], found.iter().map(|item| &item.key)).await?;
    Ok(if found.is_empty() { "no saved fact has exactly this text" } else { "forgotten" }.into())
}
