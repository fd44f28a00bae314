//! Counts of messages whose senders cannot see that they were taken, compared at the end of the job.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::channel::{Channel, kinds};
use crate::buffer::Buffer;

/// One rank's count for one peer. It outlives the objects that add to it.
#[derive(Clone, Default)]
pub struct Account(Rc<Cell<u64>>);

impl Account {
    /// Counts a message.
    #[inline]
    pub fn add_one(&self) {
        self.0.set(self.0.get() + 1);
    }
}

/// The accounts of one endpoint, by the peer's address.
#[derive(Default)]
pub(crate) struct Ledger {
    sent: RefCell<BTreeMap<usize, Account>>,
    accepted: RefCell<BTreeMap<usize, Account>>,
}

impl Ledger {
    /// Tells each receiver its count. `whole` is a channel of all the endpoint's ranks.
    pub fn send_statements(&self, whole: &Channel) {
        for (&dest, sent) in self.sent.borrow().iter() {
            whole.send(dest, kinds::STATEMENT, Buffer::copy_of(&sent.0.get().to_ne_bytes()));
        }
    }

    /// Once all statements have arrived: the ranks that have sent more than this one has accepted.
    pub fn unaccepted_senders(&self, whole: &Channel) -> Vec<usize> {
        let accepted = |source| self.accepted.borrow().get(&source).map_or(0, |own| own.0.get());
        std::iter::from_fn(|| whole.take_if(|_, kind| kind == kinds::STATEMENT))
            .filter_map(|mut statement| {
                (statement.data.pop::<u64>() > accepted(statement.source))
                    .then_some(statement.source)
            })
            .collect()
    }
}

impl Channel {
    /// The job ends with [`Error::Unreceived`](crate::Error::Unreceived) if this count exceeds the
    /// one that `dest` keeps in [`Channel::accepted_from`].
    pub fn sent_to(&self, dest: usize) -> Account {
        self.endpoint().ledger.sent.borrow_mut().entry(self.address(dest)).or_default().clone()
    }

    /// The receiver's side of [`Channel::sent_to`].
    pub fn accepted_from(&self, source: usize) -> Account {
        self.endpoint()
            .ledger
            .accepted
            .borrow_mut()
            .entry(self.address(source))
            .or_default()
            .clone()
    }
}
