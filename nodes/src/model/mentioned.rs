//! Leaving out the fields that a template cannot read, so that a prompt costs what it uses of a large state.

use serde::ser::{Serialize, SerializeStruct, Serializer};

/// Serialises as `value` does, but for a struct's own fields whose names are nowhere in `template`.
pub(super) struct Mentioned<'a, T> {
    pub(super) value: T,
    pub(super) template: &'a str,
}

impl<T: Serialize> Serialize for Mentioned<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(Sieve { inner: serializer, template: self.template })
    }
}

struct Sieve<'a, S> {
    inner: S,
    template: &'a str,
}

macro_rules! pass_on {
    ($($method:ident$(<$generic:ident>)?($($name:ident: $ty:ty),*) -> $output:ident;)*) => {$(
        fn $method$(<$generic: Serialize + ?Sized>)?(self, $($name: $ty),*) -> Result<S::$output, S::Error> {
            self.inner.$method($($name),*)
        }
    )*};
    ($($method:ident($ty:ty))*) => { pass_on! { $($method(value: $ty) -> Ok;)* } };
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Sieve<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeSeq = S::SerializeSeq;
    type SerializeTuple = S::SerializeTuple;
    type SerializeTupleStruct = S::SerializeTupleStruct;
    type SerializeTupleVariant = S::SerializeTupleVariant;
    type SerializeMap = S::SerializeMap;
    type SerializeStruct = Sieve<'a, S::SerializeStruct>;
    type SerializeStructVariant = S::SerializeStructVariant;

    pass_on! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_f32(f32) serialize_f64(f64) serialize_bool(bool) serialize_char(char) serialize_str(&str)
        serialize_bytes(&[u8]) serialize_unit_struct(Name)
    }

    pass_on! {
        serialize_none() -> Ok;
        serialize_some<T>(value: &T) -> Ok;
        serialize_unit() -> Ok;
        serialize_unit_variant(name: Name, index: u32, variant: Name) -> Ok;
        serialize_newtype_struct<T>(name: Name, value: &T) -> Ok;
        serialize_newtype_variant<T>(name: Name, index: u32, variant: Name, value: &T) -> Ok;
        serialize_seq(length: Option<usize>) -> SerializeSeq;
        serialize_tuple(length: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, length: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeTupleVariant;
        serialize_map(length: Option<usize>) -> SerializeMap;
        serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeStructVariant;
    }

    fn serialize_struct(self, name: Name, length: usize) -> Result<Self::SerializeStruct, S::Error> {
        Ok(Sieve { inner: self.inner.serialize_struct(name, length)?, template: self.template })
    }
}

impl<S: SerializeStruct> SerializeStruct for Sieve<'_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<(), S::Error> {
        // serde_json passes raw JSON as a field whose name starts with `$`.
        if self.template.contains(name) || name.starts_with('$') {
            self.inner.serialize_field(name, value)
        } else {
            self.inner.skip_field(name)
        }
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.inner.end()
    }
}
