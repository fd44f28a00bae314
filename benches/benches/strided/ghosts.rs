//! The ghost update of an array that is split along one axis, which wraps around.
//!
//! Blocks have ghosts on all six sides, as a stencil needs. Two faces travel from each rank.

use std::hint::black_box;

use hpc_benches::{BoxError, Case, Side, Suite};
use hpc_strided::ndarray::{ArrayViewMut3, Ix3, Slice};
use hpc_strided::{DistributedArray, Distribution, Ghosts};

use crate::{EDGE, repeat_warm, target_on_two_nodes};

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    [1, 2].into_iter().try_for_each(|width| (0..3).try_for_each(|axis| update(suite, width, axis)))
}

fn update(suite: &mut Suite<'_>, width: usize, axis: usize) -> Result<(), BoxError> {
    let (comm, name) = (suite.comm(), format!("strided/ghosts/width {width}, axis {axis}"));
    if !suite.wants(&name) {
        return Ok(());
    }
    let (mut grid, mut ghosts) = ([1; 3], [Ghosts::Bounded(width); 3]);
    (grid[axis], ghosts[axis]) = (comm.size(), Ghosts::Periodic(width));
    let mut shape = [EDGE; 3];
    shape[(axis + 1) % 3] *= suite.scale();
    let distribution = Distribution::with_grid(&shape, &grid, comm.size())?;
    let mut array = DistributedArray::<f64, Ix3>::with_ghosts(comm, &distribution, &ghosts)?;
    let (start, len) = (array.block()[axis].start, array.block()[axis].len());
    let faces = Faces { shape, axis, width, start, len };
    #[cfg(feature = "mpi")]
    let mut by_hand = crate::by_hand::Block::new(comm, array.local_with_ghosts(), axis, width)?;
    let moved = 2 * width * EDGE * EDGE * suite.scale();
    let (source, mut copy) = (vec![1.0; moved], vec![2.0; moved]);
    let case = Case {
        name: &name,
        peers: &["subarray types", "loops that pack"],
        target: 1.0,
        target_on_two_nodes: target_on_two_nodes(8 * moved),
    };
    suite.measure(case, |side, timer| {
        match side {
            Side::Ours => {
                faces.reset(array.local_with_ghosts_mut());
                repeat_warm(timer, || Ok(array.update_ghosts()?))?;
                faces.check(array.local_with_ghosts_mut());
            }
            #[cfg(feature = "mpi")]
            Side::Peer(way) => {
                faces.reset(by_hand.stored.view_mut());
                repeat_warm(timer, || {
                    if way == 0 {
                        by_hand.update_ghosts()
                    } else {
                        by_hand.update_ghosts_packed()
                    }
                    Ok(())
                })?;
                faces.check(by_hand.stored.view_mut());
            }
            _ => repeat_warm(timer, || {
                black_box(&mut copy).copy_from_slice(&source);
                Ok(())
            })?,
        }
        Ok(())
    })
}

/// The two ends of a block along `axis`, where it holds `len` global indices from `start`.
struct Faces {
    /// Of the global array.
    shape: [usize; 3],
    axis: usize,
    width: usize,
    start: usize,
    len: usize,
}

impl Faces {
    /// Visits the layers from the stored index `first`, with the value that each cell should have.
    fn visit(&self, stored: &mut ArrayViewMut3<f64>, first: usize, visit: impl Fn(&mut f64, f64)) {
        let mut layers =
            stored.slice_each_axis_mut(|along| match along.axis.index() == self.axis {
                true => Slice::from(first..first + self.width),
                false => Slice::from(self.width..along.len - self.width),
            });
        for (at, cell) in layers.indexed_iter_mut() {
            let mut at: [usize; 3] = at.into();
            at[self.axis] = (at[self.axis] + first + self.start + EDGE - self.width) % EDGE;
            visit(cell, ((at[0] * self.shape[1] + at[1]) * self.shape[2] + at[2]) as f64);
        }
    }

    fn reset(&self, mut stored: ArrayViewMut3<f64>) {
        for (ghosts, border) in [(0, self.width), (self.width + self.len, self.len)] {
            self.visit(&mut stored, ghosts, |cell, _| *cell = -1.0);
            self.visit(&mut stored, border, |cell, value| *cell = value);
        }
    }

    fn check(&self, mut stored: ArrayViewMut3<f64>) {
        for ghosts in [0, self.width + self.len] {
            self.visit(&mut stored, ghosts, |cell, value| assert_eq!(*cell, value));
        }
    }
}
