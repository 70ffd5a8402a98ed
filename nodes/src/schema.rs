//! An argument struct's schema, and reading a model's arguments into it.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::ToolSpec;

/// Subschemas are inlined, because several providers do not follow `$ref`.
pub(crate) fn spec<Args: JsonSchema>(name: &str) -> ToolSpec {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<Args>();
    schema.remove("title");
    let description = schema.remove("description").and_then(|text| text.as_str().map(String::from));
    ToolSpec { name: name.into(), description: description.unwrap_or_default(), parameters: schema.into() }
}

/// An unknown argument is an error: a misspelt filter that was ignored would widen the call.
pub(crate) fn parse<Args: DeserializeOwned>(args: &Value) -> Result<Args, String> {
    if !args.is_object() {
        return Err("the arguments must be a valid JSON object".into());
    }
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path| unknown.push(format!("`{path}`"));
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(args, &mut note));
    if !unknown.is_empty() {
        return Err(format!("unknown argument {}", unknown.join(", ")));
    }
    parsed.map_err(|error| format!("bad arguments: {error}"))
}
