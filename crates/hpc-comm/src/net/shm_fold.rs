//! Merges one value of each member of a shm group, and spreads one value, whatever their lengths.

use super::shm_allgather::{SETTLED, ShmAllgather};
use crate::base::buffer::Buffer;
use crate::shm::allgather::Summary;
use crate::shm::tree;

type Merge<'a> = dyn FnMut(&mut Buffer, &[u8]) + 'a;

impl ShmAllgather {
    /// Merges the members' values in their order, into that of member 0, and with `is_for_all` into
    /// that of each. Returns `fingerprint` if all members gave the same, and otherwise zero.
    ///
    /// `merge` sees only values whose fingerprints are equal and not zero.
    #[inline]
    pub(crate) async fn fold(
        &mut self,
        fingerprint: u64,
        value: &mut Buffer,
        merge: &mut Merge<'_>,
        is_for_all: bool,
    ) -> u64 {
        if self.has_tree() {
            return Box::pin(self.fold_by_tree(fingerprint, value, merge, is_for_all)).await;
        }
        let published: &[u8] = if fingerprint == 0 { &[] } else { value };
        let agreed = self.publish_checked(fingerprint, published).await;
        if agreed != 0 && (is_for_all || self.index() == 0) {
            // This rank's own operand is cheaper to read from its own memory.
            let own = match self.index() {
                0 => Buffer::new(),
                _ => std::mem::replace(value, Buffer::copy_of(self.part(0))),
            };
            for index in 1..self.members() {
                merge(value, if index == self.index() { &own } else { self.part(index) });
            }
        }
        agreed
    }

    /// One step is enough, unless the value of some subtree exceeds the capacity.
    async fn fold_by_tree(
        &mut self,
        fingerprint: u64,
        value: &mut Buffer,
        merge: &mut Merge<'_>,
        is_for_all: bool,
    ) -> u64 {
        let (mut summary, mut merged) = (Summary { fingerprint, longest: value.len() }, 0);
        self.member.enter();
        for child in tree::children(self.index(), self.members()) {
            let (theirs, bytes) = self.of_child(child).await;
            summary = summary.merge(theirs);
            if summary.fingerprint != 0 && summary.longest <= self.capacity() {
                self.channel.count_part_read(&self.ranks, child, bytes.len());
                merge(value, bytes);
                (summary.longest, merged) = (summary.longest.max(value.len()), merged + 1);
            }
        }
        let fits = summary.fingerprint != 0 && summary.longest <= self.capacity();
        let published = if fits { &value[..] } else { &[] };
        self.write(0, published);
        self.finish_step(published.len(), summary).await;

        let all = self.member.summary();
        if all.fingerprint != 0 && all.longest > self.capacity() {
            self.finish_long_fold(value, merge, merged).await;
            if is_for_all {
                self.spread(value).await;
            }
        } else if all.fingerprint != 0 && is_for_all && self.index() > 0 {
            value.assign(self.part(0));
        }
        all.fingerprint
    }

    /// Moves the values up one level at a time, in pieces. This member has `merged` its first
    /// children's already.
    async fn finish_long_fold(&mut self, value: &mut Buffer, merge: &mut Merge<'_>, merged: usize) {
        let (index, members, capacity) = (self.index(), self.members(), self.capacity());
        for level in tree::levels(members) {
            let children = tree::children(index, members).skip(merged);
            let senders = children.filter(|&child| tree::level_of(child) == level);
            let mut incoming = Vec::from_iter(senders.map(|child| (child, Buffer::new())));
            let mut rest =
                if index > 0 && tree::level_of(index) == level { &value[..] } else { &[] };
            loop {
                let (left, piece) = (rest.len(), &rest[..rest.len().min(capacity)]);
                self.write(0, piece);
                self.exchange_marked(left, SETTLED).await;
                rest = &rest[piece.len()..];
                incoming
                    .iter_mut()
                    .for_each(|(child, all)| all.extend_from_slice(self.part(*child)));
                if self.member.summary().longest <= capacity {
                    break;
                }
            }
            incoming.iter().for_each(|(_, theirs)| merge(value, theirs));
        }
    }

    /// Gives all members the `value` of member 0.
    #[inline]
    pub(crate) async fn spread(&mut self, value: &mut Buffer) {
        let (is_source, capacity) = (self.index() == 0, self.capacity());
        if !is_source {
            value.resize(0);
        }
        for sent in (0..).step_by(capacity) {
            let rest = if is_source { &value[sent..] } else { &[] };
            self.write(0, &rest[..rest.len().min(capacity)]);
            self.exchange_marked(rest.len(), SETTLED).await;
            if !is_source {
                value.extend_from_slice(self.part(0));
            }
            if self.member.len_of(0) <= capacity {
                return;
            }
        }
    }
}
