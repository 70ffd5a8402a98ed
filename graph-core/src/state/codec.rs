//! Between typed states and updates and their stored form.

use serde_json::{Map, Value, json};

use super::merge::in_field;
use super::reducer::Reducer;
use super::{Change, Field, State, Visitor};
use crate::error::error;
use crate::json::{self, Json};
use crate::log::{Document, Op, Write, Writes};
use crate::{Error, Storable};

/// As LangGraph spells it.
const OVERWRITE: &str = "__overwrite__";

/// Encodes an update, and swaps its values for those that a reader of the log would get.
pub(crate) fn encode<S: State>(update: &mut S::Update) -> Result<Writes, Error> {
    struct Encode<'a, S: State>(&'a mut S::Update, Writes);

    impl<S: State> Visitor<S> for Encode<'_, S> {
        type Error = Error;

        #[inline(always)]
        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), Error> {
            let change = (field.change_mut)(self.0);
            if let Some(value) = &mut change.value {
                self.1.push(write(field.name, Op::Set, value)?);
            }
            if !change.items.is_empty() {
                self.1.push(write(field.name, R::OP, &mut change.items)?);
            }
            Ok(())
        }
    }

    let mut encode = Encode::<S>(update, Writes::new());
    S::visit_fields(&mut encode).map(|()| encode.1)
}

#[inline]
fn write<T: Storable>(name: &'static str, op: Op, value: &mut T) -> Result<Write, Error> {
    Json::store(value).map(|json| Write::new(name, op, json)).map_err(|error| in_field(name, error))
}

/// Rebuilds the update of a task that finished before its step did.
pub(crate) fn decode<S: State>(writes: &[Write]) -> Result<S::Update, Error> {
    let mut update = S::update();
    for Write(name, op, value) in writes {
        let stored = |cause| error!(Mismatch, "a stored update does not fit this code").caused_by(cause);
        read::<S>(&mut update, name, Some(*op), value.text()).map_err(stored)?;
    }
    Ok(update)
}

pub(super) fn from_plain<S: State>(object: &Value) -> Result<S::Update, Error> {
    let object = object.as_object().ok_or_else(|| error!(InvalidInput, "an update is a JSON object"))?;
    let mut update = S::update();
    for (name, value) in object {
        let whole = value.get(OVERWRITE).filter(|_| value.as_object().is_some_and(|it| it.len() == 1));
        read::<S>(&mut update, name, whole.map(|_| Op::Set), &whole.unwrap_or(value).to_string())
            .map_err(|problem| error!(InvalidInput, "{problem}"))?;
    }
    Ok(update)
}

pub(crate) fn has_field<S: State>(name: &str) -> bool {
    struct Find<'a>(&'a str);

    impl<S: State> Visitor<S> for Find<'_> {
        /// The visit stops at the field that has the name.
        type Error = ();

        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), ()> {
            if field.aliases.contains(&self.0) { Err(()) } else { Ok(()) }
        }
    }

    S::visit_fields(&mut Find(name)).is_err()
}

/// Reads one field's JSON into `update`: as the operand of `op`, or without one as a plain value for its reducer.
fn read<S: State>(update: &mut S::Update, name: &str, op: Option<Op>, text: &str) -> Result<(), String> {
    struct Read<'a, S: State>(&'a mut S::Update, &'a str, Option<Op>, &'a str);

    impl<S: State> Visitor<S> for Read<'_, S> {
        /// The visit stops at the field that has the name.
        type Error = Result<(), serde_json::Error>;

        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), Self::Error> {
            if field.aliases.contains(&self.1) {
                Err(fill::<T, R>((field.change_mut)(self.0), self.2, self.3))
            } else {
                Ok(())
            }
        }
    }

    match S::visit_fields(&mut Read::<S>(update, name, op, text)) {
        Ok(()) => Err(format!("the state has no field `{}`", name.escape_debug())),
        Err(filled) => filled.map_err(|cause| format!("field `{name}`: {cause}")),
    }
}

fn fill<T: Storable, R: Reducer<T>>(
    change: &mut Change<T, R::Item>,
    op: Option<Op>,
    text: &str,
) -> serde_json::Result<()> {
    match op {
        Some(Op::Set) => change.value = Some(json::decode(text)?),
        Some(op) if op == R::OP => change.items = json::decode(text)?,
        Some(_) => return Err(serde::de::Error::custom("its reducer has changed")),
        None => match R::split(json::decode(text)?) {
            Ok(items) => change.items = items,
            Err(value) => change.value = Some(value),
        },
    }
    Ok(())
}

pub(super) fn describe<S: State>(update: &S::Update) -> Value {
    struct Describe<'a, S: State>(&'a S::Update, Map<String, Value>);

    impl<S: State> Visitor<S> for Describe<'_, S> {
        type Error = !;

        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), !> {
            let change = (field.change)(self.0);
            let set = change.value.iter().map(|value| (Op::Set, serde_json::to_value(value).ok()));
            let reduced = (!change.items.is_empty()).then(|| (R::OP, serde_json::to_value(&change.items).ok()));
            if !change.is_empty() {
                self.1.insert(field.name.into(), json!(set.chain(reduced).collect::<hashlink::LinkedHashMap<_, _>>()));
            }
            Ok(())
        }
    }

    let mut describe = Describe::<S>(update, Map::new());
    let Ok(()) = S::visit_fields(&mut describe);
    describe.1.into()
}

/// Encodes every field, whatever `skip_serializing_if` says: later records apply to what is stored here.
pub(crate) fn to_document<S: State>(state: &mut S) -> Result<Document, Error> {
    struct Whole<'a, S>(&'a mut S, Document);

    impl<S: State> Visitor<S> for Whole<'_, S> {
        type Error = Error;

        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), Error> {
            let Write(name, _, value) = write(field.name, Op::Set, (field.value_mut)(self.0))?;
            self.1.set(name, value);
            Ok(())
        }
    }

    let mut whole = Whole(state, Document::default());
    S::visit_fields(&mut whole).map(|()| whole.1)
}

pub(crate) fn from_document<S: State>(document: &Document) -> Result<S, Error> {
    struct Compare<'a, S>(&'a S, &'a Document);

    impl<S: State> Visitor<S> for Compare<'_, S> {
        type Error = serde_json::Error;

        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> serde_json::Result<()> {
            let stored = field.aliases.iter().find_map(|name| self.1.field(name));
            stored.map_or(Ok(()), |stored| json::check_nothing_dropped(&stored, (field.value)(self.0)))
        }
    }

    let state = json::decode(&document.text());
    let state = state.and_then(|state| S::visit_fields(&mut Compare(&state, document)).map(|()| state));
    state.map_err(|cause| {
        error!(Mismatch, "the stored state does not fit `{}`", std::any::type_name::<S>()).caused_by(cause)
    })
}

/// Whether the document has every field under today's name. If not, serde's defaults or aliases filled the gap.
pub(crate) fn is_current<S: State>(document: &Document) -> bool {
    struct Current<'a>(&'a Document);

    impl<S: State> Visitor<S> for Current<'_> {
        type Error = ();

        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), ()> {
            self.0.has(field.name).then_some(()).ok_or(())
        }
    }

    S::visit_fields(&mut Current(document)).is_ok()
}
