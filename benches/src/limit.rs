//! The limit for messages and collectives: the same bytes handed over with no checks.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{BoxError, Comm, Timer, by_hand};

/// For more bytes, the limit is one `memcpy` of them.
const LONGEST_SHARED: usize = 1024;
/// Each of a rank's two buffers is a flag and then the data.
const BUFFER_LEN: usize = 2048;

/// For a pair on one node, stores and flags in an MPI-3 shared window. Otherwise one `memcpy`.
pub struct Handover<'a> {
    comm: &'a Comm,
    /// The start of rank 0's memory, which that of the others follows.
    window: Option<*mut u8>,
    free: Option<Box<dyn FnOnce()>>,
    step: u64,
}

impl Drop for Handover<'_> {
    fn drop(&mut self) {
        self.free.take().into_iter().for_each(|free| free());
    }
}

impl<'a> Handover<'a> {
    /// Collective.
    pub fn new(comm: &'a Comm) -> Result<Self, BoxError> {
        // It only spins, so with more ranks than cores it would take minutes.
        let is_shared = cfg!(feature = "mpi") && comm.node_count() == 1 && comm.size() <= 2;
        let made: Option<(_, Box<dyn FnOnce()>)> = is_shared.then(|| by_hand! {
            let (mut own, mut first) = (std::ptr::null_mut::<u8>(), std::ptr::null_mut::<u8>());
            let (mut window, len) = (RSMPI_WIN_NULL, 2 * BUFFER_LEN as MPI_Aint);
            MPI_Win_allocate_shared(len, 1, RSMPI_INFO_NULL, RSMPI_COMM_WORLD, (&raw mut own).cast(), &mut window);
            MPI_Win_shared_query(window, 0, &mut 0, &mut 0, (&raw mut first).cast());
            own.write_bytes(0, 2 * BUFFER_LEN);
            (first, Box::new(move || _ = MPI_Win_free(&mut window)) as _)
        });
        let (window, free) = made.unzip();
        comm.barrier()?;
        Ok(Self { comm, window, free, step: 0 })
    }

    fn buffer(&self, window: *mut u8, rank: usize) -> (&AtomicU64, *mut u8) {
        let start = window.wrapping_add((2 * rank + self.step as usize % 2) * BUFFER_LEN);
        // SAFETY: each buffer starts with an aligned flag.
        (unsafe { AtomicU64::from_ptr(start.cast()) }, start.wrapping_add(8))
    }

    /// Times steps in which each rank hands `len` bytes to the others: all at once, or `in_turn`.
    pub fn time(
        &mut self,
        timer: &mut Timer<'_>,
        len: usize,
        in_turn: bool,
    ) -> Result<(), BoxError> {
        let (data, mut into, rank) = (vec![1_u8; len], vec![0_u8; len], self.comm.rank());
        let Some(window) = self.window.filter(|_| len <= LONGEST_SHARED) else {
            return timer.repeat(|| {
                (0..1 + usize::from(in_turn))
                    .for_each(|_| black_box(&mut into).copy_from_slice(&data));
                Ok(())
            });
        };
        timer.repeat(|| {
            self.step += 1;
            let first = if in_turn { 0 } else { rank };
            for source in (first..self.comm.size()).chain(0..first) {
                let (flag, bytes) = self.buffer(window, source);
                // SAFETY: the bytes fit the buffer. All have read it before its writer is two steps on.
                unsafe {
                    if source == rank {
                        bytes.copy_from_nonoverlapping(data.as_ptr(), len);
                        flag.store(self.step, Ordering::Release);
                        continue;
                    }
                    while flag.load(Ordering::Acquire) < self.step {
                        std::hint::spin_loop();
                    }
                    bytes.copy_to_nonoverlapping(black_box(into.as_mut_ptr()), len);
                }
            }
            Ok(())
        })
    }
}
