//! An allgather through a shm group's memory: its waits, its traffic counts, and long parts.
//!
//! [`crate::shm::allgather`] has the protocol.

use std::ops::Deref;

use super::channel::Channel;
use crate::base::buffer::Buffer;
use crate::base::future::until;
use crate::kernels::copy::Copier;
use crate::shm::allgather::Member;

/// One member's handle to an allgather among the ranks of a shm group.
///
/// In an *exchange* every member publishes some bytes, its *part*. All can then read all parts in
/// place, until their next exchange. All members must make the same number of exchanges.
pub struct ShmAllgather {
    pub(crate) member: Member,
    channel: Channel,
    ranks: Box<[u32]>,
    /// Copies of the last parts, if one of them was longer than the capacity.
    assembled: Vec<Buffer>,
    copier: Copier,
}

/// What the members published in the last exchange.
#[derive(Clone, Copy)]
pub struct Parts<'a>(&'a Member, &'a [Buffer]);

impl<'a> Parts<'a> {
    /// The bytes of the member at `index`, aligned to at least 32.
    #[inline]
    pub fn get(self, index: usize) -> &'a [u8] {
        self.1.get(index).map_or_else(|| self.0.part(index), Buffer::deref)
    }
}

impl ShmAllgather {
    /// `ranks` are the members, ascending.
    pub(crate) fn new(member: Member, channel: &Channel, ranks: &[u32]) -> Self {
        let (channel, copier) = (channel.clone(), Copier::default());
        Self { member, channel, ranks: ranks.into(), assembled: Vec::new(), copier }
    }

    /// The number of members.
    #[inline]
    pub fn members(&self) -> usize {
        self.ranks.len()
    }

    /// This rank's position among the members, which are in rank order.
    #[inline]
    pub fn index(&self) -> usize {
        self.member.index()
    }

    /// The most bytes that a member can publish in one exchange.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.member.capacity()
    }

    /// What the member at `index` published in the last exchange.
    #[inline]
    pub fn part(&self, index: usize) -> &[u8] {
        Parts(&self.member, &self.assembled).get(index)
    }

    /// The last exchange's parts, and the [draft](ShmAllgather::draft) for the next.
    #[inline]
    pub fn split(&mut self) -> (Parts<'_>, &mut [u8]) {
        let (member, draft) = self.member.split();
        (Parts(member, &self.assembled), draft)
    }

    /// The space for what this rank publishes in the next exchange.
    #[inline]
    pub fn draft(&mut self) -> &mut [u8] {
        self.split().1
    }

    /// Copies `bytes` to `offset` of the draft.
    #[inline]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.copier.copy_if_long(&mut self.member.split().1[offset..][..bytes.len()], bytes);
    }

    /// Publishes the first `len` bytes of the draft, and waits until all members have published.
    #[inline]
    pub async fn exchange(&mut self, len: usize) {
        assert!(len <= self.capacity());
        self.exchange_marked(len, 0).await;
    }

    #[inline]
    async fn exchange_marked(&mut self, len: usize, fingerprint: u64) {
        self.assembled.clear();
        self.member.publish(len, fingerprint);
        let rank = self.ranks[self.index()] as usize;
        self.channel.count_sent(rank, len.min(self.capacity()));
        until(|| {
            if self.member.try_finish() {
                return Some(());
            }
            let address = |index: usize| self.channel.address(self.ranks[index] as usize);
            self.channel.endpoint().state.note_awaited(|| self.member.late().map(address));
            None
        })
        .await;
        let others = (0..self.members()).filter(|&index| index != self.index());
        self.channel.count_received(rank, others.map(|index| self.part(index).len()).sum());
    }

    /// An exchange of `bytes` of any length. All members copy the parts if one exceeds the capacity.
    pub async fn publish(&mut self, bytes: &[u8]) {
        self.publish_checked(0, bytes).await;
    }

    /// Publishes `bytes` of any length. Returns `fingerprint` if all members gave the same, and
    /// otherwise zero.
    #[inline]
    pub(crate) async fn publish_checked(&mut self, fingerprint: u64, bytes: &[u8]) -> u64 {
        self.write(0, &bytes[..bytes.len().min(self.capacity())]);
        self.exchange_marked(bytes.len(), fingerprint).await;
        let mut longest = 0;
        for index in 0..self.members() {
            let (len, theirs) = self.member.published(index);
            if theirs != fingerprint {
                return 0;
            }
            longest = longest.max(len);
        }
        if longest > self.capacity() {
            Box::pin(self.assemble(bytes, longest)).await;
        }
        fingerprint
    }

    async fn assemble(&mut self, bytes: &[u8], longest: usize) {
        let mut parts: Vec<_> =
            (0..self.members()).map(|i| Buffer::copy_of(self.part(i))).collect();
        let mut pieces = bytes.chunks(self.capacity()).skip(1);
        for _ in 1..longest.div_ceil(self.capacity()) {
            let piece = pieces.next().unwrap_or_default();
            self.write(0, piece);
            self.exchange(piece.len()).await;
            parts.iter_mut().enumerate().for_each(|(i, part)| part.extend_from_slice(self.part(i)));
        }
        self.assembled = parts;
    }
}
