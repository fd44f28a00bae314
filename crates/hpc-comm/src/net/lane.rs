//! Standing receives for a peer whose messages all have one known length.
//!
//! The receive is posted before the message comes, which saves MPI a copy or a round trip. The
//! receiver picks the tag, and reuses it only after the sender's empty end marker.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::channel::{Channel, Inbox};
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
}

impl Standing {
    fn post(&mut self, endpoint: &Endpoint, tag: Tag) {
        self.posted =
            Some(Transfer::receive(endpoint, self.source, tag, Buffer::with_len(self.len)));
    }

    fn take(&mut self, endpoint: &Endpoint, tag: Tag) -> Option<Buffer> {
        let (data, len) = self.posted.as_mut()?.finish(endpoint)?;
        self.posted = None;
        endpoint.add_to_balance(-1);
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
        let lane = Standing { source: address, len, posted };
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
        let data = endpoint.lanes.open.borrow_mut().get_mut(&tag)?.take(endpoint, tag);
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
        self.depart(data, Some(self.channel.inbox()));
    }

    fn depart(&self, data: Buffer, inbox: Option<&Rc<Inbox>>) {
        let endpoint = self.channel.endpoint();
        endpoint.add_to_balance(1);
        endpoint.depart(self.channel.address(self.dest), self.address.tag, data, false, inbox);
    }
}

impl Drop for LaneSender {
    fn drop(&mut self) {
        self.depart(Buffer::new(), None);
    }
}
