//! Links by rank, with positions that stay valid while more are added.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

pub(super) trait HasPeer {
    fn peer(&self) -> usize;
}

pub(super) struct Table<L> {
    links: Vec<L>,
    positions: BTreeMap<usize, usize>,
}

impl<L: HasPeer> Table<L> {
    pub fn new(links: Vec<L>) -> Self {
        let positions = links.iter().map(L::peer).zip(0..).collect();
        Self { links, positions }
    }

    #[inline]
    pub fn position(&self, peer: usize) -> Option<usize> {
        self.positions.get(&peer).copied()
    }

    pub fn add(&mut self, link: L) -> usize {
        self.positions.insert(link.peer(), self.links.len());
        self.links.push(link);
        self.links.len() - 1
    }

    /// The positions of the peers from `first` on, in rank order.
    pub fn in_rank_order(&self, first: usize) -> impl Iterator<Item = usize> {
        self.positions.range(first..).map(|(_, &position)| position)
    }

    /// Changes the positions.
    pub fn retain(&mut self, keep: impl FnMut(&mut L) -> bool) {
        self.links.retain_mut(keep);
        if self.links.len() != self.positions.len() {
            self.links.shrink_to_fit();
            *self = Self::new(std::mem::take(&mut self.links));
        }
    }
}

impl<L> Deref for Table<L> {
    type Target = [L];

    #[inline]
    fn deref(&self) -> &[L] {
        &self.links
    }
}

impl<L> DerefMut for Table<L> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [L] {
        &mut self.links
    }
}
