//! A JSON Schema, cut down to what each provider accepts.
//!
//! Whatever is cut is still in the prompt, and is still checked, when the call is made by `call_typed`.

use serde_json::{Map, Value, json};

use super::{Provider, ProviderModel};

/// The schema to send.
pub(super) struct Native {
    pub(super) schema: Value,
    /// Whether OpenAI can enforce it. If not, it takes it as advice.
    pub(super) strict: bool,
}

/// The keywords that a provider takes as they are, besides [`COMMON`] and those that hold schemas.
struct Rules {
    keywords: &'static [&'static str],
    /// Whether every value needs a type, and every object a fixed list of properties.
    closed: bool,
    recursive: bool,
}

const COMMON: [&str; 4] = ["type", "description", "enum", "required"];
/// Those that both OpenAI and Anthropic enforce.
const FORMATS: [&str; 9] = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];
const BOUNDS: &[&str] = &["minimum", "maximum", "minItems", "maxItems"];
const OPENAI: Rules = Rules { keywords: BOUNDS, closed: true, recursive: true };
const ANTHROPIC: Rules = Rules { keywords: &[], closed: true, recursive: false };
const GEMINI: Rules = Rules { keywords: BOUNDS, closed: false, recursive: true };

/// Nothing, if the provider has no way to say it.
pub(super) fn native(schema: &Value, model: &ProviderModel) -> Option<Native> {
    // OpenAI refuses any other root even as advice, though its imitators may take one.
    if model.is_openai_itself() && schema["type"] != "object" {
        return None;
    }
    let provider = model.provider;
    let fitted = match provider {
        Provider::OpenAi => OPENAI.fit(schema).filter(|fitted| fitted["type"] == "object"),
        Provider::Anthropic => ANTHROPIC.fit(schema),
        Provider::Gemini => GEMINI.fit(schema),
        Provider::Ollama => Some(schema.clone()),
    };
    let advice = || (provider == Provider::OpenAi).then(|| Native { schema: schema.clone(), strict: false });
    fitted.map(|schema| Native { schema, strict: true }).or_else(advice)
}

impl Rules {
    fn fit(&self, schema: &Value) -> Option<Value> {
        let Some(schema) = schema.as_object() else { return (!self.closed).then(|| json!({})) };
        if let Some(target) = schema.get("$ref") {
            // It may have nothing beside it, so one at the root would lose what it refers to.
            return (self.recursive && !schema.contains_key("$defs")).then(|| json!({ "$ref": target }));
        }
        let each = |schemas: &Value| schemas.as_array()?.iter().map(|it| self.fit(it)).collect::<Option<Value>>();
        let named = |schemas: &Value| {
            schemas.as_object()?.iter().map(|(name, it)| Some((name.clone(), self.fit(it)?))).collect::<Option<Value>>()
        };
        let mut fitted = Map::new();
        for (keyword, value) in schema {
            let (keyword, value) = match keyword.as_str() {
                "properties" | "$defs" => (&**keyword, named(value)?),
                "items" => ("items", self.fit(value)?),
                "anyOf" | "oneOf" => ("anyOf", each(value)?),
                "const" => ("enum", json!([value])),
                "format" if self.closed && FORMATS.iter().any(|format| value == format) => ("format", value.clone()),
                "additionalProperties" if value == false => continue,
                "additionalProperties" | "prefixItems" if self.closed => return None,
                "additionalProperties" => ("additionalProperties", self.fit(value)?),
                "prefixItems" => ("prefixItems", each(value)?),
                // Without these, no valid reply might fit what is left.
                "allOf" | "patternProperties" | "definitions" => return None,
                kept if COMMON.contains(&kept) || self.keywords.contains(&kept) => (kept, value.clone()),
                _ => continue,
            };
            fitted.insert(keyword.into(), value);
        }
        if fitted.contains_key("anyOf") && fitted.contains_key("type") {
            return None;
        }
        if self.closed {
            close(&mut fitted)?;
        } else {
            make_references_optional(&mut fitted);
        }
        Some(null_apart(fitted))
    }
}

/// Requires every property, since OpenAI allows no optional ones, and Anthropic few. An `Option` can still be null.
fn close(schema: &mut Map<String, Value>) -> Option<()> {
    let kinds = schema.get("type").cloned().unwrap_or_default();
    let is = |kind: &str| kinds == kind || kinds.as_array().is_some_and(|kinds| kinds.iter().any(|it| it == kind));
    if (kinds.is_null() && !schema.contains_key("anyOf")) || (is("array") && !schema.contains_key("items")) {
        return None;
    }
    if is("object") {
        let names = schema.get("properties")?.as_object()?.keys().cloned().collect();
        schema.extend([("required".into(), names), ("additionalProperties".into(), false.into())]);
    }
    Some(())
}

/// Gemini refuses a type that holds itself in a required property.
fn make_references_optional(schema: &mut Map<String, Value>) {
    let Some(required) = schema.get("required").and_then(Value::as_array) else { return };
    let is_plain = |name: &&Value| {
        let property = name.as_str().and_then(|name| schema.get("properties")?.get(name));
        !property.is_some_and(refers)
    };
    let required: Value = required.iter().filter(is_plain).cloned().collect();
    schema.insert("required".into(), required);
}

/// Whether it holds a reference, other than in a property of its own.
fn refers(schema: &Value) -> bool {
    match schema {
        Value::Object(fields) => fields.iter().any(|(key, it)| key == "$ref" || (key != "properties" && refers(it))),
        Value::Array(choices) => choices.iter().any(refers),
        _ => false,
    }
}

/// Gemini takes no null in an `enum`, where an `Option` puts one. All of them take it as an alternative.
fn null_apart(mut schema: Map<String, Value>) -> Value {
    let Some(values) = schema.get_mut("enum").and_then(Value::as_array_mut).filter(|it| it.contains(&Value::Null))
    else {
        return schema.into();
    };
    values.retain(|value| !value.is_null());
    if values.is_empty() {
        return json!({ "type": "null" });
    }
    if let Some(Value::Array(kinds)) = schema.get_mut("type") {
        kinds.retain(|kind| kind != "null");
        if let [only] = &kinds[..] {
            schema["type"] = only.clone();
        }
    }
    json!({ "anyOf": [schema, { "type": "null" }] })
}
