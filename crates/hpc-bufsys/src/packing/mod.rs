//! Items in a message.
//!
//! A value is its bytes, unaligned. A slice is its length as a `u64`, zeros up to its alignment, and
//! its elements. A serde value is a slice of bytes, and an array is a slice of lengths and a slice
//! of elements. Only ranks of one job read this, so it is no stored format.

#[cfg(feature = "ndarray")]
mod array;
mod heading;
mod item;
mod message;
mod reserved;
mod send_buffer;
mod size;

pub(crate) use heading::Topic;
pub use message::Message;
pub use reserved::Reserved;
pub(crate) use send_buffer::Remarks;
pub use send_buffer::SendBuffer;
pub use size::Size;

/// The bytes of a slice's length.
const LENGTH: usize = size_of::<u64>();

/// Where the elements start, of a slice whose length is at `offset`.
#[inline]
const fn first_element<T>(offset: usize) -> usize {
    const {
        assert!(size_of::<T>() > 0, "the elements of a slice must take up space");
        assert!(align_of::<T>() <= 64, "a message is aligned to 64 bytes only");
    }
    (offset + LENGTH + align_of::<T>() - 1) & !(align_of::<T>() - 1)
}
