//! An allgather through a shm group's memory: its waits, its traffic counts, and long parts.
//!
//! [`crate::shm::allgather`] has the protocol.

use std::ops::{Deref, Range};

use super::channel::Channel;
use crate::base::buffer::Buffer;
use crate::base::future::until;
use crate::base::ranks::{Members, Ranks};
use crate::kernels::copy::Copier;
use crate::shm::allgather::{Member, Summary};
use crate::shm::tree;
use crate::state::host::Cue;

/// The fingerprint of steps that follow a header, and so cannot differ.
pub(crate) const SETTLED: u64 = 2;

/// One member's handle to an allgather among the ranks of a shm group.
///
/// In an *exchange* every member publishes some bytes, its *part*. All can then read all parts in
/// place, until their next exchange. All members must make the same number of exchanges.
pub struct ShmAllgather {
    pub(crate) member: Member,
    pub(super) channel: Channel,
    pub(super) ranks: Ranks,
    /// Copies of the last parts, if one of them was longer than the capacity.
    assembled: Vec<Buffer>,
    copier: Copier,
}

/// What the members published in the last exchange. What a call hands out counts as traffic.
#[derive(Clone, Copy)]
pub struct Parts<'a>(&'a Member, &'a [Buffer], &'a Channel, &'a Ranks);

impl<'a> Parts<'a> {
    /// The bytes of the member at `index`, aligned to at least 32.
    #[inline]
    pub fn get(self, index: usize) -> &'a [u8] {
        self.counted(index, self.whole(index))
    }

    /// Some of those bytes. Panics unless they are there.
    #[inline]
    pub fn slice(self, index: usize, range: Range<usize>) -> &'a [u8] {
        self.counted(index, &self.whole(index)[range])
    }

    /// How many bytes the member at `index` has published.
    #[inline]
    pub fn len_of(self, index: usize) -> usize {
        self.whole(index).len()
    }

    #[inline]
    fn whole(self, index: usize) -> &'a [u8] {
        self.1.get(index).map_or_else(|| self.0.part(index), Buffer::deref)
    }

    #[inline]
    fn counted(self, index: usize, bytes: &'a [u8]) -> &'a [u8] {
        if index != self.0.index() && self.1.is_empty() {
            self.2.count_part_read(self.3, index, bytes.len());
        }
        bytes
    }
}

impl ShmAllgather {
    pub(crate) fn new(member: Member, channel: &Channel, ranks: Members<'_>) -> Self {
        let (channel, copier) = (channel.clone(), Copier::default());
        Self { member, channel, ranks: Ranks::new(ranks.iter()), assembled: Vec::new(), copier }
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
        self.parts().get(index)
    }

    /// What all members published in the last exchange.
    #[inline]
    pub fn parts(&self) -> Parts<'_> {
        Parts(&self.member, &self.assembled, &self.channel, &self.ranks)
    }

    #[inline]
    pub(crate) fn has_tree(&self) -> bool {
        self.member.has_tree
    }

    /// The last exchange's parts, and the [draft](ShmAllgather::draft) for the next.
    #[inline]
    pub fn split(&mut self) -> (Parts<'_>, &mut [u8]) {
        let (member, draft) = self.member.split();
        (Parts(member, &self.assembled, &self.channel, &self.ranks), draft)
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

    /// An exchange in which the draft is the start of `len` bytes, which may exceed the capacity.
    #[inline]
    pub(super) async fn exchange_marked(&mut self, len: usize, fingerprint: u64) {
        let mut summary = Summary { fingerprint, longest: len };
        if self.has_tree() {
            self.member.enter();
            for child in tree::children(self.index(), self.members()) {
                summary = summary.merge(self.of_child(child).await.0);
            }
        }
        self.finish_step(len, summary).await;
    }

    /// Waits for what a child publishes in the coming step. The caller counts the bytes that it reads.
    pub(super) async fn of_child(&self, child: usize) -> (Summary, &[u8]) {
        let found = until(|| self.member.of_child(child).or_else(|| self.note_late(child))).await;
        self.channel.count_flags_read(1);
        found
    }

    /// Publishes, and waits until all members have.
    #[inline]
    pub(super) async fn finish_step(&mut self, len: usize, summary: Summary) {
        self.assembled.clear();
        self.member.publish(len, summary);
        self.channel.count_sent(self.channel.group().rank, len.min(self.capacity()));
        until(|| self.member.try_finish().then_some(()).or_else(|| self.note_late(0))).await;
        let flags = if self.has_tree() { (self.index() > 0).into() } else { self.members() - 1 };
        self.channel.count_flags_read(flags);
    }

    /// In a tree, the wait is for the flag of the member at `awaited`.
    #[inline]
    fn note_late<T>(&self, awaited: usize) -> Option<T> {
        let state = &self.channel.endpoint().state;
        if self.has_tree() {
            state.note_cue(|| Cue::Flag(self.member.flag_of(awaited)));
        }
        let address = |index: usize| self.channel.address(self.ranks.get(index));
        state.note_awaited(|| self.member.late().map(address));
        None
    }

    /// An exchange of `bytes` of any length. All members copy the parts if one exceeds the capacity.
    pub async fn publish(&mut self, bytes: &[u8]) {
        self.publish_checked(SETTLED, bytes).await;
    }

    /// Publishes `bytes` of any length. Returns `fingerprint` if all members gave the same, and
    /// otherwise zero.
    #[inline]
    pub(crate) async fn publish_checked(&mut self, fingerprint: u64, bytes: &[u8]) -> u64 {
        self.write(0, &bytes[..bytes.len().min(self.capacity())]);
        self.exchange_marked(bytes.len(), fingerprint).await;
        let Summary { fingerprint: agreed, longest } = self.member.summary();
        if agreed == 0 {
            return 0;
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
