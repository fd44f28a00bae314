//! Where each global element lies in its owner's window, and which elements fill which ghosts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Distribution;
use crate::error::{Error, Result, check_axes};
use crate::section::Section;
use crate::shape::{self, Patch, PerAxis};

/// The ghost cells on both sides of every block, along one axis.
///
/// They may be wider than a block, or than the whole axis.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ghosts {
    /// There are none.
    #[default]
    None,
    /// This many. An update leaves alone those beyond the ends of the axis.
    Bounded(usize),
    /// This many, and the axis wraps around.
    Periodic(usize),
}

impl Ghosts {
    /// The number of cells on each side.
    pub fn width(self) -> usize {
        match self {
            Self::None => 0,
            Self::Bounded(width) | Self::Periodic(width) => width,
        }
    }
}

/// Every rank stores its block with the ghosts around it, last axis fastest.
#[derive(Debug, Clone)]
pub(super) struct Layout {
    pub distribution: Distribution,
    pub ghosts: PerAxis<Ghosts>,
}

/// What one rank and one peer, which may be itself, exchange. Both list the sections in one order.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub outgoing: Vec<Section>,
    pub incoming: Vec<Section>,
}

/// A stretch of one stored axis, whose values all come from one block.
struct Stretch {
    owner: usize,
    /// The stored indices, on the rank that they are for and on their owner.
    here: Range<usize>,
    there: Range<usize>,
}

impl Layout {
    pub fn new(distribution: &Distribution, ghosts: &[Ghosts], ranks: usize) -> Result<Self> {
        check_axes("ghost widths", ghosts.len(), distribution.shape().len())?;
        if distribution.block_count() > ranks {
            let message =
                format!("the grid {:?} cannot be laid over {ranks} ranks", distribution.grid());
            return Err(Error::InvalidArgument(message));
        }
        let pad = |(&len, ghosts): (&usize, &Ghosts)| {
            len.max(1).saturating_add(ghosts.width().saturating_mul(2))
        };
        let padded = Vec::from_iter(distribution.shape().iter().zip(ghosts).map(pad));
        shape::checked_len(&padded).ok_or(Error::TooLarge { what: "the array with its ghosts" })?;
        Ok(Self { distribution: distribution.clone(), ghosts: ghosts.into() })
    }

    pub fn stored_shape(&self, block: &[Range<usize>]) -> PerAxis<usize> {
        block
            .iter()
            .zip(&self.ghosts)
            .map(|(range, ghosts)| range.len() + 2 * ghosts.width())
            .collect()
    }

    fn stored_section(
        &self,
        block: &[Range<usize>],
        stored: impl Iterator<Item = Range<usize>>,
    ) -> Section {
        let (stored, strides) =
            (Patch::from_iter(stored), shape::c_strides(&self.stored_shape(block)));
        Section::new(
            shape::corner_offset(&stored, &strides) as usize,
            &shape::shape_of(&stored),
            &strides,
        )
        .expect("the array's size was checked")
    }

    /// Where `rank` stores `part`, which are global indices that it owns.
    pub fn section(&self, rank: usize, part: &[Range<usize>]) -> Section {
        let block = self.distribution.patch_of(rank);
        let stored = (0..part.len()).map(|axis| {
            let start = part[axis].start - block[axis].start + self.ghosts[axis].width();
            start..start + part[axis].len()
        });
        self.stored_section(&block, stored)
    }

    /// The owner of a global index, and where it stores the element.
    pub fn locate(&self, index: &[usize]) -> Result<(usize, usize)> {
        let distribution = &self.distribution;
        check_axes("indices", index.len(), self.ghosts.len())?;
        let (mut rank, mut offset) = (0, 0);
        for (axis, &at) in index.iter().enumerate() {
            let inside = at..at.saturating_add(1).min(distribution.shape()[axis]);
            let Some((place, _)) = distribution.overlaps(axis, inside).next() else {
                let message =
                    format!("the index {index:?} is outside the shape {:?}", distribution.shape());
                return Err(Error::out_of_bounds(message));
            };
            let (block, width) = (distribution.range_at(axis, place), self.ghosts[axis].width());
            rank = rank * distribution.grid()[axis] + place;
            offset = offset * (block.len() + 2 * width) + at - block.start + width;
        }
        Ok((rank, offset))
    }

    /// The stretches of the block at `place` along `axis`, its own among them.
    fn stretches(&self, axis: usize, place: usize) -> Vec<Stretch> {
        let (distribution, ghosts) = (&self.distribution, self.ghosts[axis]);
        let (block, width) = (distribution.range_at(axis, place), ghosts.width());
        let len = distribution.shape()[axis] as isize;
        let origin = block.start as isize - width as isize;
        let mut wanted = origin..(block.end + width) as isize;
        if !matches!(ghosts, Ghosts::Periodic(_)) {
            wanted = wanted.start.max(0)..wanted.end.min(len);
        }
        let mut stretches = Vec::new();
        while !wanted.is_empty() {
            let start = wanted.start.rem_euclid(len) as usize;
            for (owner, range) in
                distribution.overlaps(axis, start..(start + wanted.len()).min(len as usize))
            {
                let here = (wanted.start - origin) as usize;
                let there = range.start - distribution.range_at(axis, owner).start + width;
                stretches.push(Stretch {
                    owner,
                    here: here..here + range.len(),
                    there: there..there + range.len(),
                });
                wanted.start += range.len() as isize;
            }
        }
        stretches
    }

    /// The ghost traffic of `rank`, by peer. Every peer both sends and receives.
    pub fn traffic(&self, rank: usize) -> BTreeMap<usize, Traffic> {
        let (distribution, mut traffic) = (&self.distribution, BTreeMap::<usize, Traffic>::new());
        let block = distribution.patch_of(rank);
        let Some(places) =
            distribution.places_of(rank).filter(|_| !block.iter().any(Range::is_empty))
        else {
            return traffic;
        };
        let ours = Vec::from_iter((0..places.len()).map(|axis| self.stretches(axis, places[axis])));
        // The peers' stretches that come from here, each with the peer's place for an owner.
        let wanted_along = |axis: usize| {
            let (own, peers) =
                (places[axis], BTreeSet::from_iter(ours[axis].iter().map(|s| s.owner)));
            let of_peer = |peer| {
                let from_here =
                    self.stretches(axis, peer).into_iter().filter(move |s| s.owner == own);
                from_here.map(move |s| Stretch { owner: peer, here: s.there, there: s.here })
            };
            Vec::from_iter(peers.into_iter().flat_map(of_peer))
        };
        let theirs = Vec::from_iter((0..places.len()).map(wanted_along));
        for (stretches, is_incoming) in [(&ours, true), (&theirs, false)] {
            for chosen in shape::combinations(stretches) {
                let peer = distribution.rank_at(chosen.iter().map(|stretch| stretch.owner));
                if peer == rank && chosen.iter().all(|stretch| stretch.here == stretch.there) {
                    continue;
                }
                let Traffic { outgoing, incoming } = traffic.entry(peer).or_default();
                let section =
                    self.stored_section(&block, chosen.iter().map(|stretch| stretch.here.clone()));
                if is_incoming { incoming } else { outgoing }.push(section);
            }
        }
        traffic
    }
}
