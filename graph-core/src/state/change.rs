//! One field of an update.

use smallvec::SmallVec;

use super::reducer::NoItem;

/// Most updates give a reducer one item, which then needs no allocation.
pub(crate) type Items<I> = SmallVec<I, 1>;

/// What an update does to one field: it may replace the value, and then it may pass items to the field's reducer.
#[derive(Clone, Debug)]
pub struct Change<T, Item = NoItem> {
    pub(crate) value: Option<T>,
    pub(crate) items: Items<Item>,
}

impl<T, Item> Change<T, Item> {
    /// The value that replaces the field, if there is one.
    pub fn value(&self) -> Option<&T> {
        self.value.as_ref()
    }

    /// What goes to the reducer, in order: items to append, amounts to add, and so on.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// Whether the field is left alone.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.value.is_none() && self.items.is_empty()
    }

    /// Replaces the field, and with it whatever this change did before.
    #[inline]
    pub fn set(&mut self, value: T) {
        self.value = Some(value);
        self.items.clear();
    }

    /// Passes one more item to the reducer.
    #[inline]
    pub fn push(&mut self, item: Item) {
        self.items.push(item);
    }

    /// Passes more items to the reducer.
    pub fn extend(&mut self, items: impl IntoIterator<Item = Item>) {
        self.items.extend(items);
    }
}

impl<T, Item> Default for Change<T, Item> {
    #[inline]
    fn default() -> Self {
        Self { value: None, items: Items::new() }
    }
}
