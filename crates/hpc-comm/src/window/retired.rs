//! MPI's windows. Freeing one is collective, so a drop only retires it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::memory::Memory;
use crate::Comm;
use crate::collective::call::Call;
use crate::collective::session::Session;
use crate::error::Result;
use crate::net::native::{NativeGroup, NativeType, NativeWindow};
use crate::shm::segment::Segment;

/// Each takes two of MPICH's 2,046 communicators. Further windows use messages.
const MOST_WINDOWS: usize = 256;

struct Entry {
    /// The id, and the address of rank 0: sibling communicators may derive the same id.
    key: (u64, usize),
    ranks: usize,
    window: Rc<dyn NativeWindow>,
    _memory: Segment,
}

impl Entry {
    fn is_retired(&self) -> bool {
        Rc::strong_count(&self.window) == 1
    }
}

/// The windows of one endpoint that MPI still knows, oldest first.
#[derive(Default)]
pub(crate) struct NativeWindows(RefCell<Vec<Entry>>);

impl NativeWindows {
    /// Returns whether all of this rank's one-sided calls have taken effect.
    pub fn try_flush_all(&self) -> bool {
        self.0.borrow().iter().filter(|entry| !entry.window.try_flush(None)).count() == 0
    }

    /// Collective. Making a window blocks, so no two ranks hold theirs in opposite orders.
    pub fn free_all(&self) {
        // SAFETY: the ranks' programs have ended, and the entries go.
        self.0.take().iter().for_each(|entry| unsafe { entry.window.free() });
    }
}

/// A window's use of MPI. Dropping it retires MPI's window.
pub(super) struct Exposure(pub Rc<dyn NativeWindow>);

impl Exposure {
    pub fn new(
        comm: &Comm,
        id: u64,
        group: Box<dyn NativeGroup>,
        memory: &Memory,
        lens: &Rc<[usize]>,
        element: Option<NativeType>,
    ) -> Option<Self> {
        let (pages, segment) = memory.own_pages();
        // SAFETY: these are whole pages that hold the rank's bytes, and the entry keeps them until
        // the window is freed.
        let window: Rc<dyn NativeWindow> =
            unsafe { group.window(pages, Rc::clone(lens), element) }?.into();
        let key = (id, comm.channel().address(0));
        let entry = Entry { key, ranks: comm.size(), window: Rc::clone(&window), _memory: segment };
        comm.endpoint().native_windows.0.borrow_mut().push(entry);
        Some(Self(window))
    }
}

/// How many ranks have retired each window, and the most windows that one of them holds.
type Census = (BTreeMap<(u64, usize), usize>, usize);

/// A header exchange that frees the windows whose ranks are all in this `Comm` and have all
/// retired them. Returns whether all ranks have room for one more.
pub(super) async fn reap(session: &mut Session<'_>, call: &Call) -> Result<bool> {
    let entries = &session.comm().endpoint().native_windows.0;
    let ours: BTreeMap<_, usize> =
        entries.borrow().iter().filter(|e| e.is_retired()).map(|e| (e.key, 1)).collect();
    let ours = (ours, entries.borrow().len());
    let add = |(mut counts, held): Census, (more, others): Census| {
        more.into_iter().for_each(|(key, count)| *counts.entry(key).or_default() += count);
        (counts, held.max(others))
    };
    let (counts, most_held) = session.fold_value(call, &ours, add).await?;
    session.channel().flush().await;
    let is_done = |entry: &mut Entry| counts.get(&entry.key) == Some(&entry.ranks);
    // SAFETY: every rank has retired these windows, and their entries go.
    entries.borrow_mut().extract_if(.., is_done).for_each(|entry| unsafe { entry.window.free() });
    Ok(most_held < MOST_WINDOWS)
}
