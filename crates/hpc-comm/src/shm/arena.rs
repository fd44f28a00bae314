//! The segment in which a shm group's collectives work, and from which its `Comm`s' children draw.
//!
//! Each member has a *staging area* for bulk data, which all of its `Comm`s share, and some *slots*,
//! of which each `Comm` takes one for its headers. So `split` and `duplicate` make no system call.
//! Pages that are never used take no memory. Once the slots run out, a `Comm` gets a further arena
//! of slots alone.

use std::cell::Cell;
use std::ops::Range;

use super::allgather::{Member, SLOT_LEN, STAGING_LEN, Seat, departures, reset};
use super::segment::Segment;

/// Larger groups have no staging areas, which would take too much address space.
const MOST_MEMBERS_WITH_STAGING: usize = 256;

/// Where the staging areas and the slots lie.
#[derive(Clone, Copy)]
pub(crate) struct ArenaLayout {
    members: usize,
    staging_len: usize,
    slots: usize,
}

impl ArenaLayout {
    pub fn new(members: usize) -> Self {
        let staging_len = if members <= MOST_MEMBERS_WITH_STAGING { STAGING_LEN } else { 0 };
        Self { members, staging_len, slots: (512 / members).clamp(4, 32) }
    }

    /// For an arena that uses the staging areas of an older one.
    pub fn without_staging(self) -> Self {
        Self { staging_len: 0, ..self }
    }

    fn start_of(self, member: usize) -> usize {
        member * (self.staging_len + self.slots * SLOT_LEN)
    }

    pub fn len(self) -> usize {
        self.start_of(self.members)
    }

    fn slot(self, member: usize, slot: usize) -> usize {
        self.start_of(member) + self.staging_len + slot * SLOT_LEN
    }

    /// The bytes that `member` uses first.
    pub fn first_slot(self, member: usize) -> Range<usize> {
        self.slot(member, 0)..self.slot(member, 1)
    }

    /// The seat of `member` in a fresh arena.
    pub fn first_seat(self, member: usize) -> Seat {
        Seat { slot: self.slot(member, 0), staging: self.start_of(member), departures: 0 }
    }
}

/// One member's account of its slots.
pub(crate) struct Arena {
    segment: Segment,
    layout: ArenaLayout,
    index: usize,
    /// The segment of the staging areas, and the offset of this member's.
    staging: Option<(Segment, usize)>,
    /// For each slot, a count of departures and the value at which all who used the slot have left.
    uses: Box<[Cell<(usize, u64)>]>,
}

impl Arena {
    /// Each member must make exactly one of these for a fresh `segment`.
    pub fn new(segment: Segment, layout: ArenaLayout, index: usize) -> Self {
        let uses = (0..layout.slots).map(|slot| Cell::new((layout.slot(index, slot), 0))).collect();
        let staging = (layout.staging_len > 0).then(|| (segment.clone(), layout.start_of(index)));
        Self { segment, layout, index, staging, uses }
    }

    /// Uses this rank's staging area in an `older` arena, as all members must.
    pub fn with_staging_of(self, older: &Self) -> Self {
        Self { staging: older.staging.clone(), ..self }
    }

    /// A seat in a slot that nobody uses any more, made as good as new, or else one without a slot.
    pub fn free_seat(&self) -> Seat {
        let staging = self.staging.as_ref().map_or(0, |(_, offset)| *offset);
        let is_free =
            |(count, all): (usize, u64)| departures(&self.segment, count).has_reached(all);
        let Some(free) = self.uses.iter().map(Cell::get).position(is_free) else {
            return Seat::without_slot(staging);
        };
        let slot = self.layout.slot(self.index, free);
        reset(&self.segment, slot);
        Seat { slot, staging, departures: departures(&self.segment, slot).get() }
    }

    /// Joins an allgather in which this member has the seat at `index`.
    ///
    /// Each seat must be its member's first or its last free one, and all must pass the same `seats`.
    pub fn join(&self, seats: Box<[Seat]>, index: usize) -> Member {
        let slot = (seats[index].slot - self.layout.slot(self.index, 0)) / SLOT_LEN;
        self.uses[slot].set((seats[0].slot, seats[0].departures + seats.len() as u64));
        let staging = self.staging.as_ref().map(|(segment, _)| segment.clone());
        Member::new(self.segment.clone(), seats, index, staging)
    }
}
