//! A type's JSON Schema, and reading what a model wrote into the type.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::ToolSpec;

/// Subschemas are inlined, because several providers do not follow `$ref`.
pub(crate) fn of<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema
}

pub(crate) fn spec<Args: JsonSchema>(name: &str) -> ToolSpec {
    let mut schema = of::<Args>();
    let description = schema.remove("description").and_then(|text| text.as_str().map(String::from));
    ToolSpec { name: name.into(), description: description.unwrap_or_default(), parameters: schema.into() }
}

/// Reads a tool's arguments.
pub(crate) fn parse<Args: DeserializeOwned>(args: &Value) -> Result<Args, String> {
    if args.is_object() { read(args, "argument") } else { Err("the arguments must be a valid JSON object".into()) }
}

/// An unknown key is an error: a misspelt filter that was ignored would widen a call.
pub(crate) fn read<T: DeserializeOwned>(value: &Value, noun: &str) -> Result<T, String> {
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path| unknown.push(format!("`{path}`"));
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    if !unknown.is_empty() {
        return Err(format!("unknown {noun} {}", unknown.join(", ")));
    }
    parsed.map_err(|error| format!("bad {noun}s: {error}"))
}
