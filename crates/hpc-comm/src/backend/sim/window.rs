//! The simulator's stand-in for an MPI window.
//!
//! As on MPI, a rank that is blocked in one of these calls does not run its wait loop. The memory
//! is that of MPI's unified model, so a missing `MPI_Win_sync` goes unnoticed.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;

use super::rank::Rank;
use super::rma::{Group, Piece};
use crate::state::host::Simulator;
use crate::state::report::Wait;
use crate::transport::native::NativeCall;
use crate::transport::window::RawWindow;

pub(super) struct SimWindow {
    rank: Rc<Rank>,
    group: Rc<Group>,
    /// This rank's position in the group.
    index: usize,
    /// The seed chooses which of the real libraries' quirks to copy, so that all paths get used.
    can_fetch_with_gaps: bool,
    packs_short_runs: bool,
}

impl SimWindow {
    /// # Safety
    /// As for [`Transport::window`](crate::transport::messages::Transport::window).
    pub unsafe fn new(rank: &Rc<Rank>, addresses: &[usize], memory: *mut [u8]) -> Self {
        let index = addresses.iter().position(|&address| address == rank.rank);
        let index = index.expect("this rank is in the group");
        let forming = rank.world.borrow_mut().forming.remove(addresses);
        let group = forming.unwrap_or_else(|| {
            let memories = vec![Cell::new(None); addresses.len()];
            Rc::new(Group { addresses: addresses.to_vec(), memories, arrivals: Cell::new(0) })
        });
        group.memories[index].set(Some(memory));
        if group.arrivals.get() + 1 < addresses.len() {
            rank.world.borrow_mut().forming.insert(addresses.to_vec(), Rc::clone(&group));
        }
        let (can_fetch_with_gaps, packs_short_runs) = (rank.coin(), rank.coin());
        let can_fetch_with_gaps = can_fetch_with_gaps || rank.intake.borrow().is_some();
        let window =
            Self { rank: Rc::clone(rank), group, index, can_fetch_with_gaps, packs_short_runs };
        window.meet("MPI_Win_create");
        window
    }

    /// Blocks until all ranks of the window have come here, or the job has ended.
    fn meet(&self, what: &str) {
        let Group { addresses, arrivals, .. } = &*self.group;
        arrivals.set(arrivals.get() + 1);
        let all = arrivals.get().next_multiple_of(addresses.len());
        self.rank.world.borrow_mut().wake_group(&self.group);
        while arrivals.get() < all {
            match self.rank.idle(false, None) {
                Ok(_) => self.rank.report(Wait::new(what, Vec::new())),
                Err(_) => return,
            }
        }
    }

    /// Applies this rank's pieces for `target` that are `due`, while other ranks run in between.
    /// Then all pieces for `target` let go of this rank's buffers.
    fn complete(&self, target: Option<usize>, is_due: fn(&Piece) -> bool) {
        let Rank { world, rank: origin, .. } = &*self.rank;
        let is_chosen = |piece: &Piece| {
            Rc::ptr_eq(&piece.group, &self.group) && target.is_none_or(|rank| rank == piece.target)
        };
        loop {
            if self.rank.coin() {
                self.rank.let_others_run();
            }
            if !world.borrow_mut().apply_one(*origin, |piece| is_chosen(piece) && is_due(piece)) {
                return world.borrow_mut().pending[*origin].release(is_chosen);
            }
        }
    }
}

impl RawWindow for SimWindow {
    unsafe fn issue(&self, call: &NativeCall<'_>, operand: *const [u8], result: *mut [u8]) {
        let (world, origin) = (&mut *self.rank.world.borrow_mut(), self.rank.rank);
        // SAFETY: the caller vouches for all until a flush, which releases the buffers.
        unsafe {
            world.pending[origin].add(&mut world.random, &self.group, call, (operand, result))
        };
        world.apply_later(origin);
    }

    fn flush_local(&self, target: usize) {
        self.complete(Some(target), |piece| !piece.result.is_empty());
    }

    fn flush(&self, target: Option<usize>) {
        self.complete(target, |_| true);
    }

    fn responds(&self, _target: usize) -> bool {
        // No event wakes the rank for the answer.
        self.rank.must_poll_again.set(true);
        self.rank.coin()
    }

    fn sync(&self) {}

    unsafe fn free(&self) {
        self.meet("MPI_Win_free");
    }

    fn can_fetch_with_gaps(&self, target: usize) -> bool {
        self.can_fetch_with_gaps || target == self.index
    }

    fn packs_short_runs(&self) -> bool {
        self.packs_short_runs
    }
}

impl Drop for SimWindow {
    /// A job that fails leaves operations behind, whose memory is about to go.
    fn drop(&mut self) {
        self.group.memories[self.index].set(None);
        self.rank.world.borrow_mut().pending[self.rank.rank].forget(&self.group);
    }
}
