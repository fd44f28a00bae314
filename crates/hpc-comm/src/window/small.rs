//! Operations on a few bytes, which take no lock on a direct target and travel together to others.

use std::ops::Range;

use super::epoch::Epoch;
use super::requests::{GET, PUT};
use crate::base::buffer::Buffer;
use crate::base::error::Result;
use crate::shm::atomics::Access;

impl Epoch {
    /// Copies a little `data` to `offset` of `target`, in order with this rank's other blocking calls.
    /// Returns `false`, and does nothing, if that should be a one-sided call to MPI.
    #[inline(always)]
    pub fn try_put_small(&self, target: usize, offset: usize, data: &[u8]) -> Result<bool> {
        let Some(index) = self.window.index_of(target) else {
            return self.try_post_put(target, offset, data);
        };
        self.comm().engine().tick()?;
        self.window.memory.unlocked(index, offset..offset + data.len(), |words| words.store(data));
        self.window.has_plain_stores.set(true);
        self.count_direct(target, Some(data.len()), None);
        Ok(true)
    }

    #[inline(never)]
    fn try_post_put(&self, target: usize, offset: usize, data: &[u8]) -> Result<bool> {
        if self.native().is_some() && !self.continues_burst() {
            return Ok(false);
        }
        self.post_as(PUT, target, offset..offset + data.len(), Buffer::copy_of(data))?;
        self.finish_sends().map(|()| true)
    }

    /// Fills a short `into` from `offset` of `target`. Returns `false` as [`Epoch::try_put_small`] does.
    #[inline(always)]
    pub fn try_get_small(&self, target: usize, offset: usize, into: &mut [u8]) -> Result<bool> {
        let Some(index) = self.window.index_of(target) else {
            return self.try_ask_get(target, offset, into);
        };
        self.comm().engine().tick()?;
        self.window.memory.unlocked(index, offset..offset + into.len(), |words| words.load(into));
        self.count_direct(target, None, Some(into.len()));
        Ok(true)
    }

    #[inline(never)]
    fn try_ask_get(&self, target: usize, offset: usize, into: &mut [u8]) -> Result<bool> {
        if self.native().is_some() {
            return Ok(false);
        }
        let question = self.ask_as(GET, target, offset..offset + into.len(), Buffer::new())?;
        into.copy_from_slice(&self.answer(question)?);
        Ok(true)
    }

    /// Adds `value` to the integer at `offset` of `target` in one instruction, and replaces it with the
    /// old one. Returns `false`, and does nothing, unless that integer is a *counter*.
    ///
    /// It becomes one for the rest of the epoch if a rank adds to it twice in a row, its stripe has room,
    /// and all ranks share memory. Every other atomic operation must then see to
    /// [`Epoch::has_counter`].
    #[inline(always)]
    pub fn try_add_to_counter(
        &self,
        target: usize,
        offset: usize,
        value: &mut [u8],
    ) -> Result<bool> {
        let (Some(index), range) = (self.window.index_of(target), offset..offset + value.len())
        else {
            return Ok(false);
        };
        if !self.window.memory.has_counter(index, range.clone()) {
            self.consider_counter(target, offset, value.len());
            return Ok(false);
        }
        self.comm().engine().tick()?;
        self.window.memory.unlocked(index, range, |words| words.fetch_add(value));
        self.count_direct(target, Some(value.len()), Some(value.len()));
        Ok(true)
    }

    #[inline(never)]
    fn consider_counter(&self, target: usize, offset: usize, len: usize) {
        let is_repeat =
            self.window.last_addition.replace(Some((target, offset))) == Some((target, offset));
        if is_repeat && self.window.shm_groups.count() == 1 {
            self.try_lock(target, offset..offset + len, Access::Exclusive)
                .inspect(|guard| guard.add_counter());
        }
    }

    /// Whether some bytes of a direct target hold a counter. That lasts while their lock is held.
    #[inline(always)]
    pub fn has_counter(&self, target: usize, range: Range<usize>) -> bool {
        self.window.memory.has_counter(self.index_of(target), range)
    }

    /// Notes an operation that is small and needs no answer. Returns whether it closely follows
    /// another, with no flush of the program between. It may then wait in a batch.
    pub fn continues_burst(&self) -> bool {
        self.window.requests().continues_burst()
    }

    /// Follows a wait that the library has chosen, which must not count as a pause in a burst.
    pub fn prolong_burst(&self) {
        self.window.requests().prolong_burst();
    }
}
