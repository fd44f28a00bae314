//! The D2Q9 lattice Boltzmann solver, with one relaxation time, on a distributed array.

use std::array;

use hpc_collectives::Collectives;
use hpc_comm::{BoxError, Comm};
use hpc_strided::ndarray::Ix3;
use hpc_strided::{DistributedArray, Distribution, Ghosts};

/// In cells a step. The lid is at the top, and moves in +x.
pub const LID_SPEED: f64 = 0.1;

const DX: [isize; 9] = [0, 1, 0, -1, 0, 1, -1, -1, 1];
const DY: [isize; 9] = [0, 0, 1, 0, -1, 1, 1, -1, -1];
const OPPOSITE: [usize; 9] = [0, 3, 4, 1, 2, 7, 8, 5, 6];
const WEIGHTS_IN_36THS: [f64; 9] = [16.0, 4.0, 4.0, 4.0, 4.0, 1.0, 1.0, 1.0, 1.0];

pub type Field = DistributedArray<f64, Ix3>;

pub struct Lattice {
    pub size: usize,
    pub reynolds: f64,
    pub step: u64,
    /// After the collision, indexed `[direction, y, x]`. The ghosts are up to date between steps.
    pub populations: Field,
    spare: Field,
    bounces: Vec<Bounce>,
}

/// A population that hits a wall waits in a ghost cell, reversed, for the next step to pull it.
struct Bounce {
    from: [usize; 3],
    to: [usize; 3],
    push: f64,
}

impl Lattice {
    pub fn at_rest(comm: &Comm, size: u16, reynolds: f64) -> Result<Self, BoxError> {
        let size = usize::from(size);
        let blocks = Distribution::with_grid(&[9, size, size], &[1, 0, 0], comm.size())?;
        let ghosts = [Ghosts::None, Ghosts::Bounded(1), Ghosts::Bounded(1)];
        let field = || Field::with_ghosts(comm, &blocks, &ghosts);
        let (mut populations, spare) = (field()?, field()?);
        for (q, mut plane) in populations.local_mut().outer_iter_mut().enumerate() {
            plane.fill(weight(q));
        }
        let bounces = find_bounces(&populations, size);
        let mut lattice = Self { size, reynolds, step: 0, populations, spare, bounces };
        lattice.fill_ghosts()?;
        Ok(lattice)
    }

    pub fn advance(&mut self) -> Result<(), BoxError> {
        let _region = self.populations.comm().region("lattice");
        let viscosity = LID_SPEED * self.size as f64 / self.reynolds;
        stream_and_collide(&self.populations, &mut self.spare, 1.0 / (3.0 * viscosity + 0.5));
        std::mem::swap(&mut self.populations, &mut self.spare);
        self.step += 1;
        self.fill_ghosts()
    }

    pub fn fill_ghosts(&mut self) -> Result<(), BoxError> {
        self.populations.update_ghosts()?;
        let mut stored = self.populations.local_with_ghosts_mut();
        for bounce in &self.bounces {
            stored[bounce.to] = stored[bounce.from] + bounce.push;
        }
        Ok(())
    }

    pub fn own_populations(&self) -> Vec<f64> {
        self.populations.local().iter().copied().collect()
    }

    pub fn check_stability(&self) -> Result<(), BoxError> {
        let _region = self.populations.comm().region("stability");
        // They start below 1/2 and stay close to it, unless the method breaks down.
        let is_wild = self.populations.local().iter().any(|f| !(-1.0..=2.0).contains(f));
        if self.populations.comm().any(is_wild)? {
            let step = self.step;
            return Err(format!("unstable by step {step}: raise --size or lower --re").into());
        }
        Ok(())
    }

    /// The velocity in the cell `(x, y)` of this rank, or next to one. Beyond a wall it is such that
    /// the mean is the wall's.
    pub fn probe(&self) -> impl Fn(isize, isize) -> [f64; 2] {
        let (block, stored) = (self.populations.block(), self.populations.local_with_ghosts());
        let ((_, rows, columns), stored) = (stored.dim(), stored.to_slice().expect("contiguous"));
        let last = self.size as isize - 1;
        move |x, y| {
            let (inner_x, inner_y) = (x.clamp(0, last), y.clamp(0, last));
            let row = inner_y as usize + 1 - block[1].start;
            let column = inner_x as usize + 1 - block[2].start;
            let [_, u, v] = moments(|q| stored[(q * rows + row) * columns + column]);
            match (x, y) == (inner_x, inner_y) {
                true => [u, v],
                false if y > last => [2.0 * LID_SPEED - u, -v],
                false => [-u, -v],
            }
        }
    }

