//! From CBOR to serde's data model. The bytes may be anything.

use minicbor::data::{IanaTag, Type};
use minicbor::{Decoder, decode};
use serde::de::value::{BorrowedStrDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::common::{Error, Result, SOME};
use super::nesting::{Nesting, UNTYPED_LEVEL};

/// The value that [`write`](super::write()) has made all of `bytes` from.
pub fn from_bytes<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<T> {
    let mut reader = Reader::new(bytes, true);
    match reader.read_all() {
        // A type may write more `Some`s than it reads, as when a `deserialize_with` tells a null
        // field from a missing one. It relies on JSON, which has none.
        Err(_) if reader.has_met_some => Reader::new(bytes, false).read_all(),
        outcome => outcome,
    }
}

impl From<decode::Error> for Error {
    #[cold]
    fn from(cause: decode::Error) -> Self {
        Self::new(cause)
    }
}

struct Reader<'de> {
    cbor: Decoder<'de>,
    nesting: Nesting,
    keeps_somes: bool,
    has_met_some: bool,
}

impl<'de> Reader<'de> {
    #[inline]
    fn new(bytes: &'de [u8], keeps_somes: bool) -> Self {
        let (cbor, nesting) = (Decoder::new(bytes), Nesting::new());
        Self { cbor, nesting, keeps_somes, has_met_some: false }
    }

    fn read_all<T: Deserialize<'de>>(&mut self) -> Result<T> {
        let value = T::deserialize(self.item())?;
        self.nesting.finish()?;
        match self.bytes_left() {
            0 => Ok(value),
            left => Err(Error::new(format_args!("{left} bytes are left over"))),
        }
    }

    #[inline]
    fn item(&mut self) -> Item<'_, 'de> {
        Item { reader: self, is_key: false }
    }

    #[inline]
    fn bytes_left(&self) -> usize {
        self.cbor.input().len() - self.cbor.position()
    }

    #[inline]
    fn skip_byte(&mut self) {
        self.cbor.set_position(self.cbor.position() + 1);
    }

    /// Takes a [`SOME`] if one comes next. If they are not kept, it skips them all instead.
    fn take_some(&mut self) -> bool {
        while self.cbor.probe().tag().is_ok_and(|tag| tag == SOME) && self.cbor.tag().is_ok() {
            self.has_met_some = true;
            if self.keeps_somes {
                return true;
            }
        }
        false
    }

    /// Reads a value that is further in, and takes the place of its wrapper.
    #[inline]
    fn inner<T>(
        &mut self,
        levels: u32,
        read: impl FnOnce(Item<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        self.nesting.enter(levels)?;
        let outcome = read(self.item());
        self.nesting.leave(levels);
        outcome
    }

    /// Reads an array or a map, all of which `visit` must take.
    #[inline]
    fn collection<T>(
        &mut self,
        left: Option<u64>,
        levels: u32,
        visit: impl FnOnce(&mut Collection<'_, 'de>) -> Result<T>,
    ) -> Result<T> {
        self.nesting.enter(levels)?;
        // Each item takes a byte at least, so no length can ask for more work or memory than that.
        if left > Some(self.bytes_left() as u64) {
            return Err(Error::new("a collection is longer than the bytes that hold it"));
        }
        let mut collection = Collection { reader: self, left };
        let value = visit(&mut collection)?;
        if collection.has_next()? {
            return Err(Error::new("a collection has more items than its type"));
        }
        self.nesting.leave(levels);
        Ok(value)
    }
}

/// The place of one value.
struct Item<'r, 'de> {
    reader: &'r mut Reader<'de>,
    is_key: bool,
}

impl<'de> Item<'_, 'de> {
    /// Shows `visitor` whatever comes next. Its frame is large, so typed recursion stays out of it.
    #[inline(never)]
    fn any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let Self { reader, is_key } = self;
        let cbor = &mut reader.cbor;
        match cbor.datatype()? {
            Type::Bool => visitor.visit_bool(cbor.bool()?),
            Type::Null => cbor.null().map(|()| visitor.visit_unit())?,
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => match cbor.u64()? {
                // Serde would take an unsigned key for the index of a field or of a variant.
                key if is_key && i64::try_from(key).is_ok() => visitor.visit_i64(key as i64),
                number => visitor.visit_u64(number),
            },
            Type::I8 | Type::I16 | Type::I32 | Type::I64 => visitor.visit_i64(cbor.i64()?),
            Type::Int => visitor.visit_i128(cbor.i128()?),
            Type::F32 => visitor.visit_f32(cbor.f32()?),
            Type::F64 => visitor.visit_f64(cbor.f64()?),
            Type::String => visitor.visit_borrowed_str(cbor.str()?),
            // As in JSON. Shown as bytes, they could pass for the string of an untagged enum.
            Type::Bytes => {
                SeqDeserializer::new(cbor.bytes()?.iter().copied()).deserialize_any(visitor)
            }
            Type::Array | Type::ArrayIndef => {
                let len = cbor.array()?;
                reader.collection(len, UNTYPED_LEVEL, |items| visitor.visit_seq(items))
            }
            Type::Map | Type::MapIndef => {
                let len = cbor.map()?;
                reader.collection(len, UNTYPED_LEVEL, |entries| visitor.visit_map(entries))
            }
            Type::Tag => match cbor.probe().tag()? {
                // As in JSON: serde may hand what it keeps for later to a type that reads no option.
                SOME => {
                    while reader.take_some() {}
                    reader.item().any(visitor)
                }
                tag if tag == IanaTag::PosBignum => visitor.visit_u128(reader.cbor.u128()?),
                _ => visitor.visit_i128(reader.cbor.i128()?),
            },
            other => Err(Error::new(format_args!("no serde value holds CBOR's {other}"))),
        }
    }
}

