//! A graph's state, and the typed updates that change it.

mod by_id;
mod change;
pub(crate) mod codec;
pub(crate) mod merge;
pub(crate) mod reducer;
mod stored;

pub(crate) use by_id::edit_list;
pub use by_id::{ById, Keyed, ListEdit};
pub use change::Change;
pub(crate) use change::Items;

use self::reducer::Reducer;
use crate::{Command, Error, Storable};

/// The data that flows through a graph. Derive it.
///
/// The derive makes an update type, `PostUpdate` for `Post`, with methods for each field:
///
/// | attribute | field type | methods for a field `x` |
/// |---|---|---|
/// | none | any | `x` replaces the value |
/// | `#[state(append)]` | `Vec<T>` | `push_x`, `extend_x` |
/// | `#[state(add)]` | a number, or any [`Summable`](crate::Summable) | `add_x` |
/// | `#[state(merge)]` | a map | `merge_x` |
/// | `#[state(by_id)]` | `Vec<T>` where `T` is [`Keyed`] | `upsert_x`, `remove_x` |
/// | `#[state(reduce = f)]` | any, with `f: fn(T, T) -> T` | `reduce_x` calls `f(current, new)` |
///
/// A field with a reducer also has `overwrite_x`. With `per_run`, a field goes back to its type's default when a
/// thread starts its next run. Stored names follow serde's `rename`, `rename_all` and `alias`.
///
/// ```
/// # use throughline::prelude::*;
/// # use serde::{Deserialize, Serialize};
/// #[derive(State, Clone, Default, Serialize, Deserialize)]
/// struct Post {
///     draft: String,
///     #[state(append)]
///     feedback: Vec<String>,
///     #[state(add, per_run)]
///     attempts: u32,
///     #[state(reduce = f64::max)]
///     best: f64,
/// }
///
/// let mut post = Post::default();
/// post.apply(Post::update().draft("Hello").push_feedback("too short").add_attempts(1).reduce_best(0.4))?;
/// assert_eq!((post.attempts, post.best), (1, 0.4));
/// # Ok::<(), throughline::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a graph state",
    note = "add `#[derive(State, Clone, Serialize, Deserialize)]` to it"
)]
pub trait State: Storable {
    /// The generated update type.
    type Update: Update<State = Self>;

    /// An update that changes nothing yet.
    #[inline]
    fn update() -> Self::Update {
        Self::Update::default()
    }

    /// Applies an update as a run would, which lets a test check a node by itself.
    ///
    /// On an error, such as a sum that overflows, the fields before the failing one have changed.
    fn apply(&mut self, mut update: Self::Update) -> Result<(), Error> {
        merge::apply(self, &mut update, None)
    }

    #[doc(hidden)]
    fn visit_fields<V: Visitor<Self>>(visitor: &mut V) -> Result<(), V::Error>;

    /// The default state, if the type has one.
    fn initial() -> Option<Self>;
}

/// A change to some fields of a [`State`]. The derive implements it.
pub trait Update:
    Default + Clone + std::fmt::Debug + Send + Sync + 'static + Into<Command<Self::State>> + Into<Input<Self::State>>
{
    /// The state that it changes.
    type State: State<Update = Self>;

    /// Reads an object of field names and values, each of which goes through its field's reducer unless it is
    /// written `{"__overwrite__": value}`.
    ///
    /// An unknown key or a value of the wrong type is an error that names it.
    fn from_json(object: &serde_json::Value) -> Result<Self, Error> {
        codec::from_plain::<Self::State>(object)
    }

    /// The operations on each changed field, such as `{"feedback": {"append": ["too short"]}}`.
    fn to_json(&self) -> serde_json::Value {
        codec::describe::<Self::State>(self)
    }
}

/// What a run starts from. Both an update and a whole state convert into it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input<S: State> {
    /// Goes through the reducers, onto the thread's state or, on a new thread, onto `S::default()`.
    Update(S::Update),
    /// The first state of a new thread. A thread that exists refuses it, since it would discard what is there.
    State(S),
}

impl<S: State> From<S> for Input<S> {
    fn from(state: S) -> Self {
        Self::State(state)
    }
}

/// How to reach one field in a state and in its update. The derive describes fields; the logic is in the visitors.
#[doc(hidden)]
pub struct Field<S: State, T, Item> {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub reset: Option<fn() -> T>,
    pub value: fn(&S) -> &T,
    pub value_mut: fn(&mut S) -> &mut T,
    pub change: fn(&S::Update) -> &Change<T, Item>,
    pub change_mut: fn(&mut S::Update) -> &mut Change<T, Item>,
}

#[doc(hidden)]
pub trait Visitor<S: State> {
    type Error;

    fn visit<T: Storable, R: Reducer<T>>(&mut self, field: Field<S, T, R::Item>) -> Result<(), Self::Error>;
}

/// `Initial::<S>::value()` resolves to the inherent function where `S: Default`, and to the trait's elsewhere.
#[doc(hidden)]
pub struct Initial<S>(std::marker::PhantomData<S>);

impl<S: Default> Initial<S> {
    pub fn value() -> Option<S> {
        Some(S::default())
    }
}

#[doc(hidden)]
pub trait NoDefault<S> {
    fn value() -> Option<S> {
        None
    }
}

impl<S> NoDefault<S> for Initial<S> {}
