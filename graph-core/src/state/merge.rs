//! Combining updates with each other and with a state.

use std::mem;

use super::reducer::{Effect, Reducer};
use super::{Field, State, Visitor};
use crate::json::Json;
use crate::log::{Op, Write, Writes};
use crate::{Error, Storable};

/// Applies `update` in place and leaves it empty. What only the user's code could work out goes to `results`.
#[inline]
pub(crate) fn apply<S: State>(
    state: &mut S,
    update: &mut S::Update,
    results: Option<&mut Writes>,
) -> Result<(), Error> {
    struct Apply<'a, S: State>(&'a mut S, &'a mut S::Update, Option<&'a mut Writes>);

    impl<S: State> Visitor<S> for Apply<'_, S> {
        type Error = Error;

        #[inline(always)]
        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), Error> {
            let (value, change) = ((field.value_mut)(self.0), (field.change_mut)(self.1));
            if let Some(new) = change.value.take() {
                *value = new;
            }
            if change.items.is_empty() {
                return Ok(());
            }
            let reduced = R::apply(value, mem::take(&mut change.items));
            let noted = reduced.and_then(|effect| match &mut self.2 {
                Some(results) => note(field.name, value, effect, results),
                None => Ok(()),
            });
            noted.map_err(|error| in_field(field.name, error))
        }
    }

    S::visit_fields(&mut Apply(state, update, results))
}

fn note<T: Storable>(name: &'static str, value: &mut T, effect: Effect, results: &mut Writes) -> Result<(), Error> {
    match effect {
        Effect::Evident => {}
        Effect::Positions(positions) => results.push(Write::new(name, Op::At, Json::encode(&positions)?)),
        Effect::Computed => results.push(Write::new(name, Op::Set, Json::store(value)?)),
    }
    Ok(())
}

#[cold]
pub(super) fn in_field(name: &str, error: Error) -> Error {
    error.about(format!("field `{name}`"))
}

/// Moves `later` into `update`. Fails with the name of a field that both write and one replaces.
#[inline]
pub(crate) fn absorb<S: State>(update: &mut S::Update, later: &mut S::Update) -> Result<(), &'static str> {
    struct Absorb<'a, S: State>(&'a mut S::Update, &'a mut S::Update);

    impl<S: State> Visitor<S> for Absorb<'_, S> {
        type Error = &'static str;

        #[inline(always)]
        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), &'static str> {
            let (change, later) = ((field.change_mut)(self.0), (field.change_mut)(self.1));
            if later.is_empty() {
                return Ok(());
            }
            if change.is_empty() {
                mem::swap(change, later);
            } else if change.value.is_none() && later.value.is_none() {
                change.items.append(&mut later.items);
            } else {
                return Err(field.name);
            }
            Ok(())
        }
    }

    S::visit_fields(&mut Absorb::<S>(update, later))
}

/// Lets `look` see the state with `update` applied, and then takes the update back, at the cost of the update alone.
pub(crate) fn preview<S: State, V>(state: &mut S, update: &S::Update, look: impl FnOnce(&S) -> V) -> Result<V, Error> {
    type Undo<S> = Box<dyn FnOnce(&mut S)>;
    struct Try<'a, S: State>(&'a mut S, &'a S::Update, Vec<Undo<S>>);

    impl<S: State> Visitor<S> for Try<'_, S> {
        type Error = Error;

        #[inline]
        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), Error> {
            let reach = field.value_mut;
            let (value, change) = (reach(self.0), (field.change)(self.1));
            if let Some(new) = &change.value {
                let before = mem::replace(value, new.clone());
                self.2.push(Box::new(move |state| *reach(state) = before));
            }
            if !change.items.is_empty() {
                let undo = R::undo(value, &change.items);
                self.2.push(Box::new(move |state| undo(reach(state))));
                R::apply(value, change.items.clone()).map_err(|error| in_field(field.name, error))?;
            }
            Ok(())
        }
    }

    let mut trial = Try(state, update, Vec::new());
    let seen = S::visit_fields(&mut trial).map(|()| look(trial.0));
    trial.2.into_iter().rev().for_each(|undo| undo(trial.0));
    seen
}

/// The update that resets every `per_run` field.
pub(crate) fn reset<S: State>() -> S::Update {
    struct Reset<S: State>(S::Update);

    impl<S: State> Visitor<S> for Reset<S> {
        type Error = !;

        fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), !> {
            (field.change_mut)(&mut self.0).value = field.reset.map(|default| default());
            Ok(())
        }
    }

    let mut reset = Reset::<S>(S::update());
    let Ok(()) = S::visit_fields(&mut reset);
    reset.0
}
