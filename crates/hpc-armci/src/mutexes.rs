//! The one set of mutexes that a program can have at a time.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_int;

use hpc_collectives::Collectives;
use hpc_comm::Comm;
use hpc_comm::internal::collective::Signature;
use hpc_strided::internal::untyped_window;
use hpc_strided::{MutexGuard, OpenWindow};

use crate::error::{Result, ensure};

pub struct Mutexes {
    /// By rank and number. They are dropped first, since they refer to the window.
    held: BTreeMap<(usize, c_int), MutexGuard<'static>>,
    window: Box<OpenWindow<u8>>,
    /// How many each rank has asked for. The window has the most on all.
    counts: Vec<usize>,
}

impl Mutexes {
    /// Collective.
    pub fn new(world: &Comm, count: usize) -> Result<Self> {
        let counts = world.allgather(&[count])?;
        let most = counts.iter().copied().fold(0, usize::max);
        let window = untyped_window(world, Signature::new("ARMCI_Create_mutexes"), 0, most)?;
        Ok(Self { held: BTreeMap::new(), window: Box::new(window), counts })
    }

    /// Collective. It releases those that this rank still holds.
    pub fn destroy(mut self) -> Result {
        self.held.clear();
        Ok(self.window.close().map(drop)?)
    }

    pub fn lock(&mut self, rank: usize, mutex: c_int) -> Result {
        let count = self.counts[rank];
        ensure!(
            (mutex as usize) < count,
            "there is no mutex {mutex} among the {count} of rank {rank}"
        );
        // SAFETY: the window stays in its box for longer than any guard lives.
        let window = unsafe { &*std::ptr::from_ref(&*self.window) };
        self.held.insert((rank, mutex), window.rma().lock(rank, mutex as usize)?);
        Ok(())
    }

    pub fn unlock(&mut self, rank: usize, mutex: c_int) -> Result {
        let guard = self.held.remove(&(rank, mutex));
        let missing = || format!("this rank does not hold mutex {mutex} of rank {rank}");
        Ok(guard.ok_or_else(missing)?.unlock()?)
    }
}
