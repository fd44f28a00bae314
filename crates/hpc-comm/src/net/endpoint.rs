//! Sorts the messages of one transport into the inboxes of its channels.
//!
//! All channels share one tag. A trailer names the channel, so their number is unlimited, one probe
//! serves them all, and every receive is sized by that probe.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::counts::{Class, DeliveryCounts, Tally};
use super::effort::Effort;
use super::inbox::{Inbox, Message, Trailer, Unsent, kinds};
use super::intake::{Intake, Pumper, SharedIntake, Whole};
use super::outbox::Outbox;
use super::prefetch::Upcoming;
use super::preposted_table::PrepostedTable;
use super::retired_windows::WindowEntries;
use super::transfer::Carrier;
use crate::base::buffer::{Buffer, decode};
use crate::base::error::Error;
use crate::base::hash::mix;
use crate::base::ranks::Ranks;
use crate::base::settings::profile::ProfileSettings;
use crate::record::recorder::Direction;
use crate::state::notices::Topic;
use crate::state::rank::RankState;
use crate::transport::messages::Transport;
use crate::transport::tags::{self, Tag};

/// Takes a channel's messages of the kind [`kinds::ALARM`].
pub(super) type Alarm = Rc<dyn Fn(Buffer)>;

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
    /// Each address's rank in the whole job.
    job_ranks: Ranks,
    /// Runs after each pump.
    pub after_pump: OnceCell<Box<dyn Fn(Effort)>>,
    pub(super) preposted: PrepostedTable,
    pub counts: DeliveryCounts,
    pub windows: WindowEntries,
    pub(super) intake: SharedIntake,
    inboxes: RefCell<BTreeMap<u64, Weak<Inbox>>>,
    pub(super) alarms: RefCell<BTreeMap<u64, Alarm>>,
    control: RefCell<VecDeque<(usize, Buffer)>>,
    outbox: RefCell<Outbox>,
    /// Whether all ranks are known to have finished their programs.
    is_ending: Cell<bool>,
    /// Whether a poll since the last pump found a transfer outside the channels unfinished.
    other_transfers: Cell<bool>,
    /// Set on the one endpoint whose end reports the job's profile.
    pub profile: OnceCell<Box<ProfileSettings>>,
}

impl Endpoint {
    pub fn new(
        state: &Rc<RankState>,
        all: &Rc<Endpoints>,
        transport: Box<dyn Transport>,
        address: usize,
        job_ranks: Ranks,
    ) -> Rc<Self> {
        let message_limit = state.settings.message_limit;
        let endpoint = Rc::new(Self {
            intake: SharedIntake::new(Carrier::new(transport.twin(), message_limit)),
            state: Rc::clone(state),
            all: Rc::clone(all),
            carrier: Carrier::new(transport, message_limit),
            address,
            size: job_ranks.len(),
            job_ranks,
            after_pump: OnceCell::new(),
            preposted: PrepostedTable::new(),
            counts: DeliveryCounts::default(),
            windows: WindowEntries::default(),
            inboxes: RefCell::default(),
            alarms: RefCell::default(),
            control: RefCell::default(),
            outbox: RefCell::new(Outbox::new(tags::PIECES)),
            is_ending: Cell::default(),
            other_transfers: Cell::default(),
            profile: OnceCell::new(),
        });
        all.0.borrow_mut().push(Rc::downgrade(&endpoint));
        endpoint
    }

    pub fn job_rank(&self, address: usize) -> usize {
        self.job_ranks.get(address)
    }

    /// A number that is the same on all ranks of this endpoint, and differs for other ranks.
    pub fn id(&self) -> u64 {
        mix(self.job_ranks.fingerprint(), self.size as u64)
    }

    pub fn message_limit(&self) -> usize {
        self.carrier.message_limit
    }

    pub(super) fn open(&self, channel: u64, inbox: &Rc<Inbox>) {
        self.inboxes.borrow_mut().insert(channel, Rc::downgrade(inbox));
    }

    pub(super) fn close(&self, channel: u64) {
        self.inboxes.borrow_mut().remove(&channel);
        self.alarms.borrow_mut().remove(&channel);
    }

    /// The intake, for a progress thread. From now on [`Endpoint::has_thread`].
    pub fn share_intake(&self) -> SharedIntake {
        self.carrier.has_thread.set(true);
        self.intake.lock().carrier.has_thread.set(true);
        self.intake.clone()
    }

    /// Whether the progress thread pumps the intake too. It is the same on all ranks.
    #[inline]
    pub fn has_thread(&self) -> bool {
        self.carrier.has_thread.get()
    }

    pub fn with_intake_locked<R>(&self, body: impl FnOnce() -> R) -> R {
        let _locked = self.intake.lock();
        body()
    }

    /// Ends the service of `channel`, if it has one. Later requests are discarded.
    pub fn stop_serving(&self, channel: u64) {
        self.intake.lock().services.remove(channel);
    }

