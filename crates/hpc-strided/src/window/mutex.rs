//! Mutexes as ticket locks, so that ranks get them in the order in which they asked.
//!
//! A mutex is one `u64`: the next ticket in its high half, and the ticket being served in its low.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::native::{NativeAction, NativeOp, NativeType};
use hpc_comm::internal::progress;
use hpc_comm::internal::window::{Epoch, Route, ViewMut};

use crate::error::{Error, Result};
use crate::number::{Op, Update};
use crate::route::{Action, Router, sum_request};

const ONE_TICKET: u64 = 1 << 32;
/// Where the low half of a word starts.
const SERVING: usize = if cfg!(target_endian = "little") { 0 } else { 4 };

/// What buffers and windows are aligned to.
pub(super) const LARGEST_ALIGNMENT: usize = 64;

/// Where a window's elements start, after the words of its mutexes. Saturates, so that an absurd number
/// of those is an overflow.
#[inline]
pub(super) fn base(mutexes: usize) -> usize {
    mutexes.div_ceil(LARGEST_ALIGNMENT / size_of::<u64>()).saturating_mul(LARGEST_ALIGNMENT)
}

/// The rank that holds a mutex's word, and the mutex's number there.
type Name = (usize, usize);

/// What a window keeps of its mutexes, apart from their words.
pub(super) struct MutexTable {
    /// The number on each rank.
    pub count: usize,
    /// The ticket of each mutex that this rank holds.
    held: RefCell<BTreeMap<Name, u32>>,
}

impl MutexTable {
    pub fn new(count: usize) -> Self {
        Self { count, held: RefCell::default() }
    }

    /// For the start of an epoch, when all mutexes are free.
    pub fn clear(&self) {
        self.held.take();
    }
}

/// The mutexes of an open window.
#[derive(Clone, Copy)]
pub(super) struct Mutexes<'a> {
    words: Router<'a>,
    table: &'a MutexTable,
}

fn words(epoch: &Epoch) -> Router<'_> {
    Router { epoch, size: size_of::<u64>(), base: 0 }
}

fn is_free(word: u64) -> bool {
    (word >> 32) as u32 == word as u32
}

/// What to add to a word to serve the ticket after `ticket`, with no carry into the high half.
fn step_past(ticket: u32) -> u64 {
    u64::from(ticket.wrapping_add(1)).wrapping_sub(ticket.into())
}

impl<'a> Mutexes<'a> {
    pub fn new(epoch: &'a Epoch, table: &'a MutexTable) -> Self {
        Self { words: words(epoch), table }
    }

    fn check(&self, (rank, mutex): Name) -> Result<()> {
        self.words.check_rank(rank)?;
        if mutex < self.table.count {
            return Ok(());
        }
        Err(Error::out_of_bounds(format!(
            "there is no mutex {mutex} among the {} of each rank: see Window::with_mutexes",
            self.table.count
        )))
    }

