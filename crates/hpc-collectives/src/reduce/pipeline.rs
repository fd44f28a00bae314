//! Reduces a vector among the ranks that share memory.
//!
//! The vector is cut into rounds, and each round into one piece for each owner. In one exchange a
//! member publishes its operands for the other owners' pieces, and the result of its own piece of the
//! round before. So every unit is reduced once, by one rank, while it is still in the cache.

use std::ops::Range;

use hpc_comm::internal::bytes::LINE;
use hpc_comm::internal::collective::{Parts, ShmAllgather};

use super::vector::{Origin, Vector};
use crate::bytes::read_at;
use crate::shm_group::window;

/// A piece's padding, and its entry in the table of ends that follows a member's pieces.
const OVERHEAD: usize = LINE + size_of::<u32>();
/// The longest unit that fits even the smallest `ShmAllgather`.
pub(super) const LONGEST_UNIT: usize = 15 << 10;

/// Who reduces which units, and when.
#[derive(Debug, Clone, Copy)]
struct Schedule {
    units: usize,
    owners: usize,
    piece: usize,
}

impl Schedule {
    fn new(units: usize, unit_len: usize, members: usize, capacity: usize) -> Self {
        let owners = members.min(capacity / (unit_len + OVERHEAD));
        let fitting = (capacity / owners - OVERHEAD) / unit_len;
        // Equal pieces, so that the last round is as balanced as the others.
        let rounds = units.div_ceil(owners * fitting).max(1);
        let piece = units.div_ceil(owners * rounds).max(1);
        let whole_lines = piece.next_multiple_of((LINE / unit_len).max(1));
        Self { units, owners, piece: whole_lines.min(fitting) }
    }

    fn rounds(self) -> usize {
        self.units.div_ceil(self.owners * self.piece)
    }

    /// Empty past the last round.
    fn piece(self, round: usize, owner: usize) -> Range<usize> {
        let start = self.units.min((round * self.owners + owner) * self.piece);
        start..self.units.min(start + self.piece)
    }

    /// What `member` published for the piece of `owner`.
    fn published(self, parts: Parts<'_>, member: usize, owner: usize) -> &[u8] {
        let Some(table) = parts.len_of(member).checked_sub(self.owners * size_of::<u32>()) else {
            return &[];
        };
        let entry = |owner| table + owner * size_of::<u32>();
        let end_of =
            |owner| read_at::<u32>(parts.slice(member, entry(owner)..entry(owner + 1)), 0) as usize;
        let start = owner.checked_sub(1).map_or(0, end_of).next_multiple_of(LINE);
        Some(start..end_of(owner))
            .filter(|piece| !piece.is_empty())
            .map_or(&[], |piece| parts.slice(member, piece))
    }

    fn take_results(
        self,
        round: usize,
        (parts, me): (Parts<'_>, usize),
        wanted: &Range<usize>,
        vector: &mut dyn Vector,
    ) {
        for owner in (0..self.owners).filter(|&owner| owner != me) {
            let piece = self.piece(round, owner);
            if piece.start.max(wanted.start) < piece.end.min(wanted.end) {
                vector.assign(piece, self.published(parts, owner, owner));
            }
        }
    }
}

/// Outside the units that it has `wanted`, a member is left with a mixture of operands and results.
pub(crate) async fn reduce(shm: &mut ShmAllgather, vector: &mut dyn Vector, wanted: Range<usize>) {
    let (me, members) = (shm.index(), shm.members());
    let schedule = Schedule::new(vector.units(), vector.unit_len(), members, shm.capacity());
    let mut ends = smallvec::SmallVec::<[u32; 64]>::new();
    for round in 0..=schedule.rounds() {
        let (parts, draft) = shm.split();
        if round >= 2 {
            schedule.take_results(round - 2, (parts, me), &wanted, vector);
        }
        ends.clear();
        let mut len = 0_usize;
        for owner in 0..schedule.owners {
            let units = match round.checked_sub(1) {
                _ if owner != me => schedule.piece(round, owner),
                None => 0..0,
                Some(before) => schedule.piece(before, me),
            };
            if owner == me && !units.is_empty() {
                let earlier = (0..me).rev().map(|member| (member, Origin::Earlier));
                let later = (me + 1..members).map(|member| (member, Origin::Later));
                for (member, origin) in earlier.chain(later) {
                    vector.merge(units.clone(), schedule.published(parts, member, me), origin);
                }
            }
            let start = len.next_multiple_of(LINE);
            match vector.encode(units, &mut draft[start..]) {
                0 => {}
                written => len = start + written,
            }
            ends.push(len as u32);
        }
        if len > 0 {
            let table: &[u8] = bytemuck::cast_slice(&ends);
            draft[len..][..table.len()].copy_from_slice(table);
            len += table.len();
        }
        shm.exchange(len).await;
    }
    if let Some(last) = schedule.rounds().checked_sub(1) {
        schedule.take_results(last, (shm.parts(), me), &wanted, vector);
    }
}

/// Gives all members the whole result, which includes their operands. Each has its one of the `shares`.
pub(crate) async fn complete(
    shm: &mut ShmAllgather,
    vector: &mut dyn Vector,
    shares: &[Range<usize>],
) {
    let (me, piece) = (shm.index(), shm.capacity() / vector.unit_len());
    for step in 0..shares.iter().map(Range::len).max().unwrap_or(0).div_ceil(piece) {
        let len = vector.encode(window(&shares[me], step, piece), shm.draft());
        shm.exchange(len).await;
        for (member, units) in shares.iter().map(|share| window(share, step, piece)).enumerate() {
            if member != me && !units.is_empty() {
                vector.assign(units, shm.part(member));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn pieces_tile_the_vector_and_fit_a_part(
            units in 0..3000_usize,
            unit_len in prop_oneof![1..40_usize, 1..=LONGEST_UNIT],
            members in 2..300_usize,
            capacity in prop_oneof![Just(16_usize << 10), Just(256 << 10)],
        ) {
            let schedule = Schedule::new(units, unit_len, members, capacity);
            prop_assert!(schedule.owners * (schedule.piece * unit_len + OVERHEAD) <= capacity);
            let pieces = (0..schedule.rounds())
                .flat_map(|round| (0..schedule.owners).flat_map(move |o| schedule.piece(round, o)));
            prop_assert!(pieces.eq(0..units));
        }
    }
}