    /// Indexed `[y, x, component]`, over the lid's speed.
    pub fn velocity(&self) -> Result<Field, BoxError> {
        let (grid, block) = (self.populations.distribution().grid(), self.populations.block());
        let comm = self.populations.comm();
        let blocks = Distribution::with_grid(
            &[self.size, self.size, 2],
            &[grid[1], grid[2], 1],
            comm.size(),
        )?;
        let (mut velocity, probe) = (Field::new(comm, &blocks)?, self.probe());
        for ((row, column, axis), value) in velocity.local_mut().indexed_iter_mut() {
            let (x, y) = (block[2].start + column, block[1].start + row);
            *value = probe(x as isize, y as isize)[axis] / LID_SPEED;
        }
        Ok(velocity)
    }
}

fn weight(q: usize) -> f64 {
    WEIGHTS_IN_36THS[q] / 36.0
}

/// The density, and the velocity in x and y.
#[inline(always)]
fn moments(f: impl Fn(usize) -> f64) -> [f64; 3] {
    let (right, left) = (f(1) + f(5) + f(8), f(3) + f(6) + f(7));
    let (up, down) = (f(2) + f(5) + f(6), f(4) + f(7) + f(8));
    let density = f(0) + f(2) + f(4) + right + left;
    [density, (right - left) / density, (up - down) / density]
}

/// The walls lie half a cell outside the outermost cell centres.
fn find_bounces(populations: &Field, size: usize) -> Vec<Bounce> {
    let (block, inside) = (populations.block(), 0..size as isize);
    let bounce = |((q, row, column), _): ((usize, usize, usize), _)| {
        let x = (block[2].start + column) as isize - DX[q];
        let y = (block[1].start + row) as isize - DY[q];
        let wall_speed = if y == inside.end { LID_SPEED } else { 0.0 };
        (!inside.contains(&x) || !inside.contains(&y)).then(|| Bounce {
            from: [OPPOSITE[q], row + 1, column + 1],
            to: [q, row + (1 - DY[q]) as usize, column + (1 - DX[q]) as usize],
            push: 6.0 * weight(q) * DX[q] as f64 * wall_speed,
        })
    };
    populations.local().indexed_iter().filter_map(bounce).collect()
}

/// It works a row at a time, in loops simple enough for the compiler to vectorize.
fn stream_and_collide(old: &Field, new: &mut Field, rate: f64) {
    let (_, rows, columns) = old.local().dim();
    let (old, mut new) = (old.local_with_ghosts(), new.local_with_ghosts_mut());
    let (old, new) = (old.as_slice().expect("contiguous"), new.as_slice_mut().expect("contiguous"));
    let start = |q, row, dy: isize, dx: isize| {
        (q * (rows + 2) + row + (1 - dy) as usize) * (columns + 2) + (1 - dx) as usize
    };
    let [mut density, mut u, mut v] = array::from_fn(|_| vec![0.0; columns]);
    for row in 0..rows {
        let incoming: [&[f64]; 9] =
            array::from_fn(|q| &old[start(q, row, DY[q], DX[q])..][..columns]);
        for x in 0..columns {
            [density[x], u[x], v[x]] = moments(|q| incoming[q][x]);
        }
        for (q, incoming) in incoming.into_iter().enumerate() {
            let outgoing = &mut new[start(q, row, 0, 0)..][..columns];
            for x in 0..columns {
                let along = 3.0 * (DX[q] as f64 * u[x] + DY[q] as f64 * v[x]);
                let shape = 1.0 + along + 0.5 * along * along - 1.5 * (u[x] * u[x] + v[x] * v[x]);
                outgoing[x] = incoming[x] + rate * (weight(q) * density[x] * shape - incoming[x]);
            }
        }
    }
}
