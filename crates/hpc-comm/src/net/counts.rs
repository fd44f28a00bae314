//! The one account of what has been sent and has not reached the program at the other end.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::base::traffic::Traffic;

/// The kinds of message that are counted apart.
#[derive(Clone, Copy)]
pub(crate) enum Class {
    /// The watchdog's messages and warnings, which end no wait.
    Control,
    /// The messages of header exchanges, in which the counts themselves travel.
    Header,
    Data,
    /// The signal inside MPI that ends a large send. It counts as sent once the receive is posted.
    Acknowledgement,
}

/// What an intake has done by itself, until the rank's own thread adds it to its counts. Until then
/// a request counts as in flight, so the watchdog cannot take the job for stuck.
#[derive(Default)]
pub(crate) struct Tally {
    pub traffic: Traffic,
    /// The answers sent, less the requests taken in.
    pub data_surplus: i64,
    pub acknowledgements: i64,
    /// Set whenever any other field is.
    pub has_moved: bool,
}

/// A number that outlives the objects that add to it.
#[derive(Clone, Default)]
pub(crate) struct Counter(Rc<Cell<u64>>);

impl Counter {
    /// Counts a message.
    #[inline]
    pub fn add_one(&self) {
        self.0.set(self.0.get() + 1);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.get()
    }
}

/// What has passed between this rank and one peer.
#[derive(Clone, Default)]
pub(crate) struct PeerCounts {
    /// One-way rounds that this rank has finished sending. The job ends with
    /// [`Error::Unreceived`](crate::Error::Unreceived) if the peer has accepted fewer.
    pub rounds_sent: Counter,
    /// One-way rounds that this rank has started to receive.
    pub rounds_accepted: Counter,
}

/// The counts of one endpoint.
#[derive(Default)]
pub(crate) struct DeliveryCounts {
    /// For each [`Class`], the messages sent less those taken in. The sum over all ranks is the
    /// number in flight.
    surplus: [Cell<i64>; 4],
    /// By the peer's address.
    peers: RefCell<BTreeMap<usize, PeerCounts>>,
}

impl DeliveryCounts {
    #[inline]
    pub fn add(&self, class: Class, messages: i64) {
        self.surplus[class as usize].update(|surplus| surplus + messages);
    }

    /// The surplus of all that could end a wait.
    pub fn surplus_for_waits(&self) -> i64 {
        self.surplus_of(&[Class::Header, Class::Data, Class::Acknowledgement])
    }

    /// The surplus of all that must be taken in before the job ends.
    pub fn surplus_for_ending(&self) -> i64 {
        self.surplus_of(&[Class::Control, Class::Data])
    }

    fn surplus_of(&self, classes: &[Class]) -> i64 {
        classes.iter().map(|&class| self.surplus[class as usize].get()).sum()
    }

    pub fn with_peer(&self, address: usize) -> PeerCounts {
        self.peers.borrow_mut().entry(address).or_default().clone()
    }

    /// Each peer's address and counts.
    pub fn peers(&self) -> BTreeMap<usize, PeerCounts> {
        self.peers.borrow().clone()
    }
}
