//! A state as JSON text, field by field. Each operation costs what it changes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem;

use hashlink::LinkedHashMap;
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Error, Result};

use super::{Op, Write};
use crate::Name;
use crate::delta::Deltas;
use crate::error::error;
use crate::json::Json;
use crate::state::{ListEdit, edit_list};

#[derive(Clone, Debug, Default)]
pub(crate) struct Document {
    fields: BTreeMap<Name, Content>,
    /// While this is set, each merge notes here what it changes.
    pub(crate) watch: Option<Deltas>,
}

/// A field, in whichever form suits the last operation on it.
#[derive(Clone, Debug)]
enum Content {
    Whole(Json),
    /// Arrays to be joined.
    Chunks(Vec<Json>),
    Items(Vec<Json>),
    Entries(LinkedHashMap<String, Json>),
}

impl Document {
    pub(crate) fn has(&self, field: &str) -> bool {
        self.fields.contains_key(field)
    }

    pub(crate) fn field(&self, name: &str) -> Option<Cow<'_, str>> {
        self.fields.get(name).map(Content::text)
    }

    pub(crate) fn set(&mut self, field: Name, value: Json) {
        self.fields.insert(field, Content::Whole(value));
    }

    /// Starts a step's changes: the writes of its tasks in order, and then its results.
    pub(super) fn merge(&mut self) -> Merge<'_> {
        Merge { document: self, edits: Vec::new() }
    }

    /// The state as one JSON object.
    pub(crate) fn text(&self) -> String {
        let mut text = String::from("{");
        for (field, content) in &self.fields {
            text.push_str(if text.len() > 1 { "," } else { "" });
            text.push_str(&serde_json::Value::from(field.as_str()).to_string());
            text.push(':');
            text.push_str(&content.text());
        }
        text + "}"
    }

    pub(crate) fn to_value(&self) -> std::result::Result<serde_json::Value, crate::Error> {
        parse(&self.text()).map_err(|cause| error!(Corrupt, "its state is damaged").caused_by(cause))
    }

    pub(crate) fn to_raw(&self) -> std::result::Result<Box<RawValue>, crate::Error> {
        RawValue::from_string(self.text()).map_err(|cause| error!(Corrupt, "its state is damaged").caused_by(cause))
    }

    /// About as long as `text`, without building it.
    pub(crate) fn size(&self) -> usize {
        let size = |content: &Content| match content {
            Content::Whole(value) => value.text().len(),
            Content::Chunks(parts) | Content::Items(parts) => parts.iter().map(|part| part.text().len()).sum(),
            Content::Entries(entries) => entries.iter().map(|(key, value)| key.len() + value.text().len()).sum(),
        };
        self.fields.values().map(size).sum()
    }
}

pub(super) struct Merge<'a> {
    document: &'a mut Document,
    /// Edits by id, until the write that says where they land.
    edits: Vec<(Name, Vec<ListEdit<Json, Json>>)>,
}

impl Merge<'_> {
    /// Takes the writes' values.
    #[inline]
    pub(super) fn apply(&mut self, writes: &mut [Write]) -> Result<()> {
        // The results hold what a sum or a reducer came to.
        let mut effective = writes.iter_mut().filter(|Write(_, op, _)| !matches!(op, Op::Add | Op::Reduce));
        effective.try_for_each(|write| self.change(write))
    }

    fn change(&mut self, Write(field, op, value): &mut Write) -> Result<()> {
        let Document { fields, watch } = &mut *self.document;
        let (value, watch) = (mem::take(value), watch.as_mut().map(|deltas| (deltas, field.as_str())));
        let content = fields.get_mut(field.as_str());
        if *op == Op::Set {
            if let Some((deltas, field)) = watch {
                deltas.set(&[field], content.as_deref().map(Content::text).as_deref(), value.text());
            }
            match content {
                Some(content) => *content = Content::Whole(value),
                None => self.document.set(field.clone(), value),
            }
            return Ok(());
        }
        let content = content.ok_or_else(|| Error::custom(format!("no field `{field}`")))?;
        match op {
            Op::Set | Op::Add | Op::Reduce => Ok(()),
            Op::Append => content.append(value, watch),
            Op::Merge => content.merge(&value, watch),
            Op::ById => parse(value.text()).map(|edits| self.edits.push((field.clone(), edits))),
            Op::At => {
                let edits = self.edits.extract_if(.., |(name, _)| name == field).flat_map(|(_, edits)| edits);
                content.edit(edits.collect(), parse(value.text())?, watch)
            }
        }
    }
}

