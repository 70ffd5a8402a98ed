//! Paths to the parts of a value that are embedded.

use serde_json::Value;
use throughline::Error;

use super::invalid;

enum Step<'a> {
    Key(&'a str),
    /// Counts from the end if it is negative.
    Index(isize),
    Each,
}

/// The texts at `paths`, or else the whole value's. Missing, null and blank parts have none.
pub(super) fn texts(value: &Value, paths: Option<&[String]>) -> Result<Vec<String>, Error> {
    let Some(paths) = paths else { return Ok(Vec::from_iter(text(value))) };
    let mut texts = Vec::new();
    for path in paths {
        let forms = "write it like `text`, `author.name`, `pages[0]`, `pages[*].text` or `$`, one path to a field";
        let steps = parse(path).ok_or_else(|| invalid(format!("{path:?} is not the path of a field: {forms}")))?;
        let parts = steps.iter().fold(vec![value], |parts, step| parts.iter().flat_map(|it| step.take(it)).collect());
        texts.extend(parts.into_iter().filter_map(text));
    }
    Ok(texts)
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.trim().is_empty()),
        other => Some(other.to_string()),
    }
}

fn parse(path: &str) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    if path == "$" {
        return Some(steps);
    }
    for part in path.strip_prefix("$.").unwrap_or(path).split('.') {
        if part.is_empty() || part.contains(['{', '}']) {
            return None;
        }
        let mut pieces = part.split('[');
        steps.extend(match pieces.next()? {
            "" => None,
            "*" => Some(Step::Each),
            key => Some(Step::Key(key)),
        });
        for piece in pieces {
            steps.push(match piece.strip_suffix(']')? {
                "*" => Step::Each,
                index => Step::Index(index.parse().ok()?),
            });
        }
    }
    Some(steps)
}

impl Step<'_> {
    fn take<'v>(&self, value: &'v Value) -> Vec<&'v Value> {
        match (self, value) {
            (Self::Key(key), _) => Vec::from_iter(value.get(key)),
            (Self::Index(index), Value::Array(list)) => {
                let origin = if *index < 0 { list.len() } else { 0 };
                Vec::from_iter(origin.checked_add_signed(*index).and_then(|index| list.get(index)))
            }
            (Self::Each, Value::Array(list)) => list.iter().collect(),
            (Self::Each, Value::Object(object)) => object.values().collect(),
            _ => Vec::new(),
        }
    }
}
