//! The reducers that `#[state(...)]` attributes stand for.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::change::Items;
use crate::error::{error, guard};
use crate::log::Op;
use crate::{Error, Storable};

/// Combines a field of type `T` with what updates pass to it.
#[diagnostic::on_unimplemented(
    message = "this reducer does not fit a field of type `{T}`",
    note = "`append` needs a `Vec`, `add` a number, `merge` a map, and `by_id` a `Vec` of `Keyed` items",
    note = "for any other type, write `#[state(reduce = f)]` with `f: fn({T}, {T}) -> {T}`"
)]
pub trait Reducer<T>: 'static {
    /// What an update passes to the reducer.
    type Item: Storable;

    const OP: Op;

    fn apply(value: &mut T, items: Items<Self::Item>) -> Result<Effect, Error>;

    /// Saves just enough to take back `apply(value, items)`.
    fn undo(value: &T, items: &[Self::Item]) -> impl FnOnce(&mut T) + 'static;

    /// Splits a plain value from JSON input into items, or returns it if it replaces the field.
    fn split(value: T) -> Result<Items<Self::Item>, T>;
}

/// What a step's record needs besides the items, so that a reader without the user's code gets the same value.
pub enum Effect {
    Evident,
    Computed,
    Positions(Vec<Option<usize>>),
}

/// The default: a write replaces the value.
pub struct Replace;

/// The item type of a [`Change`](crate::Change) to a field with no reducer. It has no values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NoItem {}

impl<T> Reducer<T> for Replace {
    type Item = NoItem;
    const OP: Op = Op::Set;

    fn apply(_: &mut T, _: Items<NoItem>) -> Result<Effect, Error> {
        Ok(Effect::Evident)
    }

    fn undo(_: &T, _: &[NoItem]) -> impl FnOnce(&mut T) + 'static {
        |_| ()
    }

    fn split(value: T) -> Result<Items<NoItem>, T> {
        Err(value)
    }
}

/// `#[state(append)]`.
pub struct Append;

#[diagnostic::do_not_recommend]
impl<T: Storable> Reducer<Vec<T>> for Append {
    type Item = T;
    const OP: Op = Op::Append;

    #[inline]
    fn apply(list: &mut Vec<T>, items: Items<T>) -> Result<Effect, Error> {
        list.extend(items);
        Ok(Effect::Evident)
    }

    fn undo(list: &Vec<T>, _: &[T]) -> impl FnOnce(&mut Vec<T>) + 'static {
        let length = list.len();
        move |list| list.truncate(length)
    }

    fn split(list: Vec<T>) -> Result<Items<T>, Vec<T>> {
        Ok(list.into())
    }
}

/// `#[state(add)]`.
pub struct Add;

/// A type that `#[state(add)]` can sum.
pub trait Summable: Storable {
    /// The sum, or `None` if it is out of range, which fails the step.
    fn checked_sum(&self, other: &Self) -> Option<Self>;
}

macro_rules! summable {
    ($($($ty:ty),+: $sum:expr;)+) => {$($(
        impl Summable for $ty {
            #[inline]
            fn checked_sum(&self, other: &Self) -> Option<Self> {
                let sum: fn(Self, Self) -> Option<Self> = $sum;
                sum(*self, *other)
            }
        }
    )+)+};
}

summable! {
    i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, std::time::Duration: Self::checked_add;
    f32, f64: |a, b| Some(a + b).filter(|sum| sum.is_finite());
}

#[diagnostic::do_not_recommend]
impl<T: Summable> Reducer<T> for Add {
    type Item = T;
    const OP: Op = Op::Add;

    #[inline]
    fn apply(total: &mut T, amounts: Items<T>) -> Result<Effect, Error> {
        for amount in &amounts {
            *total = total.checked_sum(amount).ok_or_else(|| error!(Failed, "the sum is out of range"))?;
        }
        Ok(Effect::Computed)
    }

    fn undo(total: &T, _: &[T]) -> impl FnOnce(&mut T) + 'static {
        restore(total.clone())
    }

    fn split(amount: T) -> Result<Items<T>, T> {
        Ok([amount].into())
    }
}

/// `#[state(merge)]`.
pub struct Merge;

macro_rules! merge {
    ($([$($generics:tt)*] $map:ty;)+) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Reducer<$map> for Merge {
            type Item = $map;
            const OP: Op = Op::Merge;

            fn apply(map: &mut $map, items: Items<$map>) -> Result<Effect, Error> {
                map.extend(items.into_iter().flatten());
                Ok(Effect::Evident)
            }

            fn undo(map: &$map, items: &[$map]) -> impl FnOnce(&mut $map) + 'static {
                let keys = items.iter().flat_map(|entries| entries.keys());
                let before: Vec<_> = keys.map(|key| (key.clone(), map.get(key).cloned())).collect();
                move |map| {
                    for (key, value) in before {
                        match value {
                            Some(value) => map.insert(key, value),
                            None => map.remove(&key),
                        };
                    }
                }
            }

            fn split(entries: $map) -> Result<Items<$map>, $map> {
                Ok([entries].into())
            }
        }
    )+};
}

merge! {
    [K: Storable + Ord, V: Storable] BTreeMap<K, V>;
    [K: Storable + Eq + Hash, V: Storable, H: BuildHasher + Clone + Default + Send + Sync + 'static] HashMap<K, V, H>;
    [] serde_json::Map<String, serde_json::Value>;
}

/// `#[state(reduce = f)]` on field number `FIELD` of `S`.
pub struct Custom<S, const FIELD: usize>(PhantomData<S>);

#[doc(hidden)]
pub trait Reduce<T, const FIELD: usize> {
    fn function() -> fn(T, T) -> T;
}

#[diagnostic::do_not_recommend]
impl<S: Reduce<T, FIELD> + 'static, T: Storable, const FIELD: usize> Reducer<T> for Custom<S, FIELD> {
    type Item = T;
    const OP: Op = Op::Reduce;

    fn apply(value: &mut T, items: Items<T>) -> Result<Effect, Error> {
        *value = guard("the reducer", || items.into_iter().fold(value.clone(), S::function()))?;
        Ok(Effect::Computed)
    }

    fn undo(value: &T, _: &[T]) -> impl FnOnce(&mut T) + 'static {
        restore(value.clone())
    }

    fn split(item: T) -> Result<Items<T>, T> {
        Ok([item].into())
    }
}

fn restore<T: 'static>(before: T) -> impl FnOnce(&mut T) + 'static {
    move |value| *value = before
}
