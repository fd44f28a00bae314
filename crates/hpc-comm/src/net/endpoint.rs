//! Sorts the messages of one transport into the inboxes of its channels.
//!
//! All channels share one tag. A trailer names the channel, so their number is unlimited, one probe
//! serves them all, and every receive is sized by that probe.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use bytemuck::{Pod, Zeroable};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::counts::{Class, DeliveryCounts};
use super::inbox::{Inbox, Kind, Message, Unsent, kinds};
use super::native_windows::NativeWindows;
use super::preposted_table::PrepostedTable;
use super::transfer::{Carrier, Transfer};
use crate::base::buffer::{Buffer, decode};
use crate::base::error::Error;
use crate::base::hash::mix;
use crate::state::notices::Topic;
use crate::state::rank::RankState;
use crate::transport::messages::Transport;
use crate::transport::tags::{self, Tag};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Trailer {
    pub channel: u64,
    /// The sender's rank in the channel's `Comm`.
    pub source: u32,
    pub kind: Kind,
}

impl Trailer {
    fn class(self) -> Class {
        match self.kind {
            kinds::CONTROL | kinds::NOTICE => Class::Control,
            kinds::FOLD => Class::Header,
            _ => Class::Data,
        }
    }
}

/// A send that the transport has not finished.
struct Departure {
    dest: usize,
    transfer: Transfer<Buffer>,
    /// `None` if nobody waits for this send.
    unsent: Option<Rc<Unsent>>,
}

/// A message that a probe has found, and that is not whole yet. `serial` counts them in order.
struct Arrival {
    source: usize,
    serial: u64,
    transfer: Transfer<Buffer>,
}

/// How many of the operations in flight one turn of the wait loop looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// A few, in rotation, so that `n` operations do not cost `n` turns of `n` polls.
    Bounded,
    Full,
}

impl Effort {
    #[inline]
    pub fn of(self, operations: usize) -> usize {
        if self == Self::Full { operations } else { operations.min(32) }
    }
}

/// The endpoints of one rank. There are several if a program has adopted several of MPI's
/// communicators.
#[derive(Default)]
pub(crate) struct Endpoints(RefCell<Vec<Weak<Endpoint>>>);

impl Endpoints {
    /// Visits each endpoint with its number.
    pub fn for_each(&self, mut visit: impl FnMut(usize, &Endpoint)) {
        for (number, endpoint) in self.0.borrow().iter().enumerate() {
            endpoint.upgrade().inspect(|endpoint| visit(number, endpoint));
        }
    }
}

/// One rank's end of a transport. An *address* is a rank's number on that transport.
pub(crate) struct Endpoint {
    pub state: Rc<RankState>,
    /// All endpoints of this rank.
    all: Rc<Endpoints>,
    pub carrier: Carrier,
    pub address: usize,
    pub size: usize,
    /// Each address's rank in the whole job; `None` when that is the address itself.
    job_ranks: Option<Box<[u32]>>,
    /// Runs after each pump.
    pub after_pump: OnceCell<Box<dyn Fn(Effort)>>,
    pub(super) preposted: PrepostedTable,
    pub counts: DeliveryCounts,
    pub native_windows: NativeWindows,
    inboxes: RefCell<BTreeMap<u64, Weak<Inbox>>>,
    control: RefCell<VecDeque<(usize, Buffer)>>,
    departures: RefCell<VecDeque<Departure>>,
    arrivals: RefCell<Vec<Arrival>>,
    arrivals_started: Cell<u64>,
    /// Scratch space of a pump: the sources of unfinished arrivals, ascending.
    held_up: RefCell<Vec<usize>>,
    /// Whether all ranks are known to have finished their programs.
    is_ending: Cell<bool>,
    /// Whether a poll since the last pump found a transfer outside the channels unfinished.
    other_transfers: Cell<bool>,
}

impl Endpoint {
    pub fn new(
        state: &Rc<RankState>,
        all: &Rc<Endpoints>,
        transport: Box<dyn Transport>,
        address: usize,
        size: usize,
        job_ranks: Option<Box<[u32]>>,
    ) -> Rc<Self> {
        let endpoint = Rc::new(Self {
            state: Rc::clone(state),
            all: Rc::clone(all),
            carrier: Carrier { transport, message_limit: state.settings.message_limit },
            address,
            size,
            job_ranks,
            after_pump: OnceCell::new(),
            preposted: PrepostedTable::new(),
            counts: DeliveryCounts::default(),
            native_windows: NativeWindows::default(),
            inboxes: RefCell::default(),
            control: RefCell::default(),
            departures: RefCell::default(),
            arrivals: RefCell::default(),
            arrivals_started: Cell::default(),
            held_up: RefCell::default(),
            is_ending: Cell::default(),
            other_transfers: Cell::default(),
        });
        all.0.borrow_mut().push(Rc::downgrade(&endpoint));
        endpoint
    }

