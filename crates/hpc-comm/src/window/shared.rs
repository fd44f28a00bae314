//! What a window, its epoch and the task that serves it all work on.

use std::cell::{Cell, RefCell, RefMut};
use std::ops::Range;
use std::rc::Rc;

use super::exposure::Exposure;
use super::memory::Memory;
use super::requests::Requests;
use super::view::ViewMut;
use crate::base::buffer::Buffer;
use crate::base::group::Partition;
use crate::comm::handle::Comm;
use crate::net::channel::Channel;
use crate::transport::window::NativeWindow;

/// Serves a request of the message route: `(request, the bytes that it named, an empty answer)`.
/// It runs on the target, under the lock of those bytes, and must not communicate.
pub type Handler = fn(&[u8], ViewMut<'_>, &mut Buffer);

/// How this rank reaches a target's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Loads and stores: the target is in this rank's shm group.
    Direct,
    /// MPI's one-sided calls.
    Native,
    /// Requests that the target serves during its waits.
    Messages,
}

pub(super) struct Shared {
    pub comm: Comm,
    pub channel: Channel,
    pub lens: Rc<[usize]>,
    /// The groups of ranks that share this window's memory.
    pub shm_groups: Rc<Partition>,
    /// The ranks of this rank's group if they are consecutive, and otherwise none.
    pub neighbours: Range<usize>,
    /// The target and the offset of this rank's last addition to an integer that is no counter.
    pub last_addition: Cell<Option<(usize, usize)>>,
    /// Whether this rank has made a small put without a lock since its last flush.
    pub has_plain_stores: Cell<bool>,
    pub memory: Memory,
    pub handler: Handler,
    pub exposure: Option<Exposure>,
    pub requests: RefCell<Requests>,
    /// How many actions of `Epoch::after_flush` are not done.
    pub deferred: Cell<usize>,
    /// Set while peers may be inside an epoch, and for good if one did not end properly.
    pub is_open: Cell<bool>,
}

impl Shared {
    pub fn requests(&self) -> RefMut<'_, Requests> {
        self.requests.borrow_mut()
    }

    #[inline]
    pub fn native(&self) -> Option<&NativeWindow> {
        self.exposure.as_ref().map(|exposure| &*exposure.0)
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
        } else if self.exposure.is_some() {
            Route::Native
        } else {
            Route::Messages
        }
    }
}
