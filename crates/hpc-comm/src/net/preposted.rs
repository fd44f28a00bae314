//! Standing receives for a peer whose messages all have one known length.
//!
//! The receive is posted before the message comes, which saves MPI a copy or a round trip. The
//! receiver picks the tag, and reuses it only after the sender's empty end marker.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::counts::Class;
use super::inbox::Unsent;
use crate::base::buffer::Buffer;
use crate::transport::tags::Tag;

/// What a [`PrepostedSend`] needs to reach a [`PrepostedRecv`].
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct PrepostedAddress {
    tag: Tag,
    len: usize,
}

/// The receiving end. Its messages are not ordered with those of the channel.
#[derive(Debug)]
pub(crate) struct PrepostedRecv {
    channel: Channel,
    source: usize,
    address: PrepostedAddress,
}

impl PrepostedRecv {
    /// Posts the first receive. `None` if `len` is zero or over the size limit, or if there is no
    /// free tag or no memory.
    ///
    /// `source` must make exactly one [`PrepostedSend`] from the address.
    pub fn open(channel: &Channel, source: usize, len: usize) -> Option<Self> {
        let endpoint = channel.endpoint();
        if !(1..=endpoint.message_limit()).contains(&len) || endpoint.state.host.is_finalized() {
            return None;
        }
        let tag = endpoint.preposted.open(&endpoint.carrier, channel.address(source), len)?;
        Some(Self { channel: channel.clone(), source, address: PrepostedAddress { tag, len } })
    }

    /// What the source needs to send here.
    pub fn address(&self) -> PrepostedAddress {
        self.address
    }

    /// For use inside a poll: the next message. Posts the receive for the one after.
    pub fn take(&self) -> Option<Buffer> {
        let (endpoint, tag) = (self.channel.endpoint(), self.address.tag);
        let data = endpoint.preposted.take(&endpoint.carrier, &endpoint.counts, tag);
        if data.is_none() {
            endpoint.note_transfer(self.channel.address(self.source));
        }
        data
    }
}

impl Drop for PrepostedRecv {
    fn drop(&mut self) {
        self.channel.endpoint().preposted.close(self.address.tag);
    }
}

/// The sending end of a [`PrepostedRecv`].
#[derive(Debug)]
pub(crate) struct PrepostedSend {
    channel: Channel,
    dest: usize,
    address: PrepostedAddress,
}

impl PrepostedSend {
    /// Connects to the preposted receive that `dest` opened for this rank.
    pub fn new(channel: &Channel, dest: usize, address: PrepostedAddress) -> Self {
        Self { channel: channel.clone(), dest, address }
    }

    /// The length that every message must have.
    pub fn message_len(&self) -> usize {
        self.address.len
    }

    /// Starts a send that counts towards the channel's flush. It may not finish until the receiver
    /// has taken the message before it. Panics if the length is not the preposted receive's.
    pub fn send(&self, data: Buffer) {
        assert_eq!(data.len(), self.address.len, "a preposted receive has one length");
        self.depart(data, Some(self.channel.unsent()));
    }

    fn depart(&self, data: Buffer, unsent: Option<&Rc<Unsent>>) {
        let endpoint = self.channel.endpoint();
        endpoint.counts.add(Class::Data, 1);
        endpoint.depart(self.channel.address(self.dest), self.address.tag, data, unsent);
    }
}

impl Drop for PrepostedSend {
    fn drop(&mut self) {
        self.depart(Buffer::new(), None);
    }
}
