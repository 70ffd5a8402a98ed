//! Models made of other models.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use throughline::{Cost, Result, Usage};

use super::{Model, Request, Response, bill};

/// What a provider charges.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    input: f64,
    output: f64,
}

impl Price {
    /// Dollars for a million tokens sent, and for a million written. Cached tokens count at the full price.
    ///
    /// A price that is negative or not a number is no price.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input, output }
    }
}

/// Adds a price, a fallback or middleware to any [`Model`]. Clones of the result share that model.
///
/// ```
/// # extern crate throughline_core as throughline;
/// # use throughline_nodes::*;
/// # let (first, second) = (ScriptedModel::default(), ScriptedModel::default());
/// let model = first
///     .priced(Price::per_million(3.0, 15.0))
///     .or_else(second.priced(Price::per_million(1.0, 5.0)))
///     .around(async |mut request, next| {
///         request.system += "\nAnswer in French.";
///         next.complete(&request).await
///     });
/// ```
pub trait ModelExt: Model + Sized {
    /// Makes each response state its cost.
    fn priced(self, price: Price) -> impl Model + Clone {
        Arc::new(Priced { model: self, price })
    }

    /// Asks `fallback` whenever this model fails, which a `ProviderModel` does only after its own retries.
    fn or_else(self, fallback: impl Model) -> impl Model + Clone {
        Arc::new(Fallback { first: self, second: fallback })
    }

    /// Runs `middleware` in place of each call. It is given the request and this model, and may change either side,
    /// answer by itself or fail. It runs within the recorded step. What its calls of this model use counts even if it
    /// turns their replies down, unless the response that it returns states more.
    fn around<F, Fut>(self, middleware: F) -> impl Model + Clone
    where
        F: FnOnce(Request, Arc<dyn Model>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Response>> + Send,
    {
        Arc::new(Around { model: Arc::new(self), middleware })
    }
}

impl<M: Model> ModelExt for M {}

struct Priced<M> {
    model: M,
    price: Price,
}

#[async_trait]
impl<M: Model> Model for Priced<M> {
    async fn complete(&self, request: &Request) -> Result<Response> {
        let (answered, mut usage) = bill::split(self.model.complete(request).await);
        let Price { input, output } = self.price;
        usage.cost = Cost::dollars((usage.input_tokens as f64 * input + usage.output_tokens as f64 * output) / 1e6);
        bill::join(answered, usage)
    }

    fn name(&self) -> &str {
        self.model.name()
    }

    fn has_price(&self) -> bool {
        [self.price.input, self.price.output].iter().all(|dollars| dollars.is_finite() && *dollars >= 0.0)
    }
}

struct Fallback<A, B> {
    first: A,
    second: B,
}

#[async_trait]
impl<A: Model, B: Model> Model for Fallback<A, B> {
    async fn complete(&self, request: &Request) -> Result<Response> {
        let (failure, wasted) = match bill::split(self.first.complete(request).await) {
            (Ok(response), _) => return Ok(response),
            (Err(failure), wasted) => (failure, wasted),
        };
        let (first, second) = (self.first.name(), self.second.name());
        tracing::warn!(error = %failure, model = first, fallback = second, "falling back");
        request.tokens.retract().await;
        let (mut answered, usage) = bill::split(self.second.complete(request).await);
        match &mut answered {
            Ok(response) => _ = response.reply.model.get_or_insert_with(|| second.into()),
            Err(error) => *error = format!("`{first}` failed: {failure}; then `{second}`: {error}").into(),
        }
        bill::join(answered, wasted + usage)
    }

    fn name(&self) -> &str {
        self.first.name()
    }

    fn has_price(&self) -> bool {
        self.first.has_price() && self.second.has_price()
    }
}

struct Around<F> {
    model: Arc<dyn Model>,
    middleware: F,
}

#[async_trait]
impl<F, Fut> Model for Around<F>
where
    F: FnOnce(Request, Arc<dyn Model>) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Response>> + Send,
{
    async fn complete(&self, request: &Request) -> Result<Response> {
        let next = Arc::new(Metered { model: self.model.clone(), used: Mutex::default() });
        let (answered, stated) = bill::split(self.middleware.clone()(request.clone(), next.clone()).await);
        let used = *next.used.lock();
        bill::join(answered, if used.tokens() > stated.tokens() { used } else { stated })
    }

    fn name(&self) -> &str {
        self.model.name()
    }

    fn has_price(&self) -> bool {
        self.model.has_price()
    }
}

/// The model that middleware is given.
struct Metered {
    model: Arc<dyn Model>,
    used: Mutex<Usage>,
}

#[async_trait]
impl Model for Metered {
    async fn complete(&self, request: &Request) -> Result<Response> {
        let (answered, usage) = bill::split(self.model.complete(request).await);
        *self.used.lock() += usage;
        answered
    }

    fn name(&self) -> &str {
        self.model.name()
    }

    fn has_price(&self) -> bool {
        self.model.has_price()
    }
}
