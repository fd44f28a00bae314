//! Contiguous and strided puts, gets and accumulates, atomics, and the fences that complete them.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::atomic::{Ordering, fence};

use bytemuck::Pod;
use hpc_comm::Comm;
use hpc_strided::internal::{keeps_order, send_now, typed};
use hpc_strided::{Rma, Selection, SinkBuffer, Source};

use crate::allocations::{Allocations, Part};
use crate::blocks::{Blocks, LastSection};
use crate::error::{Result, ensure};
use crate::groups::Team;
use crate::pending::{Fetching, Pending, Storing, Ticket};
use crate::store::{Put, Store};

/// Up to this many bytes, every MPI sends a message without waiting for its receiver.
const LONGEST_EAGER: usize = 4 << 10;

/// Where an operation starts.
#[derive(Clone, Copy)]
pub struct Place {
    /// The owner's absolute rank.
    pub rank: usize,
    pub part: Part,
    pub offset: usize,
}

/// The calls take the `ticket` of a non-blocking operation, or `None` for a blocking one.
pub struct OneSided {
    /// It is dropped first, since its requests refer to the allocations.
    pub pending: Pending,
    pub allocations: Allocations,
    /// The absolute rank, slot and target of each part that may not have all of this rank's changes.
    unfenced: BTreeSet<(usize, usize, usize)>,
    last_section: LastSection,
    own_rank: usize,
}

impl OneSided {
    pub fn new(world: &Comm) -> Self {
        let (pending, unfenced, last_section) = Default::default();
        let (allocations, own_rank) = (Allocations::new(world.size()), world.rank());
        Self { pending, allocations, unfenced, last_section, own_rank }
    }

    /// Collective over `team`.
    pub fn free(&mut self, team: &Team, address: usize) -> Result {
        self.fence(None)?;
        // SAFETY: the fence has finished all requests.
        unsafe { self.allocations.free(team, address) }
    }

    /// Waits until this rank's operations on `rank`, or on all ranks, have taken effect.
    pub fn fence(&mut self, rank: Option<usize>) -> Result {
        self.pending.wait_for_rank(rank)?;
        match rank {
            Some(rank) => {
                let parts = (rank, 0, 0)..(rank + 1, 0, 0);
                while let Some(&part @ (_, slot, target)) =
                    self.unfenced.range(parts.clone()).next()
                {
                    self.allocations.rma(slot).flush(target)?;
                    self.unfenced.remove(&part);
                }
            }
            // A flush of a whole window waits for all of its targets at once.
            None => {
                let slots = std::mem::take(&mut self.unfenced).into_iter().map(|(_, slot, _)| slot);
                for slot in BTreeSet::from_iter(slots) {
                    self.allocations.rma(slot).flush_all()?;
                }
            }
        }
        // A put to a rank of this node is a plain store, which a later load could overtake.
        fence(Ordering::SeqCst);
        Ok(())
    }

    /// Whether `address` is memory of this rank that no allocation holds.
    #[inline(always)]
    pub fn is_private(&mut self, rank: usize, address: usize) -> bool {
        rank == self.own_rank && self.allocations.find(rank, address).is_none()
    }

    /// Checks that `len` bytes at `address` are allocated by `rank`, and start with an aligned `T`.
    #[inline(always)]
    pub fn locate<T>(&mut self, rank: usize, address: usize, len: usize) -> Result<Place> {
        let ((part, offset), size) = (self.allocations.locate(rank, address, len)?, size_of::<T>());
        ensure!(
            offset.is_multiple_of(align_of::<T>()),
            "the address {address:#x} is not aligned for an element of {size} bytes"
        );
        Ok(Place { rank, part, offset })
    }

