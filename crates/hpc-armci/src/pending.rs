//! The non-blocking operations that are under way between nodes, and the handles that stand for them.

use std::collections::VecDeque;
use std::ffi::c_int;

use hpc_strided::internal::send_now;
use hpc_strided::{Request, Rma};

use crate::error::{Result, ensure};

/// Beyond this many, a new operation first finishes the oldest. A program need never wait for those
/// that have no handle.
const MOST_PENDING: usize = 256;

/// What the operations of one handle have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket(c_int);

impl Ticket {
    /// That of all operations without a handle.
    pub const IMPLICIT: Self = Self(0);
}

/// C's `armci_hdl_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Handle {
    ticket: c_int,
    /// Only the program cares: every handle can stand for many operations.
    pub is_aggregate: c_int,
}

impl Handle {
    pub const IDLE: Self = Self { ticket: 0, is_aggregate: 0 };
}

pub trait Operation {
    fn test(&mut self) -> Result<bool>;

    /// Waits until the program may use its buffer again.
    fn finish(self: Box<Self>) -> Result;
}

/// A get, and what to do with its buffer afterwards.
pub struct Fetching<B, F>(pub Request<'static, B>, pub F);

impl<B, F: FnOnce(B)> Operation for Fetching<B, F> {
    fn test(&mut self) -> Result<bool> {
        Ok(self.0.test()?)
    }

    fn finish(self: Box<Self>) -> Result {
        Ok(self.0.wait().map(self.1)?)
    }
}

/// A put or accumulate, and its window.
pub struct Storing<B>(pub Request<'static, B>, pub Rma<'static, u8>);

impl<B> Operation for Storing<B> {
    fn test(&mut self) -> Result<bool> {
        Ok(self.0.test()?)
    }

    /// Only a fence needs the target's answer, which would cost a round trip here.
    fn finish(self: Box<Self>) -> Result {
        Ok(send_now(&self.1)?)
    }
}

struct Entry {
    ticket: Ticket,
    rank: usize,
    operation: Box<dyn Operation>,
}

#[derive(Default)]
pub struct Pending {
    /// Oldest first.
    entries: VecDeque<Entry>,
    last_ticket: c_int,
    highest_ticket: c_int,
}

impl Pending {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The numbers wrap. Should two handles get the same, each only waits for more than it must.
    #[inline]
    pub fn new_ticket(&mut self) -> Ticket {
        self.last_ticket = self.last_ticket.checked_add(1).unwrap_or(1);
        self.highest_ticket = self.highest_ticket.max(self.last_ticket);
        Ticket(self.last_ticket)
    }

    /// The ticket for one more operation of `handle`, which may hold anything: ARMCI-MPI's users need
    /// not initialize it.
    #[inline]
    pub fn extend(&mut self, handle: &mut Handle) -> Ticket {
        let is_ours = |entry: &Entry| entry.ticket == Ticket(handle.ticket);
        if handle.ticket == Handle::IDLE.ticket || !self.entries.iter().any(is_ours) {
            handle.ticket = self.new_ticket().0;
        }
        Ticket(handle.ticket)
    }

    /// `None` if the handle is idle.
    #[inline]
    pub fn ticket_of(&self, handle: Handle) -> Result<Option<Ticket>> {
        // ARMCI-MPI's idle handles hold -1.
        ensure!(
            (-1..=self.highest_ticket).contains(&handle.ticket),
            "the handle has seen neither ARMCI_INIT_HANDLE nor a non-blocking call"
        );
        Ok((handle.ticket > 0).then_some(Ticket(handle.ticket)))
    }

    pub fn add(&mut self, ticket: Ticket, rank: usize, operation: Box<dyn Operation>) -> Result {
        self.entries.push_back(Entry { ticket, rank, operation });
        let oldest = (self.entries.len() > MOST_PENDING).then(|| self.entries.pop_front());
        oldest.flatten().map_or(Ok(()), |oldest| oldest.operation.finish())
    }

    #[inline]
    fn finish_those(&mut self, is_wanted: impl Fn(&Entry) -> bool) -> Result {
        let mut index = 0;
        while let Some(skipped) = self.entries.range(index..).position(&is_wanted) {
            index += skipped;
            self.entries.remove(index).expect("it was just found").operation.finish()?;
        }
        Ok(())
    }

    #[inline]
    pub fn wait(&mut self, ticket: Ticket) -> Result {
        self.finish_those(|entry| entry.ticket == ticket)
    }

    /// Finishes the operations on `rank`, or on all ranks.
    pub fn wait_for_rank(&mut self, rank: Option<usize>) -> Result {
        self.finish_those(|entry| rank.is_none_or(|rank| entry.rank == rank))
    }

    /// Finishes the operations of `ticket` if none of them would wait, and says whether it has.
    pub fn test(&mut self, ticket: Ticket) -> Result<bool> {
        for entry in self.entries.iter_mut().filter(|entry| entry.ticket == ticket) {
            if !entry.operation.test()? {
                return Ok(false);
            }
        }
        self.wait(ticket).map(|()| true)
    }
}
