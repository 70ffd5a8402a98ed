//! Cases, read from JSON Lines.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::file::{self, FileError};
use crate::printable;

/// An id is also the id of its case's thread, which has this limit.
const MAX_ID_BYTES: usize = 512;

/// Cases of the type `C`: one JSON object on each line, with an `id` of its own.
///
/// `C` need not have an `id` field. Any other field that it lacks is an error, since a misspelt label would go unchecked.
#[derive(Debug)]
pub struct DataSet<C> {
    pub(super) cases: Vec<(String, Arc<C>)>,
}

impl<C: DeserializeOwned> DataSet<C> {
    /// Reads a file of up to 1 GiB.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        Self::from_bytes(&file::read(path)?).map_err(|error| FileError::of(path, error))
    }

    /// Reads text, such as that of `include_str!`.
    pub fn parse(text: &str) -> Result<Self, FileError> {
        Self::from_bytes(text.trim_start_matches('\u{feff}').as_bytes())
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let (mut cases, mut seen) = (Vec::new(), HashMap::new());
        for (number, line) in file::lines(bytes) {
            let (id, case) = read_case(line).map_err(|problem| FileError::on_line(number, problem))?;
            if let Some(first) = seen.insert(id.clone(), number) {
                return Err(FileError::on_line(number, format_args!("the id `{id}` is used on line {first} too")));
            }
            cases.push((id, Arc::new(case)));
        }
        if cases.is_empty() { Err(FileError::new("the data set has no cases")) } else { Ok(Self { cases }) }
    }
}

impl<C> DataSet<C> {
    /// Each case with its id, in the file's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &C)> {
        self.cases.iter().map(|(id, case)| (&**id, &**case))
    }
}

fn read_case<C: DeserializeOwned>(line: &[u8]) -> Result<(String, C), String> {
    let line = str::from_utf8(line).map_err(|_| "it is not UTF-8: save the file in that encoding")?.trim_end();
    let fields: Map<_, _> = serde_json::from_str(line)
        .map_err(|error| format!("each line must be one JSON object: {}", file::in_line(&error)))?;
    let id = match fields.get("id") {
        Some(Value::String(id)) => id.trim().to_owned(),
        Some(Value::Number(id)) => id.to_string(),
        _ => return Err("a case needs an `id`, which is a string or a number".into()),
    };
    if !(1..=MAX_ID_BYTES).contains(&id.len()) || id.contains(char::is_control) || printable(&id) != id {
        return Err(format!("an id needs 1 to {MAX_ID_BYTES} bytes and no control characters"));
    }

    let (mut json, mut unknown) = (serde_json::Deserializer::from_str(line), Vec::new());
    let mut note = |path: serde_ignored::Path| unknown.push(path.to_string());
    let case = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut json, &mut note));
    if let Some(field) = unknown.iter().find(|field| *field != "id") {
        return Err(format!("unknown field `{field}`"));
    }
    case.map(|case| (id, case)).map_err(|error| match error.path().iter().next() {
        Some(_) => format!("`{}`: {}", error.path(), file::in_line(error.inner())),
        None => file::in_line(error.inner()),
    })
}
