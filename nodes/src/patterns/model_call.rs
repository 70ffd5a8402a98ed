//! A prompt, a model and the checks on its reply, as a node.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use throughline::{Command, Ctx, Node, Result, State, Update};

use super::Check;
use crate::model::Repair;
use crate::{Message, Model, Prompt, PromptError, Request, Response, call_typed};

/// Fills in a [`Prompt`] from an input `I`, calls a model, and reads the reply as a `T`.
///
/// The template sees the input's fields, or `input` if it is not a struct or a map. A reply that is empty, cut off or
/// fails a check is never returned: once its repairs are used up, the call fails with [`InvalidOutput`](crate::InvalidOutput).
///
/// ```
/// # extern crate throughline_core as throughline;
/// # use throughline::prelude::*;
/// # use throughline_nodes::{patterns::*, *};
/// #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
/// struct Post { topic: String, title: String }
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let model = ScriptedModel::new([Reply::text("Tides"), Reply::text("On tides")]);
/// let title = ModelCall::text(model, "Write a title for a post on {{ topic }}.")?
///     .check(|post: &Post, title| if title.contains(&post.topic) { Ok(()) } else { Err("name the topic".into()) })
///     .node(|title| Post::update().title(title));
/// let graph = StateGraph::<Post>::new("post").add_node("title", title).add_edge(START, "title").compile()?;
/// # assert_eq!(graph.invoke(Post::update().topic("tides")).await?.title, "On tides");
/// # Ok(()) }
/// ```
#[must_use]
pub struct ModelCall<I, T> {
    model: Arc<dyn Model>,
    prompt: Prompt,
    system: String,
    checks: Vec<Check<I, T>>,
    repairs: usize,
    quiet: bool,
    /// Chosen by the constructor, which is the only place that knows whether `T` is text.
    complete: for<'a> fn(&'a Self, &'a Ctx, &'a str, &'a I, Request) -> BoxFuture<'a, Result<T>>,
}

impl<I: Sync> ModelCall<I, String> {
    /// A call for text. It streams unless it has checks, and is repaired only if it has.
    pub fn text(model: impl Model, template: &str) -> Result<Self, PromptError> {
        Self::new(model, template, |call, ctx, key, input, request| Box::pin(call.write(ctx, key, input, request)))
    }

    async fn write(&self, ctx: &Ctx, key: &str, input: &I, mut request: Request) -> Result<String> {
        // Text that was streamed has been read, so there is no second attempt to stand in for it.
        let repairs = if self.checks.is_empty() { 0 } else { self.repairs };
        if self.quiet || !self.checks.is_empty() {
            request = request.quiet();
        }
        let read = |response: &Response| match response.text().map_err(|error| error.to_string())? {
            text if text.trim().is_empty() => Err("the reply was empty".to_owned()),
            text => self.verify(input, &text).map(|()| text),
        };
        Repair { ctx, key, model: &*self.model, repairs }.until(request, None, read).await
    }
}

impl<I: Sync, T: DeserializeOwned + JsonSchema + Send> ModelCall<I, T> {
    /// A call for a value, as by [`call_typed`]. With an enum, the model can choose nothing but its variants.
    pub fn typed(model: impl Model, template: &str) -> Result<Self, PromptError> {
        Self::new(model, template, |call, ctx, key, input, request| {
            let typed = call_typed(ctx, key, &*call.model, request).repairs(call.repairs);
            typed.check(move |value| call.verify(input, value)).into_future()
        })
    }
}

impl<I: Sync, T: DeserializeOwned + JsonSchema + Send> ModelCall<I, Vec<T>> {
    /// A call for 1 to `most` values, such as the jobs for a fan-out. A longer list is sent back, and never cut.
    pub fn list(model: impl Model, template: &str, most: usize) -> Result<Self, PromptError> {
        let rule = format!("list 1 to {most} items");
        let call = Self::typed(model, template)?.instructions(format!("You must {rule}."));
        Ok(call.check(move |_, items| if (1..=most).contains(&items.len()) { Ok(()) } else { Err(rule.clone()) }))
    }
}

