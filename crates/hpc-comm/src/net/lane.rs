//! Standing receives for a peer whose messages all have one known length.
//!
//! The receive is posted before the message comes, which saves MPI a copy or a round trip. The
//! receiver picks the tag, and reuses it only after the sender's empty end marker.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::channel::{Channel, Unsent};
use super::counts::Class;
use super::endpoint::Endpoint;
use super::tags::{self, Tag, TagPool};
use super::transfer::Transfer;
use crate::buffer::Buffer;

/// What a [`LaneSender`] needs to reach a [`Lane`].
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct LaneAddress {
    tag: Tag,
    len: usize,
}

struct Standing {
    source: usize,
    len: usize,
    /// `None` after the end marker.
    posted: Option<Transfer<Buffer>>,
    /// What has been taken in before the owner asked for it.
    early: VecDeque<Buffer>,
}

impl Standing {
    fn post(&mut self, endpoint: &Endpoint, tag: Tag) {
        self.posted =
            Some(Transfer::receive(endpoint, self.source, tag, Buffer::with_len(self.len)));
    }

    fn take(&mut self, endpoint: &Endpoint, tag: Tag) -> Option<Buffer> {
        let (data, len) = self.posted.as_mut()?.finish(endpoint)?;
        self.posted = None;
        endpoint.counts.add(Class::Data, -1);
        (len > 0).then(|| self.post(endpoint, tag)).map(|()| data)
    }
}

/// The lanes that end at one endpoint.
pub(crate) struct Lanes {
    tags: RefCell<TagPool>,
    open: RefCell<BTreeMap<Tag, Standing>>,
    closed: RefCell<Vec<(Tag, Standing)>>,
}

impl Default for Lanes {
    fn default() -> Self {
        let tags = RefCell::new(TagPool::new(tags::LANES));
        Self { tags, open: RefCell::default(), closed: RefCell::default() }
    }
}

impl Lanes {
    /// Discards what still comes on lanes whose receiver is gone, up to the end marker.
    pub(super) fn drain_closed(&self, endpoint: &Endpoint) {
        self.closed.borrow_mut().retain_mut(|(tag, lane)| {
            while lane.take(endpoint, *tag).is_some() {}
            if lane.posted.is_none() {
                self.tags.borrow_mut().give_back(*tag);
            }
            lane.posted.is_some()
        });
    }

    /// A message that waits for its owner to ask would count as in flight, and hide a deadlock.
    pub(super) fn take_in_early_messages(&self, endpoint: &Endpoint) {
        for (&tag, lane) in self.open.borrow_mut().iter_mut() {
            while let Some(message) = lane.take(endpoint, tag) {
                lane.early.push_back(message);
                endpoint.runtime.note_progress();
            }
        }
    }

    pub(super) fn close_all(&self) {
        self.closed.borrow_mut().extend(self.open.take());
    }

    /// Gives up the closed lanes whose senders are still alive.
    pub(super) fn cancel_closed(&self, endpoint: &Endpoint) {
        let lanes = self.closed.take().into_iter();
        lanes.filter_map(|(_, lane)| lane.posted).for_each(|posted| posted.cancel(endpoint));
    }
}

/// The receiving end. Its messages are not ordered with those of the channel.
#[derive(Debug)]
pub struct Lane {
    channel: Channel,
    source: usize,
    address: LaneAddress,
}

impl Lane {
    /// Posts the first receive. `None` if `len` is zero or over the size limit, or if there is no
    /// free tag or no memory.
    ///
    /// `source` must make exactly one [`LaneSender`] from the address.
    pub fn open(channel: &Channel, source: usize, len: usize) -> Option<Self> {
        let endpoint = channel.endpoint();
        if !(1..=endpoint.message_limit()).contains(&len) || endpoint.runtime.host.is_finalized() {
            return None;
        }
        let (first, address) = (Buffer::try_with_len(len)?, channel.address(source));
        let tag = endpoint.lanes.tags.borrow_mut().take()?;
        let posted = Some(Transfer::receive(endpoint, address, tag, first));
        let lane = Standing { source: address, len, posted, early: VecDeque::new() };
        endpoint.lanes.open.borrow_mut().insert(tag, lane);
        Some(Self { channel: channel.clone(), source, address: LaneAddress { tag, len } })
    }

    /// What the source needs to send here.
    pub fn address(&self) -> LaneAddress {
        self.address
    }

    /// For use inside a poll: the next message. Posts the receive for the one after.
    pub fn take(&self) -> Option<Buffer> {
        let (endpoint, tag) = (self.channel.endpoint(), self.address.tag);
        let mut lanes = endpoint.lanes.open.borrow_mut();
        let lane = lanes.get_mut(&tag)?;
        let data = lane.early.pop_front().or_else(|| lane.take(endpoint, tag));
        match &data {
            Some(data) => self.channel.count_received(self.source, data.len()),
            None => endpoint.note_transfer(self.channel.address(self.source)),
        }
        data
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let lanes = &self.channel.endpoint().lanes;
        lanes.closed.borrow_mut().extend(lanes.open.borrow_mut().remove_entry(&self.address.tag));
    }
}

/// The sending end of a [`Lane`].
#[derive(Debug)]
pub struct LaneSender {
    channel: Channel,
    dest: usize,
    address: LaneAddress,
}

impl LaneSender {
    /// Connects to the lane that `dest` opened for this rank.
    pub fn new(channel: &Channel, dest: usize, address: LaneAddress) -> Self {
        Self { channel: channel.clone(), dest, address }
    }

    /// The length that every message must have.
    pub fn message_len(&self) -> usize {
        self.address.len
    }

    /// Starts a send that counts towards the channel's flush. It may not finish until the receiver
    /// has taken the message before it. Panics if the length is not the lane's.
    pub fn send(&self, data: Buffer) {
        assert_eq!(data.len(), self.address.len, "a lane carries messages of one length");
        self.channel.count_sent(self.dest, data.len());
        self.depart(data, Some(self.channel.unsent()));
    }

    fn depart(&self, data: Buffer, unsent: Option<&Rc<Unsent>>) {
        let endpoint = self.channel.endpoint();
        endpoint.counts.add(Class::Data, 1);
        endpoint.depart(self.channel.address(self.dest), self.address.tag, data, false, unsent);
    }
}

impl Drop for LaneSender {
    fn drop(&mut self) {
        self.depart(Buffer::new(), None);
    }
}
