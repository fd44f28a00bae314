//! What aggregators and contributors both work with during an epoch.

use std::ops::Range;

use hpc_comm::internal::window::{Epoch, stripe_len_for};

use super::Transfer;
use super::messages::RoundMessages;
use crate::layout::Domains;

/// How domains lie in an aggregator's window. The same on all ranks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Buffers {
    pub(super) domains: Domains,
    /// The first declared offset. A small file needs only small buffers.
    first_offset: u64,
    /// From the start of one buffer to the next.
    pitch: u64,
    pub(super) count: usize,
}

impl Buffers {
    pub fn new(domains: Domains, span: &Range<u64>, count: usize) -> Self {
        let len = domains.size.min(span.end - span.start);
        // Two buffers that shared one of the window's locks could not be in use at once.
        let lock = stripe_len_for(4 * len as usize) as u64;
        let pitch = if len > lock { len.next_multiple_of(lock) } else { len };
        Self { domains, first_offset: span.start, pitch, count }
    }

    pub fn window_len(self) -> usize {
        (self.pitch * self.count as u64).try_into().unwrap_or(usize::MAX)
    }

    /// Where `offsets` are in the window, while `buffer` holds the one domain in which they lie.
    pub(super) fn place(self, buffer: usize, offsets: &Range<u64>) -> Range<usize> {
        let base = (offsets.start - offsets.start % self.domains.size).max(self.first_offset);
        let start = buffer as u64 * self.pitch + offsets.start - base;
        start as usize..(start + offsets.end - offsets.start) as usize
    }
}

/// What both roles work with during the epoch.
pub(super) struct EpochCtx<'a, 'data> {
    pub transfer: Transfer<'a, 'data>,
    pub epoch: &'a Epoch,
    pub buffers: Buffers,
    pub messages: RoundMessages<'a>,
}