    pub fn job_rank(&self, address: usize) -> usize {
        self.job_ranks.as_ref().map_or(address, |ranks| ranks[address] as usize)
    }

    /// A number that is the same on all ranks of this endpoint, and differs for other ranks.
    pub fn id(&self) -> u64 {
        self.job_ranks.iter().flatten().fold(0, |id, &rank| mix(id, rank.into()))
    }

    pub fn message_limit(&self) -> usize {
        self.carrier.message_limit
    }

    pub(super) fn open(&self, channel: u64, inbox: &Rc<Inbox>) {
        self.inboxes.borrow_mut().insert(channel, Rc::downgrade(inbox));
    }

    pub(super) fn close(&self, channel: u64) {
        self.inboxes.borrow_mut().remove(&channel);
    }

    pub(super) fn send(
        &self,
        dest: usize,
        trailer: Trailer,
        mut data: Buffer,
        synchronous: bool,
        unsent: Option<&Rc<Unsent>>,
    ) {
        self.counts.add(trailer.class(), 1);
        data.push(trailer);
        if data.len() <= self.message_limit() {
            return self.depart(dest, tags::INBOX, data, synchronous, unsent);
        }
        let mut announcement = Buffer::new();
        announcement.push(data.len() as u64);
        announcement.push(Trailer { kind: kinds::ANNOUNCEMENT, ..trailer });
        self.depart(dest, tags::INBOX, announcement, synchronous, unsent);
        self.depart(dest, tags::PIECES, data, synchronous, unsent);
    }

    pub(super) fn depart(
        &self,
        dest: usize,
        tag: Tag,
        data: Buffer,
        synchronous: bool,
        unsent: Option<&Rc<Unsent>>,
    ) {
        // Objects that are dropped after MPI has gone have nobody left to tell.
        if self.state.host.is_finalized() {
            return;
        }
        let mut transfer = Transfer::send(&self.carrier, dest, tag, data, synchronous);
        // Small messages are mostly gone at once, and then nobody needs to wait for them.
        if transfer.finish(&self.carrier).is_none() {
            unsent.inspect(|unsent| unsent.set(unsent.get() + 1));
            let departure = Departure { dest, transfer, unsent: unsent.cloned() };
            self.departures.borrow_mut().push_back(departure);
        }
    }

