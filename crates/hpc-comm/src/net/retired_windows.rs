//! What is left of windows after their drop, which must not wait.
//!
//! Freeing MPI's window is collective, and peers may still use a window that was dropped while it was
//! open. So such a window is only *retired*, and a later collective call frees it.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::rc::Rc;

use crate::shm::segment::Segment;
use crate::transport::window::NativeWindow;

/// The window's channel, and the address of its rank 0: sibling communicators derive the same ids.
pub(crate) type WindowKey = (u64, usize);

pub(crate) struct WindowEntry {
    pub key: WindowKey,
    pub ranks: usize,
    /// MPI's window, and its memory.
    pub native: Option<(Rc<NativeWindow>, Segment)>,
    pub is_retired: bool,
}

impl WindowEntry {
    /// Collective and blocking, if MPI knows the window.
    ///
    /// # Safety
    /// No rank may use the window again.
    pub unsafe fn free(self) {
        // SAFETY: the caller vouches for that.
        self.native.inspect(|(window, _)| unsafe { window.free() });
    }
}

/// The windows of one endpoint that MPI knows, oldest first, and those that are retired.
#[derive(Default)]
pub(crate) struct WindowEntries(pub RefCell<Vec<WindowEntry>>);

impl WindowEntries {
    pub fn retire(&self, key: WindowKey, ranks: usize) {
        let mut entries = self.0.borrow_mut();
        match entries.iter_mut().find(|entry| entry.key == key) {
            Some(entry) => entry.is_retired = true,
            None => entries.push(WindowEntry { key, ranks, native: None, is_retired: true }),
        }
    }

    pub fn has_retired(&self) -> bool {
        self.0.borrow().iter().any(|entry| entry.is_retired)
    }

    /// A poll: flushes what it can, and returns whether all of this rank's one-sided calls to MPI
    /// have taken effect.
    pub fn try_flush_all(&self) -> bool {
        let entries = self.0.borrow();
        let natives = entries.iter().filter_map(|entry| entry.native.as_ref());
        natives.filter(|(window, _)| !window.try_flush(None)).count() == 0
    }

    /// Frees the windows, oldest first. Collective. That cannot deadlock: making one blocks, so all
    /// ranks have made theirs in the same order.
    pub fn free_all(&self) {
        // SAFETY: the ranks' programs have ended.
        self.0.take().into_iter().for_each(|entry| unsafe { entry.free() });
    }
}
