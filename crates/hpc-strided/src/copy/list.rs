//! Elements picked by a list of indices, taken in order so that repeats have one meaning.

use std::ops::Range;

use bytemuck::Pod;
use hpc_comm::internal::window::{View, ViewMut};

use super::combine::{self, Visitor};
use crate::number::Update;

/// Gives the loop a constant length for the usual sizes, which spares it the calls of `memcpy`.
#[inline(always)]
fn with_size(size: usize, mut body: impl FnMut(usize)) {
    match size {
        4 => body(4),
        8 => body(8),
        16 => body(16),
        _ => body(size),
    }
}

#[inline(always)]
fn bytes_of(index: usize, size: usize) -> Range<usize> {
    index * size..(index + 1) * size
}

/// Elements of `size` bytes at `indices`. The `remote` bytes of each call start at index `first`.
#[derive(Clone, Copy)]
pub(crate) struct List<'a> {
    pub indices: &'a [usize],
    pub first: usize,
    pub size: usize,
}

impl List<'_> {
    pub fn get(self, remote: View<'_>, local: &mut [u8]) {
        with_size(
            self.size,
            #[inline(always)]
            |size| {
                for (index, element) in self.indices.iter().zip(local.chunks_exact_mut(size)) {
                    element.copy_from_slice(remote.part(bytes_of(index - self.first, size)));
                }
            },
        );
    }

    pub fn put(self, mut remote: ViewMut<'_>, local: &[u8]) {
        with_size(
            self.size,
            #[inline(always)]
            |size| {
                for (index, element) in self.indices.iter().zip(local.chunks_exact(size)) {
                    remote.part(bytes_of(index - self.first, size)).copy_from_slice(element);
                }
            },
        );
    }

    /// Also stores each element's value just before its update in `old`, unless that is empty.
    pub fn update(self, update: &Update, remote: ViewMut<'_>, local: &[u8], old: &mut [u8]) {
        combine::dispatch(update, ListUpdate { list: self, remote, local, old });
    }
}

struct ListUpdate<'a> {
    list: List<'a>,
    remote: ViewMut<'a>,
    local: &'a [u8],
    old: &'a mut [u8],
}

impl Visitor for ListUpdate<'_> {
    fn visit<T: Pod>(mut self, combine: impl Fn(T, T) -> T + Copy) {
        let old: &mut [T] =
            if self.old.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(self.old) };
        // A complex number may be visited as its two parts.
        let shift = u32::from(self.list.size > size_of::<T>());
        for (position, &new) in bytemuck::cast_slice::<u8, T>(self.local).iter().enumerate() {
            let index = self.list.indices[position >> shift] - self.list.first;
            let bytes = bytes_of((index << shift) + (position & shift as usize), size_of::<T>());
            let value: &mut T = bytemuck::from_bytes_mut(self.remote.part(bytes));
            if let Some(old) = old.get_mut(position) {
                *old = *value;
            }
            *value = combine(*value, new);
        }
    }
}
