//! Constant arrays that a rank owns, or shares with the other ranks of its node.
#![allow(unsafe_code)]

use std::any::Any;
use std::ops::{Deref, Range};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use bytemuck::Pod;

/// A slice that keeps its memory alive. Clones and parts share that memory.
pub struct Table<T> {
    items: *const [T],
    owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: it only lends out constant plain data, and its owner is `Send` and `Sync`.
unsafe impl<T: Pod> Send for Table<T> {}
// SAFETY: as above.
unsafe impl<T: Pod> Sync for Table<T> {}
impl<T> UnwindSafe for Table<T> {}
impl<T> RefUnwindSafe for Table<T> {}

impl<T: Pod> Table<T> {
    /// # Safety
    /// `bytes` must stay valid and unchanged, in every process, for as long as `owner` lives.
    pub(crate) unsafe fn over(bytes: *const [u8], owner: Arc<dyn Any + Send + Sync>) -> Self {
        // SAFETY: the caller vouches for the bytes, and the cast checks their alignment.
        Self { items: bytemuck::cast_slice(unsafe { &*bytes }), owner }
    }

    /// Some of the items. Panics unless they are there.
    pub fn part(&self, range: Range<usize>) -> Self {
        Self { items: &self[range], owner: Arc::clone(&self.owner) }
    }

    /// Cuts off the first `len` items, and returns them.
    pub(crate) fn take(&mut self, len: usize) -> Self {
        let first = self.part(0..len);
        self.items = &self[len..];
        first
    }
}

impl<T: Pod + Send + Sync> From<Vec<T>> for Table<T> {
    fn from(items: Vec<T>) -> Self {
        let owner = Arc::new(items);
        Self { items: &owner[..], owner }
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the owner keeps the items alive, and nothing changes them.
        unsafe { &*self.items }
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self { items: self.items, owner: Arc::clone(&self.owner) }
    }
}

impl<T: PartialEq> PartialEq for Table<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Eq> Eq for Table<T> {}

impl<T: std::fmt::Debug> std::fmt::Debug for Table<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (**self).fmt(f)
    }
}
