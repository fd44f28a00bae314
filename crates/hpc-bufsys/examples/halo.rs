//! Fills the ghost layer of a periodic 3-D block from its 26 neighbours: faces, edges and corners.

use hpc_bufsys::hpc_comm::{self, BoxError, Comm};
use hpc_bufsys::ndarray::{Array3, Ix3, Slice};
use hpc_bufsys::{DirectedExchange, Grid, Stencil};

/// The cells of a block along each axis, without its ghosts.
const CELLS: usize = 12;

fn main() -> std::process::ExitCode {
    hpc_comm::run(exchange_halos)
}

fn exchange_halos(comm: &Comm) -> Result<(), BoxError> {
    let grid = Grid::new(comm.size(), [true; 3])?;
    let comm = &grid.renumber(comm)?;
    let mut halo = DirectedExchange::new(comm, &grid, Stencil::Corners)?;
    let extent = grid.shape().map(|blocks| blocks * CELLS);
    let own = grid.share(comm.rank(), extent);

    for step in 1..=10 {
        // A different number for each cell of the whole grid, in each step.
        let value = |at: [usize; 3]| {
            let global =
                |axis: usize| (own[axis].start + at[axis] + extent[axis] - 1) % extent[axis];
            (0..3).fold(step, |value, axis| value * extent[axis] + global(axis))
        };
        let exact = Array3::from_shape_fn([CELLS + 2; 3], |at| value(at.into()));
        let mut field = Array3::zeros(exact.raw_dim());
        field.slice_each_axis_mut(|_| layer(0, 0)).assign(&exact.slice_each_axis(|_| layer(0, 0)));

        let mut round = halo.send_all(|toward, buffer| {
            buffer.put_array(field.slice_each_axis(|axis| layer(toward[axis.axis.0], 1)));
            Ok(())
        })?; // the inside could be updated here
        while let Some((from, mut message)) = round.recv()? {
            let mut ghosts =
                field.slice_each_axis_mut(|axis| layer(from.direction[axis.axis.0], 0));
            ghosts.assign(&message.get_array::<usize, Ix3>()?);
        }
        assert_eq!(field, exact);
    }
    if comm.rank() == 0 {
        println!("all ghosts are right on {:?} blocks", grid.shape());
    }
    Ok(())
}

/// Along one axis: the layer at `depth` on the low or high `side`, or all that is inside for 0.
fn layer(side: isize, depth: usize) -> Slice {
    match side {
        -1 => (depth..=depth).into(),
        0 => (1..=CELLS).into(),
        _ => (CELLS + 1 - depth..=CELLS + 1 - depth).into(),
    }
}
