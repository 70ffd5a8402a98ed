//! A server's schema, in a form that every provider takes. It may admit more: the server checks the arguments.

use serde_json::{Map, Value, json};

/// References can multiply, so past this many bytes of copies, or this depth, one stands for any value.
const MAX_COPIED_BYTES: usize = 100_000;
const MAX_DEPTH: usize = 32;

/// An object with `properties`, no references, and no `allOf`, `anyOf` or `oneOf` at the top.
pub(super) fn portable(schema: &Map<String, Value>) -> Value {
    let root = Value::Object(schema.clone());
    let mut inliner = Inliner { root: &root, open: vec!["#"], copied: 0 };
    let mut schema = inliner.object(schema, 0);
    let mut properties = object(schema.remove("properties"));
    for keyword in ["allOf", "anyOf", "oneOf"] {
        for branch in schema.remove(keyword).as_ref().and_then(Value::as_array).into_iter().flatten() {
            for (name, property) in object(branch.get("properties").cloned()) {
                let known = properties.entry(name).or_insert_with(|| property.clone());
                if *known != property {
                    add_choice(known, property);
                }
            }
        }
    }
    schema.extend([("type".into(), json!("object")), ("properties".into(), properties.into())]);
    schema.into()
}

fn add_choice(known: &mut Value, other: Value) {
    match known.get_mut("anyOf").and_then(Value::as_array_mut) {
        Some(choices) => choices.push(other),
        None => *known = json!({ "anyOf": [known, other] }),
    }
}

fn object(value: Option<Value>) -> Map<String, Value> {
    if let Some(Value::Object(fields)) = value { fields } else { Map::new() }
}

struct Inliner<'a> {
    root: &'a Value,
    /// The references being copied, within which they cannot be copied again.
    open: Vec<&'a str>,
    copied: usize,
}

impl<'a> Inliner<'a> {
    fn any(&mut self, schema: &'a Value, depth: usize) -> Value {
        match schema {
            Value::Object(fields) => self.object(fields, depth + 1).into(),
            Value::Array(items) => items.iter().map(|item| self.any(item, depth + 1)).collect(),
            other => other.clone(),
        }
    }

    fn object(&mut self, schema: &'a Map<String, Value>, depth: usize) -> Map<String, Value> {
        let reference = schema.get("$ref").and_then(Value::as_str);
        let mut copy = reference.and_then(|reference| self.follow(reference, depth)).unwrap_or_default();
        for (keyword, value) in schema {
            let value = match (keyword.as_str(), value) {
                ("$ref" | "$defs" | "definitions" | "$schema" | "$id", _) => continue,
                ("const" | "default" | "enum" | "examples", data) => data.clone(),
                // Their keys are names, which may look like keywords.
                ("properties" | "patternProperties" | "dependentSchemas", Value::Object(named)) => {
                    let mut all = object(copy.remove(keyword));
                    all.extend(named.iter().map(|(name, schema)| (name.clone(), self.any(schema, depth + 1))));
                    all.into()
                }
                _ => self.any(value, depth),
            };
            copy.insert(keyword.clone(), value);
        }
        copy
    }

    /// Nothing outside the schema is ever fetched.
    fn follow(&mut self, reference: &'a str, depth: usize) -> Option<Map<String, Value>> {
        if depth > MAX_DEPTH || self.copied > MAX_COPIED_BYTES || self.open.contains(&reference) {
            return None;
        }
        let target = self.root.pointer(reference.strip_prefix('#')?)?;
        self.copied += target.to_string().len();
        self.open.push(reference);
        let copy = target.as_object().map(|target| self.object(target, depth + 1));
        self.open.pop();
        copy
    }
}
