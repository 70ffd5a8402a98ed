//! Typed names for messages.

use std::borrow::Cow;
use std::marker::PhantomData;

use crate::Storable;

/// A [`Signal`] or a [`Topic`]: something on which a node can [`receive`](crate::Ctx::receive).
pub trait Channel: Sync {
    /// What it carries.
    type Message: Storable;

    /// Its name, and whether it is a topic.
    #[doc(hidden)]
    fn address(&self) -> (&str, bool);
}

macro_rules! channel {
    ($(#[$doc:meta])* $name:ident, topic: $topic:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name<T>(Cow<'static, str>, PhantomData<fn(T) -> T>);

        impl<T> $name<T> {
            /// For a constant that the sender and the receiver share.
            pub const fn new(name: &'static str) -> Self {
                Self(Cow::Borrowed(name), PhantomData)
            }

            /// For a name that is made at run time. A name has 1 to 512 bytes and no NUL.
            pub fn named(name: impl Into<String>) -> Self {
                Self(Cow::Owned(name.into()), PhantomData)
            }

            /// The name.
            pub fn name(&self) -> &str {
                &self.0
            }
        }

        impl<T: Storable> Channel for $name<T> {
            type Message = T;

            fn address(&self) -> (&str, bool) {
                (&self.0, $topic)
            }
        }
    };
}

channel! {
    /// Messages of type `T` for one thread, which keeps each until it waits for it.
    Signal, topic: false
}

channel! {
    /// Messages of type `T` for every thread that is waiting when one is published, and every graph that subscribes.
    Topic, topic: true
}