    /// Sends `bytes` of `data` to the elements `at`, which count from `place`.
    #[inline]
    pub fn store_elements<T: Pod>(
        &mut self,
        store: impl Store<T>,
        Place { rank, part, offset }: Place,
        at: impl Selection,
        (data, bytes): (impl Source<T> + 'static, usize),
        ticket: Option<Ticket>,
    ) -> Result {
        // SAFETY: only `self.pending` keeps it, which is emptied before an allocation goes.
        let window = unsafe { self.allocations.detached(part.slot) };
        let rma = typed::<T>(&window, offset);
        if part.is_mapped() {
            return Ok(store.run(&rma, part.target, at, data)?);
        }
        self.unfenced.insert((rank, part.slot, part.target));
        // A short message needs no request, unless it could queue behind a long one.
        let may_wait = bytes > LONGEST_EAGER || !self.pending.is_empty();
        if let Some(ticket) = ticket.filter(|_| may_wait && keeps_order(&window)) {
            let request = store.start(&rma, part.target, at, data)?;
            return self.pending.add(ticket, rank, Box::new(Storing(request, window)));
        }
        store.run(&rma, part.target, at, data)?;
        // The target may be spinning on these bytes, and this rank may never call again.
        Ok(if keeps_order(&window) { send_now(&window) } else { window.flush(part.target) }?)
    }

    /// Fills `buffer` from the elements `at`, which count from `place`, and then passes it to `deliver`.
    #[inline]
    pub fn fetch_elements<T: Pod, B: SinkBuffer<T> + 'static>(
        &mut self,
        Place { rank, part, offset }: Place,
        at: impl Selection,
        (mut buffer, deliver): (B, impl FnOnce(B) + 'static),
        ticket: Option<Ticket>,
    ) -> Result {
        // SAFETY: only `self.pending` keeps it, which is emptied before an allocation goes.
        let window = unsafe { self.allocations.detached(part.slot) };
        let rma = typed::<T>(&window, offset);
        if let Some(ticket) = ticket.filter(|_| !part.is_mapped() && keeps_order(&window)) {
            let request = rma.iget(part.target, at, buffer)?;
            return self.pending.add(ticket, rank, Box::new(Fetching(request, deliver)));
        }
        rma.get(part.target, at, &mut buffer)?;
        deliver(buffer);
        Ok(())
    }

    /// # Safety
    /// `local` must be readable until the operation has finished, and have the counts of `remote`. That
    /// must be writable, if it is [private](Self::is_private).
    #[inline]
    pub unsafe fn store<T: Pod, S: Store<T>>(
        &mut self,
        store: S,
        (local, remote): (&Blocks, &Blocks),
        rank: usize,
        ticket: Option<Ticket>,
    ) -> Result {
        remote.check_apart()?;
        if S::IS_COPY && self.is_private(rank, remote.start.addr()) {
            // SAFETY: the caller vouches for both sides.
            unsafe { local.copy_to(remote) };
            return Ok(());
        }
        let (place, bytes) =
            (self.locate::<T>(rank, remote.start.addr(), remote.span)?, local.total);
        // SAFETY: the caller vouches for `local`. It is borrowed only if it is an array of `T` that the
        // operation does not write to.
        unsafe {
            let needs_copy =
                !local.is_array_of::<T>() || (place.part.is_mapped() && local.meets(remote));
            let len = bytes / size_of::<T>();
            let flat = || (std::slice::from_raw_parts(local.start.cast::<T>(), len), bytes);
            if S::IS_COPY && local.is_one_block() && !needs_copy {
                return self.store_elements(store, place, 0..len, flat(), ticket);
            }
            let section = &*self.last_section.of::<T>(remote)?;
            if needs_copy {
                self.store_elements(store, place, section, (local.packed::<T>(), bytes), ticket)
            } else if local.is_packed() {
                self.store_elements(store, place, section, flat(), ticket)
            } else {
                self.store_elements(store, place, section, (local.view::<T>(), bytes), ticket)
            }
        }
    }

    /// # Safety
    /// `local` must be writable and unused until the operation has finished, and have the counts of
    /// `remote`. That must be readable, if it is [private](Self::is_private).
    #[inline]
    pub unsafe fn get(
        &mut self,
        (remote, local): (&Blocks, &Blocks),
        rank: usize,
        ticket: Option<Ticket>,
    ) -> Result {
        local.check_apart()?;
        if self.is_private(rank, remote.start.addr()) {
            // SAFETY: the caller vouches for both sides.
            unsafe { remote.copy_to(local) };
            return Ok(());
        }
        let place = self.locate::<u8>(rank, remote.start.addr(), remote.span)?;
        // SAFETY: the caller vouches for `local`. It is borrowed only if it is nested, and the operation
        // does not read from it.
        unsafe {
            let needs_copy = !local.is_nested() || (place.part.is_mapped() && local.meets(remote));
            let len = local.total;
            let flat = || (std::slice::from_raw_parts_mut(local.start, len), drop);
            if local.is_one_block() && !needs_copy {
                return self.fetch_elements(place, 0..len, flat(), ticket);
            }
            let section = &*self.last_section.of::<u8>(remote)?;
            if needs_copy {
                let local = local.clone();
                let unpack = move |packed: Vec<u8>| local.unpack(packed.as_ptr());
                self.fetch_elements::<u8, _>(place, section, (vec![0; len], unpack), ticket)
            } else if local.is_packed() {
                self.fetch_elements(place, section, flat(), ticket)
            } else {
                self.fetch_elements::<u8, _>(place, section, (local.view_mut(), drop), ticket)
            }
        }
    }

    /// Sets a flag of `rank` after the last put, which went to the address `data`.
    ///
    /// # Safety
    /// `flag` must be writable, if it is [private](Self::is_private).
    pub unsafe fn set_flag(
        &mut self,
        rank: usize,
        data: usize,
        flag: *mut c_int,
        value: c_int,
    ) -> Result {
        if self.is_private(rank, flag.addr()) {
            // SAFETY: the caller vouches for the flag.
            return unsafe { crate::arguments::write("flag", flag, value) };
        }
        let place = self.locate::<c_int>(rank, flag.addr(), size_of::<c_int>())?;
        // Only the calls on one window are in order.
        if let Some(part) = self.allocations.find(rank, data)
            && part.slot != place.part.slot
        {
            self.allocations.rma(part.slot).flush(part.target)?;
        }
        fence(Ordering::Release);
        let flag = ([value], size_of::<c_int>());
        self.store_elements::<c_int>(Put, place, 0..1, flag, None)
    }

    /// The window that starts with the element at `address` of `rank`, and that rank's number in it.
    #[inline(always)]
    pub fn element<T: Pod>(&mut self, rank: usize, address: usize) -> Result<(Rma<'_, T>, usize)> {
        let Place { part, offset, .. } = self.locate::<T>(rank, address, size_of::<T>())?;
        Ok((typed(&self.allocations.rma(part.slot), offset), part.target))
    }
}
