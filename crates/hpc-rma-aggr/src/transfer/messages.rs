//! The two messages of a round.
//!
//! An aggregator *invites* each rank that has bytes in a domain, and that rank *replies* when it is
//! done with the buffer. A rank that shares memory with the aggregator copies by itself. For any
//! other, all its bytes of the domain ride in one of the two messages.

use std::collections::VecDeque;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::{Channel, Kind, Message};

/// Planning uses the same channel, with the kinds below this.
const FIRST_KIND: Kind = 16;

pub(super) struct Invitation {
    pub domain: u64,
    pub buffer: usize,
    /// The indices of the invited rank's patterns that have bytes in the domain. With these, that
    /// rank needs no schedule of its own.
    pub patterns: Vec<usize>,
    pub payload: Buffer,
}

pub(super) enum RoundMessage {
    Invitation(Invitation),
    Reply { buffer: usize, payload: Buffer },
}

/// Sends and receives the messages of one call. Those to this rank itself skip the channel.
pub(super) struct RoundMessages<'a> {
    channel: &'a Channel,
    rank: usize,
    /// The kind of an invitation; that of a reply is one more. Each call uses new kinds, so that
    /// messages left over from an interrupted call are dropped.
    kind: Kind,
    to_self: VecDeque<RoundMessage>,
}

impl<'a> RoundMessages<'a> {
    pub fn new(channel: &'a Channel, rank: usize, call: u32) -> Self {
        Self { channel, rank, kind: FIRST_KIND + 2 * (call % (1 << 29)), to_self: VecDeque::new() }
    }

    pub fn send(&mut self, peer: usize, message: RoundMessage) {
        match message {
            _ if peer == self.rank => self.to_self.push_back(message),
            RoundMessage::Invitation(Invitation { domain, buffer, patterns, mut payload }) => {
                payload.extend_from_slice(bytemuck::cast_slice(&patterns));
                payload.push([domain, buffer as u64, patterns.len() as u64]);
                self.channel.send(peer, self.kind, payload);
            }
            RoundMessage::Reply { buffer, mut payload } => {
                payload.push(buffer);
                self.channel.send(peer, self.kind + 1, payload);
            }
        }
    }

    /// A poll: the next message, and its sender. Peers come first, since they wait for us.
    pub fn take(&mut self) -> Option<(usize, RoundMessage)> {
        while let Some(Message { source, kind, data: mut payload }) = self.channel.take_any() {
            if kind == self.kind {
                let [domain, buffer, count] = payload.pop::<[u64; 3]>();
                let rest = payload.len() - count as usize * size_of::<usize>();
                let patterns = bytemuck::pod_collect_to_vec(&payload[rest..]);
                payload.resize(rest);
                let invitation = Invitation { domain, buffer: buffer as usize, patterns, payload };
                return Some((source, RoundMessage::Invitation(invitation)));
            } else if kind == self.kind + 1 {
                return Some((source, RoundMessage::Reply { buffer: payload.pop(), payload }));
            }
        }
        self.to_self.pop_front().map(|message| (self.rank, message))
    }
}
