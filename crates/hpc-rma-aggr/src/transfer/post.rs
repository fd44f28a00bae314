//! The two messages of a round.
//!
//! An aggregator *invites* each rank that has bytes in a domain, and that rank *replies* when it is
//! done with the buffer. A rank that shares memory with the aggregator copies by itself. For any
//! other, all its bytes of the domain ride in one of the two messages.

use std::collections::VecDeque;

use hpc_comm::internal::bytes::Buffer;
use hpc_comm::internal::channel::{Channel, Kind, Message};

/// Planning has the kinds below this.
const FIRST_KIND: Kind = 16;

pub(super) struct Invitation {
    pub domain: u64,
    pub buffer: usize,
    /// Which of the rank's patterns have bytes in the domain. So it needs no schedule of its own.
    pub patterns: Vec<usize>,
    pub payload: Buffer,
}

pub(super) struct Reply {
    pub buffer: usize,
    pub payload: Buffer,
}

pub(super) enum Letter {
    Invitation(Invitation),
    Reply(Reply),
}

pub(super) struct Post<'a> {
    channel: &'a Channel,
    rank: usize,
    /// Of an invitation; a reply's is the next. They change with each call, so that what is left of
    /// an interrupted one is never mistaken.
    kind: Kind,
    to_self: VecDeque<Letter>,
}

impl<'a> Post<'a> {
    pub fn new(channel: &'a Channel, rank: usize, call: u32) -> Self {
        Self { channel, rank, kind: FIRST_KIND + 2 * (call % (1 << 29)), to_self: VecDeque::new() }
    }

    pub fn send(&mut self, peer: usize, letter: Letter) {
        match letter {
            _ if peer == self.rank => self.to_self.push_back(letter),
            Letter::Invitation(Invitation { domain, buffer, patterns, mut payload }) => {
                payload.extend_from_slice(bytemuck::cast_slice(&patterns));
                payload.push([domain, buffer as u64, patterns.len() as u64]);
                self.channel.send(peer, self.kind, payload);
            }
            Letter::Reply(Reply { buffer, mut payload }) => {
                payload.push(buffer);
                self.channel.send(peer, self.kind + 1, payload);
            }
        }
    }

    /// A poll: the next letter, and its sender. Peers come first, since they wait for us.
    pub fn take(&mut self) -> Option<(usize, Letter)> {
        while let Some(Message { source, kind, data: mut payload }) = self.channel.take_any() {
            if kind == self.kind {
                let [domain, buffer, count] = payload.pop::<[u64; 3]>();
                let rest = payload.len() - count as usize * size_of::<usize>();
                let patterns = bytemuck::pod_collect_to_vec(&payload[rest..]);
                payload.resize(rest);
                let invitation = Invitation { domain, buffer: buffer as usize, patterns, payload };
                return Some((source, Letter::Invitation(invitation)));
            } else if kind == self.kind + 1 {
                return Some((source, Letter::Reply(Reply { buffer: payload.pop(), payload })));
            }
        }
        self.to_self.pop_front().map(|letter| (self.rank, letter))
    }
}
