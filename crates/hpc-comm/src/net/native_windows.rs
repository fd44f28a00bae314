//! The windows that MPI still knows. Freeing one is collective, and a drop must not wait. So a
//! dropped window is only *retired*, and a later collective call frees it.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::rc::Rc;

use crate::shm::segment::Segment;
use crate::transport::window::NativeWindow;

pub(crate) struct NativeEntry {
    /// The id, and the address of rank 0: sibling communicators may derive the same id.
    pub key: (u64, usize),
    pub ranks: usize,
    pub window: Rc<NativeWindow>,
    pub _memory: Segment,
}

impl NativeEntry {
    pub fn is_retired(&self) -> bool {
        Rc::strong_count(&self.window) == 1
    }
}

/// The windows of one endpoint that MPI still knows, oldest first.
#[derive(Default)]
pub(crate) struct NativeWindows(pub RefCell<Vec<NativeEntry>>);

impl NativeWindows {
    /// A poll: flushes what it can, and returns whether all of this rank's one-sided calls have
    /// taken effect.
    pub fn try_flush_all(&self) -> bool {
        self.0.borrow().iter().filter(|entry| !entry.window.try_flush(None)).count() == 0
    }

    /// Frees the windows, oldest first. Collective. That cannot deadlock: making one blocks, so all
    /// ranks have made theirs in the same order.
    pub fn free_all(&self) {
        // SAFETY: the ranks' programs have ended, and the entries go.
        self.0.take().iter().for_each(|entry| unsafe { entry.window.free() });
    }
}
