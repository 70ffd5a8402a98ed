//! Finds what JSON would change without a word: serde_json writes NaN and `Some(None)` as null, and writes nesting
//! that it then refuses to read.

use serde::ser::{self, Error as _, Serialize};
use serde_json::Error;

use crate::limits::VALUE_DEPTH;

pub(super) fn audit<T: Serialize + ?Sized>(value: &T) -> Result<(), Error> {
    value.serialize(Audit { depth: 0, in_some: false })
}

#[derive(Clone, Copy)]
struct Audit {
    depth: u32,
    in_some: bool,
}

impl Audit {
    #[inline]
    fn nested(self) -> Result<Self, Error> {
        if self.depth == VALUE_DEPTH {
            return Err(Error::custom(format!("it is nested more than {VALUE_DEPTH} levels deep")));
        }
        Ok(Self { depth: self.depth + 1, in_some: false })
    }
}

macro_rules! accept {
    ($($method:ident($($ty:ty),*))*) => {$(
        #[inline]
        fn $method(self, $(_: $ty),*) -> Result<(), Error> {
            Ok(())
        }
    )*};
}

macro_rules! nest {
    ($($method:ident($($ty:ty),*) $($twice:ident)?;)*) => {$(
        #[inline]
        fn $method(self, $(_: $ty),*) -> Result<Self, Error> {
            self.nested()$(?.$twice())?
        }
    )*};
}

impl ser::Serializer for Audit {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    accept! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_unit_variant(&'static str, u32, &'static str)
    }

    nest! {
        serialize_seq(Option<usize>);
        serialize_tuple(usize);
        serialize_tuple_struct(&'static str, usize);
        serialize_map(Option<usize>);
        serialize_struct(&'static str, usize);
        serialize_tuple_variant(&'static str, u32, &'static str, usize) nested;
        serialize_struct_variant(&'static str, u32, &'static str, usize) nested;
    }

    fn serialize_f32(self, number: f32) -> Result<(), Error> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<(), Error> {
        if number.is_finite() { Ok(()) } else { Err(Error::custom(format!("JSON has no {number}"))) }
    }

    fn serialize_unit(self) -> Result<(), Error> {
        if self.in_some { Err(Error::custom("`Some` of a null would read back as `None`")) } else { Ok(()) }
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.serialize_unit()
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<(), Error> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(Self { in_some: true, ..self })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self.nested()?)
    }

    fn collect_str<T: std::fmt::Display + ?Sized>(self, _: &T) -> Result<(), Error> {
        Ok(())
    }
}

macro_rules! compound {
    ($($kind:ident: $($method:ident($($key:ty)?))+;)*) => {$(
        impl ser::$kind for Audit {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Result<(), Error> {
                value.serialize(*self)
            })+

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

compound! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key() serialize_value();
    SerializeStruct: serialize_field(&'static str);
    SerializeStructVariant: serialize_field(&'static str);
}
