//! Structured output: a reply that is read into a type, checked, and sent back for repair.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use throughline::{Ctx, Result};

use super::{Finish, Message, Model, Repair, Reply, Request, Response};
use crate::schema;

/// Providers want an object, so any other type is asked for in this field of one.
const WRAPPER: &str = "value";
/// More would only bury the first.
const PROBLEMS_LISTED: usize = 5;

/// Calls a model for a value of the type `T`, whose doc comments the model reads.
///
/// A reply that does not fit `T`'s schema or fails a [`check`](TypedCall::check) goes back to the model with the
/// reason. Each attempt is a recorded step, and none is streamed.
///
/// ```
/// # extern crate throughline_core as throughline;
/// # use throughline::prelude::*;
/// # use throughline_nodes::*;
/// #[derive(serde::Deserialize, JsonSchema)]
/// struct Rating {
///     #[schemars(range(min = 1, max = 5))]
///     stars: u8,
///     /// The words that show it.
///     quote: String,
/// }
///
/// async fn rate(ctx: &Ctx, model: &dyn Model, review: &str) -> Result<Rating> {
///     call_typed(ctx, "rate", model, Request::ask("Rate the review.", review))
///         .check(|it: &Rating| if review.contains(&it.quote) { Ok(()) } else { Err("quote it exactly".into()) })
///         .await
/// }
/// ```
pub fn call_typed<'a, T>(ctx: &'a Ctx, key: &'a str, model: &'a dyn Model, request: Request) -> TypedCall<'a, T> {
    TypedCall { ctx, key, model, request, checks: Vec::new(), repairs: 2, draft: None }
}

/// The future that [`call_typed`] returns.
#[must_use = "no model is called until this is awaited"]
pub struct TypedCall<'a, T> {
    ctx: &'a Ctx,
    key: &'a str,
    model: &'a dyn Model,
    request: Request,
    checks: Vec<Check<'a, T>>,
    repairs: usize,
    draft: Option<Draft<'a>>,
}

/// Makes the first attempt, with the messages that a repair needs to see.
type Draft<'a> = BoxFuture<'a, Result<(Vec<Message>, Reply)>>;

type Check<'a, T> = Box<dyn Fn(&T) -> Result<(), String> + Send + Sync + 'a>;

impl<'a, T: DeserializeOwned + JsonSchema> TypedCall<'a, T> {
    /// Adds a rule that a schema cannot state. Its error is what the model is told.
    pub fn check(mut self, check: impl Fn(&T) -> Result<(), String> + Send + Sync + 'a) -> Self {
        self.checks.push(Box::new(check));
        self
    }

    /// Sets how many times a reply is sent back (2). After that the call fails with [`InvalidOutput`](super::InvalidOutput), and each retry
    /// of the node makes one more attempt.
    pub fn repairs(self, repairs: usize) -> Self {
        Self { repairs, ..self }
    }

    pub(crate) fn starting_from(self, draft: Draft<'a>) -> Self {
        Self { draft: Some(draft), ..self }
    }

    /// Some servers hold a reply to the schema without showing it to the model, and others ignore it.
    pub(crate) fn instruction() -> String {
        format!("Answer with only a JSON object that fits this JSON Schema:\n{}", Shape::of::<T>().schema)
    }

    async fn run(self) -> Result<T> {
        let Self { ctx, key, model, mut request, checks, repairs, draft } = self;
        let shape = Shape::of::<T>();
        let validator = jsonschema::validator_for(&shape.schema).map_err(|error| format!("bad schema: {error}"))?;
        request.system = format!("{}\n\n{}", request.system, Self::instruction()).trim_start().into();
        (request.schema, request.tools) = (Some(shape.schema.clone()), Vec::new());

        let read = |response: &Response| {
            if response.finish != Finish::Complete {
                return Err("it was cut off, so write less".to_owned());
            }
            let value = shape.read::<T>(&response.reply.content(), &validator)?;
            checks.iter().try_for_each(|check| check(&value)).map(|()| value)
        };

        let mut first = None;
        if let Some(draft) = draft {
            let (messages, reply) = draft.await?;
            (request.messages, first) = (messages, Some(reply.into()));
        }
        Repair { ctx, key, model, repairs }.until(request.quiet(), first, read).await
    }
}

impl<'a, T: DeserializeOwned + JsonSchema + Send + 'a> IntoFuture for TypedCall<'a, T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'a, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

struct Shape {
    schema: Value,
    wrapped: bool,
}

impl Shape {
    fn of<T: JsonSchema>() -> Self {
        let mut schema = schema::of::<T>();
        if schema.get("type").is_some_and(|kind| kind == "object") {
            return Self { schema: schema.into(), wrapped: false };
        }
        let (description, definitions) = (schema.remove("description"), schema.remove("$defs"));
        let mut wrapper = json!({ "type": "object", "properties": { WRAPPER: schema }, "required": [WRAPPER] });
        description.into_iter().for_each(|description| wrapper["description"] = description);
        definitions.into_iter().for_each(|definitions| wrapper["$defs"] = definitions);
        Self { schema: wrapper, wrapped: true }
    }

    /// Reads the first JSON object in `text`, since models like to put a fence or a sentence around it. They also
    /// leave out the wrapper.
    fn read<T: DeserializeOwned>(&self, text: &str, validator: &jsonschema::Validator) -> Result<T, String> {
        let value = match serde_json::from_str::<Value>(text) {
            Ok(bare) if self.wrapped && !bare.is_object() => json!({ WRAPPER: bare }),
            _ => {
                let start = text.find('{').ok_or("it holds no JSON object")?;
                let first = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>().next();
                first.transpose().map_err(|error| format!("it is not valid JSON: {error}"))?.unwrap_or_default()
            }
        };
        let problems = validator.iter_errors(&value).take(PROBLEMS_LISTED);
        let problems: Vec<_> = problems.map(|it| format!("at `#{}`, {}", it.instance_path(), it.masked())).collect();
        if !problems.is_empty() {
            return Err(problems.join("; "));
        }
        schema::read(if self.wrapped { &value[WRAPPER] } else { &value }, "field")
    }
}
