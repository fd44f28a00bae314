//! Sorts the messages of one transport into the inboxes of its channels.
//!
//! All channels share one tag. A trailer names the channel, so their number is unlimited, one probe
//! serves them all, and every receive is sized by that probe.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use bytemuck::{Pod, Zeroable};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::channel::{Inbox, Kind, Message, kinds};
use super::lane::Lanes;
use super::ledger::Ledger;
use super::tags::{self, Tag, TagPool};
use super::transfer::Transfer;
use super::transport::Transport;
use crate::buffer::{Buffer, decode};
use crate::runtime::Runtime;
use crate::window::retired::NativeWindows;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Trailer {
    pub channel: u64,
    /// The sender's rank in the channel's `Comm`.
    pub source: u32,
    pub kind: Kind,
}

struct Departure {
    dest: usize,
    transfer: Transfer<Buffer>,
    /// Counts this send among its channel's unfinished ones.
    inbox: Option<Rc<Inbox>>,
}

struct Arrival {
    source: usize,
    serial: u64,
    transfer: Transfer<Buffer>,
}

pub(crate) struct Endpoint {
    pub runtime: Rc<Runtime>,
    pub transport: Box<dyn Transport>,
    pub address: usize,
    pub size: usize,
    pub rendezvous_tags: RefCell<TagPool>,
    pub lanes: Lanes,
    pub ledger: Ledger,
    pub native_windows: NativeWindows,
    inboxes: RefCell<BTreeMap<u64, Weak<Inbox>>>,
    control: RefCell<VecDeque<(usize, Buffer)>>,
    departures: RefCell<Vec<Departure>>,
    arrivals: RefCell<Vec<Arrival>>,
    arrivals_started: Cell<u64>,
    /// Scratch space of a pump: the sources of unfinished arrivals, ascending.
    held_up: RefCell<Vec<usize>>,
    /// Messages sent minus messages received, those of folds aside. It sums to zero in a quiet job.
    balance: Cell<i64>,
    /// Whether all ranks are known to have finished their programs.
    is_ending: Cell<bool>,
    /// The senders of point-to-point messages whose `Comm` is gone.
    unreceived: RefCell<Vec<usize>>,
    /// Whether a poll since the last pump found a transfer outside the channels unfinished.
    other_transfers: Cell<bool>,
}

impl Endpoint {
    pub fn new(
        runtime: &Rc<Runtime>,
        transport: Box<dyn Transport>,
        address: usize,
        size: usize,
    ) -> Rc<Self> {
        let endpoint = Rc::new(Self {
            runtime: Rc::clone(runtime),
            transport,
            address,
            size,
            rendezvous_tags: RefCell::new(TagPool::new(tags::RENDEZVOUS)),
            lanes: Lanes::default(),
            ledger: Ledger::default(),
            native_windows: NativeWindows::default(),
            inboxes: RefCell::default(),
            control: RefCell::default(),
            departures: RefCell::default(),
            arrivals: RefCell::default(),
            arrivals_started: Cell::default(),
            held_up: RefCell::default(),
            balance: Cell::default(),
            is_ending: Cell::default(),
            unreceived: RefCell::default(),
            other_transfers: Cell::default(),
        });
        runtime.add_endpoint(&endpoint);
        endpoint
    }

    pub fn message_limit(&self) -> usize {
        self.runtime.settings.message_limit
    }

    pub(super) fn open(&self, channel: u64, inbox: &Rc<Inbox>) {
        self.inboxes.borrow_mut().insert(channel, Rc::downgrade(inbox));
    }

    pub(super) fn close(&self, channel: u64) {
        if let Some(inbox) = self.inboxes.borrow_mut().remove(&channel).and_then(|i| i.upgrade()) {
            self.unreceived.borrow_mut().extend(inbox.point_to_point_senders());
        }
    }

    pub(super) fn send(
        &self,
        dest: usize,
        trailer: Trailer,
        mut data: Buffer,
        synchronous: bool,
        inbox: Option<&Rc<Inbox>>,
    ) {
        if trailer.kind != kinds::FOLD {
            self.add_to_balance(1);
        }
        data.push(trailer);
        if data.len() <= self.message_limit() {
            return self.depart(dest, tags::INBOX, data, synchronous, inbox);
        }
        let mut announcement = Buffer::new();
        announcement.push(data.len() as u64);
        announcement.push(Trailer { kind: kinds::ANNOUNCEMENT, ..trailer });
        self.depart(dest, tags::INBOX, announcement, synchronous, inbox);
        self.depart(dest, tags::PIECES, data, synchronous, inbox);
    }

    pub(super) fn depart(
        &self,
        dest: usize,
        tag: Tag,
        data: Buffer,
        synchronous: bool,
        inbox: Option<&Rc<Inbox>>,
    ) {
        // Objects that are dropped after MPI has gone have nobody left to tell.
        if self.runtime.host.is_finalized() {
            return;
        }
        let mut transfer = Transfer::send(self, dest, tag, data, synchronous);
        // Small messages are mostly gone at once, and then nobody needs to wait for them.
        if transfer.finish(self).is_none() {
            inbox.inspect(|inbox| inbox.unsent.set(inbox.unsent.get() + 1));
            self.departures.borrow_mut().push(Departure { dest, transfer, inbox: inbox.cloned() });
        }
    }