    pub fn lock(&self, name @ (rank, mutex): Name) -> Result<MutexGuard<'a>> {
        self.check(name)?;
        if self.table.held.borrow().contains_key(&name) {
            let message = format!("this rank holds mutex {mutex} of rank {rank} already");
            return Err(Error::InvalidArgument(message));
        }
        let ticket = self.or_fail(self.await_turn(name))?;
        Ok(self.guard(name, ticket))
    }

    /// A ticket that is abandoned, as when another window fails, would jam its mutex for good.
    fn or_fail<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.words.epoch.fail(&error.to_string()))
    }

    fn await_turn(&self, (rank, mutex): Name) -> Result<u32> {
        let (words, take) = (&self.words, Action::Fetch(Update::new::<u64>(Op::Sum)));
        let word = words.atomic(rank, mutex, take, &[ONE_TICKET])?;
        let (ticket, comm) = ((word >> 32) as u32, words.epoch.comm());
        match words.atomic_route(rank) {
            _ if is_free(word) => {}
            Route::Messages => {
                let serving = words.bytes(mutex..mutex).start + SERVING;
                let turn = words.epoch.watch(rank, serving, &ticket.to_ne_bytes())?;
                progress::wait(comm, "a mutex", || words.epoch.try_answer(&turn))?;
            }
            _ => {
                let is_served =
                    || words.peek::<u64>(rank, mutex).filter(|&word| word as u32 == ticket);
                progress::wait(comm, "a mutex", is_served)?;
            }
        }
        Ok(ticket)
    }

    pub fn try_lock(&self, name @ (rank, mutex): Name) -> Result<Option<MutexGuard<'a>>> {
        self.check(name)?;
        // This rank's own last release may still be on its way.
        self.words.epoch.flush(Some(rank))?;
        let word: u64 = self.words.atomic(rank, mutex, Action::AtomicGet(NativeType::U64), &[])?;
        let (take, operand) =
            (Action::CompareSwap(NativeType::U64), [word.wrapping_add(ONE_TICKET), word]);
        let is_taken = is_free(word)
            && self.or_fail(self.words.atomic::<u64>(rank, mutex, take, &operand))? == word;
        Ok(is_taken.then(|| self.guard(name, word as u32)))
    }

    fn guard(&self, name: Name, ticket: u32) -> MutexGuard<'a> {
        self.table.held.borrow_mut().insert(name, ticket);
        MutexGuard { mutexes: *self, name }
    }

    fn release(&self, (rank, mutex): Name, ticket: u32) {
        let step = step_past(ticket);
        self.words.epoch.after_flush(move |epoch| {
            let range = words(epoch).bytes(mutex..mutex + 1);
            match words(epoch).atomic_route(rank) {
                Route::Direct => {
                    let add = |bytes: ViewMut<'_>| {
                        let word = bytemuck::from_bytes_mut::<u64>(bytes.whole());
                        *word = word.wrapping_add(step);
                    };
                    // Spin: a peer holds the stripe's lock for one copy at most, whereas a retry in
                    // this rank's next call could keep the mutex locked for long.
                    while epoch.write_in_turn(rank, range.clone(), add).is_none() {}
                }
                Route::Native => {
                    let add = NativeAction::Accumulate(NativeOp::Sum);
                    let step = Buffer::copy_of(&step.to_ne_bytes());
                    words(epoch).complete_native(rank, range.start, NativeType::U64, add, step);
                }
                Route::Messages => epoch.post_now(rank, range, sum_request(step)),
            }
            true
        });
    }

    pub fn release_forgotten(&self) {
        self.table.held.take().into_iter().for_each(|(name, ticket)| self.release(name, ticket));
    }
}

/// A mutex that this rank holds. The next holder sees all that this rank did to the same window
/// before the release. To guard another window or an array, flush that one first.
///
/// Dropping it waits for no other rank's call: if operations are still on their way to other nodes,
/// the release follows them during this rank's next calls, even with a progress thread. So
/// [`unlock`](Self::unlock) it before blocking outside this library. The end of the epoch releases a
/// forgotten guard.
#[must_use = "dropping the guard releases the mutex"]
pub struct MutexGuard<'a> {
    mutexes: Mutexes<'a>,
    name: Name,
}

impl MutexGuard<'_> {
    /// Flushes this rank's operations and releases the mutex, before it returns. One-sided.
    pub fn unlock(self) -> Result<()> {
        let (epoch, (rank, _)) = (self.mutexes.words.epoch, self.name);
        drop(self);
        Ok(epoch.flush(Some(rank))?)
    }
}

impl Drop for MutexGuard<'_> {
    fn drop(&mut self) {
        let ticket = self.mutexes.table.held.borrow_mut().remove(&self.name);
        ticket.inspect(|&ticket| self.mutexes.release(self.name, ticket));
    }
}

impl std::fmt::Debug for MutexGuard<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MutexGuard")
            .field("rank", &self.name.0)
            .field("mutex", &self.name.1)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tickets_wrap_without_touching_each_other() {
        for ticket in [0, 7, u32::MAX] {
            let free = u64::from(ticket) * ONE_TICKET + u64::from(ticket);
            let held = free.wrapping_add(ONE_TICKET);
            let released = held.wrapping_add(step_past(ticket));
            assert!(is_free(free) && !is_free(held) && is_free(released));
            assert_eq!(released as u32, ticket.wrapping_add(1));
        }
    }
}
