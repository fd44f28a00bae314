//! What the collectives of one `Comm` keep between calls.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::net::shm_allgather::ShmAllgather;
use crate::progress::scheduler::Wakeup;
use crate::transport::native::NativeGroup;

/// The collectives of one `Comm`: whose turn it is, and what they keep between calls.
#[derive(Default)]
pub(crate) struct Turns {
    pub issued: Cell<u64>,
    pub finished: Cell<u64>,
    pub is_blocking: Cell<bool>,
    /// Whether the blocking one was called from inside a collective on another `Comm`.
    pub is_nested: Cell<bool>,
    /// `None` during a collective, and on a rank that is alone in its shm group.
    pub shm: Cell<Option<Box<ShmAllgather>>>,
    /// The non-blocking ones that wait for their turn, by their tickets.
    pub parked: RefCell<BTreeMap<u64, Wakeup>>,
    /// MPI's communicators for the steps between shm groups, by the numbers of their teams.
    pub teams: RefCell<BTreeMap<usize, Option<Rc<dyn NativeGroup>>>>,
}

impl Turns {
    pub fn new(shm: Option<ShmAllgather>) -> Self {
        Self { shm: Cell::new(shm.map(Box::new)), ..Self::default() }
    }

    #[inline]
    pub fn ticket(&self) -> u64 {
        self.issued.replace(self.issued.get() + 1)
    }
}