    /// Whether the progress thread has posted the receive for the send `serial` of `source`.
    pub fn is_prefetched(&self, source: usize, serial: u64) -> bool {
        self.has_thread() && self.intake.lock().prefetches.contains((source, serial))
    }

    /// Leaves a paced send of `source` to the intake, which goes on asking for its pieces while the rank
    /// is away.
    pub fn prefetch_if_paced(&self, source: usize, send: Upcoming) {
        if self.carrier.is_paced(send.tag as Tag, send.len as usize)
            && !self.is_prefetched(source, send.serial)
        {
            let Intake { carrier, prefetches, tally, .. } = &mut *self.intake.lock();
            prefetches.start(carrier, tally, source, send);
        }
    }

    /// For use inside a poll: the data of a send that is prefetched.
    pub fn take_prefetched(&self, source: usize, serial: u64) -> Option<Buffer> {
        self.intake.lock().prefetches.take((source, serial))
    }

    pub(super) fn send(
        &self,
        dest: usize,
        trailer: Trailer,
        data: Buffer,
        synchronous: bool,
        unsent: Option<&Rc<Unsent>>,
    ) {
        self.counts.add(trailer.class(), 1);
        // Objects that are dropped after MPI has gone have nobody left to tell.
        if !self.state.host.is_finalized() {
            let mut outbox = self.outbox.borrow_mut();
            outbox.send(&self.carrier, (dest, trailer), data, synchronous, unsent);
        }
    }

    /// Starts a send outside the channels.
    pub(super) fn depart(&self, dest: usize, tag: Tag, data: Buffer, unsent: Option<&Rc<Unsent>>) {
        if !self.state.host.is_finalized() {
            self.outbox.borrow_mut().depart(&self.carrier, (dest, tag), data, false, unsent);
        }
    }

    /// One *pump*: starts to receive what has come, delivers what is whole, and retires finished sends.
    pub fn pump(&self, effort: Effort) {
        self.other_transfers.set(false);
        // Each pump tests unfinished sends, so with many of those it must take in more.
        let is_in_a_hurry =
            self.outbox.borrow().len() < 32 && self.state.host.simulator().is_none();
        let mut intake = self.intake.lock();
        intake.pump(effort, Pumper::Rank { is_in_a_hurry });
        if intake.tally.has_moved {
            self.add_up(std::mem::take(&mut intake.tally));
        }
        while let Some(message) = intake.whole.pop_front() {
            self.deliver(message);
        }
        drop(intake);
        if self.outbox.borrow_mut().retire(&self.carrier, effort) {
            self.state.note_progress();
        }
        self.preposted.drain_closed(&self.carrier, &self.counts);
    }

    fn add_up(&self, tally: Tally) {
        self.counts.add(Class::Data, tally.data_surplus);
        self.counts.add(Class::Acknowledgement, tally.acknowledgements);
        self.state.traffic.replace_with(|traffic| traffic.combine(tally.traffic, |a, b| a + b));
        self.state.note_progress();
    }

    fn deliver(&self, Whole { source: address, trailer, data, .. }: Whole) {
        let Trailer { channel, source, kind } = trailer;
        self.counts.add(trailer.class(), -1);
        match kind {
            kinds::CONTROL => return self.control.borrow_mut().push_back((address, data)),
            kinds::NOTICE => return self.state.notices.print(&data),
            // Its sender may be a progress thread, which records nothing.
            kinds::ANSWER => self.count_for_profile(address, Direction::Fetched, data.len()),
            _ => {}
        }
        self.state.note_progress();
        // A channel opens before peers may use it, so an unknown one is closed.
        if kind == kinds::ALARM {
            let alarm = self.alarms.borrow().get(&channel).cloned();
            if let Some(alarm) = alarm {
                alarm(data);
            }
        } else if let Some(inbox) = self.inboxes.borrow().get(&channel).and_then(Weak::upgrade) {
            inbox.borrow_mut().push_back(Message { source: source as usize, kind, data });
        }
    }

    #[inline]
    pub(super) fn count_for_profile(&self, peer: usize, direction: Direction, bytes: usize) {
        if peer != self.address {
            self.state.record(|recorder| recorder.count(self.job_rank(peer), direction, bytes));
        }
    }

    /// For a rank that has been quiet for long: moves on what otherwise waits for the program.
    /// Returns whether none of its operations is still under way.
    pub fn settle(&self) -> bool {
        if self.preposted.take_in_early_messages(&self.carrier, &self.counts) {
            self.state.note_progress();
        }
        let is_sent = self.outbox.borrow().awaited().next().is_none();
        let is_fetched = self.intake.lock().prefetches.is_idle();
        self.windows.try_flush_all() && is_sent && is_fetched
    }

    pub(super) fn unfinished_destinations(&self, unsent: &Rc<Unsent>) -> Vec<usize> {
        let outbox = self.outbox.borrow();
        let ours = outbox.awaited().filter(|(_, count)| Rc::ptr_eq(count, unsent));
        ours.map(|(dest, _)| dest).collect()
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
        self.outbox.borrow().len() == 0 && self.intake.lock().is_drained()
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
        self.windows.free_all();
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
