//! The box, its cells, and the atoms at the start.

use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};
use hpc_collectives::hilbert_key;

/// How many cells a box may have along each axis.
pub const CELLS: RangeInclusive<i64> = 3..=256;
pub(super) const CUTOFF: f64 = 2.5;
/// The edge of a cell, and the reach of the neighbour lists. No atom moves half the excess in an epoch.
pub(super) const REACH: f64 = CUTOFF + 0.6;
/// The edge of the face-centred cubic lattice's unit cell, for the density of the liquid.
const LATTICE: f64 = 1.68;
const DRIFT: [f64; 3] = [2.0, 1.0, 0.5];

pub(super) type Vector = [f64; 3];

/// An atom of mass 1.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Atom {
    /// Inside the box.
    pub position: Vector,
    /// Half a step before the position.
    pub velocity: Vector,
    /// Its site in the lattice at the start.
    pub id: u64,
    /// The number of its cell along the curve.
    pub cell: u64,
}

/// A periodic cube.
pub struct Space {
    /// Along each axis.
    cells: usize,
    /// Each cell's number along the curve, with the last axis fastest.
    numbers: Vec<u64>,
}

impl Space {
    /// A cube with so many `cells` along each axis, which must be at least 3.
    pub fn new(cells: usize) -> Self {
        let coordinates =
            |index: usize| [index / cells / cells, index / cells % cells, index % cells];
        let mut along_curve = Vec::from_iter(0..cells.pow(3));
        along_curve
            .sort_by_cached_key(|&index| hilbert_key(coordinates(index).map(|at| at as u32)));
        let mut numbers = vec![0; along_curve.len()];
        along_curve.into_iter().zip(0..).for_each(|(index, number)| numbers[index] = number);
        Self { cells, numbers }
    }

    /// The number of cells.
    pub fn cell_count(&self) -> usize {
        self.numbers.len()
    }

    pub(super) fn edge(&self) -> f64 {
        self.cells as f64 * REACH
    }

    /// The cell that lies `offset - 1` cells from that of `position`.
    fn cell_near(&self, position: Vector, offset: [usize; 3]) -> u64 {
        let along = |axis: usize| {
            ((position[axis] / REACH) as usize).min(self.cells - 1) + self.cells + offset[axis] - 1
        };
        self.numbers[(0..3).fold(0, |index, axis| index * self.cells + along(axis) % self.cells)]
    }

    pub(super) fn cell_of(&self, position: Vector) -> u64 {
        self.cell_near(position, [1; 3])
    }

    /// The 18 cells around `position` in its own layer and the next along the first axis, or the one before.
    pub(super) fn half_shell(&self, position: Vector, is_ahead: bool) -> impl Iterator<Item = u64> {
        (0..18).map(move |n| {
            self.cell_near(position, [n / 9 + usize::from(is_ahead), n / 3 % 3, n % 3])
        })
    }

    /// The shortest way `from` one point `to` another. Swapping them changes only its sign.
    pub(super) fn between(&self, from: Vector, to: Vector) -> Vector {
        let edge = self.edge();
        let wrap = |way: f64| if way.abs() > edge / 2.0 { way - edge.copysign(way) } else { way };
        [0, 1, 2].map(|axis| wrap(to[axis] - from[axis]))
    }

    /// Every `step`-th site from `first` on, of a warm ball that lies across a corner of the box.
    pub(super) fn droplet(&self, first: usize, step: usize) -> Vec<Atom> {
        let radius = 0.3 * self.edge();
        let sites = 4 * (radius / LATTICE).ceil() as usize + 1;
        let atom = |id: usize| {
            let site = [id / sites / sites, id / sites % sites, id % sites];
            let offset = site.map(|at| (at as f64 - (sites / 2) as f64) * LATTICE / 2.0);
            let is_inside = offset.iter().map(|way| way * way).sum::<f64>() < radius * radius;
            let mut rng = fastrand::Rng::with_seed(id as u64);
            let position = offset.map(|way| (way + radius / 2.0).rem_euclid(self.edge()));
            let velocity = DRIFT.map(|drift| drift + 2.0 * rng.f64() - 1.0);
            let atom = Atom { position, velocity, id: id as u64, cell: self.cell_of(position) };
            (is_inside && site.iter().sum::<usize>() % 2 == 0).then_some(atom)
        };
        (first..sites.pow(3)).step_by(step).filter_map(atom).collect()
    }
}
