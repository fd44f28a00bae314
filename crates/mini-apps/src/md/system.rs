//! One rank's atoms, and its steps of the leapfrog method.

use std::collections::BTreeMap;

use super::space::{Atom, CUTOFF, REACH, Space, Vector};
use crate::observer::Observer;

/// The steps between two migrations.
pub const STEPS_IN_AN_EPOCH: usize = 10;
const EPOCHS_BETWEEN_BALANCES: usize = 5;
const TIME_STEP: f64 = 0.004;

/// One rank's share of the droplet.
pub struct System<'a> {
    /// This rank's atoms.
    pub atoms: Vec<Atom>,
    /// This rank's energy and number of atoms at the start of each epoch.
    pub history: Vec<[f64; 2]>,
    /// The box.
    pub space: Space,
    observer: &'a dyn Observer,
    start: f64,
    /// Since the time `start`.
    steps: usize,
    /// Of the own atoms, and then of the ghosts.
    positions: Vec<Vector>,
    forces: Vec<Vector>,
    /// An own atom, and any that lies near it and ahead. So one rank has each pair.
    pairs: Vec<[u32; 2]>,
    potential: f64,
}

fn squared(vector: Vector) -> f64 {
    vector.iter().map(|part| part * part).sum()
}

/// The Lennard-Jones potential and its force, at `distance`.
fn lennard_jones(distance: f64) -> (f64, f64) {
    let sixth = distance.powi(-6);
    (4.0 * sixth * (sixth - 1.0), 24.0 * sixth * (2.0 * sixth - 1.0) / distance)
}

impl<'a> System<'a> {
    /// The start in a box of so many `cells` along each axis. The atoms are dealt out with no regard to place.
    pub fn new(cells: usize, (rank, ranks): (usize, usize), observer: &'a dyn Observer) -> Self {
        let space = Space::new(cells);
        let atoms = space.droplet(rank, ranks);
        Self::at(0.0, space, atoms, observer)
    }

    pub(super) fn at(
        start: f64,
        space: Space,
        atoms: Vec<Atom>,
        observer: &'a dyn Observer,
    ) -> Self {
        let (history, positions, forces, pairs) = Default::default();
        Self {
            atoms,
            history,
            space,
            observer,
            start,
            steps: 0,
            positions,
            forces,
            pairs,
            potential: 0.0,
        }
    }

    /// The simulated time.
    pub fn time(&self) -> f64 {
        self.start + self.steps as f64 * TIME_STEP
    }

    /// How many pairs this rank has in its neighbour lists.
    pub fn pair_count(&self) -> usize {
        self.pairs.len()
    }

    /// If the load is due to be balanced: the cells in which this rank has atoms, and what those cost.
    pub fn costs_if_due(&self) -> Option<(Vec<u64>, Vec<f64>)> {
        self.history.len().is_multiple_of(EPOCHS_BETWEEN_BALANCES).then_some(())?;
        let (_physics, mut work) = (self.observer.physics("costs"), vec![1.0; self.atoms.len()]);
        self.pairs.iter().for_each(|&[own, _]| work[own as usize] += 1.0);
        let mut costs = BTreeMap::new();
        self.atoms
            .iter()
            .zip(work)
            .for_each(|(atom, work)| *costs.entry(atom.cell).or_insert(0.0) += work);
        Some(costs.into_iter().unzip())
    }

    /// Each other rank that needs one of this `rank`'s atoms, with that atom's index, by rank.
    pub fn exports(&self, rank: usize, owner: impl Fn(u64) -> usize) -> Vec<(usize, usize)> {
        let (_physics, mut exports) = (self.observer.physics("exports"), Vec::new());
        for (index, atom) in self.atoms.iter().enumerate() {
            let owners = self.space.half_shell(atom.position, false).map(&owner);
            exports.extend(owners.filter(|&other| other != rank).map(|other| (other, index)));
        }
        exports.sort_unstable();
        exports.dedup();
        exports
    }

    /// The own atoms' positions, and the place for those of so many `ghosts`, which the caller must fill.
    pub fn positions(&mut self, ghosts: usize) -> (&[Vector], &mut [Vector]) {
        let _physics = self.observer.physics("positions");
        self.positions.resize(self.atoms.len() + ghosts, [0.0; 3]);
        let (own, ghosts) = self.positions.split_at_mut(self.atoms.len());
        own.iter_mut().zip(&self.atoms).for_each(|(position, atom)| *position = atom.position);
        (own, ghosts)
    }

    fn find_pairs(&mut self) {
        let mut cells = vec![Vec::new(); self.space.cell_count()];
        (0..)
            .zip(&self.positions)
            .for_each(|(index, &at)| cells[self.space.cell_of(at) as usize].push(index));
        self.pairs.clear();
        for (own, &here) in (0..).zip(&self.positions[..self.atoms.len()]) {
            for &other in self.space.half_shell(here, true).flat_map(|cell| &cells[cell as usize]) {
                let way = self.space.between(here, self.positions[other as usize]);
                if way > [0.0; 3] && squared(way) < REACH * REACH {
                    self.pairs.push([own, other]);
                }
            }
        }
    }

    /// The forces on the ghosts, which the caller must add to their owners', and those on the own atoms.
    pub fn forces(&mut self) -> (&[Vector], &mut [Vector]) {
        let _physics = self.observer.physics("forces");
        if self.steps.is_multiple_of(STEPS_IN_AN_EPOCH) {
            self.find_pairs();
        }
        // Both the potential and the force are shifted to zero at the cutoff.
        let (last_potential, last_force) = lennard_jones(CUTOFF);
        (self.forces, self.potential) = (vec![[0.0; 3]; self.positions.len()], 0.0);
        for [own, other] in self.pairs.iter().map(|pair| pair.map(|index| index as usize)) {
            let way = self.space.between(self.positions[own], self.positions[other]);
            let distance = squared(way).sqrt();
            if distance < CUTOFF {
                let (potential, force) = lennard_jones(distance);
                self.potential += potential - last_potential + (distance - CUTOFF) * last_force;
                for (axis, push) in
                    way.map(|part| part * (force - last_force) / distance).into_iter().enumerate()
                {
                    self.forces[own][axis] -= push;
                    self.forces[other][axis] += push;
                }
            }
        }
        let (own, ghosts) = self.forces.split_at_mut(self.atoms.len());
        (ghosts, own)
    }

    /// Moves the atoms by one step.
    pub fn advance(&mut self) {
        let (_physics, mut energy) = (self.observer.physics("integration"), self.potential);
        let moved = |start: Vector, rate: Vector, time: f64| {
            [0, 1, 2].map(|axis| start[axis] + time * rate[axis])
        };
        for (atom, &force) in self.atoms.iter_mut().zip(&self.forces) {
            energy += squared(moved(atom.velocity, force, TIME_STEP / 2.0)) / 2.0;
            atom.velocity = moved(atom.velocity, force, TIME_STEP);
            atom.position = moved(atom.position, atom.velocity, TIME_STEP)
                .map(|at| at.rem_euclid(self.space.edge()));
            atom.cell = self.space.cell_of(atom.position);
        }
        if self.steps.is_multiple_of(STEPS_IN_AN_EPOCH) {
            self.history.push([energy, self.atoms.len() as f64]);
        }
        self.steps += 1;
        self.observer.end_step(self.steps <= EPOCHS_BETWEEN_BALANCES * STEPS_IN_AN_EPOCH);
    }
}