/// Where to note a change, and the name of its field.
type Watch<'a> = Option<(&'a mut Deltas, &'a str)>;

impl Content {
    fn append(&mut self, chunk: Json, watch: Watch<'_>) -> Result<()> {
        if let Some((deltas, field)) = watch {
            deltas.append(&[field], parse(chunk.text())?);
        }
        match self {
            Self::Chunks(_) => {}
            Self::Whole(list) if list.text().starts_with('[') => *self = Self::Chunks(vec![mem::take(list)]),
            _ => *self = Self::Chunks(vec![array(self.to_json())?]),
        }
        if let Self::Chunks(chunks) = self {
            chunks.push(array(chunk)?);
        }
        Ok(())
    }

    fn merge(&mut self, maps: &Json, mut watch: Watch<'_>) -> Result<()> {
        if !matches!(self, Self::Entries(_)) {
            *self = Self::Entries(parse(&self.text())?);
        }
        if let Self::Entries(entries) = self {
            // `replace` keeps a key's place, as an ordered map in the live state does.
            for (key, value) in parse::<Vec<LinkedHashMap<String, Json>>>(maps.text())?.into_iter().flatten() {
                if let Some((deltas, field)) = &mut watch {
                    deltas.set(&[field, &key], entries.get(&key).map(Json::text), value.text());
                }
                entries.replace(key, value);
            }
        }
        Ok(())
    }

    fn edit(
        &mut self,
        edits: Vec<ListEdit<Json, Json>>,
        positions: Vec<Option<usize>>,
        watch: Watch<'_>,
    ) -> Result<()> {
        if !matches!(self, Self::Items(_)) {
            *self = Self::Items(parse(&self.text())?);
        }
        if let Self::Items(items) = self {
            if let Some((deltas, field)) = watch {
                deltas.edit(field, items, edits.iter().zip(positions.iter().copied()));
            }
            edit_list(items, edits.into_iter().zip(positions));
        }
        Ok(())
    }

    fn to_json(&self) -> Json {
        if let Self::Whole(value) = self { value.clone() } else { Json::joined(&self.text()) }
    }

    fn text(&self) -> Cow<'_, str> {
        let list = |parts: Vec<&str>| format!("[{}]", parts.join(",")).into();
        match self {
            Self::Whole(value) => value.text().into(),
            Self::Chunks(chunks) => {
                let insides = chunks.iter().map(|chunk| chunk.text()[1..chunk.text().len() - 1].trim());
                list(insides.filter(|inside| !inside.is_empty()).collect())
            }
            Self::Items(items) => list(items.iter().map(Json::text).collect()),
            Self::Entries(entries) => serde_json::to_string(entries).expect("strings and JSON always serialise").into(),
        }
    }
}

fn array(value: Json) -> Result<Json> {
    if value.text().starts_with('[') { Ok(value) } else { Err(Error::custom("an append needs an array")) }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text)
}

impl Serialize for Document {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.fields.len()))?;
        for (field, content) in &self.fields {
            match content {
                Content::Whole(value) => map.serialize_entry(field, value)?,
                Content::Items(items) => map.serialize_entry(field, items)?,
                Content::Entries(entries) => map.serialize_entry(field, entries)?,
                Content::Chunks(_) => map.serialize_entry(field, &content.to_json())?,
            }
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let fields = BTreeMap::<Name, Json>::deserialize(deserializer)?;
        Ok(Self {
            fields: fields.into_iter().map(|(field, value)| (field, Content::Whole(value))).collect(),
            watch: None,
        })
    }
}