    /// Starts to receive what has come, delivers what is whole, and retires finished sends.
    pub fn pump(&self) {
        self.other_transfers.set(false);
        self.transport.progress();
        // Each pump tests all unfinished sends, so with many of those it must take in more.
        let is_in_a_hurry =
            self.departures.borrow().len() < 32 && self.runtime.host.simulator().is_none();
        // A flood must not keep the caller from its own poll.
        for _ in 0..64 {
            let Some((source, len)) = self.transport.probe(tags::INBOX) else { break };
            let transfer = Transfer::receive(self, source, tags::INBOX, Buffer::with_len(len));
            let serial = self.arrivals_started.replace(self.arrivals_started.get() + 1);
            self.arrivals.borrow_mut().push(Arrival { source, serial, transfer });
            if is_in_a_hurry && !self.has_arrival_before(serial) {
                // Another probe costs a system call on TCP, and this message is probably awaited.
                break;
            }
        }
        let mut held_up = self.held_up.borrow_mut();
        held_up.clear();
        self.arrivals.borrow_mut().retain_mut(|arrival| {
            // A small message must not overtake a large one from the same source.
            let Err(position) = held_up.binary_search(&arrival.source) else { return true };
            let waiting = !self.advance_arrival(arrival);
            if waiting {
                held_up.insert(position, arrival.source);
            }
            waiting
        });
        self.departures.borrow_mut().retain_mut(|departure| {
            let done = departure.transfer.finish(self).is_some();
            if let Some(inbox) = departure.inbox.as_ref().filter(|_| done) {
                inbox.unsent.set(inbox.unsent.get() - 1);
                self.runtime.note_progress();
            }
            !done
        });
        self.lanes.drain_closed(self);
    }

    /// Returns whether the message has been delivered.
    fn advance_arrival(&self, arrival: &mut Arrival) -> bool {
        let Some((mut data, _)) = arrival.transfer.finish(self) else { return false };
        let Trailer { channel, source, kind } = data.pop();
        if kind == kinds::ANNOUNCEMENT {
            let whole = Buffer::with_len(data.pop::<u64>() as usize);
            arrival.transfer = Transfer::receive(self, arrival.source, tags::PIECES, whole);
            return self.advance_arrival(arrival);
        }
        if kind != kinds::FOLD {
            self.add_to_balance(-1);
        }
        if kind == kinds::CONTROL {
            self.control.borrow_mut().push_back((arrival.source, data));
            return true;
        }
        self.runtime.note_progress();
        // A channel opens before the exchange that lets peers use it, so an unknown one is closed.
        match self.inboxes.borrow().get(&channel).and_then(Weak::upgrade) {
            Some(inbox) => {
                inbox.deliver(arrival.source, Message { source: source as usize, kind, data })
            }
            None if kind == kinds::POINT_TO_POINT => {
                self.unreceived.borrow_mut().push(arrival.source)
            }
            None => {}
        }
        true
    }

    pub(super) fn arrivals_started(&self) -> u64 {
        self.arrivals_started.get()
    }

    pub(super) fn has_arrival_before(&self, serial: u64) -> bool {
        self.arrivals.borrow().first().is_some_and(|arrival| arrival.serial < serial)
    }

    pub(super) fn unfinished_destinations(&self, inbox: &Rc<Inbox>) -> Vec<usize> {
        let ours =
            |departure: &&Departure| departure.inbox.as_ref().is_some_and(|i| Rc::ptr_eq(i, inbox));
        self.departures.borrow().iter().filter(ours).map(|departure| departure.dest).collect()
    }

    /// Records that a poll found a transfer with `peer` unfinished.
    pub fn note_transfer(&self, peer: usize) {
        self.other_transfers.set(true);
        self.runtime.want_messages();
        self.runtime.note_awaited(|| [peer]);
    }

    /// Whether bytes are under way that move only while MPI is polled.
    pub fn is_transferring(&self) -> bool {
        self.other_transfers.get() || !self.is_drained()
    }

    pub fn is_drained(&self) -> bool {
        self.departures.borrow().is_empty() && self.arrivals.borrow().is_empty()
    }

    pub fn has_transfer_with(&self, peer: usize) -> bool {
        self.departures
            .borrow()
            .iter()
            .any(|departure| departure.dest == peer && departure.inbox.is_some())
            || self.arrivals.borrow().iter().any(|arrival| arrival.source == peer)
    }

    pub fn balance(&self) -> i64 {
        self.balance.get()
    }

    pub(super) fn add_to_balance(&self, messages: i64) {
        self.balance.set(self.balance.get() + messages);
    }

    /// Lets the balance settle, once all ranks have finished their programs. MPI wants every message
    /// matched before its communicator is freed.
    pub fn begin_ending(&self) {
        self.is_ending.set(true);
        self.lanes.close_all();
    }

    pub fn is_ending(&self) -> bool {
        self.is_ending.get()
    }

    /// The sender of each point-to-point message that has come and was never received.
    pub fn unreceived(&self) -> Vec<usize> {
        let mut senders = self.unreceived.borrow().clone();
        for inbox in self.inboxes.borrow().values().filter_map(Weak::upgrade) {
            senders.extend(inbox.point_to_point_senders());
        }
        senders
    }

    /// The watchdog's messages count neither as traffic nor as progress.
    pub fn send_control(&self, dest: usize, message: &impl Serialize) {
        let trailer = Trailer { channel: 0, source: 0, kind: kinds::CONTROL };
        self.send(dest, trailer, Buffer::encoded(message), false, None);
    }

    pub fn has_control_message(&self) -> bool {
        !self.control.borrow().is_empty()
    }

    pub fn take_control_message<T: DeserializeOwned>(&self) -> Option<(usize, T)> {
        let (source, data) = self.control.borrow_mut().pop_front()?;
        Some((source, decode(&data)))
    }

    /// Takes back from the transport what must not outlive it. Collective if windows are left.
    pub fn shut_down(&self) {
        self.lanes.cancel_closed(self);
        self.native_windows.free_all();
    }
}
