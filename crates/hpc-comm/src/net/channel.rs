//! One object's private stream of messages between the ranks of a `Comm`.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use super::counts::PeerCounts;
use super::endpoint::Endpoint;
use super::inbox::{Inbox, Kind, Message, Trailer, Unsent, kinds};
use super::parcels::Parcels;
use super::service::{Served, Service};
use crate::base::buffer::Buffer;
use crate::base::future::until;
use crate::base::group::Group;
use crate::base::ranks::Ranks;
use crate::record::recorder::Direction;
use crate::shm::allgather::MOST_WITHOUT_TREE;
use crate::shm::segment::Sharing;
use crate::state::host::Cue;
use crate::state::notices::Topic;

/// An inbox that is open to messages, though its ranks may not be known yet.
pub(crate) struct Port {
    endpoint: Rc<Endpoint>,
    id: u64,
    inbox: Rc<Inbox>,
    unsent: Rc<Unsent>,
    parcels: RefCell<Parcels>,
    allows_parcels: Cell<bool>,
}

impl Port {
    pub fn open(endpoint: &Rc<Endpoint>, id: u64) -> Self {
        let inbox = Rc::default();
        endpoint.open(id, &inbox);
        let (unsent, parcels, allows_parcels) = Default::default();
        Self { endpoint: Rc::clone(endpoint), id, inbox, unsent, parcels, allows_parcels }
    }

    pub fn bind(self, group: &Rc<Group>) -> Channel {
        Channel { port: Rc::new(self), group: Rc::clone(group) }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.endpoint.close(self.id);
    }
}

/// Messages of any size, in order between each pair of ranks. Clones share one inbox.
///
/// Sending never blocks, and any wait of the receiving rank takes messages in, so the owner must
/// bound how far a sender runs ahead. Messages for a dropped channel are discarded.
#[derive(Clone)]
pub struct Channel {
    port: Rc<Port>,
    group: Rc<Group>,
}

impl Channel {
    /// Starts to send `data`. See [`Channel::is_flushed`].
    pub fn send(&self, dest: usize, kind: Kind, data: Buffer) {
        self.start_send(dest, kind, data, false);
    }

    /// Like `send`, but unfinished until `dest` has started to take it in. See
    /// [`Channel::nbx_finish`].
    pub fn send_synchronous(&self, dest: usize, kind: Kind, data: Buffer) {
        self.start_send(dest, kind, data, true);
    }

    fn start_send(&self, dest: usize, kind: Kind, data: Buffer, synchronous: bool) {
        self.count_sent(dest, data.len());
        self.post(dest, kind, data, synchronous, self.unsent());
    }

    /// Starts a send whose traffic the caller counts. It counts in `unsent` until it has finished.
    pub(crate) fn post(
        &self,
        dest: usize,
        kind: Kind,
        data: Buffer,
        synchronous: bool,
        unsent: &Rc<Unsent>,
    ) {
        let Port { endpoint, id, .. } = &*self.port;
        let trailer = Trailer { channel: *id, source: self.group.rank as u32, kind };
        endpoint.send(self.address(dest), trailer, data, synchronous, Some(unsent));
    }

    /// Gives the channel's messages to `service` as they arrive, until
    /// [`Endpoint::stop_serving`]. `neighbours` are the ranks on this node that may send some.
    ///
    /// # Safety
    /// If the endpoint has a progress thread, the service must be safe to run there.
    #[allow(unsafe_code)]
    pub(crate) unsafe fn serve(&self, service: Box<dyn Service>, neighbours: Box<[u32]>) {
        let served = Served { service, rank: self.group.rank as u32, neighbours };
        self.endpoint().intake.lock().services.add(self.id(), served);
    }

    /// See [`Service::forget_requests`].
    pub(crate) fn forget_requests(&self) {
        self.endpoint().intake.lock().services.forget_requests(self.id());
    }

    /// Has the rank's pumps call `alarm` with each message of the kind [`kinds::ALARM`]. It may
    /// send, but not pump.
    pub(crate) fn on_alarm(&self, alarm: impl Fn(Buffer) + 'static) {
        self.endpoint().alarms.borrow_mut().insert(self.id(), Rc::new(alarm));
    }

    /// For use inside a poll: the oldest message whose source and kind are `wanted`.
    pub fn take_if(&self, wanted: impl FnMut(usize, Kind) -> bool) -> Option<Message> {
        let Some(message) = self.pop_if(wanted) else {
            self.port.endpoint.state.want_messages();
            return None;
        };
        self.count_received(message.source, message.data.len());
        Some(message)
    }

    /// For use inside a poll: the oldest message that the owner, not the core, sent.
    pub fn take_any(&self) -> Option<Message> {
        self.take_if(|_, kind| kind < kinds::FIRST_RESERVED)
    }

    /// The oldest `wanted` message, whose traffic the caller counts. Finding none does not
    /// hasten the network's polls.
    #[inline]
    pub(crate) fn pop_if(&self, mut wanted: impl FnMut(usize, Kind) -> bool) -> Option<Message> {
        let mut messages = self.port.inbox.borrow_mut();
        let index = messages.iter().position(|message| wanted(message.source, message.kind))?;
        messages.remove(index)
    }

    /// For use inside a poll that waits for a message: hastens the network's polls.
    #[inline]
    pub(crate) fn expect_messages(&self) {
        self.port.endpoint.state.want_messages();
    }

    /// For use inside a poll: the oldest message of `kind` from `source`.
    pub fn take(&self, source: usize, kind: Kind) -> Option<Buffer> {
        let message = self.take_if(|from, of| (from, of) == (source, kind));
        if message.is_none() {
            self.port.endpoint.state.note_awaited(|| [self.address(source)]);
        }
        message.map(|message| message.data)
    }

