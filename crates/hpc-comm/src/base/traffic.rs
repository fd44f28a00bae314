//! Counters of what a rank has sent and received.

use std::ops::Sub;

/// What one rank has sent and received so far, on all of its `Comm`s.
///
/// A handover through shared memory counts as a message, and so does each flag that a collective reads
/// there. The bytes are those that the rank has written or read. What it hands to MPI's own collectives
/// and one-sided calls counts too. A message that the size limit splits counts once.
///
/// Subtract two readings to measure the calls between them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Messages sent, on and off the node.
    pub messages_sent: u64,
    /// Bytes sent, on and off the node.
    pub bytes_sent: u64,
    /// Messages received, from on and off the node.
    pub messages_received: u64,
    /// Bytes received, from on and off the node.
    pub bytes_received: u64,
    /// The part of `messages_sent` that went to other nodes.
    pub messages_sent_off_node: u64,
    /// The part of `bytes_sent` that went to other nodes.
    pub bytes_sent_off_node: u64,
    /// The part of `messages_received` that came from other nodes.
    pub messages_received_off_node: u64,
    /// The part of `bytes_received` that came from other nodes.
    pub bytes_received_off_node: u64,
}

impl Traffic {
    #[inline]
    pub(crate) fn add_sent(&mut self, bytes: usize, off_node: bool) {
        self.messages_sent += 1;
        self.bytes_sent += bytes as u64;
        if off_node {
            self.messages_sent_off_node += 1;
            self.bytes_sent_off_node += bytes as u64;
        }
    }

    #[inline]
    pub(crate) fn add_received(&mut self, bytes: usize, off_node: bool) {
        self.messages_received += 1;
        self.bytes_received += bytes as u64;
        if off_node {
            self.messages_received_off_node += 1;
            self.bytes_received_off_node += bytes as u64;
        }
    }

    pub(crate) fn combine(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        macro_rules! each {
            ($($field:ident),*) => { Self { $($field: combine(self.$field, other.$field)),* } };
        }
        each!(
            messages_sent,
            bytes_sent,
            messages_received,
            bytes_received,
            messages_sent_off_node,
            bytes_sent_off_node,
            messages_received_off_node,
            bytes_received_off_node
        )
    }
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}