/// The quick way for a value of the kind that its type asks for. Others are left to the visitor.
macro_rules! expecting {
    ($($($method:ident)* => $decode:ident, $visit:ident;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let start = self.reader.cbor.position();
            if let Ok(value) = self.reader.cbor.$decode() {
                return visitor.$visit(value);
            }
            self.reader.cbor.set_position(start);
            self.any(visitor)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Item<'_, 'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.any(visitor)
    }

    forward_to_deserialize_any!(bool i8 i16 i32 i64 i128 char unit unit_struct ignored_any);

    expecting! {
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 => u64, visit_u64;
        deserialize_u128 => u128, visit_u128;
        deserialize_f32 => f32, visit_f32;
        deserialize_f64 => f64, visit_f64;
        deserialize_str deserialize_string deserialize_identifier => str, visit_borrowed_str;
        deserialize_bytes deserialize_byte_buf => bytes, visit_borrowed_bytes;
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let reader = self.reader;
        let is_marked = reader.cbor.datatype()? == Type::Tag && reader.take_some();
        if !is_marked && reader.cbor.datatype()? == Type::Null {
            reader.skip_byte();
            return visitor.visit_none();
        }
        reader.inner(1, |inner| visitor.visit_some(inner))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.reader.inner(1, |inner| visitor.visit_newtype_struct(inner))
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if !matches!(self.reader.cbor.datatype()?, Type::Array | Type::ArrayIndef) {
            return self.any(visitor);
        }
        let len = self.reader.cbor.array()?;
        self.reader.collection(len, 1, |items| visitor.visit_seq(items))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V>(self, _: &str, _: usize, visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        self.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.reader.cbor.datatype()? != Type::MapIndef {
            return self.any(visitor);
        }
        let len = self.reader.cbor.map()?;
        self.reader.collection(len, 1, |entries| visitor.visit_map(entries))
    }

    #[inline]
    fn deserialize_struct<V>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        let cbor = &mut self.reader.cbor;
        match cbor.datatype()? {
            Type::String => visitor.visit_enum(BorrowedStrDeserializer::new(cbor.str()?)),
            Type::Map | Type::MapIndef => {
                let len = cbor.map()?;
                self.reader.collection(len, 1, |entry| visitor.visit_enum(Variant::new(entry)))
            }
            _ => self.any(visitor),
        }
    }
}

/// Takes the one entry of a map for a variant and its contents.
type Variant<A> = de::value::MapAccessDeserializer<A>;

/// The rest of an array or a map.
struct Collection<'r, 'de> {
    reader: &'r mut Reader<'de>,
    /// `None` until its end is met, if its head has no length.
    left: Option<u64>,
}

impl<'de> Collection<'_, 'de> {
    #[inline]
    fn has_next(&mut self) -> Result<bool> {
        if self.left.is_none() && self.reader.cbor.datatype()? == Type::Break {
            self.reader.skip_byte();
            self.left = Some(0);
        }
        Ok(self.left != Some(0))
    }

    #[inline]
    fn next<S: DeserializeSeed<'de>>(&mut self, seed: S, is_key: bool) -> Result<Option<S::Value>> {
        if !self.has_next()? {
            return Ok(None);
        }
        self.left = self.left.map(|left| left - 1);
        seed.deserialize(Item { reader: self.reader, is_key }).map(Some)
    }
}

impl<'de> de::SeqAccess<'de> for Collection<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next(seed, false)
    }

    fn size_hint(&self) -> Option<usize> {
        self.left.map(|left| left as usize)
    }
}

impl<'de> de::MapAccess<'de> for Collection<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next(seed, true)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.reader.item())
    }
}
