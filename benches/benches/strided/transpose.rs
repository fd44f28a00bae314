//! The transposition of a square matrix whose rows are dealt out in blocks, as in a parallel FFT.

use std::hint::black_box;

use hpc_benches::{BoxError, Case, Side, Suite, by_hand};
use hpc_strided::ndarray::Ix2;
use hpc_strided::{DistributedArray, Distribution};

const PEERS: &[&str] = &[
    "packing and MPI_Alltoall",
    #[cfg(fftw)]
    "FFTW-MPI",
];
/// The peer transposes tiles of this edge, which stay in the L1 cache.
const TILE: usize = 8;

#[cfg(fftw)]
#[allow(unsafe_code)]
unsafe extern "C" {
    fn fftw_mpi_init();
    fn fftw_mpi_plan_transpose(
        rows: isize,
        columns: isize,
        from: *mut f64,
        to: *mut f64,
        comm: hpc_benches::mpi_sys::MPI_Comm,
        flags: u32,
    ) -> *mut std::ffi::c_void;
    fn fftw_execute(plan: *mut std::ffi::c_void);
}

pub fn measure(suite: &mut Suite<'_>) -> Result<(), BoxError> {
    [64, 256, 2048].into_iter().try_for_each(|edge| transpose(suite, edge))
}

fn transpose(suite: &mut Suite<'_>, edge: usize) -> Result<(), BoxError> {
    let (comm, name) = (suite.comm(), format!("strided/transpose/{edge}x{edge}"));
    if !suite.wants(&name) {
        return Ok(());
    }
    let rows = (edge * suite.scale().isqrt()).div_ceil(comm.size()).next_multiple_of(TILE);
    let (edge, first) = (rows * comm.size(), rows * comm.rank());
    let by_rows = Distribution::with_grid(&[edge, edge], &[0, 1], comm.size())?;
    let mut ours = DistributedArray::<f64, Ix2>::new(comm, &by_rows)?;
    let mut transposed = DistributedArray::new(comm, &by_rows)?;
    let [mut from, mut packed, mut received, mut to] = [(); 4].map(|()| vec![0.0; rows * edge]);
    // Planning overwrites the arrays. Flag 0 has it time its ways and take the fastest.
    #[cfg(fftw)]
    let plan = by_hand! {
        fftw_mpi_init();
        fftw_mpi_plan_transpose(edge as isize, edge as isize, from.as_mut_ptr(), to.as_mut_ptr(), RSMPI_COMM_WORLD, 0)
    };
    let input = || (first * edge..(first + rows) * edge).map(|index| index as f64);
    let expected = || (0..rows * edge).map(|at| (at % edge * edge + first + at / edge) as f64);
    ours.local_mut().iter_mut().zip(input()).for_each(|(cell, value)| *cell = value);
    from.iter_mut().zip(input()).for_each(|(cell, value)| *cell = value);
    suite.measure(Case::new(&name, PEERS, [2.0, 0.9]), |side, timer| {
        transposed.local_mut().fill(0.0);
        to.fill(0.0);
        timer.repeat(|| {
            match side {
                Side::Ours => ours.transpose_into(&[1, 0], &mut transposed)?,
                Side::Limit => black_box(&mut to).copy_from_slice(&from),
                #[cfg(fftw)]
                Side::Peer(1) => by_hand! { _ = RSMPI_COMM_WORLD; fftw_execute(plan) },
                Side::Peer(_) => {
                    pack(&from, edge, &mut packed);
                    by_hand! {
                        let (from, into, len) = (packed.as_ptr().cast(), received.as_mut_ptr().cast(), (rows * rows) as i32);
                        MPI_Alltoall(from, len, RSMPI_DOUBLE, into, len, RSMPI_DOUBLE, RSMPI_COMM_WORLD);
                    }
                    for (index, run) in received.chunks_exact(rows).enumerate() {
                        to[index % rows * edge + index / rows * rows..][..rows].copy_from_slice(run);
                    }
                }
            }
            Ok(())
        })?;
        match side {
            Side::Ours => assert!(transposed.local().iter().copied().eq(expected())),
            Side::Peer(_) => assert!(to.iter().copied().eq(expected())),
            Side::Limit => {}
        }
        Ok(())
    })
}

/// Transposes a rank's rows of `edge` elements, which leaves the part for each rank in one piece.
fn pack(from: &[f64], edge: usize, to: &mut [f64]) {
    let rows = from.len() / edge;
    for (band, row) in from.chunks_exact(TILE * edge).zip((0..).step_by(TILE)) {
        for (column, run) in to.chunks_exact_mut(rows).enumerate() {
            run[row..row + TILE].copy_from_slice(&std::array::from_fn::<_, TILE, _>(|line| {
                band[line * edge + column]
            }));
        }
    }
}
