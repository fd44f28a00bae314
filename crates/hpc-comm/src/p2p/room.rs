//! The memory that a receive fills.

use bytemuck::Pod;

use super::label::ElementType;

/// Why a receive has no room for a message.
pub(crate) enum NoRoom {
    /// The caller's slice has only this many elements.
    TooShort(usize),
    OutOfMemory,
}

/// A vector or a slice, whatever its elements.
pub(crate) trait Room {
    fn element_type(&self) -> ElementType;

    /// The bytes of the first `len` elements. A vector gets that length.
    fn for_elements(&mut self, len: usize) -> Result<&mut [u8], NoRoom>;
}

impl<T: Pod> Room for Vec<T> {
    #[inline]
    fn element_type(&self) -> ElementType {
        ElementType::of::<T>()
    }

    #[inline]
    fn for_elements(&mut self, len: usize) -> Result<&mut [u8], NoRoom> {
        match len <= self.capacity() {
            true => self.resize(len, T::zeroed()),
            false => *self = bytemuck::try_zeroed_vec(len).map_err(|()| NoRoom::OutOfMemory)?,
        }
        Ok(bytes_of_mut(self))
    }
}

impl<T: Pod> Room for &mut [T] {
    #[inline]
    fn element_type(&self) -> ElementType {
        ElementType::of::<T>()
    }

    #[inline]
    fn for_elements(&mut self, len: usize) -> Result<&mut [u8], NoRoom> {
        let room = self.len();
        self.get_mut(..len).map(bytes_of_mut).ok_or(NoRoom::TooShort(room))
    }
}

#[inline]
pub(super) fn bytes_of<T: Pod>(data: &[T]) -> &[u8] {
    if size_of::<T>() == 0 { &[] } else { bytemuck::cast_slice(data) }
}

#[inline]
pub(super) fn bytes_of_mut<T: Pod>(data: &mut [T]) -> &mut [u8] {
    if size_of::<T>() == 0 { &mut [] } else { bytemuck::cast_slice_mut(data) }
}
