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

/// A copy of ghosts that an update has filled to those a whole number of periods further out.
pub(super) struct Repeat {
    pub from: Section,
    pub to: Section,
}

/// The most boxes into which a rank's ghosts may be cut. Each axis with ghosts triples them.
const MOST_BOXES: usize = 1 << 20;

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
        let padded = |(range, ghosts): (&Range<usize>, &Ghosts)| range.len() + 2 * ghosts.width();
        block.iter().zip(&self.ghosts).map(padded).collect()
    }

    fn stored_section(&self, block: &[Range<usize>], stored: Patch) -> Section {
        let strides = shape::c_strides(&self.stored_shape(block));
        let (offset, shape) = (shape::corner_offset(&stored, &strides), shape::shape_of(&stored));
        Section::new(offset as usize, &shape, &strides).expect("the array's size was checked")
    }

    /// Where `rank` stores `part`, which are global indices that it owns.
    pub fn section(&self, rank: usize, part: &[Range<usize>]) -> Section {
        let block = self.distribution.patch_of(rank);
        let stored = (0..part.len()).map(|axis| {
            let start = part[axis].start - block[axis].start + self.ghosts[axis].width();
            start..start + part[axis].len()
        });
        self.stored_section(&block, stored.collect())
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

    /// The global indices along `axis` that `block` holds or gets from their owners. On a periodic
    /// axis they go beyond its ends, by one period at most: [`Layout::repeats`] fills the rest.
    fn reach(&self, axis: usize, block: &Range<usize>) -> Range<isize> {
        let (len, ghosts) = (self.distribution.shape()[axis], self.ghosts[axis]);
        let width = ghosts.width().min(len);
        let reach = block.start as isize - width as isize..(block.end + width) as isize;
        match ghosts {
            Ghosts::Periodic(_) => reach,
            _ => reach.start.max(0)..reach.end.min(len as isize),
        }
    }

    /// Where `block` stores the global index `at` of `axis`.
    fn stored_index(&self, axis: usize, block: &Range<usize>, at: isize) -> usize {
        (at - block.start as isize + self.ghosts[axis].width() as isize) as usize
    }

    /// The stretches of the block at `place` along `axis`, its own among them, that mirror the
    /// global indices `source`.
    fn stretches(&self, axis: usize, place: usize, source: Range<usize>) -> Vec<Stretch> {
        let distribution = &self.distribution;
        let (block, len) =
            (distribution.range_at(axis, place), distribution.shape()[axis] as isize);
        let (reach, mut stretches) = (self.reach(axis, &block), Vec::new());
        for shift in [-len, 0, len] {
            let inside = |at: isize| {
                at.saturating_sub(shift).clamp(source.start as isize, source.end as isize) as usize
            };
            for (owner, range) in
                distribution.overlaps(axis, inside(reach.start)..inside(reach.end))
            {
                let start = range.start as isize;
                let here = self.stored_index(axis, &block, start + shift);
                let there = self.stored_index(axis, &distribution.range_at(axis, owner), start);
                let [here, there] = [here, there].map(|start| start..start + range.len());
                stretches.push(Stretch { owner, here, there });
            }
        }
        stretches
    }

    /// The copies, in their order, that fill the ghosts of `rank` which lie more than a period from
    /// its block. Each doubles what is filled, and reads only ghosts, since the block may change.
    pub fn repeats(&self, rank: usize) -> Vec<Repeat> {
        let (block, mut repeats) = (self.distribution.patch_of(rank), Vec::new());
        if block.iter().any(Range::is_empty) {
            return repeats;
        }
        let mut filled = Patch::from_iter(block.iter().enumerate().map(|(axis, block)| {
            let reach = self.reach(axis, block);
            self.stored_index(axis, block, reach.start)..self.stored_index(axis, block, reach.end)
        }));
        for (axis, &ghosts) in self.ghosts.iter().enumerate() {
            let Ghosts::Periodic(width) = ghosts else { continue };
            let (mut done, after) = (self.distribution.shape()[axis], width + block[axis].len());
            while done < width {
                let len = done.min(width - done);
                for (from, to) in [(width - len, width - len - done), (after, after + done)] {
                    let [from, to] = [from, to].map(|start| {
                        let mut slab = filled.clone();
                        slab[axis] = start..start + len;
                        self.stored_section(&block, slab)
                    });
                    repeats.push(Repeat { from, to });
                }
                done += len;
            }
            filled[axis] = 0..after + width;
        }
        repeats
    }

    /// The ghost traffic of `rank`, by peer. Every peer both sends and receives.
    pub fn traffic(&self, rank: usize) -> Result<BTreeMap<usize, Traffic>> {
        let (distribution, mut traffic) = (&self.distribution, BTreeMap::<usize, Traffic>::new());
        let block = distribution.patch_of(rank);
        let Some(places) =
            distribution.places_of(rank).filter(|_| !block.iter().any(Range::is_empty))
        else {
            return Ok(traffic);
        };
        let along = |axis: usize| self.stretches(axis, places[axis], 0..distribution.shape()[axis]);
        let ours = Vec::from_iter((0..places.len()).map(along));
        // The peers' stretches that come from here, each with the peer's place for an owner.
        let wanted_along = |axis: usize| {
            let peers = BTreeSet::from_iter(ours[axis].iter().map(|s| s.owner));
            let of_peer = |peer| {
                let from_here = self.stretches(axis, peer, block[axis].clone()).into_iter();
                from_here.map(move |s| Stretch { owner: peer, here: s.there, there: s.here })
            };
            Vec::from_iter(peers.into_iter().flat_map(of_peer))
        };
        let theirs = Vec::from_iter((0..places.len()).map(wanted_along));
        for (stretches, is_incoming) in [(&ours, true), (&theirs, false)] {
            if stretches.iter().map(Vec::len).fold(1, usize::saturating_mul) > MOST_BOXES {
                return Err(Error::InvalidArgument(format!(
                    "ghosts along so many axes make more than {MOST_BOXES} boxes around one block"
                )));
            }
            for chosen in shape::combinations(stretches) {
                let peer = distribution.rank_at(chosen.iter().map(|stretch| stretch.owner));
                if peer == rank && chosen.iter().all(|stretch| stretch.here == stretch.there) {
                    continue;
                }
                let Traffic { outgoing, incoming } = traffic.entry(peer).or_default();
                let stored = chosen.iter().map(|stretch| stretch.here.clone()).collect();
                let section = self.stored_section(&block, stored);
                if is_incoming { incoming } else { outgoing }.push(section);
            }
        }
        Ok(traffic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plan_of_wide_ghosts_grows_with_the_logarithm_of_their_width() {
        let distribution = Distribution::new(&[4, 4], 4).unwrap();
        let boxes = |width| {
            let layout = Layout::new(&distribution, &[Ghosts::Periodic(width); 2], 4).unwrap();
            let traffic = layout.traffic(0).unwrap().into_values();
            (traffic.map(|peer| peer.incoming.len()).sum::<usize>(), layout.repeats(0).len())
        };
        assert_eq!([4, 1000, 1 << 22].map(boxes), [(24, 0), (24, 4 * 8), (24, 4 * 20)]);
    }
}
