//! Space that is set aside now and filled later.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;

use super::SendBuffer;
use super::item::Item;
use super::send_buffer::no_memory;
use crate::error::{Error, Result};

static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(0);

/// The place of a value (`Reserved<T>`) or a slice (`Reserved<[T]>`) in one message.
///
/// ```
/// fn pack(buffer: &mut hpc_bufsys::SendBuffer<'_>, masses: &[f64]) -> Result<(), hpc_bufsys::Error> {
///     let count = buffer.reserve::<u32>();
///     let heavy = masses.iter().filter(|&&mass| mass > 1.0).map(|mass| _ = buffer.put(mass));
///     let packed = heavy.count() as u32;
///     buffer.fill(&count, &packed)
/// }
/// ```
#[derive(Debug)]
#[must_use = "the space stays zero unless it is filled"]
pub struct Reserved<T: ?Sized> {
    message: u64,
    /// Or why there are none.
    bytes: Result<Range<usize>, Box<Error>>,
    item: PhantomData<fn(&T)>,
}

impl SendBuffer<'_> {
    /// Packs a zero, to be replaced with [`SendBuffer::fill`] at any time before it is sent.
    pub fn reserve<T: Pod>(&mut self) -> Reserved<T> {
        self.put(&T::zeroed()).reservation(size_of::<T>())
    }

    /// Packs a slice of `len` zeros, to be written through [`SendBuffer::reserved_mut`].
    ///
    /// If there is no memory for it, nothing is packed. That call then returns [`Error::NoMemory`],
    /// or else the next send does.
    pub fn reserve_slice<T: Pod>(&mut self, len: usize) -> Reserved<[T]> {
        let item = Item::slice::<T>();
        let Some((place, end)) = self.start_slice::<T>(self.draft.len, len) else {
            let nothing = self.refuse(item, len).reservation(0);
            return Reserved { bytes: Err(Box::new(no_memory(item, len))), ..nothing };
        };
        bytemuck::fill_zeroes(place);
        self.commit(end, item).reservation(len * size_of::<T>())
    }

    /// Writes `value` into its place.
    pub fn fill<T: Pod>(&mut self, place: &Reserved<T>, value: &T) -> Result<()> {
        self.reserved_bytes(place).map(|bytes| bytes.copy_from_slice(bytemuck::bytes_of(value)))
    }

    /// The elements of a reserved slice, in the message itself.
    pub fn reserved_mut<T: Pod>(&mut self, place: &Reserved<[T]>) -> Result<&mut [T]> {
        self.reserved_bytes(place).map(bytemuck::cast_slice_mut)
    }

    /// Names the last `len` bytes.
    fn reservation<T: ?Sized>(&mut self, len: usize) -> Reserved<T> {
        let identity = || NEXT_IDENTITY.fetch_add(1, Ordering::Relaxed);
        let message = *self.remarks.identity.get_or_insert_with(identity);
        Reserved { message, bytes: Ok(self.draft.len - len..self.draft.len), item: PhantomData }
    }

    fn reserved_bytes<T: ?Sized>(&mut self, place: &Reserved<T>) -> Result<&mut [u8]> {
        match &place.bytes {
            _ if self.remarks.identity != Some(place.message) => Err(Error::ForeignReservation),
            Ok(bytes) => Ok(&mut self.draft.bytes()[bytes.clone()]),
            Err(refusal) => {
                self.remarks.refusal.take_if(|untold| untold == refusal);
                Err((**refusal).clone())
            }
        }
    }
}
