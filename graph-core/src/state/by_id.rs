//! The reducer for lists whose items have ids.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use super::change::Items;
use super::reducer::{Effect, Reducer};
use crate::log::Op;
use crate::{Error, Storable};

/// An item of a `#[state(by_id)]` list.
///
/// ```
/// # use throughline::prelude::*;
/// # use serde::{Deserialize, Serialize};
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Todo {
///     id: u32,
///     done: bool,
/// }
///
/// impl Keyed for Todo {
///     type Id = u32;
///     fn id(&self) -> &u32 {
///         &self.id
///     }
/// }
///
/// #[derive(State, Clone, Serialize, Deserialize)]
/// struct Board {
///     #[state(by_id)]
///     todos: Vec<Todo>,
/// }
///
/// let mut board = Board { todos: vec![Todo { id: 1, done: false }, Todo { id: 2, done: false }] };
/// board.apply(Board::update().remove_todos(1u32).upsert_todos(Todo { id: 2, done: true }))?;
/// assert!(matches!(board.todos[..], [Todo { id: 2, done: true }]));
/// # Ok::<(), throughline::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "the items of a `by_id` list need an id",
    note = "write `impl Keyed for {Self}`"
)]
pub trait Keyed: Storable {
    /// The type of the id.
    type Id: Storable + Eq + Hash;

    /// This item's id.
    fn id(&self) -> &Self::Id;
}

/// `#[state(by_id)]`.
pub struct ById;

/// One edit of a `#[state(by_id)]` list.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ListEdit<T, Id> {
    /// Replaces the item that has the same id, or else appends.
    Upsert(T),
    /// Removes the item that has this id, if there is one.
    Remove(Id),
}

impl<T: Keyed> ListEdit<T, T::Id> {
    fn id(&self) -> &T::Id {
        match self {
            Self::Upsert(item) => item.id(),
            Self::Remove(id) => id,
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Keyed> Reducer<Vec<T>> for ById {
    type Item = ListEdit<T, T::Id>;
    const OP: Op = Op::ById;

    fn apply(list: &mut Vec<T>, edits: Items<Self::Item>) -> Result<Effect, Error> {
        let positions = locate(list, &edits);
        edit_list(list, edits.into_iter().zip(positions.iter().copied()));
        Ok(Effect::Positions(positions))
    }

    fn undo(list: &Vec<T>, edits: &[Self::Item]) -> impl FnOnce(&mut Vec<T>) + 'static {
        let mut touched = BTreeMap::new();
        for (edit, position) in edits.iter().zip(locate(list, edits)) {
            if let Some(position) = position.filter(|&position| position < list.len()) {
                touched.insert(position, (list[position].clone(), matches!(edit, ListEdit::Remove(_))));
            }
        }
        let kept = list.len() - touched.values().filter(|(_, removed)| *removed).count();
        move |list| {
            list.truncate(kept);
            for (position, (item, removed)) in touched {
                if removed { list.insert(position, item) } else { list[position] = item }
            }
        }
    }

    fn split(list: Vec<T>) -> Result<Items<Self::Item>, Vec<T>> {
        Ok(list.into_iter().map(ListEdit::Upsert).collect())
    }
}

/// Where each edit lands, counting items that earlier edits append and not yet closing the gaps that they leave.
fn locate<T: Keyed>(list: &[T], edits: &[ListEdit<T, T::Id>]) -> Vec<Option<usize>> {
    let mut known: HashMap<&T::Id, Option<usize>> = HashMap::new();
    // A few edits search from the end, where recent items are. Many would make that quadratic.
    let indexed = edits.len() > 16;
    if indexed {
        known.extend(list.iter().enumerate().map(|(position, item)| (item.id(), Some(position))));
    }
    let search = |id| if indexed { None } else { list.iter().rposition(|item| item.id() == id) };
    let mut appended = list.len()..;
    let mut positions = Vec::with_capacity(edits.len());
    for edit in edits {
        let place = known.entry(edit.id()).or_insert_with(|| search(edit.id()));
        positions.push(*place);
        *place = match edit {
            ListEdit::Upsert(_) => place.or_else(|| appended.next()),
            ListEdit::Remove(_) => None,
        };
    }
    positions
}

/// Applies located edits. The log's reader shares it, with JSON for items.
pub(crate) fn edit_list<T, Id>(list: &mut Vec<T>, edits: impl Iterator<Item = (ListEdit<T, Id>, Option<usize>)>) {
    let mut removed = HashSet::new();
    for (edit, position) in edits {
        match (edit, position.filter(|&position| position < list.len())) {
            (ListEdit::Upsert(item), Some(position)) => list[position] = item,
            (ListEdit::Upsert(item), None) => list.push(item),
            (ListEdit::Remove(_), position) => removed.extend(position),
        }
    }
    if let Some(&first) = removed.iter().min() {
        let tail = list.split_off(first);
        list.extend((first..).zip(tail).filter(|(position, _)| !removed.contains(position)).map(|(_, item)| item));
    }
}
