//! A request as text that is equal for equal requests, and shows where others differ.

use std::fmt::Write;

use regex::Regex;
use serde_json::Value;

use super::secrets::HIDDEN;

/// How many characters of a difference are quoted, before it and from it on.
const BEFORE: usize = 30;
const AFTER: usize = 50;

/// A line of `path`, a tab and JSON for each value in a request, with keys sorted.
///
/// That puts `messages` first. So, in sorted order, a request lies next to the one whose conversation it follows longest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fingerprint(String);

impl Fingerprint {
    pub(super) fn of(request: &Value, ignored: &[Regex]) -> Self {
        let mut fingerprint = Self(String::new());
        fingerprint.add("", request, ignored);
        fingerprint
    }

    fn add(&mut self, path: &str, value: &Value, ignored: &[Regex]) {
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                // No model sees a message's id, and clients draw theirs at random.
                let is_message = path.strip_prefix("/messages").is_some_and(|rest| !rest.contains('/'));
                let mut fields: Vec<_> = fields.iter().filter(|(key, _)| !(is_message && *key == "id")).collect();
                fields.sort_by_key(|(key, _)| *key);
                for (key, field) in fields {
                    self.add(&format!("{path}/{}", key.escape_debug().to_string().replace('/', "\\/")), field, ignored);
                }
            }
            Value::Array(items) if !items.is_empty() => {
                items.iter().enumerate().for_each(|(index, item)| self.add(&format!("{path}[{index}]"), item, ignored));
            }
            Value::String(text) => {
                let text = ignored.iter().fold(text.clone(), |text, it| it.replace_all(&text, HIDDEN).into_owned());
                _ = writeln!(self.0, "{path}\t{}", Value::String(text));
            }
            other => _ = writeln!(self.0, "{path}\t{other}"),
        }
    }

    /// How many characters the two start with in common.
    pub(super) fn likeness(&self, other: &Self) -> usize {
        shared(&self.0, &other.0)
    }

    /// Where this request first differs from a recorded one.
    pub(super) fn difference(&self, recorded: &Self) -> String {
        let Some(((path, asked), (recorded_path, recorded))) =
            self.values().zip(recorded.values()).find(|(asked, recorded)| asked != recorded)
        else {
            return "it has more or fewer tools".into();
        };
        if path != recorded_path {
            let (asked, recorded) = (excerpt(asked, 0), excerpt(recorded, 0));
            return format!("it has `{path}` ({asked}) where that has `{recorded_path}` ({recorded})");
        }
        let at = shared(asked, recorded);
        let (asked, recorded) = (excerpt(asked, at), excerpt(recorded, at));
        let numeric = [&asked, &recorded].iter().all(|text| text.contains(|c: char| c.is_ascii_digit()));
        let hint = if numeric { ". If that is the time, fix the clock or use `Recording::ignore`" } else { "" };
        format!("`{path}` is {asked}, and was {recorded}{hint}")
    }

    fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.strip_prefix('/')?.split_once('\t'))
    }
}

fn shared(one: &str, other: &str) -> usize {
    one.chars().zip(other.chars()).take_while(|(one, other)| one == other).count()
}

fn excerpt(text: &str, at: usize) -> String {
    let start = at.saturating_sub(BEFORE);
    let mut rest = text.chars().skip(start);
    let part: String = rest.by_ref().take(at - start + AFTER).collect();
    let cut = |is_cut: bool| if is_cut { "…" } else { "" };
    format!("{}{part}{}", cut(start > 0), cut(rest.next().is_some()))
}