    /// The next message of `kind` from `source`.
    pub async fn receive(&self, source: usize, kind: Kind) -> Buffer {
        until(|| self.take(source, kind).or_else(|| self.note_message_cue())).await
    }

    #[inline]
    fn note_message_cue<T>(&self) -> Option<T> {
        if self.group().nodes.largest() > MOST_WITHOUT_TREE {
            self.port.endpoint.state.note_cue(|| Cue::Message);
        }
        None
    }

    /// For use inside a poll: whether every send has finished. Until then the receivers need this
    /// rank's polls, so an operation must not report that it is done.
    #[inline]
    pub fn is_flushed(&self) -> bool {
        let Port { endpoint, unsent, .. } = &*self.port;
        if unsent.get() > 0 {
            endpoint.state.want_messages();
            endpoint.state.note_awaited(|| endpoint.unfinished_destinations(unsent));
        }
        unsent.get() == 0
    }

    /// Waits until [`Channel::is_flushed`].
    pub async fn flush(&self) {
        until(|| self.is_flushed().then_some(()).or_else(|| self.note_message_cue())).await;
    }

    /// Puts a message that has come by another way into the inbox.
    pub(super) fn deliver(&self, message: Message) {
        self.port.inbox.borrow_mut().push_back(message);
    }

    /// Whether short messages of an NBX exchange may cross nodes inside its barrier. They then arrive
    /// only once all ranks have come to that. It is off at first.
    pub fn allows_parcels(&self) -> &Cell<bool> {
        &self.port.allows_parcels
    }

    pub(super) fn parcels(&self) -> RefMut<'_, Parcels> {
        self.port.parcels.borrow_mut()
    }

    /// For use inside a poll that found nothing in shared memory: whom it waits for, for reports.
    #[inline]
    pub fn note_awaited(&self, ranks: impl IntoIterator<Item = usize>) {
        self.port.endpoint.state.note_awaited(|| ranks.into_iter().map(|rank| self.address(rank)));
    }

    /// How this rank shares memory with the others of its node.
    pub(crate) fn sharing(&self) -> Sharing {
        self.endpoint().state.host.sharing()
    }

    /// For shared memory that a call can do without. If it cannot be had, the job says why, once.
    pub fn or_messages<T>(&self, shared: std::io::Result<T>) -> Option<T> {
        let warn = |error: &std::io::Error| {
            let (endpoint, topic) = (self.endpoint(), Topic::NoSharedMemory);
            let rank = endpoint.job_rank(endpoint.address);
            tracing::warn!(%error, "using messages in place of shared memory");
            endpoint.warn(
                topic,
                &format!(
                    "going on without some shared memory, which is slower: rank {rank} {error}"
                ),
            );
        };
        shared.inspect_err(warn).ok()
    }

    #[inline]
    pub(crate) fn endpoint(&self) -> &Rc<Endpoint> {
        &self.port.endpoint
    }

    /// A number that is the same on all ranks, and differs from those of other channels.
    #[inline]
    pub fn id(&self) -> u64 {
        self.port.id
    }

    #[inline]
    pub(crate) fn group(&self) -> &Rc<Group> {
        &self.group
    }

    pub(crate) fn unsent(&self) -> &Rc<Unsent> {
        &self.port.unsent
    }

    /// The counts that this rank keeps for `rank`, over all channels.
    pub(crate) fn counts_with(&self, rank: usize) -> PeerCounts {
        self.endpoint().counts.with_peer(self.address(rank))
    }

    #[inline]
    pub(crate) fn address(&self, rank: usize) -> usize {
        self.group.address(rank)
    }

    /// Records a handover through shared memory, as traffic and as progress.
    #[inline]
    pub fn count_sent(&self, dest: usize, bytes: usize) {
        let state = &self.port.endpoint.state;
        state.traffic.borrow_mut().add_sent(bytes, self.group.is_off_node(dest));
        state.note_progress();
        self.count_for_profile(dest, Direction::Sent, bytes);
    }

    /// Adds a message to the profile's traffic between this rank and `peer`.
    #[inline(always)]
    pub(crate) fn count_for_profile(&self, peer: usize, direction: Direction, bytes: usize) {
        if self.port.endpoint.state.is_recording() {
            self.count_by_address(peer, direction, bytes);
        }
    }

    #[cold]
    fn count_by_address(&self, peer: usize, direction: Direction, bytes: usize) {
        self.port.endpoint.count_for_profile(self.address(peer), direction, bytes);
    }

    /// Records reads of flags in shared memory as traffic. Each counts as a message.
    #[inline]
    pub(super) fn count_flags_read(&self, flags: usize) {
        self.port.endpoint.state.traffic.borrow_mut().messages_received += flags as u64;
    }

    /// Records as traffic a read of what the member at `index` of a shm group has published.
    #[inline]
    pub(super) fn count_part_read(&self, members: &Ranks, index: usize, bytes: usize) {
        let state = &self.port.endpoint.state;
        state.traffic.borrow_mut().bytes_received += bytes as u64;
        if state.is_recording() && bytes > 0 {
            self.count_by_address(members.get(index), Direction::Fetched, bytes);
        }
    }

    /// The receiving side of [`Channel::count_sent`].
    #[inline]
    pub fn count_received(&self, source: usize, bytes: usize) {
        let state = &self.port.endpoint.state;
        state.traffic.borrow_mut().add_received(bytes, self.group.is_off_node(source));
        state.note_progress();
    }
}

impl std::fmt::Debug for Channel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Channel").field(&self.port.id).finish()
    }
}
