//! How one state differs from another.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;
use serde_json::Value;

use crate::json::Json;
use crate::state::ListEdit;

/// One change to a state. Made in order, a list of them turns the earlier state into the later one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Delta {
    /// Where, as a JSON Pointer such as `/todos/3/done`.
    pub path: String,
    /// What happened there.
    #[serde(flatten)]
    pub kind: DeltaKind,
}

/// What a [`Delta`] does. As JSON it is named by `op`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum DeltaKind {
    /// An object gained a key, or a list gained an item before its end.
    Add {
        /// The new value.
        value: Value,
    },
    /// A list gained items at its end.
    Append {
        /// The new items.
        items: Vec<Value>,
    },
    /// A value changed.
    Replace {
        /// What it was.
        old: Value,
        /// What it became.
        value: Value,
    },
    /// A key or an item went.
    Remove {
        /// What it was.
        old: Value,
    },
}

/// Gathers deltas.
#[derive(Clone, Debug, Default)]
pub(crate) struct Deltas(pub(crate) Vec<Delta>);

impl Deltas {
    pub(crate) fn between(old: Value, new: Value) -> Self {
        let mut deltas = Self::default();
        deltas.compare("", old, new);
        deltas
    }

    /// Notes that a place, which may have been empty, is set. Both values are JSON text.
    pub(crate) fn set(&mut self, place: &[&str], old: Option<&str>, new: &str) {
        let read = |text| serde_json::from_str(text).unwrap_or_default();
        match old {
            Some(old) if old == new => {}
            Some(old) => self.compare(&pointer(place), read(old), read(new)),
            None => self.push(pointer(place), DeltaKind::Add { value: read(new) }),
        }
    }

    pub(crate) fn append(&mut self, place: &[&str], new: Vec<Value>) {
        let list = pointer(place);
        match self.0.last_mut() {
            Some(Delta { path, kind: DeltaKind::Append { items } }) if *path == list => items.extend(new),
            _ if new.is_empty() => {}
            _ => self.push(list, DeltaKind::Append { items: new }),
        }
    }

    /// Notes what `edit_list` is about to do, which closes the gaps of removed items last.
    pub(crate) fn edit<'a>(
        &mut self,
        field: &str,
        list: &'a [Json],
        edits: impl Iterator<Item = (&'a ListEdit<Json, Json>, Option<usize>)>,
    ) {
        let (mut length, mut written, mut removed) = (list.len(), HashMap::new(), BTreeSet::new());
        for (edit, position) in edits {
            match (edit, position.filter(|&position| position < length)) {
                (ListEdit::Upsert(item), Some(position)) => {
                    let old = written.insert(position, item).or(list.get(position));
                    self.set(&[field, &position.to_string()], old.map(Json::text), item.text());
                }
                (ListEdit::Upsert(item), None) => {
                    written.insert(length, item);
                    length += 1;
                    self.append(&[field], vec![item.to_value()]);
                }
                (ListEdit::Remove(_), position) => removed.extend(position),
            }
        }
        for position in removed.into_iter().rev() {
            let old = written.remove(&position).or(list.get(position)).map(Json::to_value).unwrap_or_default();
            self.push(pointer(&[field, &position.to_string()]), DeltaKind::Remove { old });
        }
    }

    fn compare(&mut self, path: &str, old: Value, new: Value) {
        match (old, new) {
            (Value::Object(mut old), Value::Object(new)) => {
                for (key, value) in new {
                    let path = format!("{path}{}", pointer(&[&key]));
                    match old.remove(&key) {
                        Some(was) => self.compare(&path, was, value),
                        None => self.push(path, DeltaKind::Add { value }),
                    }
                }
                for (key, old) in old {
                    self.push(format!("{path}{}", pointer(&[&key])), DeltaKind::Remove { old });
                }
            }
            (Value::Array(old), Value::Array(new)) => self.compare_lists(path, old, new),
            (old, value) if old != value => self.push(path.into(), DeltaKind::Replace { old, value }),
            _ => {}
        }
    }

    /// Passes over the items that both lists start and end with, and pairs the rest by position.
    fn compare_lists(&mut self, path: &str, mut old: Vec<Value>, mut new: Vec<Value>) {
        let start = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
        let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
        old.truncate(old.len() - end);
        new.truncate(new.len() - end);
        let paired = old.len().min(new.len());
        let (removed, added) = (old.split_off(paired), new.split_off(paired));
        for (position, (old, new)) in old.into_iter().zip(new).enumerate().skip(start) {
            self.compare(&format!("{path}/{position}"), old, new);
        }
        for (offset, old) in removed.into_iter().enumerate().rev() {
            self.push(format!("{path}/{}", paired + offset), DeltaKind::Remove { old });
        }
        if end == 0 && !added.is_empty() {
            return self.push(path.into(), DeltaKind::Append { items: added });
        }
        for (position, value) in (paired..).zip(added) {
            self.push(format!("{path}/{position}"), DeltaKind::Add { value });
        }
    }

    fn push(&mut self, path: String, kind: DeltaKind) {
        self.0.push(Delta { path, kind });
    }
}

fn pointer(keys: &[&str]) -> String {
    keys.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}
