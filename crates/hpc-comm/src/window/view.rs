//! Locked bytes of a window, which no reference may span.
//!
//! MPI's one-sided calls take no locks, nor do small puts and counters. They may change the gaps between the elements of an
//! operation while it runs, so only those elements are ever borrowed as slices.

use std::marker::PhantomData;
use std::ops::Range;

use super::words::Words;

/// Bytes to read.
#[derive(Clone, Copy)]
pub struct View<'a>(*const [u8], PhantomData<&'a [u8]>);

/// Bytes to read and write.
pub struct ViewMut<'a>(*mut [u8], PhantomData<&'a mut [u8]>);

#[inline]
fn part_of(bytes: *mut [u8], range: Range<usize>) -> *mut [u8] {
    assert!(range.start <= range.end && range.end <= bytes.len(), "outside the locked bytes");
    std::ptr::slice_from_raw_parts_mut(bytes.cast::<u8>().wrapping_add(range.start), range.len())
}

impl<'a> View<'a> {
    /// # Safety
    /// For `'a`, the bytes must be valid, and only calls without locks may change them.
    #[inline]
    pub(super) unsafe fn new(bytes: *const [u8]) -> Self {
        Self(bytes, PhantomData)
    }

    /// The address and the length of the bytes.
    #[inline]
    pub fn as_ptr(self) -> *const [u8] {
        self.0
    }

    /// Some bytes that all belong to the operation.
    #[inline]
    pub fn part(self, range: Range<usize>) -> &'a [u8] {
        // SAFETY: they are valid, and they change only if the program has two operations race.
        unsafe { &*part_of(self.0.cast_mut(), range) }
    }

    /// All the bytes. Use it only if the operation has no gaps, or all access takes locks.
    #[inline]
    pub fn whole(self) -> &'a [u8] {
        self.part(0..self.0.len())
    }
}

impl<'a> ViewMut<'a> {
    /// # Safety
    /// For `'a`, the bytes must be valid, and only calls without locks may touch them otherwise.
    #[inline]
    pub(super) unsafe fn new(bytes: *mut [u8]) -> Self {
        Self(bytes, PhantomData)
    }

    /// The address and the length of the bytes.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut [u8] {
        self.0
    }

    /// The same bytes, to read.
    #[inline]
    pub fn view(&self) -> View<'_> {
        View(self.0, PhantomData)
    }

    /// The mutable form of [`View::part`].
    #[inline]
    pub fn part(&mut self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: as in `View::part`, and `self` is borrowed exclusively.
        unsafe { &mut *part_of(self.0, range) }
    }

    /// Has `change` update the integer at `range` atomically, as a counter needs. It may run again.
    pub fn update_atomically(&mut self, range: Range<usize>, change: impl FnMut(&mut [u8])) {
        // SAFETY: the bytes are valid, and the lock keeps out all access that is not atomic.
        unsafe { Words::new(part_of(self.0, range)) }.update(change);
    }

    /// All the bytes, for a copy that may race with the small puts and gets, which take no locks.
    pub(super) fn words(&self) -> Words {
        // SAFETY: as in `update_atomically`.
        unsafe { Words::new(self.0) }
    }

    /// The mutable form of [`View::whole`].
    #[inline]
    pub fn whole(self) -> &'a mut [u8] {
        // SAFETY: as in `View::part`, and `self` is gone.
        unsafe { &mut *self.0 }
    }
}

impl<'a> From<&'a [u8]> for View<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes, PhantomData)
    }
}

impl<'a> From<&'a mut [u8]> for ViewMut<'a> {
    #[inline]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self(bytes, PhantomData)
    }
}
