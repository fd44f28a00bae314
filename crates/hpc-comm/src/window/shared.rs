//! What a window and its epochs work on.

use std::cell::{Cell, RefCell, RefMut};
use std::ops::Range;
use std::rc::Rc;

use super::memory::Memory;
use super::requests::Requests;
use crate::base::error::Error;
use crate::base::group::Partition;
use crate::base::in_progress::Mark;
use crate::base::lengths::Lengths;
use crate::comm::handle::Comm;
use crate::net::channel::Channel;
use crate::net::retired_windows::WindowKey;
use crate::state::blame::Failure;
use crate::transport::window::NativeWindow;

/// How this rank reaches a target's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Loads and stores: the target is in this rank's shm group.
    Direct,
    /// MPI's one-sided calls.
    Native,
    /// Requests that the target serves during its calls, or on its progress thread.
    Messages,
}

pub(super) struct Shared {
    pub comm: Comm,
    pub channel: Channel,
    pub lens: Lengths,
    /// The groups of ranks that share this window's memory.
    pub shm_groups: Rc<Partition>,
    /// The ranks of this rank's group if they are consecutive, and otherwise none.
    pub neighbours: Range<usize>,
    /// The target and the offset of this rank's last addition to an integer that is no counter.
    pub last_addition: Cell<Option<(usize, usize)>>,
    /// Whether this rank has made a small put without a lock since its last flush.
    pub has_plain_stores: Cell<bool>,
    pub memory: Memory,
    pub native: Option<Rc<NativeWindow>>,
    pub requests: RefCell<Requests>,
    /// Whether a task will send the batches after a pause.
    pub has_batch_task: Cell<bool>,
    /// How many actions of `Epoch::after_flush` are not done.
    pub deferred: Cell<usize>,
    /// Set while peers may be inside an epoch, and for good if one did not end properly.
    pub is_open: Cell<bool>,
    /// The number of the epoch that this rank is inside of.
    pub epoch: Cell<Option<u64>>,
    /// The first failure in that epoch of which it has heard.
    pub failure: RefCell<Option<(Failure, Error)>>,
    /// Held during that epoch, if peers send requests.
    pub serving: Cell<Option<Mark>>,
}

pub(super) fn key_of(channel: &Channel) -> WindowKey {
    (channel.id(), channel.address(0))
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (endpoint, has_service) = (self.comm.endpoint(), self.shm_groups.count() > 1);
        let is_in_use = has_service && self.is_open.get();
        if is_in_use || self.native.is_some() {
            endpoint.windows.retire(key_of(&self.channel), self.comm.size());
        } else if has_service {
            endpoint.stop_serving(self.channel.id());
        }
    }
}

impl Shared {
    pub fn requests(&self) -> RefMut<'_, Requests> {
        self.requests.borrow_mut()
    }

    #[inline]
    pub fn native(&self) -> Option<&NativeWindow> {
        self.native.as_deref()
    }

    /// The position of `target` in this rank's shm group, if it is there.
    #[inline(always)]
    pub fn index_of(&self, target: usize) -> Option<usize> {
        if self.neighbours.contains(&target) {
            return Some(target - self.neighbours.start);
        }
        self.shares_memory_with(target).then(|| self.shm_groups.index_in_part(target))
    }

    #[inline(always)]
    fn shares_memory_with(&self, target: usize) -> bool {
        self.shm_groups.part_of(target) == self.shm_groups.part_of(self.comm.rank())
    }

    #[inline(always)]
    pub fn route(&self, target: usize) -> Route {
        if self.neighbours.contains(&target) || self.shares_memory_with(target) {
            Route::Direct
        } else if self.native.is_some() {
            Route::Native
        } else {
            Route::Messages
        }
    }
}
