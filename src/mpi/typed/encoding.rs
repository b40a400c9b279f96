//! Values as bytes, in MessagePack.
//!
//! That format describes itself, so it serves every attribute of serde, and a value of the wrong
//! shape is an error and not a misreading. It has one gap: `Some(None)` and `Some(())` are written
//! as `None` is. So those are looked for, and refused.

use std::any::type_name;

use rmp_serde::encode::Error as Refusal;
use serde::de::DeserializeOwned;
use serde::ser::{self, Serialize, Serializer};

use crate::error::{Error, Result};

/// The encoding of `None` and of `()`.
pub(super) const NIL: &[u8] = &[0xc0];

/// Appends a value to `bytes`.
pub(super) fn encode<T: Serialize + ?Sized>(
    call: &'static str,
    value: &T,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let checked = value.serialize(NestedNil { is_in_some: false });
    checked.and_then(|()| rmp_serde::encode::write_named(bytes, value)).map_err(|why| {
        let problem = format!("this `{}` cannot be sent: {why}", type_name::<T>());
        Error::InvalidArgument { call, problem }
    })
}

/// The value that rank `from` has encoded.
pub(super) fn decode<T: DeserializeOwned>(
    call: &'static str,
    bytes: &[u8],
    from: usize,
) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|why| {
        let wanted = type_name::<T>();
        let problem =
            format!("the value from rank {from} is no `{wanted}` ({why}); use one type for both");
        Error::InvalidArgument { call, problem }
    })
}

/// Walks a value, and fails at a nil that is directly inside a `Some`.
#[derive(Clone, Copy)]
struct NestedNil {
    is_in_some: bool,
}

type Walked<T = ()> = Result<T, Refusal>;
type Name = &'static str;

impl NestedNil {
    fn walk<T: Serialize + ?Sized>(part: &T) -> Walked {
        part.serialize(Self { is_in_some: false })
    }
}

macro_rules! accept {
    ($($method:ident($($type:ty),*)),*) => {$(
        fn $method(self, $(_: $type),*) -> Walked {
            Ok(())
        }
    )*};
}

macro_rules! enter {
    ($($method:ident($($type:ty),*) -> $parts:ident),*) => {$(
        type $parts = Self;

        fn $method(self, $(_: $type),*) -> Walked<Self> {
            Ok(self)
        }
    )*};
}

impl Serializer for NestedNil {
    type Ok = ();
    type Error = Refusal;

    accept! {
        serialize_bool(bool), serialize_char(char), serialize_f32(f32), serialize_f64(f64),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_unit_struct(Name), serialize_unit_variant(Name, u32, Name)
    }

    enter! {
        serialize_seq(Option<usize>) -> SerializeSeq,
        serialize_tuple(usize) -> SerializeTuple,
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct,
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant,
        serialize_map(Option<usize>) -> SerializeMap,
        serialize_struct(Name, usize) -> SerializeStruct,
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant
    }

    fn serialize_unit(self) -> Walked {
        let why = "a `Some` of `None` or of `()` would arrive as `None`; use an enum of your own";
        if self.is_in_some { Err(ser::Error::custom(why)) } else { Ok(()) }
    }

    fn serialize_none(self) -> Walked {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Walked {
        value.serialize(Self { is_in_some: true })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Walked {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> Walked {
        Self::walk(value)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! walk_parts {
    ($($parts:ident: $($method:ident($($key:ty)?))+),*) => {$(
        impl ser::$parts for NestedNil {
            type Ok = ();
            type Error = Refusal;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $key,)? part: &T) -> Walked {
                Self::walk(part)
            })+

            fn end(self) -> Walked {
                Ok(())
            }
        }
    )*};
}

walk_parts! {
    SerializeSeq: serialize_element(),
    SerializeTuple: serialize_element(),
    SerializeTupleStruct: serialize_field(),
    SerializeTupleVariant: serialize_field(),
    SerializeMap: serialize_key() serialize_value(),
    SerializeStruct: serialize_field(Name),
    SerializeStructVariant: serialize_field(Name)
}
