//! Values as bytes: a hash of the type, and then MessagePack.
//!
//! That format describes itself, so it serves every attribute of serde. But it converts between
//! numbers, which the hash prevents; and it writes `Some(None)` and `Some(())` as it does `None`, so
//! those are looked for, and refused.

use std::any::type_name;
use std::fmt::Display;

use crc::{CRC_32_ISCSI, Crc};
use rmp_serde::encode::Error as Refusal;
use serde::de::DeserializeOwned;
use serde::ser::{self, Serialize, Serializer};

use crate::error::{Error, Result};

/// The encoding of `None` and of `()`.
const NIL: u8 = 0xc0;

/// Appends a value to `bytes`.
pub(super) fn encode<T: Serialize + ?Sized>(
    call: &'static str,
    value: &T,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    bytes.extend(type_hash(type_name::<T>()));
    let start = bytes.len();
    // The writing comes first, since a value may drain an iterator as it is serialised.
    let written = rmp_serde::encode::write_named(bytes, value);
    let check = |()| if bytes[start..].contains(&NIL) { NestedNil::walk(value) } else { Ok(()) };
    written.and_then(check).map_err(|why| {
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
    let wanted = type_name::<T>();
    let refuse = |why: &dyn Display| {
        let problem =
            format!("the value from rank {from} is no `{wanted}` ({why}); use one type for both");
        Error::InvalidArgument { call, problem }
    };
    let value = bytes.strip_prefix(&type_hash(wanted));
    let value = value.ok_or_else(|| refuse(&"it was sent as another type"))?;
    rmp_serde::from_slice(value).map_err(|why| refuse(&why))
}

/// What comes from no rank, if `T` has such a value.
pub(super) fn nothing<T: DeserializeOwned>() -> Option<T> {
    rmp_serde::from_slice(&[NIL]).ok()
}

/// Hashes the names in a type, so that what is borrowed agrees with what is owned. It leaves out
/// pointers, which are not encoded, and sequences and options, which the format checks itself.
fn type_hash(name: &str) -> [u8; 4] {
    static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);
    let mut hash = CRC.digest();
    for path in name.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':') {
        let word = match path.rsplit(':').next().unwrap_or_default() {
            "" | "_" | "mut" | "Box" | "Rc" | "Arc" | "Cow" | "Vec" | "Option" => continue,
            length if length.starts_with(|c: char| c.is_ascii_digit()) => continue,
            "str" => "String",
            "Path" => "PathBuf",
            word => word,
        };
        hash.update(word.as_bytes());
        hash.update(b" ");
    }
    hash.finalize().to_le_bytes()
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
