//! Puts, gets and accumulates of segments at arbitrary addresses.
//!
//! The short segments of one allocation travel together, as a list of indices.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ptr::null;

use bytemuck::Pod;

use crate::arguments::{count, slice};
use crate::blocks::{Blocks, Counts};
use crate::error::{Result, ensure};
use crate::one_sided::{OneSided, Place};
use crate::pending::Ticket;
use crate::store::{Put, Store};

/// A longer segment is cheaper as a message of its own than as an index for each element.
const LONGEST_LISTED: usize = 1 << 10;

/// C's `armci_giov_t`: segments of one length.
#[repr(C)]
pub struct Vector {
    sources: *const *mut c_void,
    destinations: *const *mut c_void,
    bytes: c_int,
    len: c_int,
}

/// Segments of one allocation that lie whole elements apart.
struct List {
    /// That of the first element, which has the index 0.
    place: Place,
    indices: Vec<usize>,
    /// The local side of each segment.
    locals: Vec<*mut u8>,
}

/// Evaluates `$body` with `$unit` as the widest run of bytes that divides the segments of `$vector`.
macro_rules! with_unit {
    ($vector:expr, $unit:ident => $body:expr) => {
        match $vector.bytes.trailing_zeros() {
            3.. => {
                type $unit = [u8; 8];
                $body
            }
            2 => {
                type $unit = [u8; 4];
                $body
            }
            _ => {
                type $unit = u8;
                $body
            }
        }
    };
}

/// All of its calls are unsafe. Each array must be NULL or have `len` addresses, and each segment must
/// be as [`OneSided::store`] or [`OneSided::get`] requires.
impl Vector {
    pub unsafe fn put(&self, memory: &mut OneSided, rank: usize, ticket: Option<Ticket>) -> Result {
        // SAFETY: the caller vouches for the segments.
        with_unit!(self, Unit => unsafe { self.store::<Unit, _>(memory, Put, rank, ticket) })
    }

    pub unsafe fn get(&self, memory: &mut OneSided, rank: usize, ticket: Ticket) -> Result {
        // SAFETY: the caller vouches for the segments.
        with_unit!(self, Unit => unsafe { self.fetch::<Unit>(memory, rank, ticket) })
    }

    pub unsafe fn store<T: Pod, S: Store<T>>(
        &self,
        memory: &mut OneSided,
        store: S,
        rank: usize,
        ticket: Option<Ticket>,
    ) -> Result {
        let (sides, bytes) = ([self.sources, self.destinations], self.bytes as usize);
        // SAFETY: the caller vouches for the segments, and `data` has room for those of its list.
        unsafe {
            let alone = |memory: &mut OneSided, local: &Blocks, remote: &Blocks| {
                memory.store(store, (local, remote), rank, ticket)
            };
            for List { place, indices, locals } in self.group::<T>(memory, sides, rank, alone)? {
                let mut data = vec![T::zeroed(); indices.len()];
                for (number, local) in locals.iter().enumerate() {
                    local.copy_to(data.as_mut_ptr().cast::<u8>().add(number * bytes), bytes);
                }
                let sent = size_of_val(&data[..]) + size_of_val(&indices[..]);
                memory.store_elements(store, place, indices, (data, sent), ticket)?;
            }
        }
        Ok(())
    }

    unsafe fn fetch<T: Pod>(&self, memory: &mut OneSided, rank: usize, ticket: Ticket) -> Result {
        let (sides, bytes) = ([self.destinations, self.sources], self.bytes as usize);
        // SAFETY: the caller vouches for the segments, and `data` holds those of its list.
        unsafe {
            let alone = |memory: &mut OneSided, local: &Blocks, remote: &Blocks| {
                memory.get((remote, local), rank, Some(ticket))
            };
            for List { place, indices, locals } in self.group::<T>(memory, sides, rank, alone)? {
                let scatter = move |data: Vec<T>| {
                    for (number, local) in locals.iter().enumerate() {
                        local.copy_from(data.as_ptr().cast::<u8>().add(number * bytes), bytes);
                    }
                };
                let data = (vec![T::zeroed(); indices.len()], scatter);
                memory.fetch_elements::<T, _>(place, indices, data, Some(ticket))?;
            }
        }
        Ok(())
    }

    /// Sorts the segments into lists, and passes those that fit none to `alone`.
    unsafe fn group<T>(
        &self,
        memory: &mut OneSided,
        [locals, remotes]: [*const *mut c_void; 2],
        rank: usize,
        mut alone: impl FnMut(&mut OneSided, &Blocks, &Blocks) -> Result,
    ) -> Result<impl Iterator<Item = List> + 'static> {
        let (counts, size) = (Counts::one_block(self.bytes)?, size_of::<T>());
        let (bytes, len) = (counts.total, count("number of segments", self.len)?);
        ensure!(bytes.is_multiple_of(size), "{bytes} bytes are no whole elements of {size} bytes");
        let len = if bytes == 0 { 0 } else { len };
        // SAFETY: the caller vouches for the arrays.
        let sides =
            unsafe { [slice("addresses", locals, len)?, slice("addresses", remotes, len)?] };
        let mut lists = BTreeMap::new();
        for (&local, &remote) in sides[0].iter().zip(sides[1]) {
            if bytes > LONGEST_LISTED || local.is_null() || memory.is_private(rank, remote.addr()) {
                // SAFETY: a single block has no strides.
                let block = |start| unsafe { Blocks::new(start, null(), &counts) };
                alone(memory, &block(local)?, &block(remote)?)?;
                continue;
            }
            let place = memory.locate::<T>(rank, remote.addr(), bytes)?;
            let (first, offset) = (place.offset / size, place.offset % size);
            let list = lists.entry((place.part.slot, offset)).or_insert_with(|| List {
                place: Place { offset, ..place },
                indices: Vec::new(),
                locals: Vec::new(),
            });
            list.indices.extend(first..first + bytes / size);
            list.locals.push(local.cast());
        }
        Ok(lists.into_values())
    }
}
