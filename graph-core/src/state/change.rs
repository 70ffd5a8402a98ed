//! One field of an update.

use smallvec::SmallVec;

use super::reducer::Reducer;

/// Most updates give a reducer one item, which then needs no allocation.
pub(crate) type Items<I> = SmallVec<[I; 1]>;

/// What an update does to one field: it may replace the value, and then it may pass items to the field's reducer.
pub struct Change<T, R: Reducer<T>> {
    pub(crate) value: Option<T>,
    pub(crate) items: Items<R::Item>,
}

impl<T, R: Reducer<T>> Change<T, R> {
    /// The value that replaces the field, if there is one.
    pub fn value(&self) -> Option<&T> {
        self.value.as_ref()
    }

    /// What goes to the reducer, in order: items to append, amounts to add, and so on.
    pub fn items(&self) -> &[R::Item] {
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
    pub fn push(&mut self, item: R::Item) {
        self.items.push(item);
    }

    /// Passes more items to the reducer.
    pub fn extend(&mut self, items: impl IntoIterator<Item = R::Item>) {
        self.items.extend(items);
    }
}

impl<T, R: Reducer<T>> Default for Change<T, R> {
    #[inline]
    fn default() -> Self {
        Self { value: None, items: Items::new() }
    }
}

impl<T: Clone, R: Reducer<T>> Clone for Change<T, R> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), items: self.items.clone() }
    }
}