impl<I, T> ModelCall<I, T> {
    fn new(
        model: impl Model,
        template: &str,
        complete: for<'a> fn(&'a Self, &'a Ctx, &'a str, &'a I, Request) -> BoxFuture<'a, Result<T>>,
    ) -> Result<Self, PromptError> {
        let (model, prompt) = (Arc::new(model), Prompt::new(template)?);
        Ok(Self { model, prompt, system: String::new(), checks: Vec::new(), repairs: 2, quiet: false, complete })
    }

    /// Adds to the system prompt. This text is no template, so nothing from the input reaches it.
    pub fn instructions(self, instructions: impl AsRef<str>) -> Self {
        Self { system: format!("{}\n\n{}", self.system, instructions.as_ref()).trim().into(), ..self }
    }

    /// Adds a rule for the reply. Its error is what the model is told.
    pub fn check(mut self, check: impl Fn(&I, &T) -> Result<(), String> + Send + Sync + 'static) -> Self {
        self.checks.push(Arc::new(check));
        self
    }

    /// Sets how many times a reply is sent back (2).
    pub fn repairs(self, repairs: usize) -> Self {
        Self { repairs, ..self }
    }

    /// Keeps the text off the run's stream.
    pub fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    fn verify(&self, input: &I, value: &T) -> Result<(), String> {
        self.checks.iter().try_for_each(|check| check(input, value))
    }
}

impl<I: Serialize + Send + Sync + 'static, T: Send + 'static> ModelCall<I, T> {
    /// Makes the call inside a node of your own, recorded under `key`.
    pub async fn call(&self, ctx: &Ctx, key: &str, input: &I) -> Result<T> {
        self.call_after(ctx, key, input, Vec::new()).await
    }

    /// `exchange` follows the prompt in the conversation.
    pub(super) async fn call_after(&self, ctx: &Ctx, key: &str, input: &I, exchange: Vec<Message>) -> Result<T> {
        let values = self.prompt.json_of(input)?;
        let text = self.prompt.render(if values.is_object() { values } else { json!({ "input": values }) })?;
        let request = Request::new(&self.system, [Message::user(text)].into_iter().chain(exchange));
        (self.complete)(self, ctx, key, input, request).await
    }

    /// A node for `add_node`, whose input is the state. `update` says where the reply goes.
    pub fn node<U, F>(self, update: F) -> impl Node<I> + use<I, T, U, F>
    where
        I: State<Update = U>,
        U: Update<State = I>,
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        OnState(self, update)
    }

    /// A node for `add_worker`, whose input is what was dispatched to it.
    pub fn worker<S, U, F>(self, update: F) -> impl Node<S, I> + use<I, T, S, U, F>
    where
        S: State<Update = U>,
        U: Update<State = S>,
        F: Fn(I, T) -> U + Send + Sync + 'static,
    {
        OnInput(self, update)
    }
}

impl<I, T> Clone for ModelCall<I, T> {
    fn clone(&self) -> Self {
        let Self { model, prompt, system, checks, .. } = self;
        Self { model: model.clone(), prompt: prompt.clone(), system: system.clone(), checks: checks.clone(), ..*self }
    }
}

struct OnState<S, T, F>(ModelCall<S, T>, F);

impl<S: State, T: Send + 'static, F: Fn(T) -> S::Update + Send + Sync + 'static> Node<S> for OnState<S, T, F> {
    async fn run(&self, state: Arc<S>, ctx: Ctx) -> Result<Command<S>> {
        let value = self.0.call(&ctx, "model", &state).await?;
        Ok(Command::update(self.1(value)))
    }
}

struct OnInput<I, T, F>(ModelCall<I, T>, F);

impl<S: State, I, T: Send + 'static, F> Node<S, I> for OnInput<I, T, F>
where
    I: Serialize + Send + Sync + 'static,
    F: Fn(I, T) -> S::Update + Send + Sync + 'static,
{
    async fn run(&self, input: I, ctx: Ctx) -> Result<Command<S>> {
        let value = self.0.call(&ctx, "model", &input).await?;
        Ok(Command::update(self.1(input, value)))
    }
}
