//! An open window as elements of one size: where they lie, and whether they exist.

use std::ops::Range;

use hpc_comm::internal::native::NativeWindow;
use hpc_comm::internal::window::{Epoch, Route};

use crate::error::{Error, Result};

/// An open window, seen as elements of `size` bytes that start at the byte `base`.
#[derive(Clone, Copy)]
pub(crate) struct Router<'a> {
    pub epoch: &'a Epoch,
    pub size: usize,
    pub base: usize,
}

impl Router<'_> {
    #[inline]
    pub fn bytes(&self, elements: Range<usize>) -> Range<usize> {
        self.base + elements.start * self.size..self.base + elements.end * self.size
    }

    /// The route of atomic operations. The processor's atomics and the network's do not exclude
    /// each other, so if any rank uses MPI for them, all do.
    #[inline]
    pub fn atomic_route(&self, target: usize) -> Route {
        if self.epoch.native().is_some() { Route::Native } else { self.epoch.route(target) }
    }

    pub fn native(&self) -> &NativeWindow {
        self.epoch.native().expect("the route is MPI's")
    }

    /// Sends the requests that wait in batches, and waits until they need this rank no more.
    pub fn send_now(&self) -> Result<()> {
        self.epoch.send_batches();
        Ok(self.epoch.finish_sends()?)
    }

    #[inline]
    pub fn check_rank(&self, rank: usize) -> Result<()> {
        let size = self.epoch.lens().ranks();
        if rank < size { Ok(()) } else { Err(Error::NoSuchRank { rank, size }) }
    }

    /// Checks the rank, and that it has the elements before `end`.
    #[inline]
    pub fn check_bounds(&self, target: usize, end: usize) -> Result<()> {
        self.check_rank(target)?;
        let bytes = self.epoch.lens().of(target) - self.base;
        match end.checked_mul(self.size) {
            Some(end) if end <= bytes => Ok(()),
            _ => Err(outside(end - 1, target, bytes / self.size)),
        }
    }

    pub fn check_index(&self, target: usize, index: usize) -> Result<()> {
        self.check_bounds(target, index.checked_add(1).ok_or(Error::TooLarge { what: "an index" })?)
    }
}

#[cold]
fn outside(index: usize, target: usize, len: usize) -> Error {
    Error::out_of_bounds(format!("element {index} is outside the {len} elements of rank {target}"))
}
