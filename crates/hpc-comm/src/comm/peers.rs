//! What `send` and `recv` keep for each peer of one `Comm`.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use crate::base::buffer::Buffer;
use crate::net::channel::Channel;
use crate::net::inbox::{Message, Unsent};
use crate::progress::queue::TaskQueue;
use crate::progress::wait::Waiter;

/// What is under way between this rank and one other, on one `Comm`.
#[derive(Default)]
pub(crate) struct Peer {
    /// The messages that have come and that no receive has taken, oldest first.
    pub messages: RefCell<VecDeque<Buffer>>,
    pub unmatched_receives: Rc<TaskQueue>,
    pub matched_receives: Rc<TaskQueue>,
    pub sends: Rc<TaskQueue>,
    pub unsent: Rc<Unsent>,
    /// Since when the sends in `unsent` have kept this rank waiting.
    pub stalled_since: Cell<Option<Instant>>,
}

/// The peers of one `Comm`, by their addresses.
#[derive(Default)]
pub(crate) struct Peers(RefCell<BTreeMap<usize, Rc<Peer>>>);

impl Peers {
    pub fn get(&self, address: usize) -> Rc<Peer> {
        Rc::clone(self.0.borrow_mut().entry(address).or_default())
    }

    /// Files a message that has just come, and wakes the receive that is next.
    pub fn deliver(&self, address: usize, message: Message) {
        let peer = self.get(address);
        peer.messages.borrow_mut().push_back(message.data);
        peer.unmatched_receives.wake_first();
    }
}

pub(crate) struct P2pState {
    pub channel: Channel,
    pub waiter: Waiter,
    pub peers: Rc<Peers>,
}