    /// One *pump*: starts to receive what has come, delivers what is whole, and retires finished sends.
    pub fn pump(&self, effort: Effort) {
        self.other_transfers.set(false);
        self.carrier.transport.progress();
        // Each pump tests unfinished sends, so with many of those it must take in more.
        let is_in_a_hurry =
            self.departures.borrow().len() < 32 && self.state.host.simulator().is_none();
        // A flood must not keep the caller from its own poll.
        for _ in 0..64 {
            let Some((source, len)) = self.carrier.transport.probe(tags::INBOX) else { break };
            let transfer =
                Transfer::receive(&self.carrier, source, tags::INBOX, Buffer::with_len(len));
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
        self.retire_departures(effort);
        self.preposted.drain_closed(&self.carrier, &self.counts);
    }

    fn retire_departures(&self, effort: Effort) {
        let mut departures = self.departures.borrow_mut();
        let mut misses_left = effort.of(departures.len());
        for _ in 0..departures.len() {
            let Some(mut departure) = departures.pop_front() else { break };
            if departure.transfer.finish(&self.carrier).is_none() {
                departures.push_back(departure);
                misses_left -= 1;
            } else if let Some(unsent) = departure.unsent {
                unsent.set(unsent.get() - 1);
                self.state.note_progress();
            }
            if misses_left == 0 {
                break;
            }
        }
    }

    /// For a rank that has been quiet for long: moves on what otherwise waits for the program.
    /// Returns whether none of its operations is still under way.
    pub fn settle(&self) -> bool {
        if self.preposted.take_in_early_messages(&self.carrier, &self.counts) {
            self.state.note_progress();
        }
        let is_sent = self.departures.borrow().iter().all(|departure| departure.unsent.is_none());
        self.native_windows.try_flush_all() && is_sent
    }

    /// Returns whether the message has been delivered.
    fn advance_arrival(&self, arrival: &mut Arrival) -> bool {
        let Some((mut data, _)) = arrival.transfer.finish(&self.carrier) else { return false };
        let trailer @ Trailer { channel, source, kind } = data.pop();
        if kind == kinds::ANNOUNCEMENT {
            let whole = Buffer::with_len(data.pop::<u64>() as usize);
            arrival.transfer =
                Transfer::receive(&self.carrier, arrival.source, tags::PIECES, whole);
            return self.advance_arrival(arrival);
        }
        self.counts.add(trailer.class(), -1);
        match kind {
            kinds::CONTROL => self.control.borrow_mut().push_back((arrival.source, data)),
            kinds::NOTICE => self.state.notices.print(&data),
            _ => {
                self.state.note_progress();
                // A channel opens before peers may use it, so an unknown one is closed.
                if let Some(inbox) = self.inboxes.borrow().get(&channel).and_then(Weak::upgrade) {
                    let message = Message { source: source as usize, kind, data };
                    inbox.borrow_mut().push_back(message);
                }
            }
        }
        true
    }

    pub(super) fn arrivals_started(&self) -> u64 {
        self.arrivals_started.get()
    }

    pub(super) fn has_arrival_before(&self, serial: u64) -> bool {
        self.arrivals.borrow().first().is_some_and(|arrival| arrival.serial < serial)
    }

    pub(super) fn unfinished_destinations(&self, unsent: &Rc<Unsent>) -> Vec<usize> {
        let ours = |departure: &&Departure| {
            departure.unsent.as_ref().is_some_and(|u| Rc::ptr_eq(u, unsent))
        };
        self.departures.borrow().iter().filter(ours).map(|departure| departure.dest).collect()
    }

    /// Records that a poll found a transfer with `peer` unfinished.
    pub fn note_transfer(&self, peer: usize) {
        self.other_transfers.set(true);
        self.state.want_messages();
        self.state.note_awaited(|| [peer]);
    }

    /// Whether bytes are under way that move only while MPI is polled.
    pub fn is_transferring(&self) -> bool {
        self.other_transfers.get() || !self.is_drained()
    }

    pub fn is_drained(&self) -> bool {
        self.departures.borrow().is_empty() && self.arrivals.borrow().is_empty()
    }

    /// Lets the counts settle, once all ranks have finished their programs. MPI wants every message
    /// matched before its communicator is freed.
    pub fn begin_ending(&self) {
        self.is_ending.set(true);
        self.preposted.close_all();
    }

    pub fn is_ending(&self) -> bool {
        self.is_ending.get()
    }

    /// Has the job print `text`, unless it has printed a warning on `topic` before.
    pub fn warn(&self, topic: Topic, text: &str) {
        let Some(message) = self.state.notices.message(topic, text) else { return };
        // The largest endpoint is the likeliest to be the same on all ranks.
        let mut largest = (0, 0);
        self.all.for_each(|number, each| largest = largest.max((each.size, number)));
        self.all.for_each(|number, each| {
            if number != largest.1 {
            } else if each.address == 0 || each.is_ending() {
                self.state.notices.print(&message);
            } else {
                let trailer = Trailer { channel: 0, source: 0, kind: kinds::NOTICE };
                each.send(0, trailer, Buffer::copy_of(&message), false, None);
            }
        });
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
        self.preposted.cancel_closed(&self.carrier);
        self.native_windows.free_all();
    }
}

/// Ends the job if it is dropped by a panic: peers in mid-protocol could not go on without us.
pub(crate) struct EndJobOnPanic<'a> {
    endpoint: &'a Endpoint,
    during: &'static str,
}

impl<'a> EndJobOnPanic<'a> {
    #[inline]
    pub fn guard<R>(endpoint: &'a Endpoint, during: &'static str, body: impl FnOnce() -> R) -> R {
        let guard = Self { endpoint, during };
        let result = body();
        std::mem::forget(guard);
        result
    }
}

impl Drop for EndJobOnPanic<'_> {
    fn drop(&mut self) {
        let cause = format!("it panicked during {}", self.during);
        let rank = self.endpoint.job_rank(self.endpoint.address);
        self.endpoint.state.host.end_job(Error::failed(rank, cause));
    }
}
