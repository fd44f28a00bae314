//! From serde's data model to CBOR.

use std::any::type_name;

use minicbor::Encoder;
use minicbor::encode::{self, Write};
use serde::ser::{self, Serialize};

use super::common::{Error, Result, SOME};
use super::nesting::Nesting;
use crate::base::buffer::has_memory_for;

/// Where the bytes of a value go.
pub trait Sink {
    /// Appends `bytes`, unless there is no memory for them.
    fn put(&mut self, bytes: &[u8]) -> Option<()>;
}

impl Sink for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Option<()> {
        if bytes.len() > self.capacity() - self.len() {
            self.try_reserve(bytes.len().max(64)).ok()?;
        }
        self.extend_from_slice(bytes);
        Some(())
    }
}

/// Appends `value` to `sink`, for [`from_bytes`](super::from_bytes). An error leaves a part of it.
pub fn write<T: Serialize + ?Sized>(value: &T, sink: &mut impl Sink) -> Result<()> {
    let mut writer = Writer { cbor: Encoder::new(Output(sink)), nesting: Nesting::new() };
    value.serialize(writer.item())?;
    writer.nesting.finish()
}

struct Output<'s, S>(&'s mut S);

struct NoMemory;

impl<S: Sink> Write for Output<'_, S> {
    type Error = NoMemory;

    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> Result<(), NoMemory> {
        self.0.put(bytes).ok_or(NoMemory)
    }
}

fn no_memory() -> Error {
    Error::new("there is no memory for it")
}

impl From<encode::Error<NoMemory>> for Error {
    #[cold]
    fn from(_: encode::Error<NoMemory>) -> Self {
        no_memory()
    }
}

struct Writer<W> {
    cbor: Encoder<W>,
    nesting: Nesting,
}

impl<W: Write<Error = NoMemory>> Writer<W> {
    #[inline]
    fn item(&mut self) -> Item<'_, W> {
        Item { writer: self, somes: 0, is_in_byte_string: false }
    }
}

/// The place of one value.
struct Item<'w, W> {
    writer: &'w mut Writer<W>,
    /// How many `Some`s are around it. They are written only if it turns out to be null.
    somes: u32,
    is_in_byte_string: bool,
}

impl<'w, W: Write<Error = NoMemory>> Item<'w, W> {
    /// Writes a value that is one level further in, and takes the place of its wrapper.
    #[inline]
    fn inner<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        let Self { writer, somes, .. } = self;
        writer.nesting.enter(1)?;
        value.serialize(Item { somes, ..writer.item() })?;
        writer.nesting.leave(1);
        Ok(())
    }

    /// The place of a variant's contents.
    #[inline]
    fn variant(self, name: &str) -> Result<Item<'w, W>> {
        self.writer.cbor.map(1)?.str(name)?;
        Ok(self.writer.item())
    }

    #[inline]
    fn collection(self, left: Option<usize>) -> Result<Collection<'w, W>> {
        self.writer.nesting.enter(1)?;
        Ok(Collection { writer: self.writer, left, levels: 1 })
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty) by $encode:ident;)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<()> {
            Ok(self.writer.cbor.$encode(value)?.ok()?)
        }
    )*};
}

