//! Elements picked by a list of indices, taken in order so that repeats have one meaning.
//!
//! `remote` holds the bytes from the element at index `first`.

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

pub(crate) fn get_listed(
    indices: &[usize],
    first: usize,
    size: usize,
    remote: View<'_>,
    local: &mut [u8],
) {
    with_size(
        size,
        #[inline(always)]
        |size| {
            for (index, element) in indices.iter().zip(local.chunks_exact_mut(size)) {
                element.copy_from_slice(remote.part(bytes_of(index - first, size)));
            }
        },
    );
}

pub(crate) fn put_listed(
    indices: &[usize],
    first: usize,
    size: usize,
    update: Option<&Update>,
    mut remote: ViewMut<'_>,
    local: &[u8],
) {
    match update {
        Some(update) => fetch_listed(indices, first, size, update, remote, local, &mut []),
        None => with_size(
            size,
            #[inline(always)]
            |size| {
                for (index, element) in indices.iter().zip(local.chunks_exact(size)) {
                    remote.part(bytes_of(index - first, size)).copy_from_slice(element);
                }
            },
        ),
    }
}

/// Also notes each element's value just before its update in `old`, unless that is empty.
pub(crate) fn fetch_listed(
    indices: &[usize],
    first: usize,
    size: usize,
    update: &Update,
    remote: ViewMut<'_>,
    local: &[u8],
    old: &mut [u8],
) {
    combine::dispatch(update, List { indices, first, size, remote, local, old });
}

struct List<'a> {
    indices: &'a [usize],
    first: usize,
    size: usize,
    remote: ViewMut<'a>,
    local: &'a [u8],
    old: &'a mut [u8],
}

impl Visitor for List<'_> {
    fn visit<T: Pod>(mut self, combine: impl Fn(T, T) -> T + Copy) {
        let old: &mut [T] =
            if self.old.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(self.old) };
        // A complex number may be visited as its two parts.
        let shift = u32::from(self.size > size_of::<T>());
        for (position, &new) in bytemuck::cast_slice::<u8, T>(self.local).iter().enumerate() {
            let index = self.indices[position >> shift] - self.first;
            let bytes = bytes_of((index << shift) + (position & shift as usize), size_of::<T>());
            let value: &mut T = bytemuck::from_bytes_mut(self.remote.part(bytes));
            if let Some(old) = old.get_mut(position) {
                *old = *value;
            }
            *value = combine(*value, new);
        }
    }
}
