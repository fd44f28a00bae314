//! What the collectives of one `Comm` keep between calls.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;

use crate::net::shm_allgather::ShmAllgather;
use crate::progress::scheduler::Wakeup;
use crate::transport::native::NativeGroup;

/// The small one for headers, and the large one that is made when data first needs it.
/// Both are `None` on a rank that is alone in its shm group.
#[derive(Default)]
pub(crate) struct ShmAllgathers {
    pub narrow: Option<ShmAllgather>,
    pub wide: Option<ShmAllgather>,
}

impl ShmAllgathers {
    pub fn new(narrow: Option<ShmAllgather>) -> Self {
        Self { narrow, wide: None }
    }
}

/// The collectives of one `Comm`: whose turn it is, and what they keep between calls.
#[derive(Default)]
pub(crate) struct Turns {
    pub issued: Cell<u64>,
    pub finished: Cell<u64>,
    pub is_blocking: Cell<bool>,
    /// Whether the blocking one was called from inside a collective on another `Comm`.
    pub is_nested: Cell<bool>,
    pub shm: Cell<Option<Box<ShmAllgathers>>>,
    /// The non-blocking ones that wait for their turn, by their tickets.
    pub parked: RefCell<BTreeMap<u64, Wakeup>>,
    pub leaders: OnceCell<Option<Box<dyn NativeGroup>>>,
}

impl Turns {
    pub fn new(narrow: Option<ShmAllgather>) -> Self {
        Self { shm: Cell::new(Some(Box::new(ShmAllgathers::new(narrow)))), ..Self::default() }
    }

    #[inline]
    pub fn ticket(&self) -> u64 {
        self.issued.replace(self.issued.get() + 1)
    }
}