impl<'w, W: Write<Error = NoMemory>> ser::Serializer for Item<'w, W> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Collection<'w, W>;
    type SerializeTuple = Collection<'w, W>;
    type SerializeTupleStruct = Collection<'w, W>;
    type SerializeTupleVariant = Collection<'w, W>;
    type SerializeMap = Collection<'w, W>;
    type SerializeStruct = Collection<'w, W>;
    type SerializeStructVariant = Collection<'w, W>;

    scalars! {
        serialize_bool(bool) by bool;
        serialize_i8(i8) by i8;
        serialize_i16(i16) by i16;
        serialize_i32(i32) by i32;
        serialize_i64(i64) by i64;
        serialize_i128(i128) by i128;
        serialize_u16(u16) by u16;
        serialize_u32(u32) by u32;
        serialize_u64(u64) by u64;
        serialize_u128(u128) by u128;
        serialize_f32(f32) by f32;
        serialize_f64(f64) by f64;
        serialize_str(&str) by str;
        serialize_bytes(&[u8]) by bytes;
    }

    #[inline]
    fn serialize_u8(self, value: u8) -> Result<()> {
        match self.is_in_byte_string {
            true => self.writer.cbor.writer_mut().write_all(&[value]).map_err(|_| no_memory()),
            false => Ok(self.writer.cbor.u8(value)?.ok()?),
        }
    }

    fn serialize_char(self, value: char) -> Result<()> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_unit(self) -> Result<()> {
        (0..self.somes).try_for_each(|_| self.writer.cbor.tag(SOME)?.ok())?;
        Ok(self.writer.cbor.null()?.ok()?)
    }

    fn serialize_none(self) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_unit_struct(self, _: &str) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        Self { somes: self.somes + 1, ..self }.inner(value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<()> {
        self.inner(value)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Result<()> {
        self.serialize_str(name)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, name: &str, value: &T) -> Result<()>
    where
        T: Serialize + ?Sized,
    {
        self.variant(name)?.inner(value)
    }

    #[inline]
    fn serialize_seq(self, len: Option<usize>) -> Result<Collection<'w, W>> {
        match len {
            Some(len) if !has_memory_for(len, 1) => return Err(no_memory()),
            Some(len) => self.writer.cbor.array(len as u64)?,
            None => self.writer.cbor.begin_array()?,
        };
        self.collection(len)
    }

    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<()> {
        let mut items = items.into_iter();
        let (least, most) = items.size_hint();
        let len = most.filter(|&most| most == least);
        if !has_memory_for(least, 1) {
            return Err(no_memory());
        }
        // Serde writes a `&[u8]` as a sequence, but borrows it as bytes.
        let is_in_byte_string = len.is_some() && type_name::<I::Item>() == type_name::<&u8>();
        let mut all = if is_in_byte_string {
            self.writer.cbor.bytes_len(least as u64)?;
            self.collection(len)?
        } else {
            self.serialize_seq(len)?
        };
        items.try_for_each(|item| item.serialize(Item { is_in_byte_string, ..all.next() }))?;
        all.close()
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<Collection<'w, W>> {
        self.serialize_seq(Some(len))
    }

    fn serialize_tuple_struct(self, _: &str, len: usize) -> Result<Collection<'w, W>> {
        self.serialize_tuple(len)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        len: usize,
    ) -> Result<Collection<'w, W>> {
        self.variant(name)?.serialize_tuple(len)?.in_variant()
    }

    /// The length is left open, since hand-written code gets that of a struct wrong unnoticed.
    #[inline]
    fn serialize_map(self, len: Option<usize>) -> Result<Collection<'w, W>> {
        if !has_memory_for(len.unwrap_or(0), 2) {
            return Err(no_memory());
        }
        self.writer.cbor.begin_map()?;
        self.collection(None)
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Collection<'w, W>> {
        self.serialize_map(None)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Result<Collection<'w, W>> {
        self.variant(name)?.serialize_map(None)?.in_variant()
    }

    /// Serde claims the same when it hands on what it has kept for `flatten` or an untagged enum.
    fn is_human_readable(&self) -> bool {
        true
    }
}

/// An array or a map whose head has been written.
struct Collection<'w, W> {
    writer: &'w mut Writer<W>,
    /// How many more items the head promises, if it has a length. It wraps if there are too many.
    left: Option<usize>,
    levels: u32,
}

impl<W: Write<Error = NoMemory>> Collection<'_, W> {
    /// Counts the variant around it as a level too, as the reader does.
    fn in_variant(self) -> Result<Self> {
        self.writer.nesting.enter(1)?;
        Ok(Self { levels: 2, ..self })
    }

    #[inline]
    fn next(&mut self) -> Item<'_, W> {
        self.left = self.left.map(|left| left.wrapping_sub(1));
        self.writer.item()
    }

    #[inline]
    fn close(self) -> Result<()> {
        match self.left {
            None => self.writer.cbor.end()?.ok()?,
            Some(0) => {}
            Some(_) => return Err(Error::new("a sequence has another length than it declared")),
        }
        self.writer.nesting.leave(self.levels);
        Ok(())
    }
}

macro_rules! collections {
    ($($trait:ident { $($method:ident($($key:ident)?))* })*) => {$(
        impl<W: Write<Error = NoMemory>> ser::$trait for Collection<'_, W> {
            type Ok = ();
            type Error = Error;

            $(
                #[inline]
                fn $method<T>(&mut self, $($key: &'static str,)? value: &T) -> Result<()>
                where
                    T: Serialize + ?Sized,
                {
                    $(self.writer.cbor.str($key)?;)?
                    value.serialize(self.next())
                }
            )*

            #[inline]
            fn end(self) -> Result<()> {
                self.close()
            }
        }
    )*};
}

collections! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(key) }
    SerializeStructVariant { serialize_field(key) }
}
