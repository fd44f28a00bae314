//! Atomic operations on one element, and flags.

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::native::{NativeAction, NativeCall, NativeLayout, NativeOp, NativeType};
use hpc_comm::internal::progress;
use hpc_comm::internal::window::Route;

use super::{Rma, Selection};
use crate::copy::{Input, Output, Source};
use crate::error::{Error, Result};
use crate::number::{Integer, Number, Op, Update};
use crate::route::{Action, Operation, Place, Router};

impl<T: Number> Rma<'_, T> {
    /// Adds `amount` to the element `index` of `target`, and returns its old value.
    pub fn fetch_add(&self, target: usize, index: usize, amount: T) -> Result<T> {
        self.router.atomic(target, index, Action::Fetch(Update::new::<T>(Op::Sum)), &[amount])
    }

    /// Stores `new` in the element `index` of `target`, and returns its old value.
    pub fn swap(&self, target: usize, index: usize, new: T) -> Result<T> {
        self.router.atomic(target, index, Action::Fetch(Update::new::<T>(Op::Replace)), &[new])
    }

    /// Puts `data`, and then stores `value` in the element `flag` of the same `target`. A rank that
    /// sees that value, as in [`Rma::wait_until`], also sees the data.
    pub fn put_with_flag(
        &self,
        target: usize,
        at: impl Selection,
        data: impl Source<T>,
        flag: usize,
        value: T,
    ) -> Result<()> {
        self.router.check_index(target, flag)?;
        self.put(target, at, data)?;
        self.accumulate_with(target, [flag], [value], Op::Replace)
    }

    /// Waits until this rank's own element `flag` has a value that `is_ready`, and returns it.
    ///
    /// Fails if another rank fails in the meantime.
    pub fn wait_until(&self, flag: usize, mut is_ready: impl FnMut(T) -> bool) -> Result<T> {
        let rank = self.comm().rank();
        self.router.check_index(rank, flag)?;
        let poll = || self.router.peek(rank, flag).filter(|&value| is_ready(value));
        Ok(progress::wait(self.comm(), "a flag", poll)?)
    }
}

impl<T: Integer> Rma<'_, T> {
    /// Stores `new` in the element `index` of `target` if that holds `expected`. Returns its old
    /// value either way.
    pub fn compare_swap(&self, target: usize, index: usize, expected: T, new: T) -> Result<T> {
        self.router.atomic(target, index, Action::CompareSwap(T::KIND), &[new, expected])
    }
}

impl Router<'_> {
    fn check_index(&self, target: usize, index: usize) -> Result<()> {
        self.check_bounds(target, index.checked_add(1).ok_or(Error::TooLarge { what: "an index" })?)
    }

    /// Returns the element's old value.
    pub(super) fn atomic<T: Number>(
        &self,
        target: usize,
        index: usize,
        action: Action,
        operand: &[T],
    ) -> Result<T> {
        self.check_index(target, index)?;
        let (place, mut old) = (Place::Listed(&[index], &(index..index + 1)), [T::zeroed()]);
        let operand = (!operand.is_empty()).then(|| Input::of(operand));
        self.run(&Operation { target, place, action, operand }, Some(&mut Output::of(&mut old)))?;
        Ok(old[0])
    }

    /// For use inside a poll: an atomic read, on any route but that of messages, which does not
    /// count as progress. So a wait for a value that never comes is reported as stuck.
    pub(super) fn peek<T: Number>(&self, target: usize, index: usize) -> Option<T> {
        let range = self.bytes(index..index + 1);
        if self.atomic_route(target) == Route::Direct {
            // The writers' lock is cheaper to release.
            return self
                .epoch
                .write_in_turn(target, range, |bytes| bytemuck::pod_read_unaligned(bytes.whole()));
        }
        let read = NativeAction::Fetch(NativeOp::NoOp);
        let old = complete_native(self, target, range.start, T::KIND, read, Buffer::new());
        Some(bytemuck::pod_read_unaligned(&old))
    }
}

/// One call to MPI on the element at the byte `offset`, without the wait loop.
pub(super) fn complete_native(
    router: &Router<'_>,
    target: usize,
    offset: usize,
    element: NativeType,
    action: NativeAction,
    operand: Buffer,
) -> Buffer {
    let layout = NativeLayout::Strided(1, &[]);
    let call = NativeCall { target, offset, element, layout, action };
    router.native().complete(&call, operand)
}
