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
        let part = parts.get(member);
        let Some(table) = part.len().checked_sub(self.owners * size_of::<u32>()) else {
            return &[];
        };
        let end_of = |owner| read_at::<u32>(&part[table..], owner) as usize;
        let start = owner.checked_sub(1).map_or(0, end_of).next_multiple_of(LINE);
        part.get(start..end_of(owner)).unwrap_or_default()
    }

    fn take_results(self, round: usize, parts: Parts<'_>, me: usize, vector: &mut dyn Vector) {
        for owner in (0..self.owners).filter(|&owner| owner != me) {
            vector.assign(self.piece(round, owner), self.published(parts, owner, owner));
        }
    }
}

/// Members that do not `want` the whole result are left with a mixture of operands and results.
pub(crate) async fn reduce(shm: &mut ShmAllgather, vector: &mut dyn Vector, want: bool) {
    let (me, members) = (shm.index(), shm.members());
    let schedule = Schedule::new(vector.units(), vector.unit_len(), members, shm.capacity());
    let mut ends = smallvec::SmallVec::<[u32; 64]>::new();
    for round in 0..=schedule.rounds() {
        let (parts, draft) = shm.split();
        if want && round >= 2 {
            schedule.take_results(round - 2, parts, me, vector);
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
    if let Some(last) = schedule.rounds().checked_sub(1).filter(|_| want) {
        schedule.take_results(last, shm.split().0, me, vector);
    }
}

/// Gives all members the first one's vector, which includes theirs.
pub(crate) async fn broadcast(shm: &mut ShmAllgather, vector: &mut dyn Vector) {
    let (units, piece) = (vector.units(), shm.capacity() / vector.unit_len());
    for units in (0..units).step_by(piece).map(|start| start..units.min(start + piece)) {
        if shm.index() == 0 {
            let len = vector.encode(units, shm.draft());
            shm.exchange(len).await;
        } else {
            shm.exchange(0).await;
            vector.assign(units, shm.part(0));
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
