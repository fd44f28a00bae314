//! Atomic operations on one element, and flags.

use hpc_comm::internal::progress;

use super::selection::sealed::Elements;
use super::{Rma, Selection};
use crate::copy::{Input, Source};
use crate::error::Result;
use crate::number::{Integer, Number, Op, Update};
use crate::route::Action;

impl<T: Number> Rma<'_, T> {
    /// Adds `amount` to the element `index` of `target`, and returns its old value. One-sided.
    #[inline]
    pub fn fetch_add(&self, target: usize, index: usize, amount: T) -> Result<T> {
        let _call = progress::time_call(self.comm(), "fetch_add");
        let (router, mut value) = (&self.router, amount);
        if T::KIND.is_integer()
            && let Some(offset) = router.small_run::<T>(
                target,
                &Elements::List(&[index]),
                Input::of(&[amount]).extent(),
            )
            && router.epoch.try_add_to_counter(
                target,
                offset,
                bytemuck::bytes_of_mut(&mut value),
            )?
        {
            return Ok(value);
        }
        self.router.atomic(target, index, Action::Fetch(Update::new::<T>(Op::Sum)), &[amount])
    }

    /// Stores `new` in the element `index` of `target`, and returns its old value. One-sided.
    pub fn swap(&self, target: usize, index: usize, new: T) -> Result<T> {
        let _call = progress::time_call(self.comm(), "swap");
        self.router.atomic(target, index, Action::Fetch(Update::new::<T>(Op::Replace)), &[new])
    }

    /// Puts `data`, and then stores `value` in the element `flag` of the same `target`. A rank that
    /// sees that value, as in [`Rma::wait_until`], also sees the data. One-sided.
    pub fn put_with_flag(
        &self,
        target: usize,
        at: impl Selection,
        data: impl Source<T>,
        flag: usize,
        value: T,
    ) -> Result<()> {
        let _call = progress::time_call(self.comm(), "put_with_flag");
        self.router.check_index(target, flag)?;
        self.put(target, at, data)?;
        self.accumulate_with(target, [flag], [value], Op::Replace)?;
        // The target is waiting, and this rank may compute next.
        self.router.send_now()
    }

    /// Waits until this rank's own element `flag` has a value that `is_ready`, and returns it.
    /// Local.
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
    /// value either way. One-sided.
    pub fn compare_swap(&self, target: usize, index: usize, expected: T, new: T) -> Result<T> {
        let _call = progress::time_call(self.comm(), "compare_swap");
        self.router.atomic(target, index, Action::CompareSwap(T::KIND), &[new, expected])
    }
}
